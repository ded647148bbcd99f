"""Tables as Markdown and CSV. Each has one function that users' text must pass through."""

import csv
import io
from collections.abc import Sequence

from timehc_trl.report.table import Cell, Link, Number, Table
from timehc_trl.store import markdown
from timehc_trl.store.terminal import one_line

CSV_FORMAT_VERSION = 2
_CSV_COLUMNS = ("table", "section", "row", "column", "value", "low", "high", "n", "text", "format_version", "mark")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def to_markdown(tables: Sequence[Table], cautions: Sequence[str]) -> str:
    blocks = ["# Evaluation report"]
    if cautions:
        blocks += ["## Read first", "\n".join(f"- {markdown.text(caution)}" for caution in cautions)]
    for table in tables:
        blocks += [f"## {markdown.text(table.title)}", markdown_table(table), markdown.text(table.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_table(table: Table) -> str:
    """The headings and rows, without the title and the note."""
    lines = [
        [markdown.text(heading) for heading in (table.label_heading, *table.columns)],
        [":--", *(":--" if table.aligns_left(column) else "--:" for column in range(len(table.columns)))],
    ]
    for section in table.sections:
        if section.title:
            lines.append([f"**{markdown.text(section.title)}**", *[""] * len(table.columns)])
        lines += ([*map(_markdown_cell, (row.label, *row.cells))] for row in section.rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _markdown_cell(cell: Cell) -> str:
    if isinstance(cell, Number):
        detail = cell.detail if cell.interval else markdown.text(cell.note)
        return f"{cell.text}{markdown.text(cell.mark)} {detail}".rstrip()
    if isinstance(cell, Link):
        return f"[{markdown.text(cell)}]({cell.url})"
    return "–" if cell is None else markdown.text(cell)


def to_csv(tables: Sequence[Table], cautions: Sequence[str]) -> str:
    """One line a cell, with shares from 0 to 1 and unrounded but for floating-point dust."""
    records: list[dict[str, str | float | None]] = [{"table": "cautions", "text": caution} for caution in cautions]
    records += ({"table": "notes", "row": table.key, "text": table.note} for table in tables if table.note)
    for table in tables:
        for section in table.sections:
            for row in section.rows:
                place = {"table": table.key, "section": section.title, "row": row.label}
                cells = zip(table.columns, row.cells, strict=True)
                records += ({**place, "column": column, **_csv_fields(cell)} for column, cell in cells if cell)
    output = io.StringIO()
    # Text is quoted so that a spreadsheet set to split on semicolons cannot start a formula inside it.
    writer = csv.DictWriter(output, _CSV_COLUMNS, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    for record in records:
        fields = {name: csv_text(value) if isinstance(value, str) else value for name, value in record.items()}
        writer.writerow(fields | {"format_version": CSV_FORMAT_VERSION})
    return output.getvalue()


def _csv_fields(cell: Number | str) -> dict[str, str | float | None]:
    if isinstance(cell, str):
        return {"text": cell}
    figures = dict(zip(("value", "low", "high"), (cell.value, *(cell.interval or ())), strict=False))
    rounded = {name: round(figure, 10) for name, figure in figures.items()}
    return {**rounded, "n": cell.n, "text": cell.note, "mark": cell.mark}


def csv_text(text: str) -> str:
    """On one line, and never the start of a spreadsheet's formula."""
    line = one_line(text)
    return f"'{line}" if line.startswith(_FORMULA_STARTS) else line
