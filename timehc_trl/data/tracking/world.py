"""The rules of our generated stories: which events can happen, and who learns of each.

People, rooms, objects and containers are numbers here. `wording` names them, and states these rules for the prompt.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from timehc_trl.data.tracking.beliefs import Beliefs, News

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


class World:
    """It starts with everyone in room 0, as a "gather" event would leave it."""

    def __init__(self, people: int) -> None:
        self.room_of = [0] * people
        self.place_of: dict[int, int] = {}
        self.people_in: dict[int, frozenset[int]] = defaultdict(frozenset, {0: frozenset(range(people))})
        self._beliefs: Beliefs[int] = Beliefs()

    def belief(self, item: int, minds: Minds = ()) -> int | None:
        """The container that `minds` put the object in, or None if they never learned of it together."""
        return self._beliefs.belief(item, minds)

    def happen(self, event: Event) -> bool:
        """Let `event` happen. If it cannot, return False and change nothing."""
        action, person, other, room, item, container = event
        match action:
            case "move" | "watched_move":
                present = self.people_in[room]
                if person not in present or other in present or self.place_of.get(item) in (None, container):
                    return False
                self._show(item, container, room, watcher=other)
            case "enter" | "leave":
                if (self.room_of[person] == room) == (action == "enter"):
                    return False
                self._go(person, room if action == "enter" else ABSENT)
            case "place":
                if item in self.place_of:
                    return False
                self._show(item, container, room)
            case "tell" | "announce":
                audience = self.audience(event)
                if len(audience) < 2 or self.belief(item, (person,)) is None:
                    return False
                self._beliefs.add(item, News(container, audience, speaker=person))
            case "distract":
                return item in self.place_of
        return True

    def audience(self, talk: Event) -> frozenset[int]:
        """Who hears it, the speaker included."""
        private = talk.action == "tell"
        return frozenset((talk.person, talk.other)) if private else self.people_in[self.room_of[talk.person]]

    def _show(self, item: int, container: int, room: int, watcher: int = ABSENT) -> None:
        """Put the object in `container` before the eyes of everyone in `room`."""
        self.place_of[item] = container
        self._beliefs.add(item, News(container, self.people_in[room], watcher))

    def _go(self, person: int, room: int) -> None:
        left, self.room_of[person] = self.room_of[person], room
        self.people_in[left] -= {person}
        if room != ABSENT:
            self.people_in[room] |= {person}


def replay(events: Iterable[Event], people: int) -> World | None:
    """The world after `events`, or None if one of them cannot happen where it stands."""
    world = World(people)
    return world if all(map(world.happen, events)) else None
