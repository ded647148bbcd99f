"""The examples that a run uses, and the count of those that it drops."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from timehc_trl.data.identity import story_fingerprint
from timehc_trl.errors import InputError
from timehc_trl.task.example import Example


@dataclass(frozen=True)
class Corpus:
    """Examples that fit a length limit, each with its length in tokens."""

    examples: list[Example]
    lengths: list[int]
    dropped: dict[str, int]
    """Rows by reason."""

    @property
    def longest_reply(self) -> int | None:
        """In tokens, for a corpus that holds the replies that are taught."""
        return None

    @classmethod
    def within(cls, examples: Sequence[Example], lengths: Sequence[int], limit: int | None, setting: str) -> "Corpus":
        """Drop what is too long. Cutting would take away the start of a story or the end of a reply."""
        fits = [limit is None or length <= limit for length in lengths]
        kept = list(compress(examples, fits))
        if not kept:
            raise InputError(
                f"every example is longer than {setting} ({limit}); the shortest has {min(lengths)} tokens"
            )
        too_long = Counter(example.source for example, fit in zip(examples, fits, strict=True) if not fit)
        dropped = {f"{source} over {setting}": count for source, count in too_long.items()}
        return cls(kept, list(compress(lengths, fits)), dropped)

    def describe(self) -> str:
        sources = ", ".join(f"{source} {count:,}" for source, count in self._sources().items())
        dropped = ", ".join(f"{reason}: {count:,}" for reason, count in self.dropped.items())
        total = sum(self.dropped.values())
        return f"{len(self.examples):,} examples ({sources}); {total:,} dropped" + (f" ({dropped})" if dropped else "")

    def summary(self) -> dict[str, Any]:
        """The hash covers all that training can read, in order."""
        digest = hashlib.sha256()
        for example in self.examples:
            digest.update(json.dumps(example.to_dict(), sort_keys=True, default=str).encode())
        rows, sha256 = len(self.examples), digest.hexdigest()
        return {"rows": rows, "sha256": sha256, "sources": self._sources(), "dropped": self.dropped}

    def record(self) -> dict[str, Any]:
        """What a run keeps of its training data. The stories are one string, to take one line of the file."""
        stories = {story_fingerprint(example.story) for example in self.examples if example.story}
        return self.summary() | {"stories": " ".join(sorted(stories))}

    def _sources(self) -> dict[str, int]:
        return dict(Counter(example.source for example in self.examples))
