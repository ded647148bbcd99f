"""The rules that drop a trace. Each is one function, and its name is the reason in the counts."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from timehc_trl.ranges import check_ranges
from timehc_trl.task.answers import resolve_label, sentences
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import question_text
from timehc_trl.traces.endings import Trace, conclusion

# Chinese and Japanese leave no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
_ITEM_NUMBER = re.compile(r"^[-*# \t]*(?:step )?\d+[.:)]", re.IGNORECASE | re.MULTILINE)
_STUTTER = re.compile(r"(\S{1,4}?)\1{99}")
_PHRASE_WORDS = 10
_MOST_REPEATED_SHARE = 0.5
_LOOP_TURNS, _LOOP_WORDS = 3, 30
_SAME_SCRIPT = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK", "IDEOGRAPHIC": "CJK"}
# Greek letters and modifiers serve as symbols in any language.
_SYMBOL_SCRIPTS = {"GREEK", "MODIFIER"}


@dataclass(frozen=True)
class Attempt:
    """One try at one question, with all that the rules look at."""

    example: Example
    trace: Trace
    finished: bool
    count_tokens: Callable[[], int]
    """The student's length for prompt and reply. It is called last and only if needed, since tokenising is slow."""


@dataclass(frozen=True)
class Limits:
    min_reasoning_words: int = 10
    max_length: int = 16384

    def __post_init__(self) -> None:
        check_ranges(**vars(self))


def cut_off(attempt: Attempt, limits: Limits) -> bool:
    return not attempt.finished


def no_answer(attempt: Attempt, limits: Limits) -> bool:
    return attempt.trace.answer is None


def wrong_answer(attempt: Attempt, limits: Limits) -> bool:
    return attempt.trace.answer != resolve_label(attempt.example.answer, attempt.example.choices)


def trivial_reasoning(attempt: Attempt, limits: Limits) -> bool:
    """Too few words, once sentences copied from the prompt are left out."""
    prompt = f" {' '.join(_words(question_text(attempt.example)))} "
    spoken = [_words(sentence) for sentence in sentences(_ITEM_NUMBER.sub("", attempt.trace.reasoning))]
    own_words = sum(len(words) for words in spoken if f" {' '.join(words)} " not in prompt)
    return own_words < limits.min_reasoning_words


def repetition(attempt: Attempt, limits: Limits) -> bool:
    """A passage comes three times running, or most phrases were written before. Restating the story is neither."""
    words = _words(attempt.trace.reasoning)
    last_seen: dict[tuple[str, ...], int] = {}
    repeated = run = period = 0
    for position in range(len(words) - _PHRASE_WORDS + 1):
        phrase = tuple(words[position : position + _PHRASE_WORDS])
        gap = position - last_seen.get(phrase, position)
        last_seen[phrase] = position
        repeated += gap > 0
        run, period = (run + 1 if gap == period else 1), gap
        if gap and gap + run + _PHRASE_WORDS - 1 >= max(_LOOP_TURNS * gap, _LOOP_WORDS):
            return True
    return repeated > _MOST_REPEATED_SHARE * len(words) or bool(_STUTTER.search(attempt.trace.reasoning))


def mixed_language(attempt: Attempt, limits: Limits) -> bool:
    """Letters of a script that the prompt does not use, as when R1 slips into Chinese."""
    return bool(_scripts(attempt.trace.reasoning) - _scripts(question_text(attempt.example)) - _SYMBOL_SCRIPTS)


def contradiction(attempt: Attempt, limits: Limits) -> bool:
    """The reasoning concludes one thing and the answer says another."""
    concluded = conclusion(attempt.trace.reasoning, attempt.example)
    return concluded is not None and concluded != attempt.trace.answer


def too_long(attempt: Attempt, limits: Limits) -> bool:
    return attempt.count_tokens() > limits.max_length


RULES = (cut_off, no_answer, wrong_answer, trivial_reasoning, repetition, mixed_language, contradiction, too_long)
REASONS = tuple(rule.__name__ for rule in RULES)


def reason_to_drop(attempt: Attempt, limits: Limits) -> str | None:
    """The name of the first rule that drops the attempt, or None to keep it."""
    return next((rule.__name__ for rule in RULES if rule(attempt, limits)), None)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold().replace("_", " "))


def _scripts(text: str) -> set[str]:
    letters = filter(str.isalpha, set(unicodedata.normalize("NFKC", text)))
    names = {unicodedata.name(letter, "UNKNOWN").split()[0] for letter in letters}
    return {_SAME_SCRIPT.get(name, name) for name in names}
