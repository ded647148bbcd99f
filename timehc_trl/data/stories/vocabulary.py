"""The words of stories: one set to train on, and one held back for tests.

No container's name occurs inside another word, so a plain search of the text finds its mentions.
No wording hints at order ("then", "again", "back"), since an order pair tells the same sentences in two orders.
"""

from dataclasses import dataclass

from timehc_trl.data.stories.settings import StorySettings
from timehc_trl.data.tracking.world import Action


@dataclass(frozen=True)
class Vocabulary:
    people: list[str]
    rooms: list[str]
    items: list[str]
    containers: list[str]
    events: dict[Action, tuple[str, ...]]
    fact_questions: tuple[str, ...]
    belief_questions: tuple[tuple[str, str], ...]
    """The question, and the verb of each mind after the first."""

    def terse(self, settings: StorySettings) -> "Vocabulary":
        """Just the words that one story needs, so that stories differ only in what happens."""
        events = {action: wordings[:1] for action, wordings in self.events.items()}
        return Vocabulary(
            people=_spread(self.people, settings.people),
            rooms=_spread(self.rooms, settings.rooms),
            items=_spread(self.items, settings.objects),
            containers=_spread(self.containers, settings.furnished_rooms * settings.containers),
            events=events | {"gather": (events["gather"][0].replace("{everyone}", "Everyone"),)},
            fact_questions=self.fact_questions[:1],
            belief_questions=self.belief_questions[:1],
        )


def _spread(words: list[str], count: int) -> list[str]:
    """From all over the alphabet, so that a reader can tell them apart."""
    return words[:: len(words) // count][:count]


def _words(text: str) -> list[str]:
    return text.split()


COMMON = Vocabulary(
    people=_words(
        "Adam Alice Amir Anna Ben Carl Clara Dan Diana Eric Eva Frank Grace Hana Henry Ivan Jack Julia Kate Kim"
        " Leo Lucy Maria Max Mei Nina Omar Paul Peter Rosa Ruth Sam Sara Tom Vera Victor Wei Will Yuki Zoe"
    ),
    rooms=_words("kitchen garden office garage bedroom hall cellar attic library studio"),
    items=_words(
        "apple ball banana bell book brush candle card coin comb doll egg fork glove hat key knife lemon letter map"
        " pen phone ring rope scarf shoe sock spoon stamp ticket toy whistle"
    ),
    containers=_words(
        "bag barrel basket bowl box bucket cabinet chest closet crate cupboard drawer envelope fridge jar locker"
        " pocket purse sack suitcase tray trunk vase wallet"
    ),
    events={
        "gather": ("{everyone} entered the {room}.", "{everyone} came into the {room}."),
        "enter": ("{person} entered the {room}.", "{person} went into the {room}."),
        "leave": ("{person} left the {room}.", "{person} went out of the {room}."),
        "place": ("The {item} was put in the {container}{where}.", "The {item} was placed in the {container}{where}."),
        "move": ("{person} moved the {item} to the {container}.", "{person} put the {item} in the {container}."),
        "watched_move": (
            "{person} moved the {item} to the {container} while {other} secretly watched.",
            "While {other} watched in secret, {person} put the {item} in the {container}.",
        ),
        "tell": (
            "{person} privately told {other} that the {item} was in the {container}.",
            "{person} told {other} in private that the {item} was in the {container}.",
        ),
        "announce": (
            "{person} said aloud that the {item} was in the {container}.",
            "{person} told the whole room that the {item} was in the {container}.",
        ),
        "distract": (
            "{person} imagined the {item} in the {container}.",
            "{person} drew a picture of the {item} in the {container}.",
        ),
    },
    fact_questions=("Where is the {item} now?", "Where is the {item}?"),
    belief_questions=(
        ("Where does {first} think {others}the {item} is?", "thinks"),
        ("Where does {first} believe {others}the {item} is?", "believes"),
    ),
)

HELD_BACK = Vocabulary(
    people=_words(
        "Aisha Boris Chloe Diego Elena Felix Gina Hugo Iris Jonas Karim Lena Mateo Nora Oscar Priya Ravi Tara"
    ),
    rooms=_words("porch lounge workshop nursery basement laundry"),
    items=_words("badge button carrot crayon feather hammer magnet marble medal onion peach ribbon ruler shell"),
    containers=_words(
        "backpack bottle carton casket cooler dresser freezer hamper jug kettle mug oven pouch satchel tub wardrobe"
    ),
    events={
        "gather": ("{everyone} gathered in the {room}.", "{everyone} arrived in the {room}."),
        "enter": ("{person} stepped into the {room}.", "{person} walked into the {room}."),
        "leave": ("{person} exited the {room}.", "{person} walked out of the {room}."),
        "place": ("The {item} was stored in the {container}{where}.", "The {item} was set in the {container}{where}."),
        "move": (
            "{person} transferred the {item} to the {container}.",
            "{person} shifted the {item} into the {container}.",
        ),
        "watched_move": (
            "{person} transferred the {item} to the {container} as {other} secretly looked on.",
            "With {other} secretly watching, {person} shifted the {item} into the {container}.",
        ),
        "tell": (
            "{person} said privately to {other} that the {item} was in the {container}.",
            "In private, {person} claimed to {other} that the {item} was in the {container}.",
        ),
        "announce": (
            "{person} announced to the room that the {item} was in the {container}.",
            "{person} claimed out loud that the {item} was in the {container}.",
        ),
        "distract": (
            "{person} daydreamed of the {item} in the {container}.",
            "{person} made a sketch of the {item} in the {container}.",
        ),
    },
    fact_questions=("Where did the {item} end up?", "Where can the {item} be found now?"),
    belief_questions=(
        ("Where does {first} suppose {others}the {item} is?", "supposes"),
        ("Where does {first} assume {others}the {item} is?", "assumes"),
    ),
)
