"""The one answer matcher, behind rewards, trace filters, votes and scores."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from timehc_trl.task.example import EMPTY_SET, FULL_STOPS, LETTERS, Label, label_text

_MARKS = re.compile("[*`\"'“”‘’«»]+")
_LATEX = re.compile(r"\\(?:boxed|text(?:bf|it|tt)?|math(?:rm|bf)) ?\{([^{}]*)\}|\$([^$]+)\$|\\[()\[\]]|\\(?=[_ ])")
_LATEX_DEPTH = 4
_ARTICLE = re.compile(r"^(?:an?|the) ")
_BRACKETED = re.compile(r"^\(([^()]{2,})\)$")
_SO = r"(?:(?:so|therefore),? )?"
_LEAD_IN = re.compile(rf"^{_SO}(?:the )?(?:final |correct )?(?:answer|option|choice)(?: is:? | ?: ?)")
_LETTER = r"(?:(?:option|choice) )?[(\[]?(?P<letter>[a-z])"
_LETTERED = (
    re.compile(rf"{_LETTER}(?:(?:[.):\]、]+ ?|, | [-–—] | )(?P<text>.*))?"),
    re.compile(rf"{_LETTER}[.):\]]? ?\((?P<text>.+)\)"),
    re.compile(rf"(?P<text>.+) \({_LETTER}\)"),
)
_YES_OR_NO = re.compile(r"(yes|no)(?:[,.;:!] ?| ?[–—] ?| - | (?=(?:s?he|it|they) ))([^\W\d].*)")
_HEDGE = r"\b(?:yes|or|but|if|unless|maybe|perhaps|possibly|might|wait|actually|however|depends|(?:un|not )sure)\b|[?/]"
_TAKES_BACK = {
    "yes": re.compile(rf"{_HEDGE}|^(?:(?!\b(?:because|since)\b).)*?(?:\b(?:no|not|never|cannot)|n't)\b"),
    "no": re.compile(rf"{_HEDGE}|^\w+ (?:do|does|did|is|are|was|were|has|will|would|can|knows)$"),
}

# A sentence counts only if this small grammar covers all of it, so a word that denies or doubts has nowhere to stand.
DENIAL = r"\b(?:no(?:t|ne|r|body|thing)?|never|cannot|n?either|doubts?|false|wrong|incorrect|unlikely|worst|least)\b"
_JOINT = r"(?:an?|the|it|s?he|they|that|and|in|on|at|for|from|is|are|was|were|may|could|other|thinks?|believes?)\b"
_WORD = rf"(?!{_HEDGE}|{DENIAL}|{_JOINT}|\w+n't)[\w'-]++"
_NAME = rf"(?:it|s?he|they|(?:an? |the )?{_WORD}(?: {_WORD}){{0,3}})"
_WHEN = r"(?: (?:really|actually|initially|originally|currently|now|still|(?:most )?likely|(?:at|in) the beginning))?"
_SETTING = r"(?:(?:based on|according to|after|before|at the|in the) [\w' ]+|so|therefore|initially), "
_SUBJECT = rf"(?:{_SETTING})?(?:{_NAME} (?:thinks?|believes?)(?: that)? ){{0,4}}{_NAME}{_WHEN}"
_LIES = rf"(?:'s| is| are| was| were| will be){_WHEN}(?: located)?"
_SEEKS = rf"(?: will| would)?{_WHEN} (?:looks?|search(?:es)?)(?: for {_NAME})?"
_PLACE = re.compile(
    rf"(?:(?:it's|(?P<who>{_SUBJECT}(?:{_LIES}|{_SEEKS}))) )?(?P<how>in|on|at)(?:side(?: of)?|to)? "
    rf"(?P<gist>.{{1,200}}?)(?P<when>{_WHEN})(?:(?:,|\. this is)? (?P<why>(?:because|which is (?:also )?located) .+))?"
)
_KNOWS = re.compile(rf"(?P<who>{_SUBJECT}) (?P<gist>knows|does not know) about (?P<what>[\w' -]+)")
_BEFORE_OPTION = re.compile(
    rf"^{_SUBJECT} (?:will|would|is|was|feels|felt|need(?:s|ed)|want(?:s|ed)){_WHEN}(?: want| need| be| feel)?(?: to)? "
    r"(?!(?:in|on|at)\b)"
)
_AFTER_FIRST_CLAIM = re.compile(r"\n|(?<=\w\w)[.!][\"”*]* (?!\d)|,? (?=because )")
_ANNOUNCEMENT = re.compile(rf"(?:^|(?<=[.\n]))[ *]*+{_SO}(?:the )?(?:final |correct )?answer\**(?: is\b:?| ?:)", re.I)
_LONE_LETTER = re.compile(r"(?<![\w'’])(?!a \w|I \w)[A-Za-z](?![\w'’])")
_RETRACTS = re.compile(rf"{_TAKES_BACK['yes'].pattern}|\b(?:instead|wrong|incorrect)\b")


def is_correct(reply: str | None, answer: Label, choices: Sequence[str] | None = None) -> bool:
    """Whether `reply`, the content of an answer block, names the label: by letter, by text or by both."""
    resolved = resolve_answer(reply, choices, answer)
    return resolved is not None and resolved == resolve_label(answer, choices)


def resolve_label(label: Label, choices: Sequence[str] | None = None) -> str | None:
    """What `resolve_answer` gives for a right reply."""
    if isinstance(label, str):
        return label if choices and label in choices else resolve_answer(label, choices)
    return _set_text([resolve_label(member, choices) for member in label], choices)


def resolve_answer(reply: str | None, choices: Sequence[str] | None = None, label: Label = "") -> str | None:
    """What `reply` names, such that equal answers give equal strings.

    With choices that is the text of one choice, or None for a hedge or anything else that names none. Without, it is
    the reply's gist, or all of it where the rest sets it apart from `label`: "on the box" from "in the box".
    """
    if not isinstance(label, str):
        members = [resolve_answer(part, choices) for part in re.split(r",|;| and ", reply or "") if part.strip()]
        return EMPTY_SET if _normalize(reply or "") == EMPTY_SET else _set_text(members or [None], choices)
    text = _normalize(reply or "")
    if not text:
        return None
    if not choices:
        stated = _announced(reply or "") or _LEAD_IN.sub("", text) or text
        gist, wanted = _split(stated)[0], _normalize(label)
        return stated if gist == _split(wanted)[0] and not _fits(stated, wanted) else gist
    options = [_normalize(choice) for choice in choices]
    named = _named_by(text, options) or _named_in_prose(reply or "", options)
    return choices[options.index(named.pop())] if len(named) == 1 else None


def _set_text(members: list[str | None], choices: Sequence[str] | None) -> str | None:
    named = {member for member in members if member is not None}
    return None if None in members else label_text(sorted(named, key=choices.index if choices else None))


def plain_words(text: str) -> str:
    """`text` without case, marks or a leading article, and with all its other words."""
    return _ARTICLE.sub("", _normalize(text))


def without_latex(text: str) -> str:
    for _ in range(_LATEX_DEPTH):
        text = _LATEX.sub(r"\1\2", text)
    return text


def _named_by(text: str, options: list[str]) -> set[str]:
    stated = _LEAD_IN.sub("", text) or text
    return _options_named_by(text, options) or _options_named_by(stated, options) or _named_by_letter(stated, options)


def _named_in_prose(reply: str, options: list[str]) -> set[str]:
    """The option that a reply announces at its end, or opens with and then follows with no retraction or rival."""
    first, *after = _AFTER_FIRST_CLAIM.split(reply.strip(), maxsplit=1)
    claim, rest = _normalize(first), "".join(after)
    opening = _named_by(claim, options) or _named_by(_BEFORE_OPTION.sub("", claim), options)
    if closing := _named_by(_announced(reply), options):
        return opening | closing
    if len(opening) != 1:
        return set()
    (option,) = opening
    rivals = {letter: each for letter, each in zip(LETTERS, options, strict=False) if each != option}
    unsaid = re.sub(_as_words(option), "", _normalize(reply))
    names_rival = any(re.search(_as_words(_ARTICLE.sub("", each)), unsaid) for each in rivals.values())
    letters = {letter.upper() for letter in _LONE_LETTER.findall(rest)}
    retracts = _RETRACTS.search(_normalize(rest).replace(option, ""))
    return set() if names_rival or letters & rivals.keys() or retracts else opening


def _announced(reply: str) -> str:
    """All that follows a sentence's opening "The answer is", or "". Two announcements are a hedge."""
    parts = _ANNOUNCEMENT.split(reply)
    return _normalize(parts[1].strip("* \n")) if len(parts) == 2 else ""


def _as_words(text: str) -> str:
    return rf"(?<!\w){re.escape(text)}(?!\w)"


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
    return gist == other_gist and all(rest[part] == other_rest[part] for part in rest.keys() & other_rest.keys())


@lru_cache(maxsize=256)  # Each option is split several times for each reply.
def _split(text: str) -> tuple[str, dict[str, str]]:
    """The gist, and what may go unsaid: the "she does" of "yes, she does", or all but "crate" of "it is in a crate"."""
    text = text.rstrip("!") or text
    text = _BRACKETED.sub(r"\1", text)
    if (verdict := _YES_OR_NO.fullmatch(text)) and not _TAKES_BACK[verdict[1]].search(verdict[2]):
        return verdict[1], {"why": verdict[2]}
    if (knows := _KNOWS.fullmatch(text)) and not _RETRACTS.search(knows["what"]):
        return f"{knows['gist']} about it", {"who": knows["who"], "what": knows["what"]}
    if (place := _PLACE.fullmatch(text)) and not _RETRACTS.search(place["why"] or ""):
        parts = {name: words for name, words in place.groupdict().items() if words}
        return _ARTICLE.sub("", parts.pop("gist")), parts
    return _ARTICLE.sub("", text), {}


def _normalize(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    unmarked = _MARKS.sub(_mark_inside_word, without_latex(folded))
    return " ".join(unmarked.replace("_", " ").split()).rstrip(f". {FULL_STOPS}") or folded.strip()


def _mark_inside_word(run: re.Match[str]) -> str:
    """Keep the apostrophe of "he's" and the star of "2*3"; drop marks that wrap words."""
    before, after = run.string[run.start() - 1 : run.start()], run.string[run.end() : run.end() + 1]
    return run[0].replace("’", "'") if before.isalnum() and after.isalnum() else ""
