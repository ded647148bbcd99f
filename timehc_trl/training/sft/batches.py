"""Which lessons stay together in a batch.

A batch size counts items. An item is an example with all its modes, a story under `batch_by_story`, or as many of
those as fit `max_length` under `packing`. The collator takes items apart into rows, so no row ever sees another.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from datasets import Dataset
from trl.data_utils import common_prefix_length

from timehc_trl.sampling.shared_prompt.scoring import NO_LABEL
from timehc_trl.training.sft.config import TimeHCSFTConfig
from timehc_trl.training.sft.lessons import Lesson

Item = list[Lesson]


def batch_items(lessons: Sequence[Lesson], args: TimeHCSFTConfig, packing: bool | None = None) -> list[Item]:
    """`packing` is `args.packing` unless it is given."""
    items = _by_story(lessons, args.max_length) if args.batch_by_story else [[lesson] for lesson in lessons]
    packs = args.packing if packing is None else packing
    return _packed(items, args.max_length) if packs and args.max_length else items


def shared_tokens(item: Item) -> int:
    """At most how many tokens a pass over this item holds, when what its prompts share is read once."""
    first = list(item[0].prompt_ids)
    return len(first) + sum(_added_tokens(lesson, first) for lesson in item)


def padded_tokens(item: Item) -> int:
    """How many tokens it holds when each row is read by itself."""
    return sum(len(lesson.reply_ids) for lesson in item) * max(lesson.longest_row for lesson in item)


def to_dataset(items: Sequence[Item]) -> Dataset:
    """In the columns of TRL's packed data: an item's rows end to end, and their lengths."""
    columns: dict[str, list[Any]] = {"input_ids": [], "labels": [], "seq_lengths": []}
    for item in items:
        rows = [(lesson.prompt_ids, reply) for lesson in item for reply in lesson.reply_ids]
        tokens = [part for row in rows for part in row]
        labels = [part for prompt, reply in rows for part in (np.full(len(prompt), NO_LABEL), reply)]
        columns["input_ids"].append(np.concatenate(tokens, dtype=np.int32))
        columns["labels"].append(np.concatenate(labels, dtype=np.int32))
        columns["seq_lengths"].append([len(prompt) + len(reply) for prompt, reply in rows])
    return Dataset.from_dict(columns)


@dataclass(frozen=True)
class ItemCollator:
    collate_rows: Callable[[list[dict[str, Any]]], dict[str, Any]]

    def __call__(self, items: list[dict[str, Any]]) -> dict[str, Any]:
        rows = [
            {"input_ids": item["input_ids"][start:end], "labels": item["labels"][start:end]}
            for item in items
            for start, end in pairwise(accumulate(item["seq_lengths"], initial=0))
        ]
        return self.collate_rows(rows)


def _by_story(lessons: Sequence[Lesson], limit: int | None) -> list[Item]:
    """A story with more questions than fit `limit` tokens makes several items."""
    stories: dict[object, Item] = defaultdict(list)
    for number, lesson in enumerate(lessons):
        stories[tuple(lesson.example.story) or number].append(lesson)
    items: list[Item] = []
    for first, *others in stories.values():
        items.append([first])
        tokens = shared_tokens([first])
        for lesson in others:
            tokens += _added_tokens(lesson, list(items[-1][0].prompt_ids))
            if limit is None or tokens <= limit:
                items[-1].append(lesson)
            else:
                items.append([lesson])
                tokens = shared_tokens([lesson])
    return items


def _added_tokens(lesson: Lesson, read_prompt: list[int]) -> int:
    unread = len(lesson.prompt_ids) - common_prefix_length(read_prompt, list(lesson.prompt_ids))
    return unread + sum(map(len, lesson.reply_ids))


def _packed(items: list[Item], limit: int) -> list[Item]:
    """Items of like length go together, so that a pack fits `limit` even as padded rows."""
    packs: list[Item] = []
    for item in sorted(items, key=lambda item: max(lesson.longest_row for lesson in item)):
        if packs and padded_tokens([*packs[-1], *item]) <= limit:
            packs[-1] += item
        else:
            packs.append(list(item))
    return packs
