"""Tables in the terminal. Every string goes through `Text`, so rich reads no markup in it."""

from collections.abc import Iterable, Iterator, Mapping

from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from timehc_trl.report.table import Cell, Number, Section, Table
from timehc_trl.store.terminal import one_line

_GAP = 2
_NARROWEST_TEXT, _WIDEST_WORD, _WIDEST_LABEL = 14, 24, 24
_STYLES = {"run": "", "total": "bold", "difference": "cyan", "baseline": "italic", "published": "magenta"}


def print_table(table: Table, console: Console | None = None) -> None:
    """A table too wide for the terminal continues below, so that no figure is cut or broken."""
    if not table.sections:
        return
    console = console or Console()
    if table.title:
        console.print(Text(one_line(table.title), "bold underline"))
    labels = [table.label_heading, *(row.label for row in table.rows)]
    label_width = min(max(cell_len(one_line(label)) for label in labels), max(_WIDEST_LABEL, console.width // 3))
    widths = _column_widths(table, console.width - label_width)
    for columns in _fitting_columns(widths, console.width - label_width):
        shown = {column: widths[column] for column in columns}
        _print_heading(table, _grid(table, label_width, shown), columns, console)
        # One grid a section, since a section's title must be free to run across the columns.
        for section in table.sections:
            _print_section(table, section, _grid(table, label_width, shown), columns, console)
        if columns[-1] < len(widths) - 1:
            console.print()
    if table.note:
        console.print(Text(one_line(table.note), "dim"))
    console.print()


def print_cautions(cautions: Iterable[str], console: Console | None = None) -> None:
    for caution in cautions:
        (console or Console()).print(Text.assemble(("Caution: ", "bold yellow"), one_line(caution)))


def _print_heading(table: Table, grid: RichTable, columns: range, console: Console) -> None:
    headings = [table.label_heading, *(table.columns[column] for column in columns)]
    grid.add_row(*(Text(one_line(heading), "bold") for heading in headings))
    console.print(grid)
    width = sum(column.width or 0 for column in grid.columns) + _GAP * len(columns)
    console.print(Text("─" * width, "dim"), no_wrap=True, overflow="crop")


def _print_section(table: Table, section: Section, grid: RichTable, columns: range, console: Console) -> None:
    if section.title:
        console.print(Text(one_line(section.title), "bold blue"))
    for row in section.rows:
        cells = (_text(row.cells[column], table) for column in columns)
        grid.add_row(Text(one_line(row.label)), *cells, style=_STYLES[row.role])
    console.print(grid)


def _grid(table: Table, label_width: int, widths: Mapping[int, int]) -> RichTable:
    grid = RichTable.grid(padding=(0, _GAP, 0, 0))
    grid.add_column(width=label_width, overflow="fold")
    for column, width in widths.items():
        side: JustifyMethod = "left" if table.aligns_left(column) else "right"
        grid.add_column(width=width, overflow="fold", justify="center" if table.stacked else side)
    return grid


def _text(cell: Cell, table: Table) -> Text:
    if not isinstance(cell, Number):
        return Text("–" if cell is None else one_line(cell))
    if not cell.detail:
        return Text(cell.text + cell.mark)
    if table.stacked:
        return Text.assemble(cell.text, cell.mark, "\n", (cell.detail, "dim"))
    # Padded so that the figures line up whatever stands beside them.
    mark = cell.mark.ljust(1) if cell.interval else cell.mark
    return Text.assemble(f"{cell.text:>5}{mark} ", (cell.detail, "dim"))


def _column_widths(table: Table, room: int) -> list[int]:
    """No figure is broken. Text wraps, in the room that the figures leave."""
    ranges = [_width_range(table, column) for column in range(len(table.columns))]
    spare = max(room - sum(least + _GAP for least, _ in ranges), 0)
    widths = [least for least, _ in ranges]
    for served, column in enumerate(sorted(range(len(ranges)), key=lambda column: ranges[column][1] - widths[column])):
        extra = min(ranges[column][1] - widths[column], spare // (len(ranges) - served))
        widths[column] += extra
        spare -= extra
    return widths


def _width_range(table: Table, column: int) -> tuple[int, int]:
    """The least width that a column can be read at, and the width at which nothing in it wraps."""
    heading = one_line(table.columns[column])
    least = [_wrapped_width(heading, 0 if table.stacked else _NARROWEST_TEXT)]
    most = [] if table.stacked else [cell_len(heading)]
    for row in table.rows:
        cell = row.cells[column]
        for line in _text(cell, table).plain.splitlines():
            most.append(cell_len(line))
            is_figure = isinstance(cell, Number) and not cell.note
            least.append(cell_len(line) if is_figure else _wrapped_width(line, _NARROWEST_TEXT))
    return max(least), max(least + most)


def _wrapped_width(text: str, narrowest: int) -> int:
    longest_word = max(map(cell_len, text.split()), default=0)
    return min(cell_len(text), max(min(longest_word, _WIDEST_WORD), narrowest))


def _fitting_columns(widths: list[int], room: int) -> Iterator[range]:
    start = 0
    for end in range(1, len(widths)):
        if sum(widths[start : end + 1]) + _GAP * (end + 1 - start) > room:
            yield range(start, end)
            start = end
    yield range(start, len(widths))
