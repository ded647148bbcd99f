"""From numbered events to English, and the tracker's rules as the prompt states them."""

import random
from typing import NamedTuple

from timehc_trl.data.stories.settings import StorySettings
from timehc_trl.data.stories.vocabulary import Vocabulary
from timehc_trl.data.tracking.world import Event, Minds


class Props(NamedTuple):
    """One story's names for its objects and containers."""

    items: list[str]
    containers: list[str]

    @classmethod
    def draw(cls, settings: StorySettings, vocabulary: Vocabulary, generator: random.Random) -> "Props":
        return cls(
            generator.sample(vocabulary.items, settings.objects),
            generator.sample(vocabulary.containers, settings.furnished_rooms * settings.containers),
        )


class Cast:
    """Puts one story into words."""

    def __init__(self, props: Props, settings: StorySettings, vocabulary: Vocabulary, generator: random.Random) -> None:
        self._vocabulary = vocabulary
        self._random = generator
        self.items, self.containers = props
        self.people = generator.sample(vocabulary.people, settings.people)
        self._rooms = generator.sample(vocabulary.rooms, settings.rooms)
        *others, last = self.people
        self._everyone = f"{', '.join(others)} and {last}" if others else last

    def sentence(self, event: Event) -> str:
        # An absent part is -1, which picks a name that the event's wordings never use.
        action, person, other, room, item, container = event
        wordings = self._vocabulary.events[action]
        return wordings[int(self._random.random() * len(wordings))].format(
            everyone=self._everyone,
            person=self.people[person],
            other=self.people[other],
            room=self._rooms[room],
            where=f" in the {self._rooms[room]}" if action == "place" and len(self._rooms) > 1 else "",
            item=self.items[item],
            container=self.containers[container],
        )

    def question(self, item: int, minds: Minds) -> str:
        if not minds:
            return self._random.choice(self._vocabulary.fact_questions).format(item=self.items[item])
        wording, verb = self._random.choice(self._vocabulary.belief_questions)
        others = "".join(f"{self.people[person]} {verb} " for person in minds[1:])
        return wording.format(first=self.people[minds[0]], others=others, item=self.items[item])


def rules_text(settings: StorySettings, depth: int) -> str:
    """The rules of `world` that can bear on a question of this depth."""
    if depth == 0:
        return "What people say may be false." if settings.has_talk else ""
    kinds, nested = settings.event_kinds, depth > 1
    learned = "saw or heard" if settings.has_talk else "saw"
    rules = [
        (True, f"People see only what happens in their room, and believe what they last {learned}."),
        ("exits" in kinds, "Nobody can see into a container."),
        (settings.has_talk, "Talk may be false, and never changes the speaker's own belief."),
        (settings.has_talk and nested, "Listeners think the speaker means it."),
        ("private_talk" in kinds, "Private talk reaches only its listener, in any room."),
        ("public_talk" in kinds, "Talk out loud reaches everyone in the speaker's room."),
        ("secret_watching" in kinds, "A secret watcher sees that one move and who is there, and nobody knows it."),
        (nested, "To judge another's belief, people use only what they know that person learned."),
    ]
    return " ".join(rule for applies, rule in rules if applies)
