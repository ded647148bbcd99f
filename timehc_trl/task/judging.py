"""The one judge of a reply, behind rewards, the training log, trace filters, votes and scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from timehc_trl.task.answers import resolve_answer, resolve_label
from timehc_trl.task.example import Label
from timehc_trl.task.paradigms import PARADIGMS, Paradigm
from timehc_trl.task.replies import Problem, Reply, parse_reply, split_own_reasoning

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
    # Direct SFT's whole reply, after any block that the template opened, is its answer. The stump of a reply is not.
    bare = split_own_reasoning(reply)[1].rpartition("</think>")[2].partition("<think>")[0].strip()
    # But a choice on the first line is whole, even if the explanation after it is not.
    stump = ran_out and not (choices and "\n" in bare and resolve_answer(bare.partition("\n")[0], choices))
    if bare and not (paradigm.modes or parsed.answer or stump):
        parsed = Reply("intuitive", "", bare, None)
    elif bare and tags_optional and not (parsed.answer or stump):
        parsed = Reply(None, parsed.reasoning, bare, parsed.problem)
    # Nor is a stump that budget forcing closed: "A" may be the start of "A neighbour".
    answer = None if finish_reason == "answer_length" else resolve_answer(parsed.answer, choices, label)
    outcome: Outcome = "cut_off" if ran_out else "unparsed"
    if answer is not None:
        outcome = "correct" if answer == resolve_label(label, choices) else "wrong"
    return Judgement(outcome, answer, parsed.mode, tokens, finish_reason, reply, parsed.problem)
