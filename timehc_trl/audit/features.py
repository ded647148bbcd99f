"""What a bag-of-words reader sees of each option. Nothing here depends on the order of a story's units."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from timehc_trl.audit.words import spaced, words
from timehc_trl.evaluation.intervals import Codes, codes_of
from timehc_trl.task.example import LETTERS, Example

_MOST_FEATURES = 20_000
_MOST_COUNTED = 5
_MARK = re.compile(r"[^\w\s]|_")
_ALWAYS = ""  # Keeps a vocabulary from being empty.

# A feature is a phrase with its word last, since making millions of strings any longer would take most of the time.
HAS, BESIDE = "has ", "beside "


class Bag(NamedTuple):
    matrix: Any
    """Sparse, and 1 where a row has a feature."""
    names: list[str]


class Context(NamedTuple):
    """The words around the options, which say nothing alone and may say much beside an option's own."""

    name: str
    bag: Bag
    rows: Codes
    """Each question's row of the bag."""


def options_of(example: Example) -> list[str]:
    return example.choices or example.candidates


def option_bags(examples: Sequence[Example]) -> list[Bag]:
    """A row for each option of each question: by itself, against the question, and against the story."""
    return [_bag(row for example in examples for row in see(example)) for see in (_alone, _by_question, _by_story)]


def contexts(examples: Sequence[Example]) -> list[Context]:
    stories = [tuple(sorted(example.story)) for example in examples]
    story_words = ({word for unit in story for word in words(unit)} for story in dict.fromkeys(stories))
    return [
        Context("question", _bag(_phrases(example.question) for example in examples), np.arange(len(examples))),
        Context("story", _bag(story_words), codes_of(stories)),
    ]


def _bag(rows: Iterable[Iterable[str]]) -> Bag:
    counter = CountVectorizer(
        analyzer=lambda row: [_ALWAYS, *row], binary=True, max_features=_MOST_FEATURES, dtype=np.float32
    )
    return Bag(counter.fit_transform(rows)[:, 1:], counter.get_feature_names_out()[1:].tolist())


def _phrases(text: str) -> list[str]:
    return [*words(text), *map(" ".join, pairwise(words(text)))]


def _alone(example: Example) -> Iterator[list[str]]:
    options = options_of(example)
    # A model never sees candidates, so their place and their look can give nothing away.
    looks = _looks(options) if example.choices else [[] for _ in options]
    for option, look in zip(options, looks, strict=True):
        yield [*(HAS + phrase for phrase in _phrases(option)), *look]


def _looks(choices: Sequence[str]) -> list[list[str]]:
    """All that shows of each choice apart from its words, which are read without their case and punctuation."""
    traits = list(map(_traits, choices))
    vocabularies = [set(words(choice)) for choice in choices]
    likeness = [sum(len(own & other) for other in vocabularies) / max(len(own), 1) for own in vocabularies]
    looks = []
    for index, own in enumerate(traits):
        others = traits[:index] + traits[index + 1 :]
        look = [f"is letter {LETTERS[index]}", *own, _rank(likeness, index, "is {} like the other options")]
        if len(others) > 1 and own != others[0] and all(other == others[0] for other in others):
            look.append("alone differs in capitals, punctuation, digits or spaces")
        looks.append(look)
    return looks


def _traits(choice: str) -> set[str]:
    tests = {
        "begins with a capital": choice[:1].isupper(),
        "has a capital after its first letter": choice[1:] != choice[1:].lower(),
        "is all in capitals": choice.isupper(),
        "has a digit": any(map(str.isdigit, choice)),
        "has extra spaces": choice != " ".join(choice.split()),
        "ends with a punctuation mark": bool(_MARK.match(choice[-1:])),
    }
    return {trait for trait, holds in tests.items() if holds} | {HAS + mark for mark in _MARK.findall(choice)}


def _by_question(example: Example) -> Iterator[list[str]]:
    return ([rank] for rank in _overlap_ranks(example, set(words(example.question)), "question"))


def _by_story(example: Example) -> Iterator[set[str]]:
    units = [(spaced(unit), words(unit)) for unit in example.story]
    asked, options = set(words(example.question)), options_of(example)
    mentions = [[unit for text, unit in units if name in text] for name in map(spaced, options)]
    ranks = _overlap_ranks(example, {word for _, unit in units for word in unit}, "story")
    shared = [max((len(asked.intersection(unit)) for unit in named), default=0) for named in mentions]
    counts = list(map(len, mentions))
    for index, (option, named) in enumerate(zip(options, mentions, strict=True)):
        yield {
            ranks[index],
            f"is named in {min(len(named), _MOST_COUNTED)} of the story's units",
            _rank(counts, index, "is named {} often"),
            _rank(shared, index, "is named with the {} of the question's words"),
            *(BESIDE + word for word in set().union(*named).difference(words(option))),
        }


def _overlap_ranks(example: Example, known: set[str], name: str) -> list[str]:
    shares = [sum(word in known for word in option) / max(len(option), 1) for option in map(words, options_of(example))]
    return [_rank(shares, index, f"is {{}} like the {name}") for index in range(len(shares))]


def _rank(values: Sequence[float], index: int, phrase: str) -> str:
    most, least = values[index] == max(values), values[index] == min(values)
    return _ALWAYS if most == least else phrase.format("most" if most else "least")
