"""What a data set says twice: the same question, the same events in another order, the same story elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timehc_trl.data.identity import story_fingerprint
from timehc_trl.data.sources import SOURCES
from timehc_trl.evaluation.intervals import Codes, codes_of
from timehc_trl.task.answers import plain_words, resolve_answer
from timehc_trl.task.example import Example
from timehc_trl.task.line_numbers import without_order_marks
from timehc_trl.task.twins import has_twin

_IDS_SHOWN = 20


class Stories:
    """Examples with two names for each one's story: as it is told, and whatever the order of its units."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        names = {story: _names(story) for story in {tuple(each.story) for each in examples}}
        self.told = [names[tuple(each.story)][0] for each in examples]
        self.unordered = [names[tuple(each.story)][has_twin(each)] for each in examples]

    def codes(self) -> Codes:
        """One code for all the rows that a `story_id` or a text links, so that no fold tests on what it trained on."""
        ids = [(each.source, each.story_id) for each in self.examples]
        nodes = codes_of([*ids, *self.told, *self.unordered]).reshape(3, -1)
        links = (np.ones(2 * len(ids)), (np.tile(nodes[0], 2), nodes[1:].ravel()))
        graph = sparse.coo_matrix(links, shape=(nodes.max() + 1,) * 2)
        return sparse.csgraph.connected_components(graph, directed=False)[1][nodes[0]]

    def repeats(self) -> dict[str, Any]:
        """A repeat is each copy after the first. Every copy of a question with several labels is in conflict."""
        copies = [rows for rows in self._asked_alike(self.told) if len(rows) > 1]
        repeated = [rows for group in copies for rows in _grouped(group, self._label) if len(rows) > 1]
        conflicting = [rows for rows in copies if len(set(map(self._label, rows))) > 1]
        return {
            "duplicates": {"rows": sum(len(rows) - 1 for rows in repeated), "ids": self._ids(repeated)},
            "conflicts": {"rows": sum(map(len, conflicting)), "ids": self._ids(conflicting)},
        }

    def out_of_reach_without_order(self) -> NDArray[np.bool_]:
        """Rows that the best order-blind reader must miss: another order of their units has a commoner label."""
        missed = np.zeros(len(self.examples), dtype=bool)
        for rows in self._asked_alike(self.unordered):
            tellings = _grouped(rows, self.told.__getitem__)
            if len(tellings) > 1:
                best = self._commonest(rows)
                for same in tellings:  # Labels that conflict within one telling are no sign that order matters.
                    counts = Counter(map(self._label, same))
                    losing = [row for row in same if self._label(row) != best]
                    missed[losing[: max(counts.values()) - counts[best]]] = True
        return missed

    def keys(self) -> list[set[Hashable]]:
        """Only a benchmark's `story_id` means the same in two files. A user's may be a row number."""
        rows = zip(self.examples, self.told, self.unordered, strict=True)
        return [{told, unordered, each.story_id if each.source in SOURCES else told} for each, told, unordered in rows]

    def _asked_alike(self, stories: list[str]) -> list[list[int]]:
        def asked(row: int) -> Hashable:
            each = self.examples[row]
            return stories[row], each.rules, _plain(each.question), frozenset(map(_plain, each.choices))

        return _grouped(range(len(stories)), asked)

    def _label(self, row: int) -> str | None:
        each = self.examples[row]
        return plain_words(each.answer) if each.choices else resolve_answer(each.answer)

    def _commonest(self, rows: list[int]) -> str | None:
        return Counter(map(self._label, rows)).most_common(1)[0][0]

    def _ids(self, groups: list[list[int]]) -> list[list[str]]:
        return [[self.examples[row].id for row in rows] for rows in groups[:_IDS_SHOWN]]


def shared_stories(parts: Mapping[str, Stories]) -> list[dict[str, Any]]:
    """For each two parts, how many rows of the later one tell a story of the earlier, in any order."""
    keys = {name: part.keys() for name, part in parts.items()} if len(parts) > 1 else {}
    found = []
    for earlier, later in combinations(keys, 2):
        known = set().union(*keys[earlier])
        rows = zip(parts[later].examples, keys[later], strict=True)
        shared = [example for example, own in rows if not known.isdisjoint(own)]
        counts = {"rows": len(shared), "of": len(keys[later]), "by_source": dict(Counter(e.source for e in shared))}
        found.append({"part": later, "also_in": earlier, **counts, "ids": [each.id for each in shared[:_IDS_SHOWN]]})
    return found


def _names(story: Sequence[str]) -> tuple[str, str]:
    units = [_plain(unit) for unit in without_order_marks(story)]
    return story_fingerprint(units), story_fingerprint(sorted(units))


def _plain(text: str) -> str:
    return "".join(text.casefold().split()).replace("’", "'").rstrip(".")


def _grouped(rows: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())
