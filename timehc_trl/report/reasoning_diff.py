"""Where a reply's reasoning first leaves the reasoning that came with its example, such as the tracker's."""

import re
from itertools import zip_longest
from typing import NamedTuple

_TAG = re.compile(r"</?[\w ]{1,40}>")
_LINE, _SENTENCE = re.compile(r"[^\n]+"), re.compile(r"[^\n.!?]+[.!?]*")


class Marked(NamedTuple):
    """A text in three parts, of which the middle is to be marked."""

    before: str
    mark: str = ""
    after: str = ""


def first_difference(reply: str, expected: str) -> tuple[Marked, Marked]:
    """Both texts, each with its first line that the other lacks. Reasoning on one line is compared by sentence.

    Tags, the answer block, spacing and letter case do not count.
    """
    unit = _LINE if "\n" in expected.strip() else _SENTENCE
    own, other = (_units(unit, text) for text in (reply.partition("<answer>")[0], expected))
    for written, wanted in zip_longest(own, other):
        if not (written and wanted and _words(written[0]) == _words(wanted[0])):
            return _marked(reply, written), _marked(expected, wanted)
    return Marked(reply), Marked(expected)


def _units(unit: re.Pattern[str], text: str) -> list[re.Match[str]]:
    # Tags become line breaks of the same length, so that every position stays.
    untagged = _TAG.sub(lambda tag: "\n" * len(tag[0]), text)
    return [match for match in unit.finditer(untagged) if _words(match[0])]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _marked(text: str, match: re.Match[str] | None) -> Marked:
    return Marked(text[: match.start()], match[0], text[match.end() :]) if match else Marked(text)
