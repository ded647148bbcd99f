"""What rules that ignore a story's logic score: the floor that an accuracy must clear to mean anything."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from timehc_trl.data.benchmarks.hitom import DEPTH_2_LABEL
from timehc_trl.evaluation.intervals import codes_of
from timehc_trl.task.example import LETTERS, Example

Rows = NDArray[np.intp]

PER_SOURCE = "each source's best rule"
MAJORITY_LABEL, ALWAYS = "majority label", "always"

_WORD = re.compile(r"[^\W_]+")
_ASKS_ABOUT_THE_START = re.compile(r" (?:beginning|before|begin|initially) ")
_NAME = re.compile(r"\b[A-Z]\w+")
_LEAVES = re.compile(r" (?:exited|left|departed|vacated|out of) ")
_TALKS = re.compile(r" that ")
_STOCK_ANSWERS = (" yes ", " does not know")


class Shortcut(NamedTuple):
    """A rule and its accuracy, from 0 to 1."""

    rule: str
    accuracy: float


class _Question(NamedTuple):
    """All that a rule may look at. Texts are spelled as `_words` spells them, but for `lengths`."""

    text: str
    options: list[str]
    lengths: list[int]
    places: list[str]
    """The first and the last option that `about_it` names."""
    about_it: str
    source: str
    story: tuple[str, ...]
    """As written."""
    people: list[str]
    """Those whom the question names, outermost first."""
    depth_2_label: str


def _first_or_last_place(question: _Question) -> list[str]:
    return question.places[:1] if _ASKS_ABOUT_THE_START.search(question.text) else question.places[-1:]


def _stock_answer_or_place(question: _Question) -> list[str]:
    stock = [option for option in question.options if option.startswith(_STOCK_ANSWERS)]
    return stock or _first_or_last_place(question)


def _place_on_leaving(question: _Question, people: list[str]) -> list[str]:
    """Where the object was when the first of `people` first left a room. Talk moves nothing."""
    if not people:  # Guessing at facts would understate what the rule scores on a test that mixes them with beliefs.
        return _first_or_last_place(question)
    units = [_words(unit) for unit in question.story]
    thing, place = _thing_asked_about(question.text, "".join(units)), list[str]()
    for unit in units:
        if thing in unit and not _TALKS.search(unit):
            place = _first_and_last(question.options, unit)[-1:] or place
        elif place and _LEAVES.search(unit) and any(person in unit for person in people):
            break
    return place


def _most_mentioned(question: _Question) -> list[str]:
    text, counts = question.about_it, dict[str, int]()
    # The longest names go first, so that a mention of "old jar" is not also one of "jar".
    for option in sorted(set(question.options), key=lambda option: (-len(option), option)):
        counts[option], text = text.count(option), text.replace(option, " | ")
    most = max(counts.values(), default=0)
    return [option for option in question.options if counts[option] == most > 0]


def _by_length(question: _Question, extreme: Callable[[list[int]], int]) -> list[str]:
    wanted = extreme(question.lengths or [0])
    return [option for option, length in zip(question.options, question.lengths, strict=True) if length == wanted]


def _old_state_if_negated(question: _Question) -> list[str]:
    """BigToM's story ends with a change and who saw it. Its false-belief ending says "does not"."""
    if question.source != "bigtom" or len(question.story) < 3:
        return []
    *before, change, ending = map(_words, question.story)
    old, new = set("".join(before).split()), set(change.split())
    sign = 1 if " not " in ending else -1
    fits = [
        sign * (len((words := set(option.split())) & old - new) - len(words & new - old)) for option in question.options
    ]
    return [option for option, fit in zip(question.options, fits, strict=True) if fit == max(fits)]


# A rule names its guesses: several on a tie, none where it does not apply. Equal scores go to the earlier rule.
_FIXED_RULES: dict[str, Callable[[_Question], list[str]]] = {
    "first place": lambda question: question.places[:1],
    "last place": lambda question: question.places[-1:],
    "first or last place": _first_or_last_place,
    "yes, unaware or place": _stock_answer_or_place,
    "most mentioned place": _most_mentioned,
    "shortest option": lambda question: _by_length(question, min),
    "longest option": lambda question: _by_length(question, max),
    "old state if negated": _old_state_if_negated,
    "place when the first of them left": lambda question: _place_on_leaving(question, question.people),
    "place when the outermost left": lambda question: _place_on_leaving(question, question.people[:1]),
    "the story's depth-2 label": lambda question: [question.depth_2_label] if question.depth_2_label else [],
}
READS_ORDER = _FIXED_RULES.keys() - {"most mentioned place", "shortest option", "longest option"}


class Baselines:
    """Chance and every rule, worked out once for a list of examples and then read for any rows of it."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._sources = codes_of(example.source for example in examples)
        self._labels = codes_of(_words(example.answer_text) for example in examples)
        self._letters = np.array([_position_of_label(example) for example in examples])
        credits = np.array([_credits_of(example) for example in examples])
        self._chances, self._rule_credits = credits[:, 0], credits[:, 1:]

    def chance(self, rows: Rows) -> float | None:
        """An even guess among a question's options. It gets an open question wrong; None if all are open."""
        chances = self._chances[rows]
        return None if np.isnan(chances).all() else float(np.nansum(chances)) / len(rows)

    def scores(self, rows: Rows) -> dict[str, float]:
        return {rule: float(credits.mean()) for rule, credits in self.credits(rows).items()}

    def credits(self, rows: Rows) -> dict[str, NDArray[np.float64]]:
        """What each rule is expected to score on each row. Where a rule does not apply, it guesses evenly."""
        chances, labels, positions = np.nan_to_num(self._chances[rows]), self._labels[rows], self._letters[rows]
        credits = {MAJORITY_LABEL: (labels == np.bincount(labels).argmax()).astype(float)}
        if len(counts := np.bincount(positions[positions >= 0])):
            credits[f"{ALWAYS} {LETTERS[counts.argmax()]}"] = np.where(
                positions < 0, chances, positions == counts.argmax()
            )
        return credits | {
            rule: np.where(np.isnan(scores), chances, scores)
            for rule, scores in zip(_FIXED_RULES, self._rule_credits[rows].T, strict=True)
            if not np.isnan(scores).all()
        }

    def best(self, rows: Rows) -> Shortcut:
        """Over several sources, each gets its own best rule."""
        sources = self._sources[rows]
        parts = [rows[sources == source] for source in np.unique(sources)]
        bests = [max(self.scores(part).items(), key=lambda scored: round(scored[1], 9)) for part in parts]
        rules = {rule for rule, _ in bests}
        accuracy = sum(score * len(part) for (_, score), part in zip(bests, parts, strict=True)) / len(rows)
        return Shortcut(rules.pop() if len(rules) == 1 else PER_SOURCE, accuracy)

    def on_pairs(self, rows: Rows, starts: Rows) -> tuple[float | None, Shortcut]:
        """Chance and the best rule, where `rows` come pair by pair and a pair scores only if all its do."""
        chances, credits = np.nan_to_num(self._chances[rows]), self.credits(rows)
        # The rules that read places guess evenly where a story names none.
        rules = {
            rule: credits[rule] for rule in (*_FIXED_RULES, *credits) if rule in credits and rule != MAJORITY_LABEL
        }
        rules |= {} if "first place" in rules else {"even guess": chances}
        chance, *scores = (float(np.multiply.reduceat(row, starts).mean()) for row in (chances, *rules.values()))
        best = max(map(Shortcut, rules, scores), key=lambda shortcut: round(shortcut.accuracy, 9))
        return None if self.chance(rows) is None else chance, best


def _credits_of(example: Example) -> tuple[float, ...]:
    """The expected score of an even guess, then of each fixed rule. NaN where there is nothing to guess from."""
    offered = tuple(example.choices or example.candidates)
    if not isinstance(example.answer, str):
        # An even guess at a set takes or leaves each option, and the rules pick only one.
        return (0.5 ** len(offered) if offered else np.nan, *[np.nan] * len(_FIXED_RULES))
    depth_2_label = str(example.extra.get(DEPTH_2_LABEL) or "")
    return _credits(example.source, tuple(example.story), example.question, offered, example.answer, depth_2_label)


# Cached, since the runs of a report answer the same questions.
@lru_cache(maxsize=2**15)
def _credits(
    source: str, story: tuple[str, ...], asked: str, offered: tuple[str, ...], answer: str, depth_2_label: str
) -> tuple[float, ...]:
    text, options, label = _words(asked), [_words(option) for option in offered], _words(answer)
    names = dict.fromkeys(map(_words, _NAME.findall(asked.partition(" ")[2])))
    about_it = _text_about(story, text, options)
    question = _Question(
        text=text,
        options=options,
        lengths=[len(option) for option in offered],
        places=_first_and_last(options, about_it),
        about_it=about_it,
        source=source,
        story=story,
        people=list(names),
        depth_2_label=depth_2_label and _words(depth_2_label),
    )
    guesses = [options, *(rule(question) for rule in _FIXED_RULES.values())]
    return tuple(picks.count(label) / len(picks) if picks else np.nan for picks in guesses)


def _text_about(story: Sequence[str], question: str, options: list[str]) -> str:
    """The sentences that name the thing asked about or, if those name no option, the whole story."""
    units = [_words(unit) for unit in story]
    whole = "".join(units)
    thing = _thing_asked_about(question, whole)
    about_it = "".join(unit for unit in units if thing in unit)
    return about_it if any(option in about_it for option in options) else whole


def _first_and_last(options: list[str], text: str) -> list[str]:
    if not (named := [option for option in options if option in text]):
        return []
    # On a tie the longer name wins: "green room" also ends wherever "old green room" does.
    first = min(named, key=lambda option: (text.index(option), -len(option)))
    return [first, max(named, key=lambda option: (text.rindex(option) + len(option), len(option)))]


def _thing_asked_about(question: str, story: str) -> str:
    """The longest run of words after the question's first "the" that the story also holds."""
    thing = " "
    for word in question.partition(" the ")[2].split():
        if word in ("is", "was") or f"{thing}{word} " not in story:
            break
        thing += f"{word} "
    return thing


def _position_of_label(example: Example) -> int:
    is_choice = isinstance(example.answer, str) and example.answer in example.choices
    return example.choices.index(example.answer_text) if is_choice else -1


@lru_cache(maxsize=2**16)
def _words(text: str) -> str:
    """Lower-case words with a space on each side, so that `in` finds whole words only."""
    return f" {' '.join(_WORD.findall(text.casefold())) or text.strip()} "
