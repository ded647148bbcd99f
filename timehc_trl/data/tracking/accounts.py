"""The tracker's answer to a question, with its reasoning for each of the two thinking modes."""

from collections.abc import Sequence
from typing import NamedTuple

from timehc_trl.data.tracking.grammar import Grammar, Rules
from timehc_trl.data.tracking.script import Question, StoryEvent, Untrackable, names_in
from timehc_trl.task.line_numbers import with_line_numbers

NO_BELIEF = "the story does not settle the answer"


class Account(NamedTuple):
    answer: str
    reasoning: str
    """Who and what is asked about, then every event, with who learned of it and the answer so far."""
    surface_reasoning: str
    """Only the event that decides the answer."""


def account_of(grammar: Grammar, events: Sequence[StoryEvent], story: Sequence[str], question: Question) -> Account:
    """`story` is `events` in the words that the model will read, since the reasoning repeats them.

    It repeats even those that do not matter. A small model can copy the next sentence and then judge it, but one that
    must search ahead for the next that matters loses its place, and skips events or goes round in circles. Each
    has its number, by which a model finds it in a prompt with `number_lines` even if a story says the same thing twice.
    """
    chain, subject, names = question.chain, question.subject, names_in(list(events))
    known = {name for kind in names.values() for name in kind}
    if len(set(chain)) < len(chain) or not known.issuperset((question.thing, *chain)):
        raise Untrackable(NO_BELIEF)
    rules = grammar.rules(events)
    lines = [_opening(question, rules)]
    unknown = "does not know" if question.aspect == "topic" else "unknown"
    believed, deciding = None, ""
    for event, sentence in list(zip(events, with_line_numbers(story), strict=True))[: question.before]:
        earlier = len(rules.beliefs.news_of(subject))
        rules.apply(event)
        news, remark = rules.beliefs.news_of(subject)[earlier:], rules.remark(event, question)
        believed = rules.beliefs.belief(subject, chain)
        parts = [sentence.strip().removesuffix("."), remark]
        bears_on_it = bool(news) and remark is not None
        counts = bears_on_it and any(piece.reaches(chain) for piece in news)
        if bears_on_it:
            parts.append(f"{'Now' if counts else 'Still'}: {believed or unknown}")
        lines.append(" ".join(f"{part}." for part in parts if part))
        deciding = lines[-1] if counts else deciding
        if believed and question.form.endswith("beginning"):
            break
    if (answer := grammar.answer(question, believed)) is None:
        raise Untrackable(NO_BELIEF)
    return Account(answer, "\n".join(lines), deciding or f"No news of the {question.thing} counts.")


def _opening(question: Question, rules: Rules) -> str:
    """The question in one fixed wording, so that the later lines do not depend on how it was put."""
    thing = f"{'Topic' if question.aspect == 'topic' else 'Object'}: {question.thing}."
    if question.chain:
        return f"{rules.asked(question.chain)} {thing} {rules.setting()}".strip()
    when = "first" if question.form.endswith("beginning") else "last" if question.before is None else "earlier"
    return f"Asked: the {when} {question.aspect}. {thing}"
