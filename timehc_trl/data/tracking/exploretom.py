"""ExploreToM's grammar and rules: closed containers, honest talk, secret watchers and distracted witnesses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import ClassVar

from timehc_trl.data.tracking.beliefs import News
from timehc_trl.data.tracking.grammar import UNKNOWN_QUESTION, UNKNOWN_SENTENCE, Grammar, Rules, require
from timehc_trl.data.tracking.script import Aspect, Question, StoryEvent, Untrackable, names_in
from timehc_trl.data.tracking.templates import PERSON, Templates, people_in, write_event, write_question

KNOWS = "knows"
_MEANWHILE = " While this action was happening, "
_WATCHER = "{watcher} witnessed this action in secret (and only this action)"
_DISTRACTED = (
    "{distracted} got distracted and did not realize what happened, without anyone noticing the brief lack of"
    " attention, and going back to paying attention immediately after the action was finished"
)
_MODIFIERS = Templates([("", _WATCHER), ("", _DISTRACTED), ("", f"{_WATCHER}; also, {_DISTRACTED}")], {})
_CHANGE = re.compile(rf"({PERSON}) (?!(?:entered|left|moved|told)\b)(.+?)\.?")
_NAME = r"(?:(?! and \w+ the | while | then |, which |, leaving )[^.?]){1,80}?"
_KNOWLEDGE = " (knows about it / does not know about it)"
_BEARS_ON: dict[Aspect, tuple[str, ...]] = {
    "topic": ("tell_topic", "announce_topic"),
    "container": ("stow", "carry", "carry_out", "tell", "announce"),
    "room": ("stow", "carry", "carry_out", "change", "tell_room", "announce_room"),
}
"""The actions that can change a belief of each kind, beside people's coming and going."""


class ExploreTomRules(Rules):
    def __init__(self, events: Sequence[StoryEvent]) -> None:
        super().__init__(events)
        self._visible: dict[str, str] = {}
        """The room of each thing that is in no container."""
        self._witnesses: frozenset[str] = frozenset()

    def apply(self, event: StoryEvent) -> None:
        if event.action == "enter":
            self.room_of[event.person] = event.room
        room = self.room_of.get(event.person, "")
        require(room or event.listener)
        self._witnesses = frozenset((event.person, event.listener)) if event.listener else self.people_in(room)
        match event.action:
            case "enter":
                for thing in [thing for thing, where in self._visible.items() if where == room]:
                    self._show(event, "room", thing, room)
            case "leave":
                require(self.room_of.pop(event.person) == event.room)
            case "stow":
                require(room == event.room)
                self._stow(event)
            case "carry" | "carry_out":
                self._carry(event)
            case "change":
                if self.beliefs.belief(("container", event.item)) is None:
                    self._visible[event.item] = room
                self._show(event, "room", event.item, room)
            case "tell_topic" | "announce_topic":
                self._show(event, "topic", event.topic, KNOWS)
            case "tell" | "announce":
                self._show(event, "container", event.item, event.container, said=True)
            case "tell_room" | "announce_room":
                self._show(event, "room", event.item or event.container, event.room, said=True)

    def _stow(self, event: StoryEvent) -> None:
        self._visible.pop(event.item, None)
        self._visible[event.container] = event.room
        places: list[tuple[Aspect, str, str]] = [
            ("container", event.item, event.container),
            ("room", event.item, event.room),
            ("room", event.container, event.room),
        ]
        # A quirk of the benchmark: someone distracted from this action still knows what the other witnesses think.
        pairs = frozenset((event.distracted, other) for other in self._witnesses)
        for aspect, thing, place in places:
            self._show(event, aspect, thing, place)
            if event.distracted:
                self.beliefs.add((aspect, thing), News(place, only=pairs))

    def _carry(self, event: StoryEvent) -> None:
        """Those left behind lose track of the object, and those in the new room see it."""
        self._show(event, "room", event.item, None)
        self._show(event, "container", event.item, None)
        self.room_of[event.person] = self._visible[event.item] = event.room
        self._witnesses = self.people_in(event.room)
        self._show(event, "room", event.item, event.room)

    def _show(self, event: StoryEvent, aspect: Aspect, thing: str, value: str | None, said: bool = False) -> None:
        speaker = event.person if said else None
        self.beliefs.add((aspect, thing), News(value, self._witnesses, event.watcher, event.distracted, speaker))

    def remark(self, event: StoryEvent, question: Question) -> str | None:
        is_talk, chain = event.action.startswith(("tell", "announce")), question.chain
        bears_on_it = event.action in _BEARS_ON[question.aspect]
        if bears_on_it and question.thing not in (event.item, event.container, event.topic):
            return None if is_talk and not chain else "Other topic" if event.topic else "Other object"
        if not chain:
            return "" if bears_on_it and not is_talk else None
        if event.action == "leave":
            return self.departure(event.person)
        shows_it = question.aspect == "room" and event.action == "enter" and self._visible.get(question.thing)
        if bears_on_it or shows_it == event.room != "":
            return ", ".join(f"{person} {self._part(person, event)}" for person in chain)
        return None

    def _part(self, person: str, event: StoryEvent) -> str:
        if person in (event.watcher, event.distracted):
            return "watching" if person == event.watcher else "distracted"
        if event.listener:
            return "speaking" if person == event.person else "hearing" if person == event.listener else "not hearing"
        return "here" if person in self._witnesses else "away"


class ExploreTomGrammar(Grammar):
    rules = ExploreTomRules
    events: ClassVar[dict[str, str]] = {
        "enter": "{person} entered the {room}.",
        "leave": "{person} left the {room}.",
        "stow": "{person} moved the {item} to the {container}, which is also located in the {room}.",
        "carry_out": "{person} moved the {item} to the {room}, leaving the {container} in its original location.",
        "carry": "{person} moved the {item} to the {room}.",
        "tell_topic": "{person} told privately to {listener} about the {topic}.",
        "announce_topic": "{person} told out loud about the {topic}.",
        "tell": "{person} told privately to {listener} that the {item} is in the {container}.",
        "announce": "{person} told out loud that the {item} is in the {container}.",
        "tell_room": "{person} told privately to {listener} that the {item} is in the {room}.",
        "announce_room": "{person} told out loud that the {item} is in the {room}.",
        "tell_whereabouts": "{person} told privately to {listener} that {about} is in the {room}.",
        "announce_whereabouts": "{person} told out loud that {about} is in the {room}.",
    }
    questions: ClassVar[dict[str, str]] = {
        "topic belief": "Does {first} know about {thing}? Answer yes or no.",
        "topic nested": "What does {first} think about {second}'s belief on {thing}?" + _KNOWLEDGE,
        **{
            f"{aspect} {form}": f"In which {aspect} {wording}?"
            for aspect in ("container", "room")
            for form, wording in (
                ("beginning", "was the {thing} at the beginning"),
                ("before", "was the {thing} before {event}"),
                ("now", "is the {thing} now"),
                ("belief", "will {first} search for the {thing}"),
                ("nested", "does {first} think that {second} will search for the {thing}"),
            )
        },
    }
    lesson_weights: ClassVar[dict[str, float]] = {
        **{"topic belief": 8, "topic nested": 20},
        **{"container beginning": 1, "container before": 2, "container now": 1},
        **{"container belief": 5, "container nested": 8},
        **{"room beginning": 0.3, "room now": 0.3, "room belief": 0.5, "room nested": 6},
    }
    patterns: ClassVar[dict[str, str]] = dict.fromkeys(("room", "item", "container", "topic", "thing"), _NAME) | {
        "event": r"[^?]+"
    }

    def read_story(self, story: Sequence[str], trusted: bool = False) -> list[StoryEvent]:
        events = [self._read_with_modifiers(sentence, trusted) for sentence in story]
        rooms = {event.room for event in events}
        containers = {event.container for event in events if event.action == "stow"}
        items = {event.item for event in events} - containers - {""}
        # A change of state is in free text. It is always of the story's one object, which other sentences may name.
        require(len(items) < 2 or not any(event.action == "change" for event in events))
        for position, event in enumerate(events):
            if event.action == "change":
                events[position] = replace(event, item=min(items, default=""))
            elif event.action in ("tell", "announce") and event.container in rooms:
                events[position] = replace(event, action=f"{event.action}_room", room=event.container, container="")
                if event.item in containers:
                    events[position] = replace(events[position], item="", container=event.item)
        return events

    def _read_with_modifiers(self, unit: str, trusted: bool) -> StoryEvent:
        sentence, _, modifiers = unit.strip().partition(_MEANWHILE)
        change = _CHANGE.fullmatch(sentence) if trusted else None
        event = StoryEvent("change", (change[1],), text=change[2]) if change else self.read_event(sentence)
        if not modifiers:
            return event
        if not (found := _MODIFIERS.read(modifiers)):
            raise Untrackable(UNKNOWN_SENTENCE)
        return replace(event, watcher=found[1].get("watcher", ""), distracted=found[1].get("distracted", ""))

    def read_question(self, text: str, events: Sequence[StoryEvent]) -> Question:
        form, parts = self._question_parts(text)
        aspect: Aspect = "topic" if form.startswith("topic") else "room" if form.startswith("room") else "container"
        question = Question(form, aspect, parts["thing"], people_in(parts))
        if "event" not in parts:
            return question
        positions = [position for position, event in enumerate(events) if self._bare(event) == parts["event"]]
        # The object was in no container before its first move to one, so the question cannot mean that move.
        if aspect == "container":
            positions = [position for position in positions if any(past.action == "stow" for past in events[:position])]
        if len(positions) != 1:
            raise Untrackable(UNKNOWN_QUESTION)
        return replace(question, before=positions[0])

    def write_event(self, event: StoryEvent, template: str | None = None) -> str:
        template = template or self.events.get(event.action, "{person} {text}.")
        asides = [aside for aside, person in ((_WATCHER, event.watcher), (_DISTRACTED, event.distracted)) if person]
        if asides:
            template += f"{_MEANWHILE}{'; also, '.join(asides)}."
        return write_event(template, replace(event, item=event.item or event.container))

    def write_question(self, question: Question, events: Sequence[StoryEvent], template: str | None = None) -> str:
        event = "" if question.before is None else self._bare(events[question.before])
        return write_question(self.questions[question.form], question, event)

    def _bare(self, event: StoryEvent) -> str:
        """The event as a question names it."""
        return self.write_event(event).partition(_MEANWHILE)[0].partition(", which is also")[0].removesuffix(".")

    def answer(self, question: Question, believed: str | None) -> str | None:
        if question.aspect != "topic":
            return believed
        if len(question.chain) == 1:
            return "yes" if believed else "no"
        return "knows about it" if believed else "does not know about it"

    def questions_about(self, events: Sequence[StoryEvent]) -> Iterator[Question]:
        names, told = names_in(list(events)), [self._bare(event) for event in events]
        subjects: list[tuple[Aspect, str]] = [("topic", topic) for topic in names["topic"]]
        subjects += [("container", item) for item in names["item"]]
        subjects += [("room", thing) for thing in (*names["item"], *names["container"])]
        for aspect, thing in subjects:
            for form, depth in (("belief", 1), ("nested", 2)):
                for chain in permutations(names["person"], depth):
                    yield Question(f"{aspect} {form}", aspect, thing, chain)
            if thing in names["item"]:
                yield Question(f"{aspect} beginning", aspect, thing)
                yield Question(f"{aspect} now", aspect, thing)
                for position, event in enumerate(events):
                    if aspect == "container" and event.action == "stow" and told.count(told[position]) == 1:
                        yield Question("container before", aspect, thing, before=position)
