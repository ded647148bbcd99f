"""The one rule for "this model has collapsed", behind the training log, `timehc eval` and the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from timehc_trl.task.answers import resolve_label
from timehc_trl.task.example import LETTERS, Example

NEARLY_ALL = 0.9
"""The share of its answers that a collapsed model spends on one answer or one letter."""
FEWEST_QUESTIONS = 12
"""On fewer, a model that tosses a coin would too often look collapsed."""
FEWEST_OTHER_LABELS = 4
"""With fewer questions that have another label, the labels hardly vary."""
# Where one label is that common, a sound model gives it to nearly everything too. But it finds the other labels.
_LABELS_PER_OTHER_ANSWER = 4

Kind = Literal["answer", "letter"]


@dataclass(frozen=True)
class Collapse:
    """One answer, or one choice's letter, for nearly everything, although the labels vary."""

    kind: Kind
    value: str
    share: float
    """Of the replies that hold an answer."""
    label_share: float
    """How often it is the label of those replies' questions."""

    def __str__(self) -> str:
        given = f"the letter {self.value}" if self.kind == "letter" else repr(self.value[:60])
        return f"{self.share:.0%} of its answers are {given}, against {self.label_share:.0%} of the labels"


def find_collapse(examples: Sequence[Example], answers: Sequence[str | None]) -> Collapse | None:
    """`answers[i]` is the `Judgement.answer` of a reply to `examples[i]`. An example may appear many times."""
    answered = [(example, answer) for example, answer in zip(examples, answers, strict=True) if answer is not None]
    questions = [example for example, _ in answered]
    if len({example.id for example in questions}) < FEWEST_QUESTIONS:
        return None
    given = [answer for _, answer in answered]
    if collapse := _collapse("answer", questions, given):
        return collapse
    return _collapse("letter", questions, list(map(_letter, questions, given)))


def _collapse(kind: Kind, questions: list[Example], given: Sequence[str | None]) -> Collapse | None:
    ((commonest, count),) = Counter(given).most_common(1)
    if commonest is None or count < NEARLY_ALL * len(given):
        return None
    labels = [resolve_label(example.answer, example.choices) for example in questions]
    if kind == "letter":
        labels = list(map(_letter, questions, labels))
    otherwise = [example.id for example, label in zip(questions, labels, strict=True) if label != commonest]
    if len(set(otherwise)) < FEWEST_OTHER_LABELS or _LABELS_PER_OTHER_ANSWER * (len(given) - count) > len(otherwise):
        return None
    return Collapse(kind, commonest, count / len(given), 1 - len(otherwise) / len(given))


def _letter(example: Example, answer: str | None) -> str | None:
    return LETTERS[example.choices.index(answer)] if answer in example.choices else None
