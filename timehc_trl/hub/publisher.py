"""What a trainer asks of the Hub."""

from dataclasses import dataclass
from pathlib import Path

from accelerate.utils import gather_object
from transformers import TrainingArguments

from timehc_trl.errors import InputError
from timehc_trl.hub.model_card import write_model_card
from timehc_trl.hub.models import push_model
from timehc_trl.hub.upload import check_push_access


@dataclass(frozen=True)
class Publisher:
    args: TrainingArguments

    def check_token(self) -> None:
        """For a dry run: what `check_access` can find out without creating the repository or waiting for a process."""
        if self.args.push_to_hub:
            check_push_access(self._repo_id, self.args.hub_token, self.args.hub_private_repo, create=False)

    def check_access(self) -> None:
        """On every process, before training, so that a refusal costs none of it. This creates the repository."""
        args = self.args
        if not args.push_to_hub:
            return
        refusals = []
        if args.process_index == 0:
            try:
                check_push_access(self._repo_id, args.hub_token, args.hub_private_repo)
            except InputError as error:
                refusals.append(error)
        # Every process stops on a refusal, or the others would wait for this one.
        for refusal in gather_object(refusals):
            raise refusal

    def publish(self, folder: Path) -> None:
        write_model_card(folder)
        if self.args.push_to_hub:
            self.push(folder)

    def push(self, folder: Path, token: str | None = None, revision: str | None = None) -> str:
        token, revision = token or self.args.hub_token, revision or self.args.hub_revision
        return push_model(folder, self._repo_id, token=token, private=self.args.hub_private_repo, revision=revision)

    @property
    def _repo_id(self) -> str:
        return self.args.hub_model_id or Path(self.args.output_dir).resolve().name
