"""The tracker's answer to a question, with its reasoning for each of the two thinking modes."""

from collections.abc import Sequence
from typing import NamedTuple

from timehc_trl.data.tracking.grammar import NOT_ASKED, Grammar, Rules
from timehc_trl.data.tracking.script import Question, StoryEvent, Untrackable, names_in

NO_BELIEF = "the story does not settle the answer"


class Account(NamedTuple):
    answer: str
    reasoning: str
    """Who and what is asked about, then each event that may matter, with who learned of it and the answer so far."""
    surface_reasoning: str
    """Only the event that decides the answer."""


def account_of(grammar: Grammar, events: Sequence[StoryEvent], story: Sequence[str], question: Question) -> Account:
    """`story` is `events` in the words that the model will read, since the reasoning repeats them."""
    chain, subject, names = question.chain, question.subject, names_in(list(events))
    known = {name for kind in names.values() for name in kind}
    if len(set(chain)) < len(chain) or not known.issuperset((question.thing, *chain)):
        raise Untrackable(NO_BELIEF)
    rules = grammar.rules(events)
    lines = [_opening(question, rules)]
    unknown = "does not know" if question.aspect == "topic" else "unknown"
    believed, deciding = None, ""
    for event, sentence in list(zip(events, story, strict=True))[: question.before]:
        earlier = len(rules.beliefs.news_of(subject))
        rules.apply(event)
        news, remark = rules.beliefs.news_of(subject)[earlier:], rules.remark(event, question)
        believed = rules.beliefs.belief(subject, chain)
        if remark is None:
            continue
        line = grammar.quote(sentence)
        if news and remark not in ("", NOT_ASKED):
            line += f" {remark}: {believed or unknown}."
            deciding = line if any(piece.reaches(chain) for piece in news) else deciding
        elif remark:
            line += f" {remark}."
        lines.append(line)
        if believed and question.form.endswith("beginning"):
            break
    if (answer := grammar.answer(question, believed)) is None:
        raise Untrackable(NO_BELIEF)
    return Account(answer, "\n".join(lines), deciding or f"No news of the {question.thing} counts.")


def _opening(question: Question, rules: Rules) -> str:
    """The question in one fixed wording, so that the later lines do not depend on how it was put."""
    thing = f"{'Topic' if question.aspect == 'topic' else 'Object'}: {question.thing}."
    if question.chain:
        return f"Asked: {', '.join(question.chain)}. {thing} {rules.setting()}".strip()
    when = "first" if question.form.endswith("beginning") else "last" if question.before is None else "earlier"
    return f"Asked: the {when} {question.aspect}. {thing}"
