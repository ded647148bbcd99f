"""One spelling for texts that differ only in letter case, emphasis, LaTeX or the way a number is written."""

import re
import unicodedata

from timehc_trl.task.example import FULL_STOPS

_MARKS = re.compile("[*`\"'«»]+")
_STRAIGHT_QUOTES = str.maketrans("‘’′“”−", "'''\"\"-")
_LATEX = re.compile(r"\\(?:boxed|text(?:bf|it|tt)?|math(?:rm|bf)) ?\{([^{}]*)\}|\$([^$]+)\$|\\[()\[\]]|\\(?=[_ ])")
_LATEX_DEPTH = 4
_ARTICLE = re.compile(r"^(?:an?|the) ")
_NUMBER = re.compile(r"(?<![\w.,:])(?P<whole>[1-9]\d{0,2}(?:,\d{3})+|\d+|(?=\.\d))(?P<fraction>\.\d+)?(?!\d|[.,:]\d)")
_QUOTED_CHARACTERS = 200


def normalize(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text.replace("″", '"')).casefold().translate(_STRAIGHT_QUOTES)
    unmarked = _MARKS.sub(_meaningful_marks, without_latex(folded))
    spaced = " ".join(_NUMBER.sub(_plain_number, unmarked).replace("_", " ").split())
    return spaced.rstrip(f". {FULL_STOPS}") or folded.strip()


def without_article(text: str) -> str:
    return _ARTICLE.sub("", text)


def plain_words(text: str) -> str:
    """`text` without case, marks or a leading article, and with all its other words."""
    return without_article(normalize(text))


def without_latex(text: str) -> str:
    for _ in range(_LATEX_DEPTH):
        text = _LATEX.sub(r"\1\2", text)
    return text


def has_words(text: str, words: str) -> bool:
    """Whether `words` stands in `text`, and not as a part of a longer word."""
    return words in text and bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text))


def _meaningful_marks(run: re.Match[str]) -> str:
    """Keep the marks of he's, 2*3 and 5' (feet). Drop those that only wrap words."""
    before, after = run.string[run.start() - 1 : run.start()], run.string[run.end() : run.end() + 1]
    if before.isalnum() and after.isalnum():
        return run[0]
    mark = run[0][0]
    if before.isdigit() and mark in "'\"":
        earlier = run.string[max(run.start() - _QUOTED_CHARACTERS, 0) : run.start()]
        closes_a_quotation = bool(re.search(rf"(?<!\w){mark}\w", earlier))
        return mark * (run[0].count(mark) - closes_a_quotation)
    return ""


def _plain_number(number: re.Match[str]) -> str:
    """3,000.0 is 3000. Leading zeros stay, since 007 is a name."""
    if not number[0]:
        return ""
    return (number["whole"].replace(",", "") or "0") + (number["fraction"] or "").rstrip("0").rstrip(".")
