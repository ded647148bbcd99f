"""The one answer matcher, behind rewards, trace filters, votes and scores."""

import re
import unicodedata
from collections.abc import Sequence

from timehc_trl.task.example import FULL_STOPS, LETTERS

_MARKS = re.compile("[*`\"'“”‘’«»]+")
_LATEX = re.compile(r"\\(?:boxed|text(?:bf|it|tt)?|math(?:rm|bf)) ?\{([^{}]*)\}|\$([^$]+)\$|\\[()\[\]]|\\(?=[_ ])")
_LATEX_DEPTH = 4
_ARTICLE = re.compile(r"^(?:an?|the) ")
_LEAD_IN = re.compile(r"^(?:the )?(?:final |correct )?(?:answer|option|choice)(?: is:? | ?: ?)")
_LETTER = r"(?:(?:option|choice) )?[(\[]?(?P<letter>[a-z])"
_LETTERED = (
    re.compile(rf"{_LETTER}(?:(?:[.):\]、]+ ?|, | [-–—] | )(?P<text>.*))?"),
    re.compile(rf"{_LETTER}[.):\]]? ?\((?P<text>.+)\)"),
    re.compile(rf"(?P<text>.+) \({_LETTER}\)"),
)
_PLACE = re.compile(r"(?:(?:it is|it's) )?(in|on|at)(?:side(?: of)?|to)? (.+)")
_YES_OR_NO = re.compile(r"(yes|no)(?:[,.;:!] ?| ?[–—] ?| - | (?=(?:s?he|it|they) ))([^\W\d].*)")
_HEDGE = r"\b(?:yes|or|but|if|unless|maybe|perhaps|possibly|might|wait|actually|however|depends|(?:un|not )sure)\b|[?/]"
_TAKES_BACK = {
    "yes": re.compile(rf"{_HEDGE}|^(?:(?!\b(?:because|since)\b).)*?(?:\b(?:no|not|never|cannot)|n't)\b"),
    "no": re.compile(rf"{_HEDGE}|^\w+ (?:do|does|did|is|are|was|were|has|will|would|can|knows)$"),
}


def is_correct(reply: str | None, answer: str, choices: Sequence[str] | None = None) -> bool:
    """Whether `reply`, the content of an answer block, names the label: by letter, by text or by both."""
    resolved = resolve_answer(reply, choices, answer)
    return resolved is not None and resolved == resolve_answer(answer, choices)


def resolve_answer(reply: str | None, choices: Sequence[str] | None = None, label: str = "") -> str | None:
    """What `reply` names, such that equal answers give equal strings.

    With choices that is the text of one choice, or None for a hedge or anything else that names none. Without, it is
    the reply's gist, or all of it where the rest sets it apart from `label`: "on the box" from "in the box".
    """
    text = _normalize(reply or "")
    if not text:
        return None
    stated = _LEAD_IN.sub("", text) or text
    if not choices:
        gist, wanted = _split(stated)[0], _normalize(label)
        return stated if gist == _split(wanted)[0] and not _fits(stated, wanted) else gist
    options = [_normalize(choice) for choice in choices]
    named = _options_named_by(text, options) or _options_named_by(stated, options) or _named_by_letter(stated, options)
    return choices[options.index(named.pop())] if len(named) == 1 else None


def plain_words(text: str) -> str:
    """`text` without case, marks or a leading article, and with all its other words."""
    return _ARTICLE.sub("", _normalize(text))


def without_latex(text: str) -> str:
    for _ in range(_LATEX_DEPTH):
        text = _LATEX.sub(r"\1\2", text)
    return text


def _options_named_by(text: str, options: list[str]) -> set[str]:
    # Each looser reading is a later resort, since an article or a preposition may be all that tells two options apart.
    if text in options:
        return {text}
    parts = _split(text)
    return {each for each in options if _split(each) == parts} or {each for each in options if _fits(text, each)}


def _named_by_letter(text: str, options: list[str]) -> set[str]:
    for match in filter(None, (pattern.fullmatch(text) for pattern in _LETTERED)):
        option = set(options[LETTERS.index(match["letter"].upper()) :][:1])
        if named := option & _options_named_by(match["text"], options) if match["text"] else option:
            return named
    return set()


def _fits(text: str, option: str) -> bool:
    """One gist, and nothing around it on which they differ."""
    (gist, rest), (other_gist, other_rest) = _split(text), _split(option)
    return gist == other_gist and (rest == other_rest or not rest or not other_rest)


def _split(text: str) -> tuple[str, str]:
    """The gist, and what may go unsaid: the "in" of "in the crate", or the "she does" of "yes, she does"."""
    text = text.rstrip("!") or text
    if (verdict := _YES_OR_NO.fullmatch(text)) and not _TAKES_BACK[verdict[1]].search(verdict[2]):
        return verdict[1], verdict[2]
    preposition, thing = place.groups() if (place := _PLACE.fullmatch(text)) else ("", text)
    return _ARTICLE.sub("", thing), preposition


def _normalize(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    unmarked = _MARKS.sub(_mark_inside_word, without_latex(folded))
    return " ".join(unmarked.replace("_", " ").split()).rstrip(f". {FULL_STOPS}") or folded.strip()


def _mark_inside_word(run: re.Match[str]) -> str:
    """Keep the apostrophe of "he's" and the star of "2*3"; drop marks that wrap words."""
    before, after = run.string[run.start() - 1 : run.start()], run.string[run.end() : run.end() + 1]
    return run[0].replace("’", "'") if before.isalnum() and after.isalnum() else ""
