"""`sampling_rounds`: draw further questions until a step is full of groups whose rewards differ."""

import random
from collections.abc import Callable, Sequence

from timehc_trl.task.example import Example
from timehc_trl.training.grpo.advantages import has_equal_rewards
from timehc_trl.training.grpo.groups import Group, step_of


def fill_with_signal(
    first: list[Group], sample: Callable[[list[Example]], list[Group]], pool: Sequence[Example], rounds: int, seed: str
) -> tuple[list[Group], int]:
    """As many groups as `first` has, and the rounds that it took. At the cap, groups without a signal fill the rest.

    The draw depends on `seed` alone, so a resumed run repeats it, and the data loader's order is left as it is.
    """
    draw, groups = random.Random(seed), list(first)
    for taken in range(1, rounds + 1):
        equal = has_equal_rewards(step_of(groups)).tolist()
        if taken == rounds or equal.count(False) >= len(first):
            break
        groups += sample(draw.sample(pool, len(first)))
    kept = sorted(range(len(groups)), key=equal.__getitem__)[: len(first)]
    return [groups[at] for at in sorted(kept)], taken
