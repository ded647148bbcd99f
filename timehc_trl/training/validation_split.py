"""A share of a data set, held out for validation so that no story lies on both sides."""

from collections.abc import Hashable, Sequence

from scipy.cluster.hierarchy import DisjointSet

from timehc_trl.data.identity import fingerprint, story_fingerprint
from timehc_trl.errors import InputError
from timehc_trl.task.example import Example


def hold_out(examples: Sequence[Example], share: float, limit: int) -> tuple[list[Example], list[Example]]:
    """The examples to train on and those to validate on, each in their given order.

    Content alone decides, so runs with other seeds, or on a file in another order, are validated alike.
    """
    groups = _by_story(examples)
    if len(groups) < 2:
        raise InputError(
            "validation_share holds out whole stories, and all the examples tell one story;"
            " pass eval_dataset_name, or set eval_strategy to no"
        )
    groups.sort(key=lambda rows: min(_draw(examples[row]) for row in rows))
    wanted = min(round(share * len(examples)), limit, len(examples) - 1)
    held_out: set[int] = set()
    for rows in groups:
        if len(held_out) + len(rows) <= wanted:
            held_out.update(rows)
    held_out = held_out or set(sorted(groups, key=len)[0])
    train = [example for row, example in enumerate(examples) if row not in held_out]
    return train, [examples[row] for row in sorted(held_out)]


def _by_story(examples: Sequence[Example]) -> list[list[int]]:
    """Rows belong together if they share a `story_id` or a text, or if one's story is the beginning of the other's."""
    linked = DisjointSet(range(len(examples)))
    first_row: dict[Hashable, int] = {}
    for row, example in enumerate(examples):
        text = story_fingerprint(example.story or [example.question])
        for key in ((example.source, example.story_id), text):
            linked.merge(row, first_row.setdefault(key, row))
    stories = {tuple(example.story): row for row, example in enumerate(examples)}
    for story, row in stories.items():
        for length in range(1, len(story)):
            linked.merge(row, stories.get(story[:length], row))
    return [sorted(rows) for rows in linked.subsets()]


def _draw(example: Example) -> str:
    return fingerprint("validation", story_fingerprint(example.story or [example.question]))
