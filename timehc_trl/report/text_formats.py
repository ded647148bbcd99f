"""Tables as Markdown, CSV and LaTeX. Each has one function that users' text must pass through."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from timehc_trl.report.table import Cell, Link, Number, Row, Table
from timehc_trl.store import markdown
from timehc_trl.store.terminal import one_line

CSV_FORMAT_VERSION = 1
_CSV_COLUMNS = ("table", "section", "row", "column", "value", "low", "high", "n", "text", "format_version")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "{}$&#_%"}
    # Braced, or they would be read as options of the line break before them.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''"}
    | {"−": "$-$", "Δ": r"$\Delta$", "†": r"\dag{}", "–": r"\textendash{}"}
)
# pdfLaTeX stops at a character that it has no glyph for, and a model's reply may hold any. It gets the code point,
# while XeLaTeX and LuaLaTeX get the character.
_BEYOND_PDFLATEX = re.compile("[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ‘’“”—…]")
_LATEX_PREAMBLE = r"""% Needs \usepackage{booktabs,graphicx}.
\providecommand{\timehcchar}[2]{\ifdefined\Umathchar#1\else(U+#2)\fi}"""
_LATEX_LINES_A_PAGE = 40
_LATEX_LINE_CHARACTERS = 50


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
        fields = {name: _csv_text(value) if isinstance(value, str) else value for name, value in record.items()}
        writer.writerow(fields | {"format_version": CSV_FORMAT_VERSION})
    return output.getvalue()


def _csv_fields(cell: Number | str) -> dict[str, str | float | None]:
    if isinstance(cell, str):
        return {"text": cell}
    figures = dict(zip(("value", "low", "high"), (cell.value, *(cell.interval or ())), strict=False))
    return {**{name: round(figure, 10) for name, figure in figures.items()}, "n": cell.n, "text": cell.note}


def _csv_text(text: str) -> str:
    line = one_line(text)
    return f"'{line}" if line.startswith(_FORMULA_STARTS) else line


def to_latex(tables: Sequence[Table], cautions: Sequence[str]) -> str:
    """Floats to paste or `\\input`."""
    blocks = [_LATEX_PREAMBLE]
    blocks += (rf"\noindent\textbf{{Caution.}} {_latex(caution)}" for caution in cautions)
    for table in tables:
        blocks += (_latex_float(table, lines, page) for page, lines in enumerate(_latex_pages(table)))
    return "\n\n".join(blocks) + "\n"


def _latex(text: str) -> str:
    escaped = re.sub(r"-(?=-)", "-{}", one_line(text).translate(_LATEX))
    return _BEYOND_PDFLATEX.sub(lambda match: rf"\timehcchar{{{match[0]}}}{{{ord(match[0]):04X}}}", escaped)


def _latex_float(table: Table, lines: list[str], page: int) -> str:
    columns = "".join(_latex_column(table, column) for column in range(len(table.columns)))
    caption = f"{table.title}, continued." if page else f"{table.title}. {table.note}"
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{_latex(caption)}}}",
            *([] if page else [rf"\label{{tab:timehc-{table.key.replace('_', '-')}}}"]),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{columns}}}",
            r"\toprule",
            " & ".join(map(_latex, (table.label_heading, *table.columns))) + r" \\",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


def _latex_column(table: Table, column: int) -> str:
    if any(_latex_height(row.cells[column]) > 1 for row in table.rows):
        return r"p{0.55\linewidth}"
    return "c" if table.stacked else "l" if table.aligns_left(column) else "r"


def _latex_height(cell: Cell) -> int:
    return 1 + len(cell) // _LATEX_LINE_CHARACTERS if isinstance(cell, str) else 1


def _latex_pages(table: Table) -> Iterator[list[str]]:
    """A float cannot break, and what runs off its page is lost, so a long table becomes several."""
    lines: list[str] = []
    height = 0
    for section in table.sections:
        for index, row in enumerate(section.rows):
            if height >= _LATEX_LINES_A_PAGE:
                yield lines
                lines, height = [], 0
            if index == 0 or not lines or (row.role == "baseline" and section.rows[index - 1].role != "baseline"):
                lines.append(r"\midrule")
            if section.title and (index == 0 or len(lines) == 1):
                lines.append(rf"\multicolumn{{{len(table.columns) + 1}}}{{l}}{{\textit{{{_latex(section.title)}}}}} \\")
                height += 1
            lines += (row_lines := _latex_row(row, table.stacked))
            height += max(len(row_lines), *map(_latex_height, row.cells))
    yield lines


def _latex_row(row: Row, stacked: bool) -> list[str]:
    figures, details = [_latex(row.label)], [""]
    for cell in row.cells:
        if isinstance(cell, Number):
            figures.append(_latex(cell.text) + (rf"\textsuperscript{{{_latex(cell.mark)}}}" if cell.mark else ""))
            details.append(rf"{{\scriptsize {_latex(cell.detail)}}}" if cell.detail else "")
        else:
            figures.append(_latex("–" if cell is None else cell))
            details.append("")
    lines = [figures, details] if stacked else [[" ".join(pair).strip() for pair in zip(figures, details, strict=True)]]
    return [" & ".join(line) + r" \\" for line in lines if any(line)]
