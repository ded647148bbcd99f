"""Text as the audit's readers see it, and options for the questions that have none."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from timehc_trl.task.answers import resolve_label
from timehc_trl.task.example import Example

# Chinese and Japanese leave no spaces, so each character is a word. `\w` lacks the vowel signs of Indic scripts.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|(?:[^\W_\u3040-\u30ff\u3400-\u9fff]|[\u0900-\u0963\u0966-\u0e7f])+")
_YES_AND_NO = ["yes", "no"]
_MOST_LABELS = 26


@lru_cache(maxsize=2**16)
def words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


def spaced(text: str) -> str:
    """With a space around each word, so that `in` finds whole words only."""
    return f" {' '.join(words(text))} "


def with_options(examples: Sequence[Example]) -> list[Example]:
    """Give open questions the candidates that someone who had read the rest of their source would think of.

    Those are yes and no; else the labels that the story names; else the commonest of those that stories do not. A
    label counts only if another story has it, since offering a question its own label would give that away.
    """
    by_source: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        if not (example.choices or example.candidates):
            by_source[example.source].append(
                replace(example, answer=resolve_label(example.answer) or example.answer_text)
            )
    offered = {example.id: example for group in by_source.values() for example in _with_candidates(group)}
    return [offered.get(example.id, example) for example in examples]


def _with_candidates(examples: list[Example]) -> list[Example]:
    told = {(example.answer_text, example.story_id) for example in examples}
    stories_with = Counter(label for label, _ in sorted(told))
    by_words = {words(label): label for label in stories_with}
    lengths = set(map(len, by_words))
    texts = ["".join(map(spaced, example.story)) for example in examples]
    named = {
        example.answer_text
        for example, text in zip(examples, texts, strict=True)
        if spaced(example.answer_text) in text
    }
    unnamed = [label for label, _ in stories_with.most_common() if label not in named and label not in _YES_AND_NO]

    def candidates(example: Example, text: str) -> list[str]:
        if example.answer_text in _YES_AND_NO:
            return _YES_AND_NO
        labels = unnamed[:_MOST_LABELS]
        if example.answer_text in named:
            story = tuple(text.split())
            phrases = {story[at : at + length] for length in lengths for at in range(len(story))}
            labels = sorted(by_words[phrase] for phrase in phrases if phrase in by_words)
        return [label for label in labels if stories_with[label] > ((label, example.story_id) in told)]

    return [
        replace(example, candidates=candidates(example, text)) for example, text in zip(examples, texts, strict=True)
    ]
