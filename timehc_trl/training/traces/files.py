"""A trace set on disk: the kept traces and, beside them, the raw replies and a record of how both were made."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.sampling.journal import write_json
from timehc_trl.task.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TraceFiles:
    kept: Path

    @property
    def replies(self) -> Path:
        return self.kept.with_suffix(".replies.jsonl")

    @property
    def record(self) -> Path:
        return self.kept.with_suffix(".traces.json")

    @property
    def card(self) -> Path:
        return self.kept.with_suffix(".card.md")

    def read_record(self) -> dict[str, Any] | None:
        """The teacher's settings and, once filtered, the filters, counts and hash. None if there is no record."""
        if not self.record.is_file():
            return None
        try:
            record = json.loads(self.record.read_bytes())
            if record["format_version"] <= FORMAT_VERSION:
                return record | {"teacher": dict(record["teacher"])}
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.record} is not the record of a trace set: {error!r}") from error
        raise InputError(f"{self.record} was written by a newer timehc-trl; upgrade to read it")

    def write_record(self, record: dict[str, Any]) -> None:
        write_json(self.record, record | {"format_version": FORMAT_VERSION})
