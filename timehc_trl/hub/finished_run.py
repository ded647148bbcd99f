"""A finished training run, as a card and an upload see it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.hub.privacy import public_settings
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG
from timehc_trl.store.names import public_name
from timehc_trl.store.records import open_record
from timehc_trl.store.run_record import FORMAT_VERSION, RUN_FILE
from timehc_trl.task.prompts import PROMPT_FILE, Prompter


@dataclass(frozen=True)
class FinishedRun:
    path: Path
    prompter: Prompter
    record: dict[str, Any]
    """The part of `RUN_FILE` that may be published."""

    @property
    def is_adapter(self) -> bool:
        return (self.path / ADAPTER_CONFIG).is_file()

    @classmethod
    def read(cls, folder: str | Path) -> "FinishedRun":
        path = Path(folder)
        for name in (RUN_FILE, PROMPT_FILE):
            if not (path / name).is_file():
                raise InputError(f"{path} is not the folder of a finished training run: it has no {name}")
        with open_record(path / RUN_FILE, FORMAT_VERSION) as record:
            return cls(path, Prompter.load(path / PROMPT_FILE), _public_record(record))


def _public_record(stored: dict[str, Any]) -> dict[str, Any]:
    return {
        "format_version": stored["format_version"],
        "trainer": str(stored["trainer"]),
        "base_model": public_name(stored["base_model"]),
        "started_from": public_name(stored.get("started_from", stored["base_model"])),
        "earlier_data": [_public_data(data) for data in stored.get("earlier_data", ())],
        "settings": public_settings(stored["settings"]),
        "data": _public_data(stored["data"]),
        "versions": dict(stored["versions"]),
        "processes": int(stored["processes"]),
    }


def _public_data(data: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": data["name"] and public_name(data["name"]),
        "rows": int(data["rows"]),
        "sha256": data["sha256"],
        "sources": {source: int(rows) for source, rows in data["sources"].items()},
        "dropped": {reason: int(rows) for reason, rows in data["dropped"].items()},
    }
