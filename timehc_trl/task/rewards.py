"""The paper's three rewards. The first two have TRL's signature and work in a stock `GRPOTrainer`."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from timehc_trl.task.example import Label
from timehc_trl.task.judging import judge
from timehc_trl.task.paradigms import PARADIGMS, Paradigm
from timehc_trl.task.replies import parse_reply, prefilled_tag

Completion = str | Sequence[Mapping[str, Any]]

WELL_FORMED, MALFORMED = 1.0, -1.0
CORRECT, WRONG = 2.0, -1.5
TEMPORAL_ALPHA, TEMPORAL_MU = 0.4, 0.9


def format_reward(
    completions: Sequence[Completion], *, timehc_paradigm: Paradigm = PARADIGMS["timehc"], **columns: Any
) -> list[float]:
    """+1 for a reply that is well formed in one of the paradigm's modes, else -1."""
    modes = (parse_reply(text, timehc_paradigm.reply_modes).mode for text in _texts(completions, columns))
    return [WELL_FORMED if mode in timehc_paradigm.modes else MALFORMED for mode in modes]


def accuracy_reward(
    completions: Sequence[Completion],
    answer: Sequence[Label],
    choices: Sequence[Sequence[str] | None] | None = None,
    *,
    timehc_paradigm: Paradigm = PARADIGMS["timehc"],
    **columns: Any,
) -> list[float]:
    """+2 for a reply whose answer block matches the label, whatever its format, else -1.5."""
    rows = zip(_texts(completions, columns), answer, choices or [None] * len(answer), strict=True)
    ends = columns.get("timehc_finish_reason") or ["unknown"] * len(answer)
    judged = (judge(*row, timehc_paradigm, finish_reason=end) for row, end in zip(rows, ends, strict=True))
    return [CORRECT if judgement.correct else WRONG for judgement in judged]


def temporal_gate(correct: Sequence[bool], twin_correct: Sequence[bool], mu: float = TEMPORAL_MU) -> bool:
    """Whether p > mu * p~, in exact arithmetic so that a tie never passes on a rounding error."""
    ordered, twin = Fraction(sum(correct), len(correct)), Fraction(sum(twin_correct), len(twin_correct))
    return ordered > Fraction(str(mu)) * twin


def temporal_reward(
    correct: Sequence[bool],
    twin_correct: Sequence[bool] | None,
    alpha: float = TEMPORAL_ALPHA,
    mu: float = TEMPORAL_MU,
) -> list[float]:
    """One group's bonuses: `alpha` for each correct reply if the gate passes. No twin, no bonus."""
    passed = twin_correct is not None and temporal_gate(correct, twin_correct, mu)
    return [alpha if passed and right else 0.0 for right in correct]


def _texts(completions: Sequence[Completion], columns: Mapping[str, Any]) -> list[str]:
    """A template's open `<think>` comes from a `prefill` column, or from the prompts when they are plain text."""
    prompts = columns.get("prompts") or [""] * len(completions)
    prefills = columns.get("prefill") or [prefilled_tag(text) if isinstance(text, str) else "" for text in prompts]
    return [_whole_text(*pair) for pair in zip(completions, prefills, strict=True)]


def _whole_text(completion: Completion, prefill: str) -> str:
    if isinstance(completion, str):
        return prefill + completion
    message = completion[-1]
    content = message.get("content") or ""
    # With a response template, TRL moves the reasoning out of the content and drops its tags.
    reasoning = message.get("reasoning_content") or message.get("thinking")
    return f"<think>{reasoning}</think>{content}" if reasoning else prefill + content
