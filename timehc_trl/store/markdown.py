"""Markdown in which a user's text stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from timehc_trl.store.terminal import one_line

# Marks of Markdown, HTML and the Hub's formulas, then what would turn into a link or an emoji by itself.
_MARKS = re.compile(r"[\\`*\[\]<>|&~#$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def text(value: object) -> str:
    """`value` on one line, to be read literally inside a sentence, heading or table cell."""
    return _MARKS.sub(r"\\\g<0>", one_line(str(value)))


def code_block(code: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are Markdown already."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def card(metadata: Mapping[str, Any], blocks: Iterable[str]) -> str:
    """A README with the Hub's YAML header. Empty values and blocks are left out."""
    header = yaml.safe_dump({key: value for key, value in metadata.items() if value}, sort_keys=False)
    return f"---\n{header}---\n\n" + "\n\n".join(filter(None, blocks)) + "\n"
