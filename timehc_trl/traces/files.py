"""A trace set on disk: the kept traces and, beside them, the raw replies and a record of how both were made."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from timehc_trl.sampling.sampler import FinishReason
from timehc_trl.store.journal import read_rows
from timehc_trl.store.records import open_record, validated, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class StoredReply:
    """One row of the raw replies."""

    id: str
    """The example's id, `#` and the number of the try."""
    question_hash: str
    finish_reason: FinishReason
    tokens: int | None = None
    reply: str

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class _Counts:
    replies: int


@dataclass(frozen=True)
class _Record:
    """The fields of a record that a later start relies on."""

    teacher: dict[str, Any]
    sampler: dict[str, Any] = field(default_factory=dict)
    counts: _Counts | None = None
    sha256: str | None = None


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
            validated(_Record, record, self.record)
            return record

    def write_record(self, record: dict[str, Any]) -> None:
        write_json(self.record, record | {"format_version": FORMAT_VERSION})

    def read_replies(self) -> dict[str, StoredReply]:
        """By id. There are none if the file is missing."""
        replies: dict[str, StoredReply] = {}
        for row in read_rows(self.replies) if self.replies.is_file() else ():
            whole = row | {"tokens": None}  # Nothing here counts them, so a service's odd count does no harm.
            if isinstance(row.get("reply"), str):
                whole["reply"] = whole_text(row["reply"])
            replies.setdefault(row["id"], validated(StoredReply, whole, f"{self.replies}, row {row['id']!r},"))
        return replies


def whole_text(text: str) -> str:
    """A service can send half a surrogate pair, which no file or tokenizer takes."""
    return text.encode(errors="ignore").decode()
