"""What a typed label means: a choice, a position among the choices, or a set.

One cell often cannot tell. "1" may be the first choice or the second, and "Ana, Bo" one answer or two, so labels are
read with the whole file in view.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from timehc_trl.data.files.choices import labels_of, without_labels
from timehc_trl.errors import InputError
from timehc_trl.task.answers import NO_MEMBERS, resolve_label, split_members
from timehc_trl.task.example import LETTERS, Example
from timehc_trl.task.spelling import has_words, normalize, plain_words

_POSITION = re.compile(r"\d\d?")
_COULD_BE_A_LIST = re.compile(r"[|,;\n、，；&]| and |^[A-Z ]{2,}$")
_SURELY_A_LIST = re.compile(r"^\[.*,.*\]$|^\{[^:]*,[^:]*\}$", re.DOTALL)
_LIST_SEPARATOR = re.compile(r"[;\n、]|(?<=\D),(?=\S)")
_VERDICT = re.compile(r"(?:yes|no)(?:[,.;]|$)", re.IGNORECASE)
_NUMBER = re.compile(r"[\d\s.,]+")
_ASKS_WHO = re.compile(r"\bwhom?\b", re.IGNORECASE)
_ASKS_WHICH = re.compile(r"\b(?:which|list|name)\b", re.IGNORECASE)
_ASKS_FOR_ORDER = re.compile(r"\b(?:order|sequence|rank|respectively)\b", re.IGNORECASE)
_WORDS_IN_A_MEMBER = 4
_FEWEST_LISTS, _SMALLEST_SHARE_OF_LISTS = 2, 0.1


class LabelReader:
    """Takes examples whose choices and answers are still as they were typed."""

    def __init__(self, typed: Sequence[Example]) -> None:
        self._first_position = _first_position([example for example in typed if example.choices and example.answer])
        self._answers: dict[str, set[str]] = defaultdict(set)
        for example in typed:
            if not example.choices:
                self._answers[example.source].update(map(str.casefold, example.answer_members))
        self._asked_for_sets = {_kind_of_question(example) for example in typed if self._members(example) is not None}
        self._asked_for_sets |= _kinds_with_many_lists(typed)

    def read(self, typed: Example) -> Example:
        """The example with its choices bare and its label as their text. Raises `InputError` with the cause."""
        choices = without_labels(typed.choices)
        if typed.answer == "":
            return replace(typed, choices=choices)
        members = self._members(typed)
        # Otherwise the prompt would ask for a set only where several answers are right, and so give that away.
        is_set = _kind_of_question(typed) in self._asked_for_sets
        parts = _separated(typed) if members is None else []
        if members is None and is_set:
            members = parts or self._as_set(typed)
        if members is None and parts:
            raise InputError(
                f"the answer {typed.answer_text[:60]!r} could be a set, but few questions like it have one; "
                f"write {'|'.join(parts)[:60]!r} for a set, or {', '.join(parts)[:60]!r} for one answer"
            )
        if members is None:
            return replace(typed, choices=choices, answer=self._one(typed.answer_text, typed))
        answer = list(dict.fromkeys(self._one(member, typed) for member in members))
        return replace(typed, choices=choices, answer=answer)

    def _members(self, typed: Example) -> list[str] | None:
        """The members of a label that is plainly a set, or else None."""
        text = typed.answer
        if not isinstance(text, str):
            return text
        if not _could_be_a_list(typed):
            return None
        if typed.choices:
            if self._choice(text, typed.choices) is not None:
                return None
            parts = split_members(text, without_labels(typed.choices), lettered=True)
            return parts if len(parts) > 1 and all(self._choice(part, typed.choices) for part in parts) else None
        if "|" in text:
            return [part.strip() for part in text.split("|") if part.strip()] or None
        if not (parts := _possible_members(text, typed)):
            return None
        return (
            parts
            if _SURELY_A_LIST.search(text) or self._are_answers(parts, typed) or _are_names(parts, typed)
            else None
        )

    def _as_set(self, typed: Example) -> list[str] | None:
        """A label that alone would be one answer, among others of its kind that are sets."""
        text = typed.answer_text
        if normalize(text) in NO_MEMBERS and not (typed.choices and self._choice(text, typed.choices)):
            return []
        if typed.choices:
            return [text]
        if _VERDICT.match(text) or _ASKS_FOR_ORDER.search(typed.question):
            return None
        return (_short_parts(text, typed) if "," in text else None) or [text]

    def _are_answers(self, parts: list[str], typed: Example) -> bool:
        known = self._answers[typed.source]
        candidates = set(map(plain_words, typed.candidates))
        return all(part.casefold() in known or plain_words(part) in candidates for part in parts)

    def _one(self, text: str, typed: Example) -> str:
        if not typed.choices:
            _refuse_letter(text, typed)
            return text
        if (choice := self._choice(text, typed.choices)) is None:
            raise none_of_the_choices(text, without_labels(typed.choices))
        return choice

    def _choice(self, text: str, typed_choices: list[str]) -> str | None:
        choices = without_labels(typed_choices)
        if self._first_position is not None and _POSITION.fullmatch(text):
            return dict(enumerate(choices, self._first_position)).get(int(text))
        if text in choices:
            return text
        # A label in the file means the choice that carries it, wherever that stands.
        carried = dict(zip(labels_of(typed_choices), choices, strict=False))
        carried |= dict(zip(typed_choices, choices, strict=True))
        return carried.get(text) or carried.get(text.strip("()[].:（）").upper()) or resolve_label(text, choices)


def with_chosen_text(example: Example) -> Example:
    """For an example that was built in Python, whose label may be a letter."""
    if not example.choices or example.answer == "" or set(example.answer_members) <= set(example.choices):
        return example
    members = []
    for member in example.answer_members:
        if (choice := resolve_label(member, example.choices)) is None:
            raise none_of_the_choices(member, example.choices)
        members.append(choice)
    return replace(example, answer=members[0] if isinstance(example.answer, str) else members)


def none_of_the_choices(label: str, choices: Sequence[str]) -> InputError:
    hint = "; a position could count from 0 or from 1, so give the text or the letter" if label.isdigit() else ""
    return InputError(f"the answer {label[:60]!r} is none of the choices ({' | '.join(choices)[:200]}){hint}")


def are_positions(labels: Iterable[str]) -> bool:
    return all(map(_POSITION.fullmatch, labels))


def _first_position(typed: Sequence[Example]) -> int | None:
    """0 or 1 if the labels are positions and show where they start: one is 0, or one is the number of its choices."""
    pairs = [(label, example.choices) for example in typed for label in example.answer_members]
    pairs = [(part, choices) for label, choices in pairs for part in re.split(r" ?[,;|] ?", label)]
    if not are_positions(label for label, _ in pairs):
        return None
    as_text = sum(label in labels_of(choices) or resolve_label(label, choices) is not None for label, choices in pairs)
    if 2 * as_text >= len(pairs):
        return None
    fitting = [first for first in (0, 1) if all(0 <= int(label) - first < len(choices) for label, choices in pairs)]
    return fitting[0] if len(fitting) == 1 else None


def _kind_of_question(example: Example) -> tuple[object, ...]:
    """Rows that ask alike, such as a source's "Who …?" questions."""
    first_word = example.question.casefold().partition(" ")[0] if " " in example.question else ""
    return example.source, example.task, example.question_type, first_word, bool(example.choices)


def _kinds_with_many_lists(typed: Sequence[Example]) -> set[tuple[object, ...]]:
    """A stray "St. Louis,MO" must not turn every "Where …?" into a question about a set."""
    rows, lists = Counter(map(_kind_of_question, typed)), Counter(map(_kind_of_question, filter(_separated, typed)))
    enough = {kind: min(rows[kind], max(_FEWEST_LISTS, _SMALLEST_SHARE_OF_LISTS * rows[kind])) for kind in lists}
    return {kind for kind, count in lists.items() if count >= enough[kind]}


def _could_be_a_list(typed: Example) -> bool:
    text = typed.answer_text
    return text not in typed.choices and text not in typed.candidates and bool(_COULD_BE_A_LIST.search(text))


def _separated(typed: Example) -> list[str]:
    """The parts of an open label that has a list's separator, such as a semicolon."""
    is_open_text = isinstance(typed.answer, str) and not typed.choices
    has_separator = is_open_text and _could_be_a_list(typed) and _LIST_SEPARATOR.search(typed.answer_text)
    return _possible_members(typed.answer_text, typed) if has_separator else []


def _possible_members(text: str, typed: Example) -> list[str]:
    is_one_answer = _ASKS_FOR_ORDER.search(typed.question) or _VERDICT.match(text) or _NUMBER.fullmatch(text)
    parts = [] if is_one_answer else _short_parts(text, typed)
    return parts if len(parts) > 1 else []


def _short_parts(text: str, typed: Example) -> list[str]:
    """A list's items are short. A sentence with commas has none."""
    parts = [part.strip("'\"") for part in split_members(text, typed.candidates, lettered=False)]
    return parts if all(0 < len(part.split()) <= _WORDS_IN_A_MEMBER for part in parts) else []


def _are_names(parts: list[str], typed: Example) -> bool:
    if not all(part[0].isupper() for part in parts):
        return False
    story = " ".join(typed.story)
    are_in_story = all(has_words(story, part) for part in parts)
    return bool(_ASKS_WHO.search(typed.question) or (are_in_story and _ASKS_WHICH.search(typed.question)))


def _refuse_letter(label: str, typed: Example) -> None:
    """A model that is shown no letters cannot give one. "B" may be a box's name, if the story has it."""
    lettered = re.fullmatch(r"\(?([A-Za-z])\)(?: .*)?", label, re.DOTALL)
    is_bare = len(label) == 1 and label in LETTERS and not has_words(" ".join([*typed.story, typed.question]), label)
    if lettered or is_bare:
        raise InputError(
            f"the answer is the letter {lettered[1] if lettered else label}, but there are no choices; "
            "name their columns with --columns choices=NAME or choices=NAME1,NAME2"
        )
