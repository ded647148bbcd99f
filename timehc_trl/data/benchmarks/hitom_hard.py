"""A test in Hi-ToM's grammar that we generate, on which the rules that pass the published one score as chance does.

The published deep questions are nearly all settled in chapter one. Here later chapters often bring the people asked
about back to the object, and each question is chosen to keep every such rule at chance.
"""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.benchmarks.hitom import DEPTH_2_LABEL, RULES
from timehc_trl.data.stories.vocabulary import HELD_BACK
from timehc_trl.data.tracking.hitom import WAITING_ROOM, HitomGrammar, HitomRules
from timehc_trl.data.tracking.script import Question, StoryEvent
from timehc_trl.task.example import Example

SOURCE = "hitom_hard"
_TEST_DEPTHS, _VALIDATION_DEPTHS = (3, 4), (1, 2)
_PER_DEPTH = 120
_PEOPLE = _CONTAINERS = 5
_STORIES_COMPARED = 10
_COLOURS = ("red", "green", "blue")
_GRAMMAR = HitomGrammar()


class _Offer(NamedTuple):
    events: list[StoryEvent]
    question: Question
    guesses: dict[str, str]
    """What each shortcut would answer."""
    answer: str


def read(_: Mapping[str, Path]) -> Rows:
    """Validation asks nothing deeper than training does, so that no choice of a model rests on the tested depths."""
    pools = {"test": _TEST_DEPTHS, "validation": _VALIDATION_DEPTHS}
    return Rows({pool: [row for depth in depths for row in _examples(depth)] for pool, depths in pools.items()})


@cache
def _examples(depth: int) -> list[Example]:
    return list(_balanced_examples(depth))


def _balanced_examples(depth: int) -> Iterator[Example]:
    generator = random.Random(f"{SOURCE}:{depth}")
    lead: Counter[str] = Counter()
    """How many more questions each rule has got right than chance would, in fifths."""
    for number in range(_PER_DEPTH):
        offers = [offer for _ in range(_STORIES_COMPARED) for offer in _offers(generator, depth)]
        events, question, guesses, answer = min(offers, key=lambda offer: _pull(lead, offer))
        lead.update({rule: _gain(guess, answer) for rule, guess in guesses.items()})
        others = sorted({event.container for event in events if event.item == question.thing} - {answer})
        choices = generator.sample(others, len(others))
        choices.insert(number % _CONTAINERS, answer)
        yield benchmark_example(
            SOURCE,
            story=[_GRAMMAR.write_event(event) for event in events],
            question=_GRAMMAR.write_question(question, events),
            choices=choices,
            answer=answer,
            depth=depth,
            question_type="belief",
            rules=RULES,
            extra={DEPTH_2_LABEL: guesses["depth 2"]} if depth > 2 else {},
        )


def _gain(guess: str, answer: str) -> int:
    return _CONTAINERS * (guess == answer) - 1


def _pull(lead: Counter[str], offer: _Offer) -> int:
    """How far from chance the rules would stand with this question."""
    return sum((lead[rule] + _gain(guess, offer.answer)) ** 2 for rule, guess in offer.guesses.items())


def _offers(generator: random.Random, depth: int) -> Iterator[_Offer]:
    events = _draw_story(generator)
    rules, item = HitomRules(events), events[1].item
    for event in events:
        rules.apply(event)
    # A chain from each chapter, since a chain drawn from everyone is seldom together again.
    for entrance in (event for event in events if event.action == "enter" and event.room != WAITING_ROOM):
        if len(entrance.people) >= depth:
            chain = tuple(generator.sample(entrance.people, depth))
            question = Question("nested" if depth > 1 else "belief", "container", item, chain)
            guesses = _guesses(events, item, chain)
            if depth > 2:
                guesses["depth 2"] = rules.beliefs.belief(question.subject, chain[-2:]) or ""
                guesses["outer two"] = rules.beliefs.belief(question.subject, chain[:2]) or ""
            yield _Offer(events, question, guesses, rules.beliefs.belief(question.subject, chain) or "")


def _guesses(events: Sequence[StoryEvent], item: str, chain: Sequence[str]) -> dict[str, str]:
    named = [event.container for event in events if event.item == item]
    place, left_at = "", dict[str, str]()
    for event in events:
        if event.item == item and event.action in ("place", "move"):
            place = event.container
        elif event.action == "leave" and event.person in chain:
            left_at.setdefault(event.person, place)
    return {
        "first place": named[0],
        "last place": named[-1],
        "real place": place,
        "most named": Counter(named).most_common(1)[0][0],
        "first to leave": next(iter(left_at.values())),
        "outermost leaves": left_at[chain[0]],
    }


def _draw_story(generator: random.Random) -> list[StoryEvent]:
    """Three chapters. Every one of the five containers holds the object at some time, so none can be ruled out."""
    people = generator.sample(HELD_BACK.people, _PEOPLE)
    room, other_room = generator.sample(HELD_BACK.rooms, 2)
    item, neighbour, other_item = generator.sample(HELD_BACK.items, 3)
    names = generator.sample(HELD_BACK.containers, 2 * _CONTAINERS)
    names = [f"{generator.choice(_COLOURS)}_{name}" for name in names]
    containers = {room: names[:_CONTAINERS], other_room: names[_CONTAINERS:]}
    scenes = [(room, item), (room, neighbour), (other_room, other_item)]
    while True:
        place_of = {thing: generator.choice(containers[its_room]) for its_room, thing in scenes}
        events = _chapter(generator, people, people, (room, item), containers[room], place_of)
        for size in (generator.choice((3, 4)), 4):
            (scene,) = generator.choices(scenes, weights=(6, 1, 1))
            events += _chapter(generator, generator.sample(people, size), people, scene, containers[scene[0]], place_of)
        held = {event.container for event in events if event.item == item and event.action in ("place", "move")}
        if len(held) == _CONTAINERS:
            return events


def _chapter(
    generator: random.Random,
    group: Sequence[str],
    everyone: Sequence[str],
    scene: tuple[str, str],
    containers: Sequence[str],
    place_of: dict[str, str],
) -> list[StoryEvent]:
    room, item = scene
    events = [StoryEvent("enter", tuple(group), room=room), StoryEvent("place", item=item, container=place_of[item])]
    for person in group:
        if generator.random() < 0.6:
            place_of[item] = generator.choice([name for name in containers if name != place_of[item]])
            events.append(StoryEvent("move", (person,), item=item, container=place_of[item]))
        else:
            events.append(StoryEvent("stay", (person,), room=room))
        events.append(StoryEvent("leave", (person,), room=room))
    events.append(StoryEvent("enter", tuple(group), room=WAITING_ROOM))
    if generator.random() < 0.4:
        announcer, teller = generator.sample(list(group), 2)
        listener = generator.choice([person for person in everyone if person != teller])
        events.append(StoryEvent("announce", (announcer,), item=item, container=generator.choice(containers)))
        events.append(StoryEvent("tell", (teller,), listener, item=item, container=generator.choice(containers)))
    return events


BENCHMARK = Benchmark([], read, row_counts=())
