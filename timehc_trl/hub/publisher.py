"""What a trainer asks of the Hub."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object

from timehc_trl.errors import InputError
from timehc_trl.hub.model_card import write_model_card
from timehc_trl.hub.models import push_model
from timehc_trl.hub.upload import check_push_access


@dataclass(frozen=True)
class Publisher:
    args: Any

    def check_access(self) -> None:
        """Before training, so that a refusal costs none of it. This creates the repository."""
        args = self.args
        if not args.push_to_hub or getattr(args, "_may_push_to", None) == self._repo_id:
            return
        answers: list[str | InputError] = []
        if args.process_index == 0:
            try:
                answers.append(check_push_access(self._repo_id, args.hub_token, args.hub_private_repo))
            except InputError as error:
                answers.append(error)
        # Every process stops on a refusal, or the others would wait for this one.
        (answer,) = gather_object(answers)
        if isinstance(answer, InputError):
            raise answer
        args.hub_model_id = args._may_push_to = answer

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
