"""More lessons from training stories: other names, other wordings and other questions, all labelled by the tracker."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from timehc_trl.data.identity import fingerprint, story_fingerprint
from timehc_trl.data.tracking.accounts import Account, account_of
from timehc_trl.data.tracking.grammar import Grammar
from timehc_trl.data.tracking.hitom import WAITING_ROOM
from timehc_trl.data.tracking.reading import Reading, read_example
from timehc_trl.data.tracking.script import NAME_KINDS, Question, StoryEvent, Untrackable, names_in, plot_of, renamed
from timehc_trl.data.tracking.wordings import FOR_LESSONS, PUBLISHED
from timehc_trl.task.example import Example

LESSON = "lesson"
"""The `task` of every lesson."""
QUESTIONS_PER_STORY = 3
_REWORDED_SHARE = 0.5
_QUESTIONS_COMPARED = 10


class _Story(NamedTuple):
    example: Example
    reading: Reading


class LessonMaker:
    """Draws lessons from the stories of one benchmark."""

    def __init__(
        self, training: Iterable[Example], held_out: Iterable[Example], seed: int, shares_stories: bool = False
    ) -> None:
        """No story of `held_out` feeds a lesson, under any names.

        With `shares_stories` the benchmark tests other questions about its training stories. Those stories stay, and
        no lesson asks about the same people as a held-out question.
        """
        self._random = random.Random(f"{seed}:lessons")
        stories = {story.example.story_id: story for story in _readable(training)}
        self._tested: set[tuple[tuple[StoryEvent, ...], frozenset[int]]] = set()
        held_out_plots = set()
        for example, (_, events, question) in _readable(held_out):
            if shares_stories and example.story_id in stories:
                self._tested.add(_asked(events, question))
            else:
                held_out_plots.add(plot_of(events))
        self._stories = [story for story in stories.values() if plot_of(story.reading.events) not in held_out_plots]
        self.stories_used, self.stories_held_out = len(self._stories), len(stories) - len(self._stories)
        found = [names_in(story.reading.events) for story in self._stories]
        self._names = {kind: sorted({name for names in found for name in names[kind]}) for kind in NAME_KINDS}

    def lessons(self, stories: int) -> list[Example]:
        """Each of `stories` retold stories has a few questions. Every training story is used before any is again."""
        return [lesson for story in islice(self._shuffled_forever(), stories) for lesson in self._retell(story)]

    def _shuffled_forever(self) -> Iterator[_Story]:
        while self._stories:
            yield from self._random.sample(self._stories, len(self._stories))

    def _retell(self, original: _Story) -> Iterator[Example]:
        example, (grammar, events, _) = original
        new_names = self._draw_names(events)
        events = [_with_names_in_text(renamed(event, new_names), new_names) for event in events]
        wordings = FOR_LESSONS if self._random.random() < _REWORDED_SHARE else PUBLISHED
        story = wordings.story(grammar, events, self._random)
        for number, (question, account) in enumerate(self._draw_questions(grammar, events, story)):
            text = wordings.question(grammar, question, events, self._random)
            # A list of choices is longer than most answers' reasoning, and one a story shows the model its form.
            choices = self._choices(events, len(example.choices)) if example.choices and not number else []
            yield Example(
                id=f"{example.source}-{LESSON}-{fingerprint(*story, text, *choices)}",
                source=example.source,
                story_id=f"{example.source}-{LESSON}-{story_fingerprint(story)}",
                story=story,
                question=text,
                choices=choices,
                answer=account.answer,
                depth=0 if question.form == "together" else len(question.chain),
                task=LESSON,
                question_type=question.form,
                rules=example.rules,
                tracker_answer=account.answer,
                reasoning=account.reasoning,
                surface_reasoning=account.surface_reasoning,
            )

    def _draw_names(self, events: list[StoryEvent]) -> dict[str, str]:
        """One new name for each old one. Free text describes its object, which therefore keeps its name."""
        names = names_in(events)
        kept = {WAITING_ROOM, *(names["item"] if any(event.action == "change" for event in events) else ())}
        new_names: dict[str, str] = {}
        for kind in NAME_KINDS:
            old = [name for name in names[kind] if name not in kept and name not in new_names]
            taken = kept | set(new_names.values())
            free = [name for name in self._names[kind] if name not in taken]
            new_names |= zip(old, self._random.sample(free, len(old)), strict=True)
        return new_names

    def _draw_questions(
        self, grammar: Grammar, events: list[StoryEvent], story: Sequence[str]
    ) -> list[tuple[Question, Account]]:
        """A third question with the same answer gives way to one with another, so that no one answer suits a story."""
        by_form = defaultdict(list)
        for question in grammar.questions_about(events):
            by_form[question.form].append(question)
        forms = list(by_form)
        weights = [grammar.lesson_weights[form] for form in forms]
        drawn = self._random.choices(forms, weights, k=_QUESTIONS_COMPARED) if forms else []
        ranked, times_given = [], Counter[str]()
        for question in dict.fromkeys(self._random.choice(by_form[form]) for form in drawn):
            try:
                account = account_of(grammar, events, story, question)
            except Untrackable:
                continue
            if not self._tested or _asked(events, question) not in self._tested:
                ranked.append((times_given[account.answer] // 2, question, account))
                times_given[account.answer] += 1
        ranked.sort(key=lambda entry: entry[0])
        return [(question, account) for _, question, account in ranked[:QUESTIONS_PER_STORY]]

    def _choices(self, events: list[StoryEvent], size: int) -> list[str]:
        named = names_in(events)["container"]
        others = [name for name in self._names["container"] if name not in named]
        choices = named + self._random.sample(others, min(len(others), max(0, size - len(named))))
        return self._random.sample(choices, len(choices))


def _readable(examples: Iterable[Example]) -> Iterator[_Story]:
    for example in examples:
        try:
            yield _Story(example, read_example(example))
        except Untrackable:
            continue


def _asked(events: list[StoryEvent], question: Question) -> tuple[tuple[StoryEvent, ...], frozenset[int]]:
    people = names_in(events)["person"]
    return plot_of(events), frozenset(people.index(person) for person in question.chain if person in people)


def _with_names_in_text(event: StoryEvent, new_names: dict[str, str]) -> StoryEvent:
    return replace(event, text=re.sub(r"[\w-]+", lambda word: new_names.get(word[0], word[0]), event.text))
