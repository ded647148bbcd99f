"""Markdown in which a user's text stays text."""

import re

from timehc_trl.store.terminal import one_line

# Marks of Markdown, HTML and the Hub's formulas, then what would turn into a link or an emoji by itself.
_MARKS = re.compile(r"[\\`*\[\]<>|&~#$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def text(value: object) -> str:
    """`value` on one line, to be read literally inside a sentence, heading or table cell."""
    return _MARKS.sub(r"\\\g<0>", one_line(str(value)))


def code_block(code: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"
