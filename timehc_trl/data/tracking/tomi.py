"""ToMi's grammar and rules: one object, one move, and containers that are open to anyone in their room."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import ClassVar

from timehc_trl.data.tracking.beliefs import News
from timehc_trl.data.tracking.grammar import Grammar, Rules, require
from timehc_trl.data.tracking.script import Question, StoryEvent, names_in
from timehc_trl.data.tracking.templates import SHORT_NAME


class TomiRules(Rules):
    def __init__(self, events: Sequence[StoryEvent]) -> None:
        super().__init__(events)
        news = [event for event in events if event.item]
        require([event.action for event in news] == ["place", "move"] and news[0].item == news[1].item)
        self._subject, self._mover = ("container", news[1].item), news[1].person
        # The text never says which room holds the containers. It is the mover's first.
        rooms = [event.room for event in events if event.person == self._mover and event.action in ("enter", "be")]
        require(rooms)
        self._room = rooms[0]

    def apply(self, event: StoryEvent) -> None:
        match event.action:
            case "enter" | "be":
                self.room_of[event.person] = event.room
                if event.room == self._room and (place := self.beliefs.belief(self._subject)):
                    self._show(place)
            case "leave":
                self.room_of.pop(event.person, None)
            case "place" | "move":
                self._show(event.container)

    def setting(self) -> str:
        return f"{self._mover} moves it, in the {self._room}."

    def remark(self, event: StoryEvent, question: Question) -> str | None:
        if not question.chain:
            return "" if event.item else None
        if event.action == "leave":
            return self.departure(event.person)
        return None if event.action == "aside" else self.roll_call(question.chain, self._room)

    def _show(self, container: str) -> None:
        self.beliefs.add(self._subject, News(container, self.people_in(self._room)))


class TomiGrammar(Grammar):
    rules = TomiRules
    events: ClassVar[dict[str, str]] = {
        "enter": "{person} entered the {room}.",
        "be": "{person} is in the {room}.",
        "leave": "{person} exited the {room}.",
        "place": "The {item} is in the {container}.",
        "move": "{person} moved the {item} to the {container}.",
        "aside": "{person} {text}",
    }
    questions: ClassVar[dict[str, str]] = {
        "beginning": "Where was the {thing} at the beginning?",
        "now": "Where is the {thing} really?",
        "belief": "Where will {first} look for the {thing}?",
        "nested": "Where does {first} think that {second} searches for the {thing}?",
    }
    lesson_weights: ClassVar[dict[str, float]] = {"beginning": 2, "now": 2, "belief": 6, "nested": 10}
    patterns: ClassVar[dict[str, str]] = {
        **Grammar.patterns,
        "text": rf"(?:likes|dislikes|loves|hates) the {SHORT_NAME}",
    }

    def questions_about(self, events: Sequence[StoryEvent]) -> Iterator[Question]:
        names = names_in(list(events))
        (item,) = names["item"]
        yield Question("beginning", "container", item)
        yield Question("now", "container", item)
        for form, depth in (("belief", 1), ("nested", 2)):
            yield from (Question(form, "container", item, chain) for chain in permutations(names["person"], depth))
