"""Which reply is kept for each question, and the counts that show what the filters did to the mix."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from timehc_trl.task.example import Example
from timehc_trl.traces.endings import read_trace
from timehc_trl.traces.filters import REASONS, Attempt, Limits, reason_to_drop


class Selection:
    """Judges each question's tries in order, and keeps the first that passes."""

    def __init__(self, examples: Sequence[Example], limits: Limits, count_tokens: Callable[[Example], int]) -> None:
        self.examples = examples
        self._limits = limits
        self._count_tokens = count_tokens
        self._kept: dict[str, Example] = {}
        self._drops: dict[str, list[str]] = {example.id: [] for example in examples}

    def judge(self, example: Example, row: Mapping[str, Any]) -> None:
        # A service can send half a surrogate pair, which no file or tokenizer takes.
        trace = read_trace(row["reply"].encode(errors="ignore").decode(), example)
        traced = replace(example, reasoning=trace.reasoning)
        attempt = Attempt(example, trace, row["finish_reason"] == "stop", lambda: self._count_tokens(traced))
        if reason := reason_to_drop(attempt, self._limits):
            self._drops[example.id].append(reason)
        else:
            self._kept[example.id] = traced

    def is_kept(self, example: Example) -> bool:
        return example.id in self._kept

    def next_try(self, example: Example) -> int:
        return len(self._drops[example.id]) + 1

    def waiting(self, tries: int) -> list[Example]:
        """The questions that have no trace yet, and a try left."""
        return [example for example in self.examples if not self.is_kept(example) and self.next_try(example) <= tries]

    def kept(self) -> list[Example]:
        return [self._kept[example.id] for example in self.examples if example.id in self._kept]

    def counts(self) -> dict[str, Any]:
        sources = sorted({example.source for example in self.examples})
        depths = sorted({example.depth for example in self.examples}, key=lambda depth: (depth is None, depth))
        return self._count(self.examples) | {
            "by_source": {name: self._count(each for each in self.examples if each.source == name) for name in sources},
            "by_depth": {
                "unknown" if depth is None else str(depth): self._count(
                    each for each in self.examples if each.depth == depth
                )
                for depth in depths
            },
        }

    def _count(self, examples: Iterable[Example]) -> dict[str, Any]:
        ids = [example.id for example in examples]
        kept = sum(each in self._kept for each in ids)
        dropped = Counter(reason for each in ids for reason in self._drops[each])
        return {
            "questions": len(ids),
            "unasked": sum(each not in self._kept and not self._drops[each] for each in ids),
            "replies": kept + dropped.total(),
            "kept": kept,
            "dropped": {reason: dropped[reason] for reason in REASONS},
        }
