"""Paired differences between two runs on the same questions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from timehc_trl.errors import InputError
from timehc_trl.evaluation.intervals import Codes, Interval, difference_interval
from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.evaluation.scores import Scorer


class Difference(NamedTuple):
    """One run's accuracy minus another's, from -1 to 1, with its 95% interval."""

    difference: float
    interval: Interval
    n: int
    gained: int
    """Questions that only the first run got right."""
    lost: int
    """Questions that only the second run got right."""

    @classmethod
    def of(cls, changes: NDArray[np.int_], stories: Codes) -> "Difference":
        """From each question's -1, 0 or 1."""
        gained, lost = int(np.sum(changes > 0)), int(np.sum(changes < 0))
        return cls(float(changes.mean()), difference_interval(changes, stories), len(changes), gained, lost)


def paired_difference(a: Sequence[Prediction], b: Sequence[Prediction]) -> Difference:
    """The accuracy of `a` minus that of `b`. They must answer the same questions, in any order."""
    first, second = Scorer(a), Scorer(b)
    ids = [{prediction.id for prediction in run} for run in (a, b)]
    if len(ids[0]) < len(a) or len(ids[1]) < len(b):
        raise InputError("a run has two predictions with one id, so they cannot be paired")
    if ids[0] != ids[1]:
        raise InputError(
            f"the runs answer different questions: {len(ids[0] - ids[1])} are only in the first and"
            f" {len(ids[1] - ids[0])} only in the second, such as {min(ids[0] ^ ids[1])!r}"
        )
    if len(changed := np.flatnonzero(first.items != second.items)):
        raise InputError(
            f"the runs answer different questions under the same ids ({len(changed)} of {len(a)}),"
            f" such as {first.examples[changed[0]].id!r}"
        )
    if not a:
        raise InputError("there are no predictions to compare")
    return Difference.of(first.correct - second.correct, first.stories)
