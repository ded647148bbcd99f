"""Hi-ToM's grammar and rules: in each chapter a group enters a room and leaves in turn, and may then talk and lie."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import ClassVar

from timehc_trl.data.tracking.beliefs import Chain, News
from timehc_trl.data.tracking.grammar import Grammar, Rules, require
from timehc_trl.data.tracking.script import Question, StoryEvent, names_in
from timehc_trl.data.tracking.templates import SHORT_NAME

WAITING_ROOM = "waiting_room"
_DEEPEST_THAT_TALK_REACHES = 2


class HitomRules(Rules):
    def __init__(self, events: Sequence[StoryEvent]) -> None:
        super().__init__(events)
        entering = [name for event in events if event.action == "enter" for name in event.people]
        self._cast = list(dict.fromkeys([*entering, *names_in(list(events))["person"]]))
        """Everyone, in the order in which they first enter."""
        self._room = self._item = ""
        """The room of this chapter, and the object that it is about."""
        self._left: list[str] = []
        """Who has left in this chapter, in order."""
        self._room_of_item: dict[str, str] = {}
        self._visits: list[tuple[str, frozenset[str]]] = []

    def apply(self, event: StoryEvent) -> None:
        match event.action:
            case "enter":
                self.room_of |= dict.fromkeys(event.people, event.room)
                if not _is_waiting_room(event.room):
                    self._begin_chapter(event.room)
            case "leave":
                require(self.room_of.pop(event.person, None) == event.room)
                self._left.append(event.person)
            case "place":
                self._place(event)
            case "move":
                require(event.item == self._item and self.room_of.get(event.person) == self._room)
                self._show(event.item, event.container)
            case "announce" | "tell":
                require(event.person in self._left)
                self._talk(event)

    def _begin_chapter(self, room: str) -> None:
        # In Hi-ToM a chapter's people enter together, and all have left before the next.
        require(not self._room or not self.people_in(self._room) or (room == self._room and self._left))
        self._room, self._item, self._left = room, "", []
        self._visits.append((room, self.people_in(room)))
        for item, its_room in self._room_of_item.items():
            if its_room == room and (container := self.beliefs.belief(("container", item))):
                self._show(item, container)

    def _place(self, event: StoryEvent) -> None:
        require(self._room)
        if event.item not in self._room_of_item:
            # Entering shows every object of the room, so earlier visitors saw it there too.
            for room, visitors in self._visits[:-1]:
                if room == self._room:
                    self.beliefs.add(("container", event.item), News(event.container, visitors))
        self._item, self._room_of_item[event.item] = event.item, self._room
        self._show(event.item, event.container)

    def _show(self, item: str, container: str) -> None:
        self.beliefs.add(("container", item), News(container, self.people_in(self._room)))

    def _talk(self, event: StoryEvent) -> None:
        """A speaker thinks that every hearer believes it. One who trusts believes it, and thinks the speaker does."""
        speaker = event.person
        reached: set[Chain] = set()
        for hearer in self._hearers(event):
            reached.add((speaker, hearer))
            if self._trusts(hearer, speaker):
                reached |= {(hearer,), (hearer, speaker)}
        self.beliefs.add(("container", event.item), News(event.container, only=frozenset(reached)))

    def _hearers(self, event: StoryEvent) -> list[str]:
        return [event.listener] if event.listener else [name for name in self._cast if name != event.person]

    def _trusts(self, hearer: str, speaker: str) -> bool:
        """Whether the hearer was no longer, or never, in the room when the speaker left it."""
        visitors = self._visits[-1][1] if self._visits else frozenset()
        return hearer not in visitors or hearer in self._left[: self._left.index(speaker)]

    def asked(self, chain: Sequence[str]) -> str:
        """Counts off the story's people, and lengthens the list of those in the question by one at a time.

        A model that writes the list in one go drops some of them, since most lessons ask about one person or two.
        """
        marks, followed = [], []
        for name in self._cast:
            if name in chain:
                followed.append(name)
            marks.append(f"{name} {len(followed)}: {', '.join(followed)}" if name in chain else f"{name} no")
        return f"Named: {'. '.join(marks)}. Follow {len(chain)}: {', '.join(followed)}. First: {chain[0]}."

    def _followed(self, chain: Sequence[str]) -> list[str]:
        return [name for name in self._cast if name in chain]

    def remark(self, event: StoryEvent, question: Question) -> str | None:
        """No step depends on the question's depth, since a model would tell that from the wording of its lessons."""
        chain = question.chain
        if event.action == "enter":
            return self._remark_on_entering(question) if chain and not _is_waiting_room(event.room) else None
        if event.action == "leave":
            return self._remark_on_leaving(event.person, chain[0]) if chain else None
        if event.item != question.thing:
            return "Other object" if event.item else None
        if event.action in ("place", "move"):
            return f"{self._truth(question)}. {self.roll_call(self._followed(chain), self._room)}" if chain else ""
        return self._remark_on_talk(event, chain) if chain else None

    def _remark_on_entering(self, question: Question) -> str:
        roll_call = self.roll_call(self._followed(question.chain), self._room)
        if question.thing not in self._room_of_item:
            return roll_call
        is_same_room = self._room_of_item[question.thing] == self._room
        return f"{self._truth(question)}. {'Same' if is_same_room else 'Other'} room. {roll_call}"

    def _truth(self, question: Question) -> str:
        """Written at every move, so that a model can copy it when people come back, and need not search the story."""
        return f"Really: {self.beliefs.belief(question.subject)} in {self._room_of_item[question.thing]}"

    def _remark_on_leaving(self, leaver: str, first: str) -> str:
        """Trust depends on this. A remark on talk repeats it, since a small model copies better than it compares."""
        if leaver == first:
            return self.departure(leaver)
        return f"{self.departure(leaver)}, {first} {'away' if self._trusts(first, leaver) else 'here'}"

    def _remark_on_talk(self, event: StoryEvent, chain: Sequence[str]) -> str:
        """Talk counts only if nobody is "also" or "not" hearing, and among three people somebody always is."""
        speaker, first, roles = event.person, chain[0], dict[str, str]()
        for name in self._followed(chain):
            hearing = "also hearing" if "hearing" in roles.values() else "hearing"
            roles[name] = "speaking" if name == speaker else hearing if name in self._hearers(event) else "not hearing"
        parts = [", ".join(f"{name} {role}" for name, role in roles.items())]
        if {"also hearing", "not hearing"}.isdisjoint(roles.values()):
            parts.append(f"First: {first} {roles[first]}")
            if first != speaker:
                verdict = "trusts" if self._trusts(first, speaker) else "doubts"
                parts += [f"Earlier: {self._remark_on_leaving(speaker, first)}", f"{first} {verdict}"]
        return ". ".join(parts)


def _is_waiting_room(room: str) -> bool:
    return room.replace(" ", "_") == WAITING_ROOM


class HitomGrammar(Grammar):
    rules = HitomRules
    events: ClassVar[dict[str, str]] = {
        "enter": "{group} entered the {room}.",
        "leave": "{person} exited the {room}.",
        "place": "The {item} is in the {container}.",
        "move": "{person} moved the {item} to the {container}.",
        "stay": "{person} made no movements and stayed in the {room} for 1 minute.",
        "announce": "{person} publicly claimed that {item} is in the {container}.",
        "tell": "{person} privately told {listener} that the {item} is in the {container}.",
        "aside": "{person} {text}.",
    }
    questions: ClassVar[dict[str, str]] = {
        "now": "Where is the {thing} really?",
        "belief": "Where does {first} really think the {thing} is?",
        "nested": "Where does {first} think {others}the {thing} is?",
        "together": "Where did {group} last see the {thing} together?",
    }
    lesson_weights: ClassVar[dict[str, float]] = {"now": 1, "belief": 3, "nested": 4, "together": 3}
    patterns: ClassVar[dict[str, str]] = {
        **Grammar.patterns,
        "text": rf"(?:likes the|dislikes the|saw a|lost his) {SHORT_NAME}",
    }

    def read_event(self, sentence: str) -> StoryEvent:
        # One of the two published files ends its talk with "now".
        return super().read_event(sentence.strip().removesuffix(" now."))

    def questions_about(self, events: Sequence[StoryEvent]) -> Iterator[Question]:
        """ "Together" is ours. It nests no minds, and teaches a model to follow a list of any length."""
        names = names_in(list(events))
        item, people = names["item"][0], names["person"]
        yield Question("now", "container", item)
        for form, depth in (("belief", 1), ("nested", 2)):
            yield from (Question(form, "container", item, chain) for chain in permutations(people, depth))
        for size in range(_DEEPEST_THAT_TALK_REACHES + 1, len(people)):
            for group in combinations(people, size):
                yield from (Question("together", "container", item, order) for order in permutations(group))
