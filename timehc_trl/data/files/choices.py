"""Choices that carry their own letters or numbers, which the prompt would otherwise letter a second time."""

import re

from timehc_trl.data.units import lines
from timehc_trl.errors import InputError
from timehc_trl.task.example import LETTERS

# Without a space after it, the stop of "A.J." or "1.5" is no label's.
_LABEL = re.compile(r"[(\[（]?(?P<label>[A-Za-z]|\d\d?(?![.:]\d))(?:[)\]）][.:]?|[.:．：、](?![A-Za-z]\.))\s*(?=\S)")
_FIRST_CHOICE = re.compile(r"(?:\n|(?<=[?？])|(?<=[:.])(?= \(?[Aa]\)))[ \t]*+(?=[(\[（]?[Aa][)\]）.:．：、] *\S)")
_CHOICES_HEADING = re.compile(r"(?<!\s)\s+(?:options|choices):$", re.IGNORECASE)
_PUNCTUATION = r"\s*[,;，；\n]\s*"


def split_lettered(text: str) -> list[str]:
    """Cut "A. crate, B. basket" before each next letter, so that commas inside a choice survive."""
    first = _LABEL.match(text)
    if not first or first["label"] not in ("A", "a"):
        return []
    pieces, separators = [text], set()
    for letter in LETTERS[1:] if first["label"] == "A" else LETTERS[1:].lower():
        label = rf"(?={re.escape(first[0].rstrip().replace(first['label'], letter))}\s*[^\s,;])"
        cuts = ((gap, re.split(rf"(?<!\s){gap}{label}", pieces[-1])) for gap in (_PUNCTUATION, r"\s+"))
        separator, parts = next((cut for cut in cuts if len(cut[1]) > 1), ("", []))
        if not parts:
            break
        separators.add(separator)
        if len(parts) > 2 or len(separators) > 1:
            raise InputError(f"it is unclear where choice {letter} begins in {text[:80]!r}; separate choices with |")
        pieces[-1:] = parts
    return pieces if len(pieces) > 1 else []


def split_question(text: str) -> tuple[str, list[str]]:
    """A question that lists its own lettered choices, as the question and the choices. Else the text and nothing."""
    first = _FIRST_CHOICE.search(text)
    if not first:
        return text, []
    question = _CHOICES_HEADING.sub("", text[: first.start()].rstrip())
    listed = lines(text[first.end() :])
    lettered = 0
    while lettered < min(len(listed), len(LETTERS)) and labels_of([listed[lettered]]) == [LETTERS[lettered]]:
        lettered += 1
    if lettered > 1:
        choices, after = listed[:lettered], listed[lettered:]
    else:
        choices, after = split_lettered(listed[0]), listed[1:]
    # A second question after them asks about the list, as in "How many are true?".
    if not choices or not question or any(line.endswith("?") or labels_of([line]) for line in after):
        return text, []
    return "\n".join([question, *after]), choices


def labels_of(choices: list[str]) -> list[str]:
    """Each choice's own letter, as a capital, or its number. Empty unless every choice has a different one."""
    labels = [match["label"].upper() for choice in choices if (match := _LABEL.match(choice))]
    return labels if len(set(labels)) == len(choices) else []


def without_labels(choices: list[str]) -> list[str]:
    """In the same order. "J. Oke" and "K. Lind" keep their initials, and "1. Mai" and "2. Mai" their days."""
    labels, bare = labels_of(choices), [_LABEL.sub("", choice, count=1) for choice in choices]
    numbered = labels == [str(index + 1) for index in range(len(choices))] and len(set(bare)) == len(bare)
    return bare if numbered or sorted(labels) == list(LETTERS[: len(choices)]) else choices
