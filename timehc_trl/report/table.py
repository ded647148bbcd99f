"""A table apart from any format. Every string in it is plain text, which each format escapes in its own way."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

# Control codes drive terminals, direction overrides reorder the figures beside them, and half a surrogate pair,
# which a service can send, cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` with each character that cannot be shown written as its escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


@dataclass(frozen=True)
class Number:
    """A cell with a figure. Shares and differences are held from 0 to 1 and shown in points."""

    value: float
    unit: Literal["share", "difference", "count", "mean"] = "share"
    interval: Sequence[float] | None = None
    n: int | None = None
    note: str = ""
    mark: str = ""
    decimals: int = 1

    @property
    def text(self) -> str:
        return self._spell(self.value)

    @property
    def detail(self) -> str:
        """What is set in small type beside or under the figure."""
        return f"[{', '.join(map(self._spell, self.interval))}]" if self.interval else self.note

    def _spell(self, value: float) -> str:
        if self.unit == "count":
            return f"{value:,.0f}"
        if self.unit == "mean":
            return f"{value:,.1f}"
        sign = "+z" if self.unit == "difference" else ""
        return f"{100 * value:{sign}.{self.decimals}f}".replace("-", "−")


Cell = Number | str | None


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[Cell]
    role: Literal["run", "total", "difference", "baseline", "published"] = "run"


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[Row]


@dataclass(frozen=True)
class Table:
    key: str
    """A name for programs: the CSV's `table` column, the page's anchor and the LaTeX label."""
    title: str
    label_heading: str
    columns: list[str]
    sections: list[Section]
    note: str = ""
    stacked: bool = field(default=False, kw_only=True)
    """Whether a figure's detail goes under it, as a wide table needs, or beside it."""

    @property
    def rows(self) -> Iterator[Row]:
        return (row for section in self.sections for row in section.rows)

    def aligns_left(self, column: int) -> bool:
        """Text does, and so do figures with a detail beside them."""
        cells = [row.cells[column] for row in self.rows]
        return not self.stacked and any(isinstance(cell, str) or (cell and cell.detail) for cell in cells)

    def cell(self, section: str, label: str, column: str) -> Cell:
        """Look a cell up by the title of its section, the label of its row and the heading of its column."""
        rows = {(each.title, row.label): row for each in self.sections for row in each.rows}
        return dict(zip(self.columns, rows[section, label].cells, strict=True))[column]
