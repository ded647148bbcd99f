"""A story's twin: the same units in another order."""

import random
from dataclasses import replace

from timehc_trl.task.example import Example
from timehc_trl.task.line_numbers import without_line_numbers


def has_twin(example: Example) -> bool:
    """Situations have no order to disturb, nor has a story with fewer than two distinct units."""
    return example.kind != "situation" and len(set(without_line_numbers(example.story))) > 1


def shuffled_twin(example: Example, seed: int, step: int = 0) -> Example | None:
    """The example with its story in another order, or None if it has no twin.

    The order depends on the arguments alone, so every process and every resumed run draws the same one.
    """
    if not has_twin(example):
        return None
    units = without_line_numbers(example.story)
    shuffled = list(units)
    generator = random.Random(f"{seed}:{step}:{example.id}")
    while shuffled == units:
        generator.shuffle(shuffled)
    return replace(example, story=shuffled)
