"""Rules that guess an answer without following the story, and the tally that holds them to chance."""

from collections import Counter
from collections.abc import Sequence

from timehc_trl.data.stories.plots import Plot
from timehc_trl.data.stories.world import Minds

Guesses = dict[str, Sequence[int]]
"""Each rule's pick among the options. Several picks are a tie, broken at random."""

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
    "last place beside a name asked": 1.0,
}
# A rule that these settings cannot balance stops counting here, so that it does not outweigh the rest.
_MOST_DEBT = 10.0


def guesses_for_object(plot: Plot, item: int, options: Sequence[int]) -> Guesses:
    named = [event.container for event in plot.events if event.container in options]
    with_item = [event.container for event in plot.events if event.item == item and event.container in options]
    mentions = [named.count(option) for option in options]
    item_mentions = [with_item.count(option) for option in options]
    real = plot.world.place_of[item]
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
    }


def guesses_for_minds(plot: Plot, item: int, options: Sequence[int], minds: Minds) -> Guesses:
    if not minds:
        return {}
    guesses: Guesses = {"last place beside a name asked": options}
    for event in reversed(plot.events):
        if event.item == item and event.container in options and (event.person in minds or event.other in minds):
            guesses["last place beside a name asked"] = [event.container]
            break
    if len(minds) > 1:
        for rule, person in (("first person's own belief", minds[0]), ("last person's own belief", minds[-1])):
            believed = plot.world.belief(item, (person,))
            guesses[rule] = [believed] if believed is not None and believed in options else options
    return guesses


def _with_count(options: Sequence[int], counts: Sequence[int], wanted: int) -> list[int]:
    return [option for option, count in zip(options, counts, strict=True) if count == wanted]


def gains(guesses: Guesses, answer: int, options: int) -> dict[str, float]:
    """How far above chance each rule scores on one question."""
    chance = 1 / options
    return {rule: (answer in picks) / len(picks) - chance for rule, picks in guesses.items()}


class Tally:
    """What each rule has scored on the questions of one depth."""

    def __init__(self, depth: int, decoys: bool) -> None:
        self.examples = 0
        self.paired = 0
        self.positions: Counter[tuple[int, int]] = Counter()
        """How often the answer stood at (number of options, position)."""
        self._chance = 0.0
        self._gains: dict[str, float] = {}
        self._debts = dict.fromkeys(_WEIGHTS, 0.0)
        if depth == 0:
            # For a question of fact, the real place is the answer. Without decoys, it is also the last mention.
            del self._debts["object's real place"]
            if not decoys:
                del self._debts["object's last place"], self._debts["object's place before last"]

    def pull(self, gained: dict[str, float]) -> float:
        """Above 0 if a question would take the rules further from chance, below if it would bring them back."""
        return sum(_WEIGHTS[rule] * debt * gained.get(rule, 0.0) for rule, debt in self._debts.items())

    def add(self, gained: dict[str, float], options: int, position: int, paired: bool) -> None:
        self.examples += 1
        self.paired += paired
        self.positions[options, position] += 1
        self._chance += 1 / options
        for rule, gain in gained.items():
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
