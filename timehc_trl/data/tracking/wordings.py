"""Other ways to tell the benchmarks' events and to ask their questions: some for lessons, and some only for tests."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from timehc_trl.data.tracking.grammar import Grammar
from timehc_trl.data.tracking.script import Question, StoryEvent


@dataclass(frozen=True)
class Wordings:
    """By action, and by form of question. What is not listed keeps its benchmark's wording."""

    events: Mapping[str, Sequence[str]]
    questions: Mapping[str, Sequence[str]]

    def story(self, grammar: Grammar, events: Sequence[StoryEvent], generator: random.Random) -> list[str]:
        return [grammar.write_event(event, _draw(self.events, event.action, generator)) for event in events]

    def question(
        self, grammar: Grammar, question: Question, events: Sequence[StoryEvent], generator: random.Random
    ) -> str:
        return grammar.write_question(question, events, _draw(self.questions, question.form, generator))


def _draw(wordings: Mapping[str, Sequence[str]], key: str, generator: random.Random) -> str | None:
    return generator.choice(wordings[key]) if key in wordings else None


PUBLISHED = Wordings({}, {})

_MOVES = (
    "{person} put the {item} in the {container}",
    "{person} placed the {item} inside the {container}",
    "{person} took the {item} and dropped it into the {container}",
    "{person} carried the {item} over to the {container}",
    "{person} tucked the {item} into the {container}",
    "{person} stored the {item} in the {container}",
    "{person} switched the {item} to the {container}",
    "{person} packed the {item} away in the {container}",
    "The {item} was moved to the {container} by {person}",
    "Picking up the {item}, {person} set it down in the {container}",
    "The {container} is where {person} stuck the {item}",
)

FOR_LESSONS = Wordings(
    events={
        "enter": (
            "{group} went into the {room}.",
            "{group} came into the {room}.",
            "{group} arrived in the {room}.",
            "{group} walked into the {room}.",
            "{group} headed into the {room}.",
            "{group} showed up in the {room}.",
            "{group} reached the {room}.",
            "{group} hurried inside the {room}.",
            "{group} appeared in the {room}.",
            "Into the {room} went {group}.",
            "The {room} was entered by {group}.",
        ),
        "leave": (
            "{person} left the {room}.",
            "{person} went out of the {room}.",
            "{person} walked out of the {room}.",
            "{person} headed out of the {room}.",
            "{person} quit the {room}.",
            "{person} slipped away from the {room}.",
            "{person} withdrew from the {room}.",
            "{person} hurried off from the {room}.",
            "{person} disappeared from the {room}.",
            "Out of the {room} went {person}.",
            "The {room} was left by {person}.",
        ),
        "place": (
            "The {item} lies in the {container}.",
            "The {item} sits inside the {container}.",
            "The {item} is kept in the {container}.",
            "The {item} was in the {container}.",
            "The {item} can be seen in the {container}.",
            "The {container} holds the {item}.",
            "The {container} has the {item} in it.",
            "In the {container} is the {item}.",
            "There is the {item}, in the {container}.",
        ),
        "move": tuple(f"{move}." for move in _MOVES),
        "stow": tuple(f"{move}, also in the {{room}}." for move in _MOVES),
        "stay": (
            "{person} waited in the {room} for a minute.",
            "{person} stood still in the {room}.",
            "{person} stayed in the {room} and touched nothing.",
            "{person} spent a minute in the {room} without moving anything.",
            "{person} sat quietly in the {room}.",
            "For a minute, {person} did nothing in the {room}.",
        ),
        "announce": (
            "{person} told everyone that the {item} is in the {container}.",
            "{person} said aloud that the {item} is in the {container}.",
            "{person} openly stated that the {item} is in the {container}.",
            "{person} called out to all that the {item} is in the {container}.",
            "In public, {person} said that the {item} is in the {container}.",
            "Everyone heard {person} say that the {item} is in the {container}.",
        ),
        "tell": (
            "{person} told {listener} in private that the {item} is in the {container}.",
            "{person} quietly informed {listener} that the {item} is in the {container}.",
            "{person} said only to {listener} that the {item} is in the {container}.",
            "{person} took {listener} aside to say that the {item} is in the {container}.",
            "In secret, {person} mentioned to {listener} that the {item} is in the {container}.",
            "{listener} alone heard from {person} that the {item} is in the {container}.",
        ),
        "tell_topic": (
            "{person} spoke in private with {listener} about the {topic}.",
            "{person} took {listener} aside to talk about the {topic}.",
            "{person} quietly briefed {listener} on the {topic}.",
        ),
        "announce_topic": (
            "{person} spoke aloud about the {topic}.",
            "{person} told the whole room about the {topic}.",
            "{person} talked openly of the {topic}.",
        ),
    },
    questions={
        "beginning": (
            "Where was the {thing} at first?",
            "Where did the {thing} start out?",
            "In the beginning, where was the {thing}?",
            "What held the {thing} originally?",
            "What was the first place of the {thing}?",
        ),
        "now": (
            "Where is the {thing} now?",
            "Where is the {thing} in fact?",
            "Where did the {thing} end up?",
            "What holds the {thing} at the end?",
            "In reality, where is the {thing}?",
        ),
        "belief": (
            "Where does {first} believe the {thing} is?",
            "Where will {first} search for the {thing}?",
            "Where does {first} expect the {thing} to be?",
            "Where would {first} go to get the {thing}?",
            "According to {first}, where is the {thing}?",
        ),
        "nested": (
            "Where does {first} believe {others:believes}the {thing} is?",
            "Where does {first} assume {others:assumes}the {thing} is?",
            "Where would {first} say {others:would say}the {thing} is?",
            "Where does {first} guess that {others:guesses that}the {thing} is?",
            "{first} thinks {others}the {thing} is where?",
        ),
        "together": (
            "Where was the {thing} when {group} last saw it together?",
            "Where did {group} all see the {thing} last?",
        ),
    },
)

# No lesson has any of these wordings, nor the verb that carries its meaning.
HELD_BACK = Wordings(
    events={
        "enter": (
            "{group} stepped into the {room}.",
            "{group} wandered into the {room}.",
            "{group} got to the {room}.",
        ),
        "leave": (
            "{person} departed from the {room}.",
            "{person} stepped out of the {room}.",
            "{person} vacated the {room}.",
        ),
        "place": (
            "The {item} rests in the {container}.",
            "The {container} contains the {item}.",
            "The {item} is to be found in the {container}.",
        ),
        "move": (
            "{person} transferred the {item} to the {container}.",
            "{person} shifted the {item} into the {container}.",
            "The {item} was relocated to the {container} by {person}.",
        ),
        "stay": ("{person} lingered in the {room} for a while.", "{person} remained idle in the {room}."),
        "announce": (
            "{person} announced to everybody that the {item} is in the {container}.",
            "{person} loudly declared that the {item} is in the {container}.",
        ),
        "tell": (
            "{person} whispered to {listener} that the {item} is in the {container}.",
            "{person} confided to {listener} that the {item} is in the {container}.",
        ),
    },
    questions={
        "beginning": ("Where was the {thing} initially?", "Where was the {thing} to begin with?"),
        "now": ("Where is the {thing} actually?", "Where is the {thing} currently?"),
        "belief": ("Where does {first} suppose the {thing} is?", "Where will {first} try to find the {thing}?"),
        "nested": (
            "Where does {first} suppose {others:supposes}the {thing} is?",
            "Where does {first} reckon {others:reckons}the {thing} is?",
        ),
    },
)
