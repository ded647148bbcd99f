"""Random runs of events that can happen, and other orders of them that change an answer."""

import random
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple, TypeVar

from timehc_trl.data.stories.settings import DECOY_KINDS, StorySettings
from timehc_trl.data.tracking.world import ABSENT, Event, Minds, World, replay

_WEIGHTS = {"moves": 6, "exits": 4, "secret_watching": 2, "private_talk": 1, "public_talk": 1, "distractors": 1}
_TRUTHFUL_SHARE = 0.5
_DRAWS_PER_EVENT = 50
_REORDERINGS = 4

_T = TypeVar("_T")
_Proposer = Callable[[World], Event | None]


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
        self._random = generator.random
        self._any_event = self._proposers(settings.event_kinds)
        self._decoy = self._proposers(kind for kind in settings.event_kinds if kind in DECOY_KINDS)
        self._homes = [settings.room_of_object(item) for item in range(settings.objects)]
        self._containers = [list(settings.containers_in(room)) for room in self._homes]

    def draw(self, end_on_decoys: bool = False) -> Plot | None:
        """A plot that places every object, or None if it got to where nothing more can happen.

        Few plots end on decoys by chance, and only those keep a fact from being the object's last mention.
        """
        settings, objects = self._settings, self._settings.objects
        length = settings.min_events + self._below(settings.max_events - settings.min_events + 1)
        decoys = self._below(min(length // 2, 3 * objects) + 1) if end_on_decoys and self._decoy else 0
        world = World(settings.people)
        events = [Event("gather", room=0)] if settings.has_opening else []
        for _ in range(length * _DRAWS_PER_EVENT):
            left, unplaced = length - len(events), objects - len(world.place_of)
            if not left:
                return Plot(events, world)
            if unplaced and (left <= unplaced + decoys or not world.place_of):
                event = self._place(self._pick([i for i in range(objects) if i not in world.place_of]))
            else:
                proposers = self._decoy if left <= decoys else self._any_event
                event = self._pick(proposers)(world)
            if event and world.happen(event):
                events.append(event)
        return None

    def reorder(self, plot: Plot, item: int, minds: Minds, answers: Container[int]) -> Reordering | None:
        """Another order that can happen too, in which the question's answer is one of `answers`."""
        events = plot.events
        shifts = _promising_shifts(plot, item, minds)
        for _ in range(min(_REORDERINGS, len(shifts))):
            origin, target = shifts.pop(self._below(len(shifts)))
            order = list(range(len(events)))
            order.insert(target, order.pop(origin))
            reordered = [events[position] for position in order]
            world = replay(reordered, self._settings.people)
            if world and (answer := world.belief(item, minds)) is not None and answer in answers:
                return Reordering(order, Plot(reordered, world), answer)
        return None

    def _proposers(self, kinds: Iterable[str]) -> list[_Proposer]:
        """Each as many times as its weight."""
        by_kind: dict[str, _Proposer] = {
            "moves": self._move,
            "exits": self._come_or_go,
            "secret_watching": self._watched_move,
            "private_talk": lambda world: self._claim(world, self._anyone()),
            "public_talk": self._claim,
            "distractors": self._distract,
        }
        return [by_kind[kind] for kind in kinds for _ in range(_WEIGHTS[kind])]

    def _place(self, item: int) -> Event | None:
        return Event("place", ABSENT, ABSENT, self._homes[item], item, self._pick(self._containers[item]))

    def _move(self, world: World, watcher: int = ABSENT) -> Event | None:
        item = self._below(len(self._homes))
        if item not in world.place_of:
            return self._place(item)
        room = self._homes[item]
        if not (present := world.people_in[room]):
            return None
        mover, container = self._pick(sorted(present)), self._container_besides(item, world.place_of[item])
        return Event("move" if watcher == ABSENT else "watched_move", mover, watcher, room, item, container)

    def _watched_move(self, world: World) -> Event | None:
        return self._move(world, self._anyone())

    def _come_or_go(self, world: World) -> Event:
        person, room = self._anyone(), self._below(self._settings.rooms)
        return Event("leave" if world.room_of[person] == room else "enter", person, ABSENT, room)

    def _claim(self, world: World, listener: int = ABSENT) -> Event | None:
        speaker, item = self._anyone(), self._below(len(self._homes))
        if (believed := world.belief(item, (speaker,))) is None:
            return None
        claimed = believed if self._random() < _TRUTHFUL_SHARE else self._container_besides(item, believed)
        return Event("announce" if listener == ABSENT else "tell", speaker, listener, ABSENT, item, claimed)

    def _distract(self, world: World) -> Event:
        item = self._below(len(self._homes))
        return Event("distract", self._anyone(), ABSENT, ABSENT, item, self._pick(self._containers[item]))

    def _container_besides(self, item: int, container: int) -> int:
        other = self._pick(self._containers[item][1:])
        return self._containers[item][0] if other == container else other

    def _anyone(self) -> int:
        return int(self._random() * self._settings.people)

    # Most of a plot is these two, which take a third of the time of `choice` and `randrange`.
    def _pick(self, among: Sequence[_T]) -> _T:
        return among[int(self._random() * len(among))]

    def _below(self, limit: int) -> int:
        return int(self._random() * limit)


def _promising_shifts(plot: Plot, item: int, minds: Minds) -> list[tuple[int, int]]:
    """Moves of one event, as (from, to), that may change the answer."""
    answer, events = plot.world.belief(item, minds), plot.events
    sources = ("place", "move", "watched_move", "tell", "announce") if minds else ("place", "move", "watched_move")
    news = [position for position, event in enumerate(events) if event.item == item and event.action in sources]
    deciding = max(position for position in news if events[position].container == answer)
    earlier = [position for position in news[1:] if position < deciding and events[position].container != answer]
    shifts = [(position, deciding) for position in earlier] + [(deciding, position) for position in earlier]
    # Someone asked about may come or go on the other side of the deciding news, or of the next.
    turning_points = [position for position in news if position >= deciding][:2]
    for position, event in enumerate(events):
        if event.action in ("enter", "leave") and event.person in minds:
            shifts += [(position, point) for point in turning_points]
    return shifts
