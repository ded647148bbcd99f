"""Tables as LaTeX. pandas lays them out, and all of users' text passes through `_latex`."""

import re
from collections.abc import Iterator, Sequence

from timehc_trl.report.table import Cell, Number, Row, Table
from timehc_trl.store.terminal import one_line

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "{}$&#_%"}
    # Braced, or they would be read as options of the line break before them.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''"}
    | {"−": "$-$", "Δ": r"$\Delta$", "†": r"\dag{}", "–": r"\textendash{}"}
    | {"‡": r"\ddag{}", "§": r"\S{}"}
)
# pdfLaTeX stops at a character that it has no glyph for, and a model's reply may hold any. It gets the code point,
# while XeLaTeX and LuaLaTeX get the character.
_BEYOND_PDFLATEX = re.compile("[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ‘’“”—…]")
_PREAMBLE = r"""% Needs \usepackage{array,booktabs,graphicx,longtable}.
\providecommand{\timehcchar}[2]{\ifdefined\Umathchar#1\else(U+#2)\fi}"""
_MOST_LINES_IN_A_FLOAT = 32
_WIDEST_CELL = 50
_LINE_CHARACTERS = 80
"""About what fits across an article's page in small type."""


def to_latex(tables: Sequence[Table], cautions: Sequence[str]) -> str:
    """To paste or `\\input`."""
    blocks = [rf"\noindent\textbf{{Caution.}} {_latex(caution)}" for caution in cautions]
    return "\n\n".join([_PREAMBLE, *blocks, *map(_table, tables)]) + "\n"


def _table(table: Table) -> str:
    """A float where it fits on a page, since a longtable can neither be scaled nor stand in a two-column paper."""
    # pandas takes a moment to import, which a table in the terminal should not wait for.
    import pandas as pd

    headings = [_latex(heading) for heading in (table.label_heading, *table.columns)]
    frame = pd.DataFrame(list(_lines(table)), columns=headings)
    caption, label = _latex(f"{table.title}. {table.note}"), f"tab:timehc-{table.key.replace('_', '-')}"
    widths = _widths(table)
    if len(frame) > _MOST_LINES_IN_A_FLOAT or max(widths) == _WIDEST_CELL:
        while sum(widths) > _LINE_CHARACTERS:
            widths[widths.index(max(widths))] -= 1
        shares = (rf"\dimexpr{width / sum(widths):.3f}\linewidth-2\tabcolsep\relax" for width in widths)
        columns = "".join(rf">{{\raggedright\arraybackslash}}p{{{share}}}" for share in shares)
        body = frame.to_latex(index=False, longtable=True, column_format=columns, caption=caption, label=label)
        return f"{{\\scriptsize\\setlength{{\\tabcolsep}}{{3pt}}\n{body}}}"
    sides = ("c" if table.stacked else "l" if table.aligns_left(index) else "r" for index in range(len(table.columns)))
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\label{{{label}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            frame.to_latex(index=False, column_format=f"l{''.join(sides)}").rstrip() + "}",
            r"\end{table}",
        ]
    )


def _widths(table: Table) -> list[int]:
    """In characters, with room for the gap between columns."""

    def width(cell: Cell) -> int:
        if not isinstance(cell, Number):
            return len(cell or "")
        figure = len(cell.text + cell.mark)
        return max(figure, len(cell.detail)) if table.stacked else figure + len(cell.detail)

    words = [max(heading.split(), key=len, default="") for heading in (table.label_heading, *table.columns)]
    columns = zip(words, *([row.label, *row.cells] for row in table.rows), strict=True)
    return [min(2 + max(map(width, column)), _WIDEST_CELL) for column in columns]


def _lines(table: Table) -> Iterator[list[str]]:
    for number, section in enumerate(table.sections):
        lines = []
        if section.title:
            lines.append([rf"\rlap{{\textit{{{_latex(section.title)}}}}}", *[""] * len(table.columns)])
        for index, row in enumerate(section.rows):
            row_lines = _row_lines(row, table.stacked)
            if index and row.role == "baseline" and section.rows[index - 1].role != "baseline":
                row_lines[0][0] = rf"\midrule {row_lines[0][0]}"
            lines += row_lines
        if number:
            lines[0][0] = rf"\midrule {lines[0][0]}"
        yield from lines


def _row_lines(row: Row, stacked: bool) -> list[list[str]]:
    figures, details = [_latex(row.label)], [""]
    for cell in row.cells:
        if isinstance(cell, Number):
            figures.append(_latex(cell.text) + (rf"\textsuperscript{{{_latex(cell.mark)}}}" if cell.mark else ""))
            details.append(rf"{{\scriptsize {_latex(cell.detail)}}}" if cell.detail else "")
        else:
            figures.append(_latex("–" if cell is None else cell))
            details.append("")
    if stacked:
        return [figures, details] if any(details) else [figures]
    return [[" ".join(pair).strip() for pair in zip(figures, details, strict=True)]]


def _latex(text: str) -> str:
    escaped = re.sub(r"-(?=-)", "-{}", one_line(text).translate(_LATEX))
    return _BEYOND_PDFLATEX.sub(lambda match: rf"\timehcchar{{{match[0]}}}{{{ord(match[0]):04X}}}", escaped)
