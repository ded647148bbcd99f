"""Numbers that count a story's units, and so belong to no unit."""

import re
from collections.abc import Sequence

_LINE_NUMBER = re.compile(r"\s*[(\[]?(\d{1,6})(?:[.):\]]\s*|\s+)(?=[^\d\s])")


def without_line_numbers(units: Sequence[str]) -> list[str]:
    """Drop a count that runs through the units, since it would give the true order away."""
    numbers = [match for unit in units if (match := _LINE_NUMBER.match(unit))]
    counts = [int(number[1]) for number in numbers]
    if len(counts) < 2 or counts != list(range(counts[0], counts[0] + len(counts))):
        return list(units)
    return [unit[match.end() :] if (match := _LINE_NUMBER.match(unit)) else unit for unit in units]
