"""What a benchmark gives the tracker: a grammar that reads its sentences, and rules for who learns of each event."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from typing import ClassVar

from timehc_trl.data.tracking.beliefs import Beliefs
from timehc_trl.data.tracking.script import Question, StoryEvent, Untrackable
from timehc_trl.data.tracking.templates import SHORT_NAME, Templates, people_in, write_event, write_question

UNKNOWN_SENTENCE = "a sentence is not in a grammar that the tracker reads"
UNKNOWN_QUESTION = "the question is not one that the tracker answers"
IMPOSSIBLE_EVENT = "an event cannot happen where it stands"


class Rules(ABC):
    """One story, followed an event at a time."""

    def __init__(self, events: Sequence[StoryEvent]) -> None:
        self.beliefs: Beliefs[str] = Beliefs()
        self.room_of: dict[str, str] = {}

    @abstractmethod
    def apply(self, event: StoryEvent) -> None:
        """Move the people, and give `beliefs` the event's news."""

    @abstractmethod
    def remark(self, event: StoryEvent, question: Question) -> str | None:
        """What the reasoning adds to the event that was just applied, which may be no words.

        None says that the event cannot change the answer, so its line does not repeat the answer so far.
        """

    def asked(self, chain: Sequence[str]) -> str:
        """How the reasoning says whom it follows."""
        return f"Asked: {', '.join(chain)}."

    def setting(self) -> str:
        """What the reasoning must work out before it follows the events."""
        return ""

    def people_in(self, room: str) -> frozenset[str]:
        return frozenset(person for person, where in self.room_of.items() if where == room)

    def roll_call(self, chain: Sequence[str], room: str) -> str:
        """Everyone asked about is named, so that a model need not notice by itself that an event concerns them."""
        return ", ".join(f"{person} {'here' if self.room_of.get(person) == room else 'away'}" for person in chain)

    def departure(self, person: str) -> str:
        """In the words of a roll call, so that the next one can copy them."""
        return f"{person} away"


class Grammar(ABC):
    """A benchmark's own wordings, by action and by form of question."""

    rules: type[Rules]
    events: ClassVar[dict[str, str]]
    questions: ClassVar[dict[str, str]]
    lesson_weights: ClassVar[dict[str, float]]
    """How often lessons ask each form of question. Facts are learned first, and need the fewest."""
    patterns: ClassVar[dict[str, str]] = dict.fromkeys(("room", "item", "container", "thing"), SHORT_NAME)

    def read_story(self, story: Sequence[str], trusted: bool = False) -> list[StoryEvent]:
        """`trusted` says that the story is the benchmark's own, so that its free text is known to move nothing."""
        return [self.read_event(sentence) for sentence in story]

    def read_event(self, sentence: str) -> StoryEvent:
        if not (found := self._event_templates.read(sentence)):
            raise Untrackable(UNKNOWN_SENTENCE)
        action, parts = found
        named = {field.name: parts[field.name] for field in fields(StoryEvent) if field.name in parts}
        return StoryEvent(action, people_in(parts), **named)

    def read_question(self, text: str, events: Sequence[StoryEvent]) -> Question:
        form, parts = self._question_parts(text)
        return Question(form, "container", parts["thing"], people_in(parts))

    def write_event(self, event: StoryEvent, template: str | None = None) -> str:
        return write_event(template or self.events[event.action], event)

    def write_question(self, question: Question, events: Sequence[StoryEvent], template: str | None = None) -> str:
        return write_question(template or self.questions[question.form], question)

    def answer(self, question: Question, believed: str | None) -> str | None:
        return believed

    @abstractmethod
    def questions_about(self, events: Sequence[StoryEvent]) -> Iterator[Question]:
        """Every question that a lesson may ask of this story. None nests more than two minds."""

    def _question_parts(self, text: str) -> tuple[str, dict[str, str]]:
        if not (found := self._question_templates.read(text)):
            raise Untrackable(UNKNOWN_QUESTION)
        return found

    @cached_property
    def _event_templates(self) -> Templates:
        return Templates(list(self.events.items()), self.patterns)

    @cached_property
    def _question_templates(self) -> Templates:
        return Templates(list(self.questions.items()), self.patterns)


def require(possible: object) -> None:
    if not possible:
        raise Untrackable(IMPOSSIBLE_EVENT)
