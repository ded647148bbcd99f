"""From examples to the tracker and back: read each in its grammar, and fill in the tracker's answer and reasoning."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from timehc_trl.data.tracking.accounts import account_of
from timehc_trl.data.tracking.exploretom import ExploreTomGrammar
from timehc_trl.data.tracking.grammar import UNKNOWN_SENTENCE, Grammar
from timehc_trl.data.tracking.hitom import HitomGrammar
from timehc_trl.data.tracking.script import Question, StoryEvent, Untrackable, names_in
from timehc_trl.data.tracking.tomi import TomiGrammar
from timehc_trl.task.example import Example
from timehc_trl.task.line_numbers import without_line_numbers

GRAMMARS: dict[str, Grammar] = {"tomi": TomiGrammar(), "hitom": HitomGrammar(), "exploretom": ExploreTomGrammar()}

WITH_REASONING = "given reasoning"
OWN_REASONING = "it has reasoning of its own"
AGAINST_LABEL = "the tracker's answer is not the label"


class Reading(NamedTuple):
    grammar: Grammar
    events: list[StoryEvent]
    question: Question


def read_example(example: Example) -> Reading:
    """In the first grammar that holds every sentence and the question. The grammars' questions tell them apart."""
    story, refusal = tuple(without_line_numbers(example.story)), Untrackable(UNKNOWN_SENTENCE)
    for name, grammar in GRAMMARS.items():
        try:
            if events := _read_story(name, story, example.source == name):
                question = grammar.read_question(example.question, events)
                events = _with_object(events, question)
                rules = grammar.rules(events)
                for event in events:
                    rules.apply(event)
                return Reading(grammar, events, question)
        except Untrackable as error:
            refusal = error
    raise refusal


@lru_cache(maxsize=256)
def _read_story(grammar: str, story: tuple[str, ...], trusted: bool) -> list[StoryEvent] | None:
    """Cached, since a story has many questions."""
    try:
        return GRAMMARS[grammar].read_story(story, trusted)
    except Untrackable:
        return None


def _with_object(events: list[StoryEvent], question: Question) -> list[StoryEvent]:
    """Where only free text names the story's object, a question about a place says what it is called."""
    if question.aspect == "topic" or names_in(events)["item"]:
        return events
    return [replace(event, item=question.thing) if event.action == "change" else event for event in events]


def tracked(example: Example) -> Example:
    """With the tracker's answer, and with its reasoning unless that would go against the label."""
    grammar, events, question = read_example(example)
    answer, reasoning, surface_reasoning = account_of(grammar, events, without_line_numbers(example.story), question)
    if not isinstance(example.answer, str) or _plain(answer) != _plain(example.answer):
        return replace(example, tracker_answer=answer)
    return replace(example, tracker_answer=example.answer, reasoning=reasoning, surface_reasoning=surface_reasoning)


def _plain(answer: str) -> str:
    return answer.casefold().replace("_", " ").strip(" .").removeprefix("the ")


def with_reasoning(examples: Iterable[Example]) -> tuple[list[Example], dict[str, int]]:
    """Every example, and how many were given reasoning or were left as they are for each reason."""
    results, counts = [], Counter[str]()
    for example in examples:
        try:
            if example.reasoning or example.surface_reasoning:
                raise Untrackable(OWN_REASONING)
            example = tracked(example)
            counts[WITH_REASONING if example.reasoning else AGAINST_LABEL] += 1
        except Untrackable as error:
            counts[str(error)] += 1
        results.append(example)
    return results, dict(counts.most_common())


def describe_counts(counts: Mapping[str, int]) -> str:
    """What `with_reasoning` did, in a sentence or two."""
    given = f"{counts.get(WITH_REASONING, 0):,} of {sum(counts.values()):,} rows got the tracker's reasoning."
    others = [f"for {count:,}, {reason}" for reason, count in counts.items() if reason != WITH_REASONING]
    return f"{given} The others did not: {'; '.join(others)}." if others else given
