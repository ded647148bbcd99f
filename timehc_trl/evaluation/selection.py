"""Which examples a run evaluates: the held-out splits, and an even sample of them."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from timehc_trl.data.loading import DataSource, has_split, load_examples
from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.store.journal import encode_row
from timehc_trl.task.example import Example

HELD_OUT_SPLITS = ("test", "ood")


class Item(NamedTuple):
    example: Example
    split: str = ""


def load_items(
    source: DataSource, split: str | Sequence[str] | None, columns: Mapping[str, str] | None, labelled: bool = True
) -> list[Item]:
    """The named splits; by default test and ood, or all of a source that has no splits."""
    names = split.replace(",", " ").split() if isinstance(split, str) else list(split or ())
    names = names or [name for name in HELD_OUT_SPLITS if has_split(source, name)]
    if not names:
        if present := [name for name in ("train", "validation") if has_split(source, name)]:
            raise InputError(f"{source_name(source)} has no test or ood split; choose one with --split {present[-1]}")
        return [Item(example) for example in load_examples(source, columns=columns, labelled=labelled)]
    items: dict[str, Item] = {}
    for name in dict.fromkeys(names):
        for example in load_examples(source, split=name, columns=columns, labelled=labelled):
            if (first := items.setdefault(example.id, Item(example, name))).split != name:
                raise InputError(f"the id {example.id!r} is in both {first.split} and {name}; evaluate one at a time")
    return list(items.values())


def source_name(source: DataSource) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the data set"


def even_sample(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """`limit` items, as equally from each source as their sizes allow, with order pairs and strict pairs kept whole.

    The draw depends on ids and not on positions, and a larger limit keeps everything that a smaller one took.
    """
    if limit is None:
        return list(items)
    check_ranges(limit=limit)
    groups: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(lambda: defaultdict(list))
    for example, _ in items:
        pair = example.question if example.order_pair else example.strict_pair
        key: tuple[str, ...] = (example.story_id, pair) if pair else (example.id,)
        groups[example.source][key].append(example.id)
    turns = []
    for source, by_key in groups.items():
        taken = 0
        for key in sorted(by_key, key=lambda key: _lot(seed, key)):
            turns.append((taken, _lot(seed, source), sorted(by_key[key])))
            taken += len(by_key[key])
    chosen = set([example_id for *_, ids in sorted(turns) for example_id in ids][:limit])
    return [item for item in items if item.example.id in chosen]


def fingerprint(items: Sequence[Item]) -> str:
    """Changes with any example's content, but not with their order."""
    digest = hashlib.sha256()
    for example, split in sorted(items, key=lambda item: item.example.id):
        digest.update(encode_row({"split": split, "example": example.to_dict()}))
    return digest.hexdigest()[:16]


def _lot(seed: int, key: object) -> bytes:
    return hashlib.sha256(ascii((seed, key)).encode()).digest()
