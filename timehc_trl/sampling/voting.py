"""Majority voting over resolved answers."""

from collections import Counter
from collections.abc import Iterable


def majority(answers: Iterable[str | None]) -> str | None:
    """The commonest answer. None abstains, and a tie goes to the answer that was sampled first."""
    counts = Counter(answer for answer in answers if answer is not None)
    return max(counts, key=counts.__getitem__, default=None)
