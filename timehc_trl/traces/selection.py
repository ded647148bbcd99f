"""Which reply is kept for each question, and the counts that show what the filters did to the mix."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from timehc_trl.task.example import Example
from timehc_trl.traces.endings import read_trace
from timehc_trl.traces.files import StoredReply
from timehc_trl.traces.filters import REASONS, Attempt, Limits, reason_to_drop


class Selection:
    """Judges each question's tries in order, and keeps the first that passes."""

    def __init__(self, examples: Sequence[Example], limits: Limits, count_tokens: Callable[[Example], int]) -> None:
        self.examples = examples
        self._limits = limits
        self._count_tokens = count_tokens
        self._kept: dict[str, Example] = {}
        self._drops: dict[str, list[str]] = {example.id: [] for example in examples}

    def judge(self, example: Example, reply: StoredReply) -> None:
        trace = read_trace(reply.reply, example)
        traced = replace(example, reasoning=trace.reasoning)
        attempt = Attempt(example, trace, reply.finish_reason == "stop", lambda: self._count_tokens(traced))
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
        by_source, by_depth = defaultdict(list), defaultdict(list)
        for example in sorted(self.examples, key=lambda example: (example.depth is None, example.depth)):
            by_source[example.source].append(example)
            by_depth["unknown" if example.depth is None else str(example.depth)].append(example)
        return self._count(self.examples) | {
            "by_source": {source: self._count(by_source[source]) for source in sorted(by_source)},
            "by_depth": {depth: self._count(examples) for depth, examples in by_depth.items()},
        }

    def _count(self, examples: Iterable[Example]) -> dict[str, Any]:
        ids = [example.id for example in examples]
        kept = sum(example_id in self._kept for example_id in ids)
        dropped = Counter(reason for example_id in ids for reason in self._drops[example_id])
        return {
            "questions": len(ids),
            "unasked": sum(example_id not in self._kept and not self._drops[example_id] for example_id in ids),
            "replies": kept + dropped.total(),
            "kept": kept,
            "dropped": {reason: dropped[reason] for reason in REASONS},
        }
