"""The one answer matcher, behind rewards, trace filters, votes and scores."""

import re
import unicodedata
from collections.abc import Sequence

from timehc_trl.task.example import LETTERS

_MARKS = re.compile("[*`\"'“”‘’«»]+")
_ARTICLE = re.compile(r"^(?:an?|the) ")
_LETTER_THEN_TEXT = re.compile(r"[(\[]?([a-z])(?:(?:[.):\]]+ ?| [-–—] | )(.*))?")


def is_correct(reply: str | None, answer: str, choices: Sequence[str] | None = None) -> bool:
    """Whether `reply`, the content of an answer block, names the label: by letter, by text or by both."""
    resolved = resolve_answer(reply, choices)
    return resolved is not None and resolved == resolve_answer(answer, choices)


def resolve_answer(reply: str | None, choices: Sequence[str] | None = None) -> str | None:
    """What `reply` names, such that equal answers give equal strings.

    With choices that is the text of one choice, or None for a hedge or anything else that names none.
    Without, it is the normalised reply.
    """
    text = _normalize(reply or "")
    if not text:
        return None
    if not choices:
        return _without_article(text)
    options = [_normalize(choice) for choice in choices]
    named = _options_named_by(text, options) or _option_named_by_letter(text, options)
    return choices[options.index(named.pop())] if len(named) == 1 else None


def _options_named_by(text: str, options: list[str]) -> set[str]:
    # The article is ignored only as a second resort, since it may be all that tells two options apart.
    if text in options:
        return {text}
    bare = _without_article(text)
    return {option for option in options if _without_article(option) == bare}


def _option_named_by_letter(text: str, options: list[str]) -> set[str]:
    match = _LETTER_THEN_TEXT.fullmatch(text)
    if not match or (index := LETTERS.index(match[1].upper())) >= len(options):
        return set()
    option = {options[index]}
    return option & _options_named_by(match[2], options) if match[2] else option


def _normalize(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    plain = " ".join(_MARKS.sub(_mark_inside_word, folded).replace("_", " ").split()).rstrip(". 。")
    return plain or folded.strip()


def _mark_inside_word(run: re.Match[str]) -> str:
    """Keep the apostrophe of "he's" and the star of "2*3"; drop marks that wrap words."""
    before, after = run.string[run.start() - 1 : run.start()], run.string[run.end() : run.end() + 1]
    return run[0].replace("’", "'") if before.isalnum() and after.isalnum() else ""


def _without_article(text: str) -> str:
    return _ARTICLE.sub("", text)
