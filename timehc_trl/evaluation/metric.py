"""Accuracy as an `evaluate` metric, for loops of your own. It needs no network."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from timehc_trl.errors import InputError
from timehc_trl.task.answers import resolve_label
from timehc_trl.task.judging import judge
from timehc_trl.task.paradigms import get_paradigm

Choices = Sequence[str] | None


class AnswerAccuracy(evaluate.Metric):
    """The share of replies that name the label, judged as `timehc eval` judges them: with tags or without."""

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="The share of replies whose answer names the label, by letter, by text or by both.",
            citation="",
            inputs_description=(
                "predictions: whole replies. references: the labels' texts. choices: each question's options, if any."
                " paradigm: whose prompt the replies answer."
                " Returns accuracy and unparsed, as shares."
            ),
            features=datasets.Features({"predictions": text, "references": text, "choices": datasets.List(text)}),
        )

    # `evaluate` has no optional inputs, and appends to each of these methods' docstrings.
    def add(self, *, prediction: str, reference: str, choices: Choices = None) -> None:
        """Add one reply."""
        self.add_batch(predictions=[prediction], references=[reference], choices=[choices])

    def add_batch(
        self, *, predictions: Sequence[str], references: Sequence[str], choices: Sequence[Choices] | None = None
    ) -> None:
        """Add several replies."""
        per_question = [None] * len(predictions) if choices is None else choices
        if any(isinstance(options, str) for options in per_question):
            raise InputError("choices must hold one list of options for each prediction")
        listed = [[] if options is None else list(options) for options in per_question]
        super().add_batch(predictions=predictions, references=references, choices=listed)

    def compute(self, *, choices: Sequence[Choices] | None = None, **inputs: Any) -> dict[str, float] | None:
        """Score the replies given here and those added before."""
        return super().compute(choices=choices, **inputs)

    def _compute(
        self, predictions: list[str], references: list[str], choices: list[list[str]], paradigm: str = "timehc"
    ) -> dict[str, float]:
        if not predictions:
            raise InputError("there are no predictions to score")
        parser = get_paradigm(paradigm)
        outcomes: Counter[str] = Counter()
        for reply, label, options in zip(predictions, references, choices, strict=True):
            if resolve_label(label, options) is None:
                raise InputError(f"the reference {label!r} is empty, or none of its choices {options}")
            judgement = judge(reply or "", label, options, parser, finish_reason="unknown", tags_optional=True)
            outcomes[judgement.outcome] += 1
        return {"accuracy": outcomes["correct"] / len(predictions), "unparsed": outcomes["unparsed"] / len(predictions)}
