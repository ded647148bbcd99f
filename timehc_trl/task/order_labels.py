"""Labels that say when a unit happened, such as "Day 2:" or "[09:05]". A twin that kept them would show the order."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

_COUNTED = (
    r"step|event|line|sentence|turn|day|night|week|month|year|hour|minute|scene|act|chapter|part|section|episode"
    r"|round|phase|stage|session|entry|frame|shot|clip|time(?:step|stamp)?|period|page|paragraph|message|utterance|t"
)
_CARDINAL = r"one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_ORDINAL = r"(?:first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|\d{1,3}(?:st|nd|rd|th))"
_ROMAN = r"(?-i:(?=[IVX])X{0,3}(?:IX|IV|V?I{0,3}))"
_CLOCK = r"\d{1,2}(?:[:h]\d\d(?::\d\d(?:\.\d+)?)?)"
_AM_PM = r" ?[ap]\.?m\b\.?"
_TIME = rf"(?:{_CLOCK}(?:{_AM_PM}|z| ?(?:utc|gmt))?|(?:\d\d?(?:\.\d\d)?|{_CARDINAL})(?:{_AM_PM}| o.clock))"
_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:mon|tues?|wed|thu(?:rs?)?|fri)\b"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:1\d|20)\d\d"
_DATE = (
    rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?(?:t{_TIME})?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|(?:{_DAY}\.?(?: of)? {_MONTH}|{_MONTH}\.? {_DAY}\b)(?:,? {_YEAR})?|{_MONTH} {_YEAR}"
)
_PART_OF_DAY = r"(?:(?:early|late|next|that|the next) )?(?:morning|noon|midday|afternoon|evening|night|midnight|dusk)"
_NUMBERED = (
    rf"(?:{_COUNTED})(?: ?[#=]? ?\d{{1,6}}(?:\.\d+)?| (?:{_CARDINAL}|{_ROMAN})\b)|(?:the )?{_ORDINAL} (?:{_COUNTED})"
)
_CHINESE = r"第[\d一二三四五六七八九十]+[天幕章步周轮场]|(?:星期|周)[一二三四五六日天]|(?:\d+[年月日点時时分])+"
_PLAIN_MOMENT = rf"(?:{_DATE}|{_TIME}(?: ?[-–] ?{_TIME})?|{_NUMBERED}|{_WEEKDAY}|{_CHINESE})"
# These may also open a sentence ("Night fell", "1500 Danes came"), so they count only before a mark.
_VAGUE_MOMENT = (
    rf"(?:{_YEAR}|\d\d?/\d\d?|\d+(?:\.\d+)?s|{_PART_OF_DAY}|(?:{_ORDINAL})(?:ly)?|finally|lastly|yesterday|today"
    r"|tomorrow|sat|sun(?=,? \d)|(?:the )?next (?:day|week|month|year))"
)
_MOMENT = rf"(?:(?:at|on|in|by|around)(?: the)? )?(?:{_PLAIN_MOMENT}|{_VAGUE_MOMENT})"
_MOMENTS = rf"{_MOMENT}(?:(?:,? | [-–—|] )(?:{_MOMENT}|\({_MOMENT}\))){{0,3}}"
_LATER = rf"(?:(?:\d+|an?|{_CARDINAL}) (?:second|minute|hour|day|week|month|year)s? )?(?:later|earlier)|then|next"
_BEFORE = r"\s*+(?:[-*•] |#+ |[-=]{2,} ?)?\**"

# A label in brackets, before a colon or a dash, or alone on its line, is one whatever the other units look like.
_LABEL = re.compile(
    rf"{_BEFORE}(?:[\[(（【<](?:{_MOMENTS}|{_LATER})[\])）】>]\**(?: ?[:：,–—-])?"
    rf"|(?:{_MOMENTS}|{_LATER})\**(?: ?[:：|](?!\d\d)| [-–—] |[–—]|\t)"
    rf"|(?:{_NUMBERED})\**[.)](?!\d)|(?={_PLAIN_MOMENT}){_MOMENTS}[.* =-]*$)\**\s*",
    re.IGNORECASE,
)
# These are labels only where a story has several.
_REPEATED_LABEL = re.compile(
    rf"{_BEFORE}(?:{_MOMENTS}\**[,，](?!\d)\s*|(?:(?:at|on|in) )?(?={_PLAIN_MOMENT}){_MOMENTS}\**\.? "
    rf"(?=(?-i:[A-Z])|(?:an?|the|s?he|it|they)\b)|(?:\(?(?:[a-z]|{_ROMAN}|[ivx]+)\)|[①-⑳])\s*)(?=\S)",
    re.IGNORECASE,
)
_LABEL_AFTER_SPEAKER = re.compile(rf"^([^\W\d][\w.' -]{{0,40}}?) ?[\[(]{_MOMENTS}[\])](?=\**[:：])", re.IGNORECASE)
# These could be names ("May:", "A. Smith", "Room 2:"), so they must also stand in order.
_NAMES_TOO = frozenset(["jan", "april", "may", "june", "august"])
_MONTH_LABEL = re.compile(rf"{_BEFORE}(?:in )?(?P<month>{_MONTH})\**(?:[:,]| [-–—])\**\s*", re.IGNORECASE)
_LETTER_LABEL = re.compile(r"\s*(?P<letter>[A-Za-z]|[IVX]{2,4})\. +")
_ROMANS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII", "XIII", "XIV", "XV")
_OTHER_COUNT = re.compile(rf"{_BEFORE}(?P<word>[^\W\d]+) ?#?(?P<number>\d{{1,6}})\**(?::(?!\d)| [-–—] )\**\s*")
_NUMBERED_THINGS = re.compile(
    r"speaker|player|person|agent|user|participant|child|student|subject|character|friend|guest|worker|robot|team"
    r"|witness|customer|room|box|door|drawer|bag|cup|locker|table|house|[a-z]",
    re.IGNORECASE,
)
_MOST_LABELS = 4


def without_order_labels(units: Sequence[str]) -> list[str]:
    lines = [unit.split("\n") for unit in units]
    bare = iter(_without_labels([line for unit in lines for line in unit]))
    # A line that was only a label, such as the heading "Day 2", is gone.
    kept = ("\n".join(text for line, text in zip(unit, bare, strict=False) if text or not line) for unit in lines)
    return [unit for unit in kept if unit]


def opens_with_label(unit: str) -> bool:
    """Whether a unit opens with a time, and so not with a speaker."""
    return bool(_LABEL.match(unit))


@lru_cache(maxsize=65536)  # Most stories have no label, and their lines come again with each question.
def _may_have_label(line: str) -> bool:
    patterns = (_LABEL, _REPEATED_LABEL, _LABEL_AFTER_SPEAKER, _MONTH_LABEL, _LETTER_LABEL, _OTHER_COUNT)
    return any(pattern.match(line) for pattern in patterns)


def _without_labels(lines: list[str]) -> list[str]:
    if not any(map(_may_have_label, lines)):
        return lines
    labelled = sum(bool(_LABEL.match(line) or _REPEATED_LABEL.match(line)) for line in lines)
    patterns = (_LABEL, _REPEATED_LABEL) if labelled > 1 else (_LABEL,) if labelled else ()
    lines = [_LABEL_AFTER_SPEAKER.sub(r"\1", _without_leading(line, patterns)) for line in lines]
    for pattern, counts in ((_MONTH_LABEL, _are_months), (_LETTER_LABEL, _are_letters), (_OTHER_COUNT, _are_counted)):
        found = [match for line in lines if (match := pattern.match(line))]
        if len(found) > 1 and counts(found):
            lines = [line[match.end() :] if (match := pattern.match(line)) else line for line in lines]
    return lines


def _without_leading(line: str, patterns: Sequence[re.Pattern[str]]) -> str:
    for _ in range(_MOST_LABELS):
        label = next(filter(None, (pattern.match(line) for pattern in patterns)), None)
        if label is None:
            break
        line = line[label.end() :]
    return line


def _are_months(found: list[re.Match[str]]) -> bool:
    return any(match["month"].casefold() not in _NAMES_TOO for match in found)


def _are_letters(found: list[re.Match[str]]) -> bool:
    letters = [match["letter"].upper() for match in found]
    return letters in ([chr(ord("A") + index) for index in range(len(letters))], list(_ROMANS[: len(letters)]))


def _are_counted(found: list[re.Match[str]]) -> bool:
    """Any one word with a rising number, in any language, unless it names people or things."""
    words = {match["word"].casefold() for match in found}
    numbers = [int(match["number"]) for match in found]
    rises = all(earlier <= later for earlier, later in pairwise(numbers)) and numbers[0] < numbers[-1]
    return len(words) == 1 and rises and not _NUMBERED_THINGS.fullmatch(words.pop())
