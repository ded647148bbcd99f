"""A story's twin: what a model is shown in its place, to see whether the order matters to it."""

import random
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.line_numbers import without_order_marks
from timehc_trl.task.plug_ins import call_plug_in, plug_in_name

Twin = Callable[[Example, random.Random], Example | None]


def has_twin(example: Example) -> bool:
    """Situations have no order to disturb, nor has a story with fewer than two distinct units."""
    return example.kind != "situation" and len(set(without_order_marks(example.story))) > 1


def shuffle(example: Example, generator: random.Random) -> Example | None:
    if not has_twin(example):
        return None
    units = without_order_marks(example.story)
    shuffled = list(units)
    while shuffled == units:
        generator.shuffle(shuffled)
    return replace(example, story=shuffled)


def reverse(example: Example, generator: random.Random) -> Example | None:
    units = without_order_marks(example.story)
    return replace(example, story=units[::-1]) if has_twin(example) and units != units[::-1] else None


TWINS: dict[str, Twin] = {"shuffled": shuffle, "reversed": reverse}


def draw_twin(twin: Twin, example: Example, seed: int, step: int = 0) -> Example | None:
    """The draw depends on the arguments alone, so every process and every resumed run makes the same one."""
    # A copy, since `generator.shuffle(example.story)` would reorder the story that is trained on.
    made = call_plug_in("twin", twin, deepcopy(example), random.Random(f"{seed}:{step}:{example.id}"))
    if made is not None and not (isinstance(made, Example) and all(isinstance(unit, str) for unit in made.story)):
        raise InputError(f"the twin {plug_in_name(twin)} must return an Example of text or None, not {made!r:.80}")
    return made


def shuffled_twin(example: Example, seed: int, step: int = 0) -> Example | None:
    """The example with its story in another order, or None if it has no twin."""
    return draw_twin(shuffle, example, seed, step)
