"""The one judge of a reply, behind rewards, the training log, trace filters, votes and scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from timehc_trl.task.answers import resolve_answer, resolve_label
from timehc_trl.task.example import Label
from timehc_trl.task.modes import INTUITIVE
from timehc_trl.task.paradigms import PARADIGMS, Paradigm
from timehc_trl.task.prose import answer_in_prose
from timehc_trl.task.replies import Problem, outside_reasoning, parse_reply

JUDGE_VERSION = 2
"""Raised with every change that gives some reply another verdict. Records from before version 2 name no judge."""

Outcome = Literal["correct", "wrong", "unparsed", "cut_off"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(frozen=True)
class Judgement:
    """One reply, judged."""

    outcome: Outcome
    """A reply without an answer is `cut_off` if it ran out of tokens, and else `unparsed`."""
    answer: str | None
    """The resolved answer: a choice's text or, without choices, the normalised text. None abstains."""
    mode: str | None
    """None for a malformed reply, which may still have an answer."""
    tokens: int | None
    """None if a service gave no count."""
    finish_reason: str
    reply: str
    problem: Problem | None = field(default=None, compare=False)
    """Why the reply is malformed. Evaluations do not store it."""

    @property
    def correct(self) -> bool:
        return self.outcome == "correct"


def judge(
    reply: str,
    label: Label,
    choices: Sequence[str] | None = None,
    paradigm: Paradigm = PARADIGMS["timehc"],
    tokens: int | None = None,
    finish_reason: str = "stop",
    *,
    tags_optional: bool = False,
) -> Judgement:
    """Read a reply the way that `paradigm` taught its model to write, and match its answer with the label.

    With `tags_optional`, as in evaluation, a reply that has no answer block is read as a bare answer. It stays
    malformed. Rewards never set it, since training would then pay for dropping the tags.
    """
    ran_out = finish_reason in ("length", "answer_length")
    parsed = parse_reply(reply, paradigm.reply_modes, None if finish_reason == "unknown" else ran_out)
    mode, problem = parsed.mode, parsed.problem
    answer = resolve_answer(parsed.answer, choices, label)
    # Direct SFT's whole reply, after any block that the template opened, is its answer.
    if not parsed.answer and (tags_optional or not paradigm.modes):
        bare = outside_reasoning(reply, paradigm.reply_modes)
        if bare and not (ran_out and _is_stump(bare, choices)):
            answer = answer_in_prose(bare, choices, label)
            if not paradigm.modes:
                mode, problem = INTUITIVE.name, None
    if finish_reason == "answer_length":  # Budget forcing closed a stump: "A" may be the start of "A neighbour".
        answer = None
    outcome: Outcome = "cut_off" if ran_out else "unparsed"
    if answer is not None:
        outcome = "correct" if answer == resolve_label(label, choices) else "wrong"
    return Judgement(outcome, answer, mode, tokens, finish_reason, reply, problem)


def _is_stump(cut_text: str, choices: Sequence[str] | None) -> bool:
    """A choice on the first line is whole, even if the explanation after it is not."""
    first_line, newline, _ = cut_text.partition("\n")
    return not (choices and newline and resolve_answer(first_line, choices))
