"""A table apart from any format. Every string in it is plain text, which each format escapes in its own way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal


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


class Link(str):
    """A cell of text that Markdown shows as a link. The address must be ours, not a user's."""

    url: str

    def __new__(cls, text: str, url: str) -> "Link":
        link = super().__new__(cls, text)
        link.url = url
        return link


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
    stacked: bool = False
    """Whether a figure's detail goes under it, as a wide table needs, or beside it."""

    @classmethod
    def of(
        cls, headings: Sequence[str], rows: Iterable[Row | Sequence[Cell | int]], title: str = "", note: str = ""
    ) -> "Table":
        """A table without sections. The first cell of a row is its label, and an `int` is a count."""
        listed = [row if isinstance(row, Row) else _plain_row(row) for row in rows]
        return cls("", title, headings[0], list(headings[1:]), [Section("", listed)] if listed else [], note)

    @property
    def rows(self) -> Iterator[Row]:
        return (row for section in self.sections for row in section.rows)

    def aligns_left(self, column: int) -> bool:
        """Text does, and so do figures with a detail beside them."""
        return not self.stacked and column in self._columns_with_text

    @cached_property
    def _columns_with_text(self) -> set[int]:
        cells = (pair for row in self.rows for pair in enumerate(row.cells))
        return {column for column, cell in cells if cell and (isinstance(cell, str) or cell.detail)}

    def cell(self, section: str, label: str, column: str) -> Cell:
        """Look a cell up by the title of its section, the label of its row and the heading of its column."""
        rows = {(part.title, row.label): row for part in self.sections for row in part.rows}
        return dict(zip(self.columns, rows[section, label].cells, strict=True))[column]


def _plain_row(cells: Sequence[Cell | int]) -> Row:
    label = cells[0] if isinstance(cells[0], str) else str(cells[0])
    return Row(label, [Number(cell, "count") if isinstance(cell, int) else cell for cell in cells[1:]])
