"""What a trainer asks of the Hub."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.hub.model_card import write_model_card
from timehc_trl.hub.models import push_model
from timehc_trl.hub.upload import check_push_access


@dataclass(frozen=True)
class Publisher:
    args: Any

    def check_access(self) -> None:
        """Before training, so that a refusal costs none of it. This creates the repository."""
        if self.args.push_to_hub:
            self.args.hub_model_id = check_push_access(self._repo_id, self.args.hub_token, self.args.hub_private_repo)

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
