"""A trace set on disk: the kept traces and, beside them, the raw replies and a record of how both were made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.store.records import open_record, write_json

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
        with open_record(self.record, FORMAT_VERSION) as record:
            return record | {"teacher": dict(record["teacher"])}

    def write_record(self, record: dict[str, Any]) -> None:
        write_json(self.record, record | {"format_version": FORMAT_VERSION})
