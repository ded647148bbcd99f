"""Where the errors are: scores by any column, and the questions that went from right to wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.report.folders import natural_order
from timehc_trl.report.runs import Run
from timehc_trl.report.summary_tables import ACCURACY_COLUMNS, FLATTERED, accuracy_cells
from timehc_trl.report.table import Cell, Row, Section, Table
from timehc_trl.store.terminal import cut_middle
from timehc_trl.task.example import FIELDS

MOST_VALUES = 50
_CELL_CHARACTERS = 200


class Flips(NamedTuple):
    """How the questions that two runs share changed from the first to the second."""

    before: Run
    after: Run
    lost: list[tuple[Prediction, Prediction]]
    """Each question that went from right to wrong, with both replies."""
    gained: int

    @classmethod
    def between(cls, before: Run, after: Run) -> "Flips":
        _, old, new = np.intersect1d(before.scorer.items, after.scorer.items, return_indices=True)
        changes = after.scorer.correct[new] - before.scorer.correct[old]
        rows = zip(old[changes < 0], new[changes < 0], strict=True)
        lost = [(before.scorer.predictions[first], after.scorer.predictions[second]) for first, second in rows]
        return cls(before, after, sorted(lost, key=lambda pair: natural_order(pair[0].id)), int(np.sum(changes > 0)))

    @property
    def title(self) -> str:
        return (
            f"From {self.before.name} to {self.after.name}: {len(self.lost):,} went from right to wrong, and"
            f" {self.gained:,} from wrong to right"
        )


def flip_table(flips: Sequence[Flips], most: int | None) -> Table:
    def cells(after: Prediction) -> list[Cell]:
        answer = after.answer if after.answer is not None else f"({after.outcome.replace('_', ' ')})"
        return [
            cut_middle(text, _CELL_CHARACTERS) for text in (after.example.question, after.scored.answer_text, answer)
        ]

    sections = [
        Section(pair.title, rows)
        for pair in flips
        if (rows := [Row(after.id, cells(after)) for _, after in pair.lost[:most]])
    ]
    is_cut = most is not None and any(len(pair.lost) > most for pair in flips)
    note = f"The first {most} are shown. --tables flips lists them all." if is_cut else ""
    return Table("flips", "From right to wrong", "Id", ["Question", "Label", "New answer"], sections, note)


def find_columns(names: Sequence[str], runs: Sequence[Run]) -> list[str]:
    """Each name as the examples spell it."""
    if not names:
        return []
    own = dict.fromkeys(name for run in runs for example in run.scorer.examples for name in example.extra)
    known = {name.strip().casefold(): name for name in (*own, *FIELDS)}
    columns = []
    for name in names:
        column = name if name in own else known.get(name.strip().casefold())
        if column is None or not any(run.scorer.by_column(column) for run in runs):
            listed = ", ".join(map(repr, own)) or "none"
            raise InputError(f"no question has a value for {name!r}; the data's own columns are: {listed}")
        columns.append(column)
    return list(dict.fromkeys(columns))


def column_table(runs: Sequence[Run], columns: Sequence[str]) -> Table:
    sections = []
    for column in columns:
        for run in runs:
            groups = run.scorer.by_column(column)
            shown = sorted(sorted(groups, key=lambda value: -len(groups[value]))[:MOST_VALUES], key=natural_order)
            rows = [
                Row(cut_middle(value, _CELL_CHARACTERS), accuracy_cells(run.scorer.scores(groups[value])))
                for value in shown
            ]
            left_out = f" (the commonest {len(shown)} of {len(groups):,} values)" if len(groups) > len(shown) else ""
            sections += [Section(f"{run.name}, by {column}{left_out}", rows)] if rows else []
    return Table("columns", "Accuracy by column", "Value", ACCURACY_COLUMNS, sections, FLATTERED)
