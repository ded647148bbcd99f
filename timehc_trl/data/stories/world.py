"""The belief tracker: which events can happen, who learns of each, and what nested minds then believe.

People, rooms, objects and containers are numbers here. `wording` names them, and states these rules for the prompt.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

Action = Literal["gather", "enter", "leave", "place", "move", "watched_move", "tell", "announce", "distract"]
Minds = tuple[int, ...]
"""Different people, outermost first: (a, b) is what a thinks b thinks, and () is the truth."""

ABSENT = -1


class Event(NamedTuple):
    action: Action
    person: int = ABSENT
    other: int = ABSENT
    """The secret watcher of a move, or the listener of private talk."""
    room: int = ABSENT
    item: int = ABSENT
    container: int = ABSENT


class _News(NamedTuple):
    """An object's place, seen or claimed."""

    container: int
    audience: frozenset[int]
    """Those who got the news and know that the others did."""
    watcher: int = ABSENT
    speaker: int = ABSENT


class World:
    def __init__(self, people: int) -> None:
        self.room_of = [ABSENT] * people
        self.place_of: dict[int, int] = {}
        self._news: dict[int, list[_News]] = {}

    def people_in(self, room: int) -> list[int]:
        return [person for person, where in enumerate(self.room_of) if where == room]

    def belief(self, item: int, minds: Minds = ()) -> int | None:
        """The container that `minds` put the object in, or None if they never learned of it together."""
        if not minds:
            return self.place_of.get(item)
        for container, audience, watcher, speaker in reversed(self._news.get(item, ())):
            if minds == (speaker,):
                continue
            # Nobody knows of the watcher, so the news reaches that mind only where it is outermost.
            if audience.issuperset(minds[1:] if minds[0] == watcher else minds):
                return container
        return None

    def allows(self, event: Event) -> bool:
        action, person, other, room, item, container = event
        match action:
            case "move" | "watched_move":
                hidden = other == ABSENT or self.room_of[other] != room
                return hidden and self.room_of[person] == room and self.place_of.get(item) not in (None, container)
            case "enter":
                return self.room_of[person] != room
            case "leave":
                return self.room_of[person] == room
            case "place":
                return item not in self.place_of
            case "tell":
                return person != other and self.belief(item, (person,)) is not None
            case "announce":
                where = self.room_of[person]
                return where != ABSENT and self.room_of.count(where) > 1 and self.belief(item, (person,)) is not None
            case "gather":
                return all(where == ABSENT for where in self.room_of)
            case "distract":
                return True

    def apply(self, event: Event) -> None:
        action, person, other, room, item, container = event
        match action:
            case "place" | "move" | "watched_move":
                self.place_of[item] = container
                self._news.setdefault(item, []).append(_News(container, frozenset(self.people_in(room)), other))
            case "enter":
                self.room_of[person] = room
            case "leave":
                self.room_of[person] = ABSENT
            case "tell":
                self._spread_claim(event, (person, other))
            case "announce":
                self._spread_claim(event, self.people_in(self.room_of[person]))
            case "gather":
                self.room_of = [room] * len(self.room_of)

    def _spread_claim(self, claim: Event, audience: Iterable[int]) -> None:
        self._news[claim.item].append(_News(claim.container, frozenset(audience), speaker=claim.person))


def replay(events: Sequence[Event], people: int) -> World | None:
    """The world after `events`, or None if one of them cannot happen where it stands."""
    world = World(people)
    for event in events:
        if not world.allows(event):
            return None
        world.apply(event)
    return world
