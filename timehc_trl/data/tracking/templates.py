"""A template such as "{person} entered the {room}." both reads a sentence and writes one."""

import re
from collections.abc import Mapping, Sequence
from string import Formatter

from timehc_trl.data.tracking.script import Question, StoryEvent

PERSON = r"(?!The\b)[A-Z][\w'-]*"
# Without a limit, "entered the hall and hid the key" would read as entering a room with a long name.
_WORD = r"(?!(?:and|but|the|to|in|into|with|from|while|then|again|not)\b)[\w-]+"
SHORT_NAME = rf"{_WORD}(?: {_WORD}){{0,2}}"

_PEOPLE_FIELDS = {
    **dict.fromkeys(("person", "listener", "about", "first", "second", "watcher", "distracted"), PERSON),
    "group": rf"{PERSON}(?:(?:, {PERSON})*,? and {PERSON})?",
    "others": rf"(?:{PERSON} thinks )*",
}


class Templates:
    """Reads sentences. Each template has a name, and `fields` gives the pattern of each field that is not a person."""

    def __init__(self, templates: Sequence[tuple[str, str]], fields: Mapping[str, str]) -> None:
        self._patterns = [(name, _pattern(template, _PEOPLE_FIELDS | dict(fields))) for name, template in templates]

    def read(self, sentence: str) -> tuple[str, dict[str, str]] | None:
        """The name of the first template that fits the whole sentence, and what stands in its fields."""
        sentence = " ".join(sentence.split())
        for name, pattern in self._patterns:
            if match := pattern.fullmatch(sentence):
                return name, match.groupdict()
        return None


def _pattern(template: str, fields: Mapping[str, str]) -> re.Pattern[str]:
    parts = [
        re.escape(literal) + (f"(?P<{field}>{fields[field]})" if field else "")
        for literal, field, *_ in Formatter().parse(template.removesuffix("."))
    ]
    # The benchmarks leave out many full stops.
    return re.compile("".join(parts) + r"\.?")


def people_in(fields: Mapping[str, str]) -> tuple[str, ...]:
    """Who acts in a sentence, or who is asked about in a question."""
    text = " ".join(fields.get(name, "") for name in ("person", "group", "first", "second", "others"))
    return tuple(re.findall(PERSON, text))


def write_event(template: str, event: StoryEvent) -> str:
    return template.format(**vars(event), person=event.person, group=listed(event.people))


def write_question(template: str, question: Question, event: str = "") -> str:
    first, second, *_ = (*question.chain, "", "")
    return template.format(
        thing=question.thing,
        first=first,
        second=second,
        others=_InnerMinds(question.chain[1:]),
        group=listed(question.chain),
        event=event,
    )


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


class _InnerMinds(tuple[str, ...]):
    """Writes "{others:believes}" as "Bo believes Cy believes "."""

    def __format__(self, verb: str) -> str:
        return "".join(f"{name} {verb or 'thinks'} " for name in self)
