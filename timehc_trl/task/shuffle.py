"""A story's twin: the same units in another order."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from timehc_trl.task.example import Example

_LINE_NUMBER = re.compile(r"\s*[(\[]?(\d{1,6})(?:[.):\]]\s*|\s+)(?=[^\d\s])")


def without_line_numbers(units: Sequence[str]) -> list[str]:
    """Drop a count that runs through the units, since it would give the true order away."""
    numbers = [match for unit in units if (match := _LINE_NUMBER.match(unit))]
    counts = [int(number[1]) for number in numbers]
    if len(counts) < 2 or counts != list(range(counts[0], counts[0] + len(counts))):
        return list(units)
    return [unit[match.end() :] if (match := _LINE_NUMBER.match(unit)) else unit for unit in units]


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
