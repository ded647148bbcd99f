"""A story and its question as the tracker holds them: by what happens, apart from the words that tell it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

Aspect = Literal["container", "room", "topic"]
NAME_KINDS = ("person", "room", "item", "container", "topic")


class Untrackable(Exception):
    """The tracker would have to guess. The message says why, and is the same for every story with that cause."""


@dataclass(frozen=True)
class StoryEvent:
    action: str
    people: tuple[str, ...] = ()
    """Who acts. Only an entrance may have several."""
    listener: str = ""
    room: str = ""
    item: str = ""
    container: str = ""
    topic: str = ""
    about: str = ""
    """The person whose whereabouts are told."""
    text: str = ""
    """What a person does that changes no place, in the story's own words."""
    watcher: str = ""
    distracted: str = ""

    @property
    def person(self) -> str:
        return self.people[0] if self.people else ""


@dataclass(frozen=True)
class Question:
    form: str
    """Which of its grammar's questions it is."""
    aspect: Aspect
    thing: str
    """The object, container or topic that it asks about."""
    chain: tuple[str, ...] = ()
    """The people asked about, outermost first. A question of fact has none."""
    before: int | None = None
    """The position of the event just before which a question of fact is asked."""

    @property
    def subject(self) -> tuple[Aspect, str]:
        return self.aspect, self.thing


_KIND_OF_FIELD = {"listener": "person", "about": "person", "watcher": "person", "distracted": "person"} | {
    kind: kind for kind in NAME_KINDS[1:]
}


def names_in(events: list[StoryEvent]) -> dict[str, list[str]]:
    """The story's names of each kind, in the order in which they first appear."""
    names: dict[str, dict[str, None]] = {kind: {} for kind in NAME_KINDS}
    for event in events:
        names["person"] |= dict.fromkeys(event.people)
        for field, kind in _KIND_OF_FIELD.items():
            if name := getattr(event, field):
                names[kind][name] = None
    return {kind: list(found) for kind, found in names.items()}


def renamed(event: StoryEvent, new_names: Mapping[str, str]) -> StoryEvent:
    def new(name: str) -> str:
        return new_names.get(name, name)

    others = {field: new(getattr(event, field)) for field in _KIND_OF_FIELD}
    return replace(event, people=tuple(map(new, event.people)), **others)


def plot_of(events: list[StoryEvent]) -> tuple[StoryEvent, ...]:
    """The same for two stories that differ only in their names and wording."""
    numbers = {name: f"{kind} {rank}" for kind, names in names_in(events).items() for rank, name in enumerate(names)}
    return tuple(replace(renamed(event, numbers), text="") for event in events)
