"""Macro-F1 and the confusion between labels, for questions whose labels form a small set."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.task.answers import resolve_label, split_members
from timehc_trl.task.example import EMPTY_SET, Example

MOST_LABELS = 12
QUESTIONS_PER_LABEL = 3
"""With fewer on average, the labels belong to single questions and are no set of classes."""
OTHER_ANSWER, NO_ANSWER = "(other)", "(none)"


class Named(NamedTuple):
    """What a question's label names, and what its reply did. Each holds one name, unless the label is a set."""

    label: tuple[str, ...]
    answer: tuple[str, ...]
    is_set: bool

    @classmethod
    def of(cls, prediction: Prediction) -> "Named":
        example = prediction.scored
        label = resolve_label(example.answer, example.choices)
        return cls(_members(label, example), _members(prediction.answer, example), isinstance(example.answer, list))


def label_scores(rows: Sequence[Named]) -> dict[str, Any] | None:
    """None unless the labels form a small set. A set of answers has no confusion, since it has no one label."""
    wanted = Counter(label for row in rows for label in row.label)
    if not 2 <= len(wanted) <= MOST_LABELS or wanted.total() < QUESTIONS_PER_LABEL * len(wanted):
        return None
    given = Counter(answer for row in rows for answer in row.answer)
    found = Counter(label for row in rows for label in row.label if label in row.answer)
    f1 = {label: 2 * found[label] / (wanted[label] + given[label]) for label in sorted(wanted)}
    scores: dict[str, Any] = {"macro_f1": fmean(f1.values()), "f1": f1}
    if not any(row.is_set for row in rows):
        scores["confusion"] = _confusion(rows, list(f1))
    return scores


def _confusion(rows: Sequence[Named], labels: list[str]) -> dict[str, dict[str, int]]:
    def column(answer: tuple[str, ...]) -> str:
        if not answer:
            return NO_ANSWER
        return answer[0] if answer[0] in labels else OTHER_ANSWER

    counts = Counter((label, column(row.answer)) for row in rows for label in row.label)
    used = {answer for _, answer in counts}
    columns = [*labels, *(name for name in (OTHER_ANSWER, NO_ANSWER) if name in used)]
    return {label: {answer: counts[label, answer] for answer in columns} for label in labels}


def _members(resolved: str | None, example: Example) -> tuple[str, ...]:
    if resolved is None:
        return ()
    if isinstance(example.answer, str) or resolved in example.choices:
        return (resolved,)
    if resolved == EMPTY_SET:
        return ()
    return tuple(split_members(resolved, example.choices or example.answer_members, lettered=False))
