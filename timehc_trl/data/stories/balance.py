"""Rules that guess an answer without following the story, and the tally that holds them to chance."""

from collections import Counter
from collections.abc import Sequence

from timehc_trl.data.stories.plots import Plot
from timehc_trl.data.stories.settings import StorySettings
from timehc_trl.data.tracking.world import Minds

Guesses = dict[str, Sequence[int]]
"""Each rule's pick among the options. Several picks are a tie, broken at random."""

TRUE_PLACES = ("place", "move", "watched_move")
PROMISED_RULES = ("first place", "last place")
TOLERANCE = 0.05

# How hard each rule is pulled to chance. The others are only measured.
_WEIGHTS = {
    "first place": 4.0,
    "last place": 4.0,
    "most mentioned": 1.0,
    "least mentioned": 1.0,
    "object's first place": 1.0,
    "object's last place": 1.0,
    "object's place before last": 1.0,
    "object's real place": 1.0,
    "object's most mentioned": 1.0,
    "last place beside a name": 1.0,
}
_BY_KIND_OF_SENTENCE = {
    "a place it was moved to": ("move", "watched_move"),
    "a place it was seen to go in secret": ("watched_move",),
    "a place said aloud": ("announce",),
    "a place told in private": ("tell",),
    "a place imagined": ("distract",),
}
_BY_NAMES = ("last place beside a name", "a place beside a name", "place when the first of them left")
# Only stories with decoys vary enough to balance these too, and a planted cue is meant to be unfair.
_FURTHER_WEIGHTS = dict.fromkeys((*_BY_KIND_OF_SENTENCE, "object's most held place", *_BY_NAMES[1:]), 2.0)
# A rule that these settings cannot balance stops counting here, so that it does not outweigh the rest.
_MOST_DEBT = 10.0


def guesses_for_object(plot: Plot, item: int, options: Sequence[int]) -> Guesses:
    named = [event.container for event in plot.events if event.container in options]
    with_item = [event.container for event in plot.events if event.item == item and event.container in options]
    mentions = [named.count(option) for option in options]
    item_mentions = [with_item.count(option) for option in options]
    real = plot.world.place_of[item]
    told = [event for event in plot.events if event.item == item and event.container in options]
    held = [event.container for event in told if event.action in TRUE_PLACES]
    times_held = [held.count(option) for option in options]
    by_kind: Guesses = {
        rule: [event.container for event in told if event.action in actions] or options
        for rule, actions in _BY_KIND_OF_SENTENCE.items()
    }
    return {
        "first place": named[:1],
        "last place": named[-1:],
        "most mentioned": _with_count(options, mentions, max(mentions)),
        "least mentioned": _with_count(options, mentions, min(mentions)),
        "object's first place": with_item[:1],
        "object's last place": with_item[-1:],
        "object's place before last": with_item[-2:-1] or options,
        "object's real place": [real] if real in options else options,
        "object's most mentioned": _with_count(options, item_mentions, max(item_mentions)),
        "any place of the object": list(set(with_item)),
        "object's most held place": _with_count(options, times_held, max(times_held)),
    } | {rule: list(set(picks)) for rule, picks in by_kind.items()}


def guess_by_names(plot: Plot, item: int, options: Sequence[int], minds: Minds) -> Guesses:
    """Rules that look for the people asked about."""
    if not minds:
        return {}
    places = [
        event.container
        for event in plot.events
        if event.item == item and event.container in options and (event.person in minds or event.other in minds)
    ]
    return {
        "last place beside a name": places[-1:] or options,
        "a place beside a name": list(set(places)) or options,
        "place when the first of them left": _place_on_leaving(plot, item, options, minds) or options,
    }


def _place_on_leaving(plot: Plot, item: int, options: Sequence[int], minds: Minds) -> list[int]:
    place: list[int] = []
    for event in plot.events:
        if event.item == item and event.action in TRUE_PLACES and event.container in options:
            place = [event.container]
        elif place and event.action == "leave" and event.person in minds:
            break
    return place


def guesses_by_one_mind(plot: Plot, item: int, options: Sequence[int], minds: Minds) -> Guesses:
    """What a reader would say who tracks beliefs but never nests them."""
    if len(minds) < 2:
        return {}
    beliefs = {
        "first person's own belief": plot.world.belief(item, minds[:1]),
        "last person's own belief": plot.world.belief(item, minds[-1:]),
    }
    return {rule: [option for option in options if option == believed] or options for rule, believed in beliefs.items()}


def _with_count(options: Sequence[int], counts: Sequence[int], wanted: int) -> list[int]:
    return [option for option, count in zip(options, counts, strict=True) if count == wanted]


class Tally:
    """What each rule has scored on the questions of one depth."""

    def __init__(self, depth: int, settings: StorySettings) -> None:
        decoys = settings.has_decoys
        self.examples = 0
        self.paired = 0
        self.positions: Counter[tuple[int, int]] = Counter()
        """How often the answer stood at (number of options, position)."""
        self._chance = 0.0
        self._gains: dict[str, float] = {}
        self._weights = _WEIGHTS | _FURTHER_WEIGHTS if decoys and settings.planted_cue is None else _WEIGHTS
        self._debts = dict.fromkeys(self._weights, 0.0)
        if depth == 0:
            # A question of fact names nobody, and its answer is the real place: without decoys, the last mention.
            for rule in ("object's real place", *_BY_NAMES):
                self._debts.pop(rule, None)
            if not decoys:
                del self._debts["object's last place"], self._debts["object's place before last"]

    def is_due(self, share: float) -> bool:
        """Whether the next question is one of a kind that takes this share."""
        return int((self.examples + 1) * share) > int(self.examples * share)

    def pull(self, guesses: Guesses, answer: int, options: int) -> float:
        """Above 0 if a question would take the rules further from chance, below if it would bring them back."""
        pull, chance = 0.0, 1 / options
        for rule, debt in self._debts.items():
            picks = guesses[rule]
            pull += self._weights[rule] * debt * (1 / len(picks) - chance if answer in picks else -chance)
        return pull

    def add(self, guesses: Guesses, answer: int, options: Sequence[int], paired: bool) -> None:
        chance = 1 / len(options)
        self.examples += 1
        self.paired += paired
        self.positions[len(options), options.index(answer)] += 1
        self._chance += chance
        for rule, picks in guesses.items():
            gain = (answer in picks) / len(picks) - chance
            self._gains[rule] = self._gains.get(rule, 0.0) + gain
            if rule in self._debts:
                self._debts[rule] = max(-_MOST_DEBT, min(_MOST_DEBT, self._debts[rule] + gain))

    def scores(self) -> dict[str, float]:
        """The share of answers that chance, the best option position and each rule get right."""
        at_position: Counter[int] = Counter()
        for (_, position), count in self.positions.items():
            at_position[position] += count
        right = {"chance": self._chance, "best option position": max(at_position.values())}
        right |= {rule: self._chance + gain for rule, gain in self._gains.items()}
        return {rule: max(0.0, count / self.examples) for rule, count in right.items()}
