"""Runs in rows and sets of questions in columns, over the shortcuts, chance and n of each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from timehc_trl.evaluation.shortcuts import ALWAYS, Rows
from timehc_trl.report.matching import Arm
from timehc_trl.report.measures import Measure
from timehc_trl.report.runs import Run
from timehc_trl.report.table import Cell, Number, Row, Section

_Measures = list[Measure | None]


class Column(NamedTuple):
    heading: str
    source: str
    task: str | None = None
    depth: int | None = None

    def rows_in(self, run: Run) -> Rows:
        return run.scorer.rows_of(self.source, self.task, self.depth)


class SoundColumn(Column):
    """Without the labels that the story contradicts. It is empty if there are none, and is in no average."""

    def rows_in(self, run: Run) -> Rows:
        rows = super().rows_in(run)
        sound = run.scorer.sound_rows(rows)
        return sound if len(sound) < len(rows) else rows[:0]


@dataclass(frozen=True, eq=False)
class Line:
    """A run, with the questions that it has of each column."""

    run: Run
    rows: dict[Column, Rows]

    @classmethod
    def of(cls, run: Run, columns: Sequence[Column]) -> "Line":
        return cls(run, {column: rows for column in columns if len(rows := column.rows_in(run))})

    def agrees_with(self, other: "Line") -> bool:
        """Whether every column that both have holds the same questions."""
        return all(
            np.array_equal(self.run.scorer.items[self.rows[column]], other.run.scorer.items[other.rows[column]])
            for column in self.rows.keys() & other.rows.keys()
        )


def by_question_set(lines: Sequence[Line]) -> dict[str, list[Line]]:
    """Lines that may stand in one section, by a title that tells the sections apart. If there is one, that is ""."""
    sets: list[list[Line]] = []
    for line in lines:
        home = next((members for members in sets if all(map(line.agrees_with, members))), None)
        if home is None:
            sets.append(home := [])
        home.append(line)
    if len(sets) == 1:
        return {"": sets[0]}
    return {f"Question set {number} of {len(sets)}": members for number, members in enumerate(sets, 1)}


@dataclass(frozen=True)
class Grid:
    """One section. Its lines agree on their questions."""

    title: str
    columns: Sequence[Column]
    lines: Sequence[Line]
    arms: Sequence[Arm] = ()
    differences: Sequence[tuple[Line, Line]] = ()
    has_average: bool = True
    lists_shortcuts: bool = False
    """Whether each shortcut has a row, and not only the best."""

    def section(self) -> Section:
        return Section(self.title, [*self._result_rows(), *self._baseline_rows()])

    def _result_rows(self) -> list[Row]:
        measures = {line.run: self._measures(line) for line in self.lines}
        shortcuts = [cell.value if isinstance(cell, Number) else None for cell in self._best_shortcuts()]

        def accuracies(row: Sequence[Measure | None]) -> list[Cell]:
            pairs = zip(row, shortcuts, strict=True)
            return [measure.accuracy(shortcut) if measure else None for measure, shortcut in pairs]

        rows = [Row(run.name, accuracies(row)) for run, row in measures.items()]
        means: dict[Arm, _Measures] = {}
        for arm in (arm for arm in self.arms if all(run in measures for run in arm.runs)):
            by_column = zip(*(measures[run] for run in arm.runs), strict=True)
            means[arm] = [Measure.over_seeds(seeds) if all(seeds) else None for seeds in by_column]
            rows.append(Row(f"{arm.name}, mean of {len(arm.runs)} seeds", accuracies(means[arm]), "total"))
        for first, second in self.differences:
            (name, own_row), (other_name, other_row) = _sides(first.run, second.run, measures, means)
            pairs = zip(own_row, other_row, strict=True)
            cells: list[Cell] = [own.minus(other) if own and other else None for own, other in pairs]
            rows.append(Row(f"Δ {name} − {other_name}", cells, "difference"))
        return rows

    def _measures(self, line: Line) -> _Measures:
        """One for each column, then their average, which a line has only if it has every column."""
        measures = {column: Measure.of(line.run, rows) for column, rows in line.rows.items()}
        row = [measures.get(column) for column in self.columns]
        if self.has_average:
            is_whole = all(column in measures for column in self._averaged)
            row.append(Measure.average(measures[column] for column in self._averaged) if is_whole else None)
        return row

    def _baseline_rows(self) -> list[Row]:
        chances = {}
        by_rule: dict[str, dict[Column, Number]] = {}
        for column, line in self._holders.items():
            baselines = line.run.scorer.baselines
            if (chance := baselines.chance(line.rows[column])) is not None:
                chances[column] = Number(chance)
            for rule, accuracy in baselines.scores(line.rows[column]).items() if self.lists_shortcuts else ():
                by_rule.setdefault("one letter" if rule.startswith(ALWAYS) else rule, {})[column] = Number(accuracy)
        rows = [Row(f"Shortcut: {rule}", self._cells(numbers), "baseline") for rule, numbers in by_rule.items()]
        counts = {column: Number(len(line.rows[column]), "count") for column, line in self._holders.items()}
        return [
            *rows,
            Row("Best shortcut", self._best_shortcuts(), "baseline"),
            Row("Chance", self._cells(chances), "baseline"),
            Row("n", self._cells(counts, is_averaged=False), "baseline"),
        ]

    def _best_shortcuts(self) -> list[Cell]:
        bests = {column: line.run.scorer.baselines.best(line.rows[column]) for column, line in self._holders.items()}
        return self._cells({column: Number(best.accuracy, note=best.rule) for column, best in bests.items()})

    def _cells(self, numbers: Mapping[Column, Number], is_averaged: bool = True) -> list[Cell]:
        cells: list[Cell] = [numbers.get(column) for column in self.columns]
        if self.has_average:
            is_whole = is_averaged and all(column in numbers for column in self._averaged)
            cells.append(Number(fmean(numbers[column].value for column in self._averaged)) if is_whole else None)
        return cells

    @property
    def _holders(self) -> dict[Column, Line]:
        return {column: line for line in self.lines for column in line.rows}

    @property
    def _averaged(self) -> list[Column]:
        return [column for column in self.columns if not isinstance(column, SoundColumn)]


def _sides(
    first: Run, second: Run, measures: Mapping[Run, _Measures], means: Mapping[Arm, _Measures]
) -> list[tuple[str, _Measures]]:
    """What a Δ row subtracts, with names. A run that is one of several seeds stands for their mean."""
    own, other = (next((arm for arm in means if run in arm.runs), None) for run in (first, second))
    if own and not other:
        return [(own.name, means[own]), (second.name, measures[second])]
    if own and other and own is not other and own.seeds == other.seeds:
        return [(arm.name, means[arm]) for arm in (own, other)]
    return [(run.name, measures[run]) for run in (first, second)]
