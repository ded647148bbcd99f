"""The examples that a run uses, and the count of those that it drops."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example


@dataclass(frozen=True)
class Corpus:
    """Examples that fit a length limit, each with its length in tokens."""

    examples: list[Example]
    lengths: list[int]
    dropped: dict[str, int]
    """Rows by reason."""

    @classmethod
    def within(cls, examples: Sequence[Example], lengths: Sequence[int], limit: int | None, setting: str) -> "Corpus":
        """Drop what is too long. Cutting would take away the start of a story or the end of a reply."""
        kept = [pair for pair in zip(examples, lengths, strict=True) if limit is None or pair[1] <= limit]
        if not kept:
            raise InputError(
                f"every example is longer than {setting} ({limit}); the shortest has {min(lengths)} tokens"
            )
        too_long = Counter(
            each.source for each, length in zip(examples, lengths, strict=True) if length > (limit or length)
        )
        dropped = {f"{source} over {setting}": count for source, count in too_long.items()}
        return cls([example for example, _ in kept], [length for _, length in kept], dropped)

    def describe(self) -> str:
        sources = ", ".join(f"{source} {count:,}" for source, count in self._sources().items())
        dropped = ", ".join(f"{reason}: {count:,}" for reason, count in self.dropped.items())
        total = sum(self.dropped.values())
        return f"{len(self.examples):,} examples ({sources}); {total:,} dropped" + (f" ({dropped})" if dropped else "")

    def record(self, source: Any) -> dict[str, Any]:
        """What a run folder keeps of its data. The hash covers all that training can read, in order."""
        digest = hashlib.sha256()
        for example in self.examples:
            digest.update(json.dumps(example.to_dict(), sort_keys=True, default=str).encode())
        return {
            "name": os.fspath(source) if isinstance(source, str | os.PathLike) else None,
            "rows": len(self.examples),
            "sha256": digest.hexdigest(),
            "sources": self._sources(),
            "dropped": self.dropped,
        }

    def _sources(self) -> dict[str, int]:
        return dict(Counter(example.source for example in self.examples))
