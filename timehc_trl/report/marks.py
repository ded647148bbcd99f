"""The marks beside a figure, and the cell that stands where there is no final score."""

from collections.abc import Sequence
from dataclasses import replace

from timehc_trl.evaluation.scores import MOST_CUT_OFF
from timehc_trl.report.table import Number, Table

SIGNIFICANT = "*"
NOT_EARNED = "‡"
BELOW_CHANCE = "§"
BELOW_SHORTCUT = "†"
COLLAPSED = "#"
NOT_FINAL = "not final"

_MEANINGS = {
    SIGNIFICANT: "The paired interval excludes zero.",
    NOT_EARNED: "No star: the gain rests on a collapsed model, or on replies that had no readable answer.",
    BELOW_CHANCE: "The run that is subtracted scores below chance, so guessing would gain on it too.",
    BELOW_SHORTCUT: "Not clearly above the best shortcut: the interval reaches down to its score.",
    COLLAPSED: "The model has collapsed: it gives one answer to nearly everything.",
}
_NOT_FINAL_NOTE = (
    f"A score is {NOT_FINAL} if over {MOST_CUT_OFF:.0%} of its replies ran out of tokens. Its range runs from all of"
    " those being wrong to all being right."
)


def accuracy_number(
    accuracy: float, interval: Sequence[float] | None, n: int, shortcut: float | None, is_collapsed: bool
) -> Number:
    mark = BELOW_SHORTCUT if interval and shortcut is not None and interval[0] <= shortcut else ""
    return Number(accuracy, "share", interval, n, mark=COLLAPSED if is_collapsed else mark)


def not_final(least: float, most: float) -> str:
    return f"{NOT_FINAL}: {Number(least).text} to {Number(most).text}"


def explained(table: Table) -> Table:
    """The table, with the meaning of each mark that it uses added to its note."""
    cells = [cell for row in table.rows for cell in row.cells]
    used = {mark for cell in cells if isinstance(cell, Number) for mark in cell.mark}
    notes = [table.note, *(f"{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in used)]
    if any(isinstance(cell, str) and cell.startswith(NOT_FINAL) for cell in cells):
        notes.append(_NOT_FINAL_NOTE)
    return replace(table, note=" ".join(filter(None, notes)))
