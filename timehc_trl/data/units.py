"""Cutting a story into the units that a twin reorders: lines, sentences or speaker turns."""

import re
from itertools import pairwise

from timehc_trl.task.example import FULL_STOPS, Kind
from timehc_trl.task.order_labels import opens_with_label

_NAME = r"[^\W\d_][\w.'’-]{0,30}"
_SPEAKER = re.compile(
    rf"(?:\d{{1,6}}[.)]? )?\**({_NAME}(?: {_NAME}){{0,3}}(?: \d{{1,2}})?)(?: \([^()]{{1,40}}\))?\**[:：]"
)
_NOT_A_SPEAKER = re.compile(r"(?:step|day|event|scene|line|note)\b")
_CJK = "[\u3040-\u30ff\u3400-\u9fff]"
_SENTENCE_END = re.compile(
    r"(?<![.!?…])([.!?…]++)[\"'”“’»)\]]*+\s+"
    rf"|(?:[{FULL_STOPS}！？؟፧]++|(?<={_CJK})[.!?．]++(?={_CJK}))[”’»」』）]*+(?:[\"')](?=\s))?\s*"
)
_MEANWHILE = re.compile(r"While (?:this|that)(?: action)? was happening", re.IGNORECASE)
_TITLE = re.compile(r"(?:Mrs?|Ms|Mx|Drs?|Prof|St|Mt|Capt|Sgt|Lt|Col|Gen|Rev|Fr|Sen|Gov|Det|Insp|vs|cf|e\.g|i\.e)")
_SHORTENED = re.compile(r"(?i:(?:[a-z]{1,2}\.)+[a-z]|etc|jr|sr|inc|ltd|co|ave|rd|apt|dept|approx)|[A-Z]")
_BEFORE_A_LABEL = frozenset(["box", "room", "plan", "door", "gate", "drawer", "bag", "locker", "team", "shelf", "cup"])
_OPENER = re.compile(r"(?:The|An?|He|She|It|They|We|His|Her|Their|Then|Later|After\w*|Meanwhile|When|While|But|In)[ ,]")
_CONTEXT = 40  # Characters before a full stop that can tell whether it ends a sentence.


def split_story(text: str, kind: Kind | None = None) -> list[str]:
    """Lines if there are several, else sentences; speaker turns where either turns out to be a conversation."""
    units = lines(text)
    if kind == "situation":
        return units
    if len(units) != 1:
        if kind == "conversation" or is_conversation(units):
            return turns(units)
        if not _is_wrapped_prose(units):
            return with_witnesses(units)
    units = sentences(" ".join(units))
    spoken = kind == "conversation" or (_speaker(units[0]) and _has_two_speakers(units))
    return turns(units, joint=" ") if spoken else with_witnesses(units)


def with_witnesses(pieces: list[str]) -> list[str]:
    """Join "While this action was happening, …" to its action. After any other, it would tell another story."""
    grouped: list[list[str]] = []
    for piece in pieces:
        if grouped and _MEANWHILE.match(piece):
            grouped[-1].append(piece)
        else:
            grouped.append([piece])
    return [" ".join(group) for group in grouped]


def lines(text: str) -> list[str]:
    return [stripped for line in text.splitlines() if (stripped := line.strip())]


def is_conversation(units: list[str]) -> bool:
    """Whether two or more people speak, in at least half of the units."""
    return _has_two_speakers(units) and 2 * sum(bool(_speaker(unit)) for unit in units) >= len(units)


def turns(pieces: list[str], joint: str = "\n") -> list[str]:
    """Join each piece that names no speaker to the turn before it. A stage direction or a time stands alone."""
    grouped: list[list[str]] = []
    speaking = False
    for piece in pieces:
        speaker = _speaker(piece)
        if speaking and not speaker and not (piece.startswith(("(", "[")) or opens_with_label(piece)):
            grouped[-1].append(piece)
        else:
            grouped.append([piece])
            speaking = bool(speaker)
    return [joint.join(group) for group in grouped]


def sentences(text: str) -> list[str]:
    """Split prose. A quotation stays whole, since its sentences are one event."""
    # One stray mark, such as that for inches, would otherwise swallow the rest of the story.
    quotes_pair_up = _count_quotes(text) % 2 == 0
    found, start, scanned, quotes = [], 0, 0, 0
    for end in _SENTENCE_END.finditer(text):
        quotes += _count_quotes(text[scanned : end.end()])
        scanned = end.end()
        if not (quotes_pair_up and quotes % 2) and _ends_sentence(end, start):
            found.append(text[start : end.end()].strip())
            start = end.end()
    return [sentence for sentence in (*found, text[start:].strip()) if sentence]


def _ends_sentence(end: re.Match[str], start: int) -> bool:
    if end[1] is None:
        return True
    following = end.string[end.end() : end.end() + _CONTEXT]
    if end[0].rstrip() != ".":
        return not following[:1].islower()
    *earlier, word = end.string[max(start, end.start() - _CONTEXT) : end.start()].split() or [""]
    word = word.lstrip("\"'“‘([")
    if _TITLE.fullmatch(word) or (word.isdigit() and not earlier) or (word == "No" and following[:1].isdigit()):
        return False
    if _SHORTENED.fullmatch(word.lstrip("0123456789:")):
        is_label = len(word) == 1 and earlier and earlier[-1].casefold() in _BEFORE_A_LABEL
        return bool(is_label or _OPENER.match(following))
    return True


def _is_wrapped_prose(units: list[str]) -> bool:
    """Whether text with capitals and full stops breaks its lines in the middle of a sentence."""
    broken = any(line[-1] not in ".!?" and following[0].islower() for line, following in pairwise(units))
    return broken and units[0][0].isupper() and units[-1].rstrip("\"'”’")[-1:] in (".", "!", "?")


def _count_quotes(text: str) -> int:
    return sum(map(text.count, '"“”„«»「」'))


def _speaker(unit: str) -> str | None:
    match = _SPEAKER.match(unit)
    if not match or _NOT_A_SPEAKER.match(name := match[1].casefold()) or opens_with_label(f"{name}:"):
        return None
    # "Ann said: …" narrates; a name's last word is not in lower case unless all of it is.
    return None if match[1].split()[-1].islower() and not match[1].islower() else name


def _has_two_speakers(units: list[str]) -> bool:
    return len({_speaker(unit) for unit in units} - {None}) > 1
