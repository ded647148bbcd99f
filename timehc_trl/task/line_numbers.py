"""Numbers that count a story's units, and so belong to no unit."""

import re
from collections.abc import Sequence
from itertools import pairwise

from timehc_trl.task.order_labels import without_order_labels

_NUMBER = re.compile(
    r"\s*[#(\[（]?(?P<number>\d{1,6})(?:(?P<mark>[.:．：](?!\d)\)?|[)\]）、\t]| [-–—] (?!\d))\s*|\s+)(?=\S)"
)
_TIME = re.compile(
    r"(?:[ap]\.?m|o.clock|(?:second|minute|hour|day|week|month|year)s?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?"
    r"|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
    r"|[点時时月日个個名]",
    re.IGNORECASE,
)
_NEVER_COUNTED = re.compile(r"(?:an?|the|s?he|it|they|then)\b")
_FIRST_YEAR = 1000
_TOO_LONG_FOR_CHANCE = 5


def with_line_numbers(units: Sequence[str]) -> list[str]:
    """As ToMi's and Hi-ToM's own files number them."""
    return [f"{number} {unit}" for number, unit in enumerate(units, 1)]


def without_line_numbers(units: Sequence[str]) -> list[str]:
    """Drop a count that runs through the units. Quantities ("2 boys came") and times ("7 pm: …") are the story's."""
    found = {index: match for index, unit in enumerate(units) if (match := _NUMBER.match(unit))}
    if not _numbers_every_line(list(found.values()), len(units)):
        found = {index: match for index, match in found.items() if match["mark"] or _opens_sentence(match)}
    if not _is_count(list(found.values()), len(units)):
        return list(units)
    return [unit[found[index].end() :] if index in found else unit for index, unit in enumerate(units)]


def without_order_marks(units: Sequence[str]) -> list[str]:
    """For a twin, "Day 2:" and "(b)" go too. The story itself keeps them, since its question may cite them."""
    return without_order_labels(without_line_numbers(units))


def _opens_sentence(number: re.Match[str]) -> bool:
    return not number.string[number.end()].islower() or bool(_NEVER_COUNTED.match(number.string, number.end()))


def _numbers_every_line(numbers: list[re.Match[str]], units: int) -> bool:
    """1, 2, 3 and so on, in a story that has too few capitals to show where its sentences begin."""
    if [int(number["number"]) for number in numbers] != list(range(1, units + 1)):
        return False
    return units >= _TOO_LONG_FOR_CHANCE or 2 * sum(map(_opens_sentence, numbers)) > units


def _is_count(numbers: list[re.Match[str]], units: int) -> bool:
    """A count may skip, stall or start again. One without marks such as "1." needs more to show for itself."""
    counts = [int(number["number"]) for number in numbers]
    goes_back = any(earlier > later != counts[0] for earlier, later in pairwise(counts))
    if len(set(counts)) < 2 or counts[0] >= _FIRST_YEAR or goes_back:
        return False
    if sum(bool(number["mark"]) for number in numbers) > 1:
        return True
    all_times = all(_TIME.match(number.string, number.end()) for number in numbers)
    return not all_times and 2 * len(counts) > units and (counts[0] <= 1 or len(counts) > 2)
