"""A stream of examples: draw plots, ask the question that keeps shortcuts at chance, and put it into words."""

import hashlib
import random
import warnings
from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import Literal, NamedTuple

from timehc_trl.data.stories.accounts import accounts
from timehc_trl.data.stories.balance import (
    PROMISED_RULES,
    TOLERANCE,
    TRUE_PLACES,
    Guesses,
    Tally,
    guess_by_names,
    guesses_by_one_mind,
    guesses_for_object,
)
from timehc_trl.data.stories.plots import Plot, Plotter
from timehc_trl.data.stories.settings import StorySettings
from timehc_trl.data.stories.vocabulary import COMMON, HELD_BACK
from timehc_trl.data.stories.wording import Cast, Props, rules_text
from timehc_trl.data.tracking.world import Minds
from timehc_trl.errors import InputError
from timehc_trl.task.example import Example

Split = Literal["train", "validation", "test"]

# Which objects start in which containers picks a story's split, so no seed, setting or order can put it in two.
_SPLIT_BY_HASH: tuple[Split, ...] = ("train", "train", "validation", "test")
_QUESTIONS_PER_OBJECT = 2
_QUESTIONS_COMPARED = 12
_PULL_ACCEPTED = 3.0
_PLOTS_TO_IMPROVE = 100
# The share of pairs may be off for this many examples, so that a plot which gives no pair can still be used.
_LOOKAHEAD = 3
_MOST_PLOTS = 5000
_MOST_CASTS = 1000
# A terse plot has few casts, so a common one runs out of them while others are still new.
_MOST_TERSE_CASTS, _MOST_TERSE_PLOTS = 12, 200
_ENOUGH_TO_JUDGE = 200


class _Telling(NamedTuple):
    plot: Plot
    order: list[int] | None
    """None for the order that the plot was drawn in."""
    answer: int
    guesses: Guesses


class _Question(NamedTuple):
    pull: float
    item: int
    minds: Minds
    options: list[int]
    tellings: list[_Telling]


def generate_examples(
    count: int,
    settings: StorySettings = StorySettings(),  # noqa: B008 (it is frozen)
    *,
    seed: int = 0,
    split: Split = "train",
) -> Iterator[Example]:
    """`count` examples, spread evenly over the depths. The same arguments give the same examples.

    The two halves of an order pair come one after the other. Splits share no story, whatever their seeds.
    """
    return StoryGenerator(settings, seed, split).examples(count)


def _hash(lines: Iterable[str]) -> int:
    return int.from_bytes(hashlib.blake2b("\n".join(sorted(lines)).encode(), digest_size=8).digest())


def _split_of(key: int) -> Split:
    return _SPLIT_BY_HASH[key % len(_SPLIT_BY_HASH)]


class StoryGenerator:
    def __init__(self, settings: StorySettings, seed: int, split: Split) -> None:
        if split not in _SPLIT_BY_HASH:
            raise InputError(f"split is {split!r}; it must be train, validation or test")
        self._settings = settings
        self._split = split
        self._random = random.Random(f"{seed}:{split}")
        self._plotter = Plotter(settings, self._random)
        vocabulary = HELD_BACK if split == "test" and settings.hold_back else COMMON
        self._vocabulary = vocabulary.terse(settings) if settings.terse else vocabulary
        self._rules = {depth: "" if settings.terse else rules_text(settings, depth) for depth in settings.depths}
        self._tallies = {depth: Tally(depth, settings) for depth in settings.depths}
        self._minds = {depth: list(permutations(range(settings.people), depth)) for depth in settings.depths}
        self._told: set[int] = set()

    def examples(self, count: int) -> Iterator[Example]:
        if not isinstance(count, int) or count < 0:
            raise InputError(f"count is {count!r}; it must be a whole number, 0 or more")
        return self._stream(count)

    def shortcut_scores(self) -> dict[int, dict[str, float]]:
        """For each depth, the share of the examples so far that each rule gets right."""
        return {depth: tally.scores() for depth, tally in self._tallies.items() if tally.examples}

    def _stream(self, count: int) -> Iterator[Example]:
        while count:
            depth = min(self._tallies, key=lambda each: self._tallies[each].examples)
            tally = self._tallies[depth]
            share, soon = self._settings.order_pairs, tally.examples + _LOOKAHEAD
            pair = count > 1 and tally.paired < share * soon
            single = not pair or tally.examples - tally.paired + 1 <= (1 - share) * soon
            question, story = self._new_question(depth, pair, single)
            yield from self._in_words(question, *story, tally)
            count -= len(question.tellings)
        # These two settings favour a shortcut on purpose.
        if self._settings.planted_cue is None and self._settings.nobody_left is None:
            self._warn_of_shortcuts()

    def _new_question(self, depth: int, pair: bool, single: bool) -> tuple[_Question, tuple[Cast, list[str], str]]:
        for _ in range(_MOST_TERSE_PLOTS if self._settings.terse else 1):
            question = self._best_question(depth, pair, single)
            if story := self._new_story(question.tellings[0].plot):
                return question, story
        raise InputError(
            f"these settings ran out of new stories after {len(self._told)}; lower count, or allow more events"
        )

    def _best_question(self, depth: int, pair: bool, single: bool) -> _Question:
        """The first question that leaves the shortcuts near chance, or else the best of many."""
        # In a small set each question weighs more, so less is let through.
        accepted = min(_PULL_ACCEPTED, self._tallies[depth].examples / _ENOUGH_TO_JUDGE)
        found: list[_Question] = []
        for drawn in range(_MOST_PLOTS):
            if len(found) >= _QUESTIONS_COMPARED or (found and drawn >= _PLOTS_TO_IMPROVE):
                break
            plot = self._plotter.draw(end_on_decoys=depth == 0)
            if plot is None:
                continue
            for question in self._offers(self._questions_about(plot, depth), pair, single):
                if question.pull <= accepted:
                    return question
                found.append(question)
        if not found:
            wanted, remedy = ("a question", "") if single else ("an order pair", ", or set order_pairs to 0")
            raise InputError(
                f"none of {_MOST_PLOTS} stories with these settings gave {wanted} of depth {depth};"
                f" allow more events or event_kinds, or fewer choices{remedy}"
            )
        return min(found, key=lambda question: question.pull)

    def _offers(self, questions: Iterator[_Question], pair: bool, single: bool) -> Iterator[_Question]:
        """Pairs are the harder to find, so a plot is tried as one first."""
        if not pair:
            yield from questions
        elif best := min(questions, key=lambda question: question.pull, default=None):
            if both := self._paired(best):
                yield both
            if single:
                yield best

    def _questions_about(self, plot: Plot, depth: int) -> Iterator[_Question]:
        objects, tally, every_minds = self._settings.objects, self._tallies[depth], self._minds[depth]
        first = self._random.randrange(objects)
        for item in [*range(first, objects), *range(first)]:
            if not (options := self._options(plot, item)):
                continue
            guesses = guesses_for_object(plot, item, options)
            for minds in self._random.choices(every_minds, k=_QUESTIONS_PER_OBJECT if depth else 1):
                answer = plot.world.belief(item, minds) if self._suits_exits(plot, minds, tally) else None
                if answer is not None and answer in options and self._suits_cue(guesses, answer, tally):
                    telling = _Telling(plot, None, answer, guesses | guess_by_names(plot, item, options, minds))
                    yield _Question(tally.pull(telling.guesses, answer, len(options)), item, minds, options, [telling])

    def _suits_cue(self, guesses: Guesses, answer: int, tally: Tally) -> bool:
        if (share := self._settings.planted_cue) is None:
            return True
        cue, *tied = guesses["most mentioned"]
        if tally.is_due(share):
            return not tied and answer == cue
        return not tied and answer not in (cue, *guesses["last place"])

    def _suits_exits(self, plot: Plot, minds: Minds, tally: Tally) -> bool:
        if (share := self._settings.nobody_left) is None or not minds:
            return True
        # Entering a room after the opening means having left one.
        left = any(event.action in ("leave", "enter") and event.person in minds for event in plot.events)
        return left != tally.is_due(share)

    def _options(self, plot: Plot, item: int) -> list[int]:
        """Only containers that have held the object, since any other could be ruled out without following the order.

        A planted cue is an unfair one on purpose, and counts every mention of a container.
        """
        choices, is_fair = self._settings.choices, self._settings.planted_cue is None
        told = [event for event in plot.events if event.item == item]
        places = sorted({event.container for event in told if event.action in TRUE_PLACES or not is_fair})
        if len(places) < max(choices, 2):
            return []
        return places if choices in (0, len(places)) else self._random.sample(places, choices)

    def _paired(self, question: _Question) -> _Question | None:
        pull, item, minds, options, (first,) = question
        other = self._plotter.reorder(first.plot, item, minds, [option for option in options if option != first.answer])
        if other is None:
            return None
        order, plot, answer = other
        guesses = guesses_for_object(plot, item, options) | guess_by_names(plot, item, options, minds)
        pull += self._tallies[len(minds)].pull(guesses, answer, len(options))
        return _Question(pull, item, minds, options, [first, _Telling(plot, order, answer, guesses)])

    def _in_words(
        self, question: _Question, cast: Cast, story: list[str], story_id: str, tally: Tally
    ) -> Iterator[Example]:
        _, item, minds, _, tellings = question
        options = self._arranged(question, tally)
        names = [cast.containers[option] for option in options]
        text = cast.question(item, minds)
        depth, paired = len(minds), len(tellings) == 2
        for number, (plot, order, answer, guesses) in enumerate(tellings):
            tally.add(guesses | guesses_by_one_mind(plot, item, options, minds), answer, options, paired)
            belief = "true_belief" if answer == plot.world.place_of[item] else "false_belief"
            told = list(story) if order is None else [story[position] for position in order]
            deliberate = surface = ""
            if self._settings.with_reasoning:
                deliberate, surface = accounts(plot.events, told, item, minds, cast, self._settings)
            yield Example(
                id=f"{story_id}-{number}",
                source="generated",
                story_id=story_id,
                story=told,
                question=text,
                choices=list(names) if self._settings.choices else [],
                candidates=[] if self._settings.choices else list(names),
                answer=cast.containers[answer],
                depth=depth,
                question_type=belief if depth else "fact",
                rules=self._rules[depth],
                order_pair=paired,
                reasoning=deliberate,
                surface_reasoning=surface,
            )

    def _new_story(self, plot: Plot) -> tuple[Cast, list[str], str] | None:
        """Name the plot's parts until it belongs to this split and its sentences, in whatever order, are new."""
        terse = self._settings.terse
        placings = [event for event in plot.events if event.action == "place"]
        for _ in range(_MOST_TERSE_CASTS if terse else _MOST_CASTS):
            props = Props.draw(self._settings, self._vocabulary, self._random)
            start = _hash(f"{props.items[event.item]} {props.containers[event.container]}" for event in placings)
            if not terse and _split_of(start) != self._split:
                continue
            cast = Cast(props, self._settings, self._vocabulary, self._random)
            story = [cast.sentence(event) for event in plot.events]
            # Terse stories have too few starts to share out, and one wording, so their sentences pick the split.
            if (key := _hash(story)) not in self._told and (not terse or _split_of(key) == self._split):
                self._told.add(key)
                return cast, story, f"generated-{key:016x}"
        return None

    def _arranged(self, question: _Question, tally: Tally) -> list[int]:
        """The options in random order, but with the answers where the fewest have stood."""
        answers = [telling.answer for telling in question.tellings]
        others = [option for option in question.options if option not in answers]
        self._random.shuffle(answers)
        self._random.shuffle(others)
        size = len(question.options)
        positions = sorted(range(size), key=lambda each: (tally.positions[size, each], self._random.random()))
        return [option for _, option in sorted(zip(positions, answers + others, strict=True))]

    def _warn_of_shortcuts(self) -> None:
        for depth, scores in self.shortcut_scores().items():
            for rule in PROMISED_RULES:
                off_chance = abs(scores[rule] - scores["chance"]) > TOLERANCE
                if off_chance and self._tallies[depth].examples >= _ENOUGH_TO_JUDGE:
                    warnings.warn(
                        f'these settings could not be balanced: at depth {depth}, "{rule}" scores {scores[rule]:.0%}'
                        f" where chance is {scores['chance']:.0%}; allow more objects, events or event_kinds",
                        stacklevel=3,
                    )
