"""What kind of stories to generate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from timehc_trl.errors import InputError

EVENT_KINDS = ("moves", "exits", "secret_watching", "private_talk", "public_talk", "distractors")
DECOY_KINDS = ("private_talk", "public_talk", "distractors")
"""They name an object and a container, and move nothing."""
OBJECTS_PER_ROOM = 2

# The upper limits keep every story within the held-back vocabulary.
_RANGES = {
    "people": (1, 12),
    "rooms": (1, 4),
    "objects": (1, 8),
    "containers": (2, 12),
    "min_events": (1, 200),
    "max_events": (1, 200),
    "min_depth": (0, 4),
    "max_depth": (0, 4),
    "choices": (0, 12),
}
_MOST_CONTAINERS = 16


@dataclass(frozen=True, kw_only=True)
class StorySettings:
    """The size and difficulty of generated stories. Settings that no story can meet raise `InputError`."""

    people: int = 5
    rooms: int = 2
    objects: int = 2
    """They are dealt to the rooms two at a time, and stay in their room."""
    containers: int = 4
    """In each room that holds an object."""
    min_events: int = 14
    max_events: int = 22
    min_depth: int = 0
    max_depth: int = 4
    event_kinds: Sequence[str] = EVENT_KINDS
    """What may happen, beyond each object being put somewhere. It must include moves."""
    choices: int = 4
    """0 asks open questions, and fills `Example.candidates`."""
    order_pairs: float = 0.5
    """The share of examples that belong to an order pair."""
    hold_back: bool = True
    """Whether the test split has names, objects and wordings of its own."""
    planted_cue: float | None = None
    """The share of examples whose answer is the most mentioned place, a cue that survives a shuffle. In the others,
    both that place and the last one mentioned are wrong."""
    nobody_left: float | None = None
    """The share of belief questions in which nobody asked about ever leaves. In the others, one of them does."""
    terse: bool = False
    """One wording for each event, no more names than one story needs, and no rules: for a model from scratch."""
    with_reasoning: bool = False
    """Whether examples carry the tracker's accounts, in `reasoning` and `surface_reasoning`. No story changes."""

    def __post_init__(self) -> None:
        self._check_each()
        object.__setattr__(self, "event_kinds", tuple(kind for kind in EVENT_KINDS if kind in self.event_kinds))
        self._check_sizes()
        self._check_event_kinds()

    @property
    def depths(self) -> range:
        return range(self.min_depth, self.max_depth + 1)

    @property
    def furnished_rooms(self) -> int:
        return min(self.rooms, math.ceil(self.objects / OBJECTS_PER_ROOM))

    @property
    def has_talk(self) -> bool:
        return "private_talk" in self.event_kinds or "public_talk" in self.event_kinds

    @property
    def has_decoys(self) -> bool:
        return any(kind in DECOY_KINDS for kind in self.event_kinds)

    @property
    def has_opening(self) -> bool:
        """Whether it matters who is where, so that the first event must bring everyone into a room."""
        return self.max_depth > 0 or "exits" in self.event_kinds or self.has_talk

    def room_of_object(self, item: int) -> int:
        return item // OBJECTS_PER_ROOM % self.rooms

    def containers_in(self, room: int) -> range:
        return range(room * self.containers, (room + 1) * self.containers)

    def _check_each(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            _require(
                type(value) is int and least <= value <= most,
                f"{name} is {value!r}; it must be a whole number from {least} to {most}",
            )
        _require(
            isinstance(self.order_pairs, int | float) and 0 <= self.order_pairs <= 1,
            f"order_pairs is {self.order_pairs!r}; it must be a share from 0 to 1",
        )
        for name in ("hold_back", "terse", "with_reasoning"):
            value = getattr(self, name)
            _require(isinstance(value, bool), f"{name} is {value!r}; it must be true or false")
        for name in ("planted_cue", "nobody_left"):
            if (share := getattr(self, name)) is not None:
                _require(
                    isinstance(share, int | float) and 0 <= share <= 1,
                    f"{name} is {share!r}; it must be a share from 0 to 1",
                )
                _require(not self.order_pairs, f"{name} needs order_pairs to be 0")
        known = ", ".join(EVENT_KINDS)
        _require(
            isinstance(self.event_kinds, list | tuple | set | frozenset),
            f"event_kinds is {self.event_kinds!r}; it must be a list of any of {known}",
        )
        for kind in self.event_kinds:
            _require(kind in EVENT_KINDS, f"event_kinds has {kind!r}; the kinds are {known}")

    def _check_sizes(self) -> None:
        for low, high in (
            ("min_events", "max_events"),
            ("min_depth", "max_depth"),
            ("max_depth", "people"),
            ("choices", "containers"),
        ):
            below, above = getattr(self, low), getattr(self, high)
            _require(below <= above, f"{low} ({below}) must not exceed {high} ({above})")
        _require(self.choices != 1, "choices is 1; it must be at least 2, or 0 for open questions")
        _require(
            self.furnished_rooms * self.containers <= _MOST_CONTAINERS,
            f"{self.furnished_rooms} rooms with objects and {self.containers} containers in each pass the limit of"
            f" {_MOST_CONTAINERS} containers in a story",
        )
        fixed = self.objects + self.has_opening
        purpose = "to bring the people in and put each object somewhere" if self.has_opening else "for the objects"
        _require(self.min_events >= fixed, f"min_events is {self.min_events}, but it takes {fixed} events {purpose}")
        _require(
            self.max_events - self.has_opening >= max(self.choices, 2),
            f"max_events is {self.max_events}, too few to mention {max(self.choices, 2)} containers to choose from",
        )

    def _check_event_kinds(self) -> None:
        kinds = self.event_kinds
        _require("moves" in kinds, "event_kinds needs moves, since every option is a place that has held the object")
        _require(
            "exits" in kinds or self.rooms == 1, "without exits in event_kinds nobody changes room; set rooms to 1"
        )
        _require(
            "secret_watching" not in kinds or "exits" in kinds,
            "secret_watching needs exits in event_kinds, since a watcher sees a move from outside",
        )
        _require("exits" in kinds or self.nobody_left is None, "nobody_left needs exits in event_kinds")
        _require(
            self.people > 1 or not (self.has_talk or "secret_watching" in kinds),
            "talk and secret_watching need at least 2 people",
        )
        _require(
            self.max_depth == 0 or self.has_talk or "exits" in kinds,
            "nobody can hold a false belief; set max_depth to 0, or add talk or exits to event_kinds",
        )


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise InputError(problem)
