"""What a data set says twice: the same question, the same events in another order, the same story elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from timehc_trl.audit.overlap import beginnings, overlapping_pairs
from timehc_trl.audit.words import words
from timehc_trl.data.identity import story_fingerprint
from timehc_trl.data.sources import SOURCES
from timehc_trl.evaluation.intervals import Codes, codes_of
from timehc_trl.task.answers import resolve_label
from timehc_trl.task.example import Example
from timehc_trl.task.line_numbers import without_order_marks
from timehc_trl.task.spelling import plain_words
from timehc_trl.task.twins import has_twin

_IDS_SHOWN = 20


class Stories:
    """Examples with each story's words and its two names: as it is told, and whatever the order of its units."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        forms = {story: _forms(story) for story in {tuple(example.story) for example in examples}}
        of_rows = [forms[tuple(example.story)] for example in examples]
        self.told = [form.told for form in of_rows]
        self.unordered = [
            form.unordered if has_twin(example) else form.told for form, example in zip(of_rows, examples, strict=True)
        ]
        self.texts = [form.text for form in of_rows]

    def codes(self) -> Codes:
        """One code for all the rows that a `story_id` or a text links, so that no fold tests on what it trained on."""
        ids = [(example.source, example.story_id) for example in self.examples]
        nodes = codes_of([*ids, *self.told, *self.unordered]).reshape(3, -1)
        told_of_text = dict(zip(self.texts, nodes[1].tolist(), strict=True))
        overlaps = np.array(list(told_of_text.values()))[overlapping_pairs(list(told_of_text))]
        ends = np.concatenate([nodes[[0, 1]], nodes[[0, 2]], overlaps], axis=1)
        graph = sparse.coo_matrix((np.ones(ends.shape[1]), tuple(ends)), shape=(nodes.max() + 1,) * 2)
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
        return [
            {told, unordered, example.story_id if example.source in SOURCES else told}
            for example, told, unordered in rows
        ]

    def _asked_alike(self, stories: list[str]) -> list[list[int]]:
        def asked(row: int) -> Hashable:
            example = self.examples[row]
            return stories[row], example.rules, _plain(example.question), frozenset(map(_plain, example.choices))

        return _grouped(range(len(stories)), asked)

    def _label(self, row: int) -> Hashable:
        example = self.examples[row]
        return frozenset(map(plain_words, example.answer_members)) if example.choices else resolve_label(example.answer)

    def _commonest(self, rows: list[int]) -> Hashable:
        return Counter(map(self._label, rows)).most_common(1)[0][0]

    def _ids(self, groups: list[list[int]]) -> list[list[str]]:
        return [[self.examples[row].id for row in rows] for rows in groups[:_IDS_SHOWN]]


def shared_stories(parts: Mapping[str, Stories]) -> list[dict[str, Any]]:
    """For each two parts, how many rows of the later one tell a story of the earlier: in any order, or in part."""
    keys = {name: part.keys() for name, part in parts.items()} if len(parts) > 1 else {}
    found = []
    for earlier, later in combinations(keys, 2):
        known, examples = set().union(*keys[earlier]), parts[later].examples
        whole = {row for row, own in enumerate(keys[later]) if not known.isdisjoint(own)}
        overlapping = _overlapping_texts(parts[later], parts[earlier])
        shared = [examples[row] for row, text in enumerate(parts[later].texts) if row in whole or text in overlapping]
        found.append(
            {
                "part": later,
                "also_in": earlier,
                "rows": len(shared),
                "in_part": len(shared) - len(whole),
                "of": len(examples),
                "by_source": dict(Counter(example.source for example in shared)),
                "ids": [example.id for example in shared[:_IDS_SHOWN]],
            }
        )
    return found


def _overlapping_texts(own: Stories, other: Stories) -> set[str]:
    """Those of `own` that begin one of `other`, go on from one, or share most of their words with one."""
    texts, others = sorted(set(own.texts)), sorted(set(other.texts))
    first, second = np.sort(overlapping_pairs([*texts, *others]), axis=0)
    found = set(first[(first < len(texts)) & (second >= len(texts))].tolist())
    found.update(beginnings(texts, others), *beginnings(others, texts).values())
    return {texts[index] for index in found}


class _Forms(NamedTuple):
    told: str
    unordered: str
    text: str
    """Its words, with a space after each."""


def _forms(story: Sequence[str]) -> _Forms:
    units = without_order_marks(story)
    plain = [_plain(unit) for unit in units]
    text = "".join(f"{word} " for unit in units for word in words(unit))
    return _Forms(story_fingerprint(plain), story_fingerprint(sorted(plain)), text)


def _plain(text: str) -> str:
    return "".join(text.casefold().split()).replace("’", "'").rstrip(".")


def _grouped(rows: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())
