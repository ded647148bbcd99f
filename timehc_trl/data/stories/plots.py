"""Random runs of events that can happen, and other orders of them that change an answer."""

import random
from collections.abc import Callable, Container
from itertools import accumulate
from typing import NamedTuple

from timehc_trl.data.stories.settings import StorySettings
from timehc_trl.data.stories.world import ABSENT, Event, Minds, World, replay

_WEIGHTS = {"moves": 6, "exits": 4, "secret_watching": 2, "private_talk": 1, "public_talk": 1, "distractors": 1}
_TRUTHFUL_SHARE = 0.5
_DRAWS_PER_EVENT = 50
_REORDERINGS = 6


class Plot(NamedTuple):
    events: list[Event]
    world: World


class Reordering(NamedTuple):
    order: list[int]
    """Positions in the first telling."""
    plot: Plot
    answer: int


class Plotter:
    def __init__(self, settings: StorySettings, generator: random.Random) -> None:
        self._settings = settings
        self._random = generator
        proposers: dict[str, Callable[[World], Event | None]] = {
            "moves": self._move,
            "exits": self._come_or_go,
            "secret_watching": self._watched_move,
            "private_talk": self._tell,
            "public_talk": self._announce,
            "distractors": self._distract,
        }
        self._proposers = [proposers[kind] for kind in settings.event_kinds]
        self._weights = list(accumulate(_WEIGHTS[kind] for kind in settings.event_kinds))
        self._homes = [settings.room_of_object(item) for item in range(settings.objects)]
        self._containers = [settings.containers_in(room) for room in self._homes]

    def draw(self) -> Plot | None:
        """A plot that places every object, or None if it got to where nothing more can happen."""
        settings = self._settings
        length = self._random.randint(settings.min_events, settings.max_events)
        world = World(settings.people)
        opening = Event("gather", room=0)
        world.apply(opening)
        events = [opening] if settings.has_opening else []
        for _ in range(length * _DRAWS_PER_EVENT):
            event = self._propose(world, length - len(events))
            if event and world.allows(event):
                world.apply(event)
                events.append(event)
                if len(events) == length:
                    return Plot(events, world)
        return None

    def reorder(self, plot: Plot, item: int, minds: Minds, answers: Container[int]) -> Reordering | None:
        """Another order that can happen too, in which the question's answer is one of `answers`."""
        settings, events = self._settings, plot.events
        first = int(settings.has_opening)
        # Only news of the object, and the comings and goings of those asked about, can change the answer.
        deciding = [
            position
            for position, event in enumerate(events)
            if event.item == item or (event.action in ("enter", "leave") and event.person in minds)
        ]
        unspoken_opening = [] if settings.has_opening else [Event("gather", room=0)]
        for _ in range(_REORDERINGS):
            order = list(range(len(events)))
            # A late event is the likeliest to matter.
            taken = max(self._random.choice(deciding), self._random.choice(deciding))
            order.insert(self._random.randrange(first, len(events)), order.pop(taken))
            reordered = [events[position] for position in order]
            world = replay(unspoken_opening + reordered, settings.people)
            if world and (answer := world.belief(item, minds)) is not None and answer in answers:
                return Reordering(order, Plot(reordered, world), answer)
        return None

    def _propose(self, world: World, events_left: int) -> Event | None:
        unplaced = self._settings.objects - len(world.place_of)
        if unplaced and (unplaced == events_left or not world.place_of):
            return self._place(self._random.choice([i for i in range(len(self._homes)) if i not in world.place_of]))
        return self._random.choices(self._proposers, cum_weights=self._weights)[0](world)

    def _place(self, item: int) -> Event:
        return Event("place", room=self._homes[item], item=item, container=self._random.choice(self._containers[item]))

    def _move(self, world: World) -> Event | None:
        item = self._below(len(self._homes))
        if item not in world.place_of:
            return self._place(item)
        room = self._homes[item]
        if not (present := world.people_in(room)):
            return None
        return Event("move", self._random.choice(present), ABSENT, room, item, self._other_container(world, item))

    def _watched_move(self, world: World) -> Event | None:
        move = self._move(world)
        if move is None or move.action != "move":
            return move
        return move._replace(action="watched_move", other=self._below(self._settings.people))

    def _come_or_go(self, world: World) -> Event:
        person, room = self._below(self._settings.people), self._below(self._settings.rooms)
        return Event("leave" if world.room_of[person] == room else "enter", person, ABSENT, room)

    def _tell(self, world: World) -> Event | None:
        claim = self._announce(world)
        return claim._replace(action="tell", other=self._below(self._settings.people)) if claim else None

    def _announce(self, world: World) -> Event | None:
        speaker, item = self._below(self._settings.people), self._below(len(self._homes))
        if (believed := world.belief(item, (speaker,))) is None:
            return None
        truthful = self._random.random() < _TRUTHFUL_SHARE
        claimed = believed if truthful else self._random.choice([c for c in self._containers[item] if c != believed])
        return Event("announce", speaker, item=item, container=claimed)

    def _distract(self, world: World) -> Event:
        container = self._random.choice(self._random.choice(self._containers))
        return Event("distract", self._below(self._settings.people), container=container)

    def _other_container(self, world: World, item: int) -> int:
        here = world.place_of[item]
        return self._random.choice([container for container in self._containers[item] if container != here])

    def _below(self, limit: int) -> int:
        # Three times as fast as randrange, and most of a plot is such draws.
        return int(self._random.random() * limit)
