"""Means over runs that differ only in their training seed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from timehc_trl.evaluation.shortcuts import Shortcut
from timehc_trl.report.difference_tables import gap_measures, gap_name, source_parts
from timehc_trl.report.forced_table import GAIN, depth_parts
from timehc_trl.report.marks import NOT_FINAL
from timehc_trl.report.matching import Arm, in_each_mode, plain_runs_for, why_not_paired
from timehc_trl.report.measures import Measure
from timehc_trl.report.runs import Run
from timehc_trl.report.table import Cell, Number, Row, Section, Table


class _Figure(NamedTuple):
    """An accuracy or, with something to subtract, a gap."""

    measure: Measure
    subtracted: Measure | None = None
    shortcut: Shortcut | None = None

    @property
    def cell(self) -> Cell:
        if self.subtracted:
            return self.measure.minus(self.subtracted)
        return self.measure.accuracy(self.shortcut.accuracy if self.shortcut else None)


def seed_table(runs: Sequence[Run], arms: Sequence[Arm], baselines: Sequence[Run]) -> Table:
    """`arms` can all be pooled. Each is set against the baselines' arms, or against a baseline that has no seeds."""
    subtracted = [
        next((arm for arm in arms if baseline in arm.runs), None) or Arm(baseline.name, [baseline], [], "")
        for baseline in baselines
    ]
    figures = {arm: _by_title(arm, runs) for arm in {*arms, *subtracted}} if arms else {}
    rows: dict[str, list[Row]] = defaultdict(list)
    for arm in arms:
        others = [other for other in dict.fromkeys(subtracted) if _can_subtract(arm, other)]
        for title, seeds in figures[arm].items():
            against = {other.name: _pooled(figures[other][title]) for other in others if title in figures[other]}
            rows[title] += _rows(arm.name, seeds, against)
    fewest = min((len(arm.runs) for arm in arms), default=2)
    note = (
        "The 95% intervals allow for the choice of questions and for the spread of seeds that do not collapse. There is"
        f" none if a seed collapsed. Even with no collapse in {fewest} seeds, up to {1 - 0.05 ** (1 / fewest):.0%} of"
        " further seeds may collapse. A difference is taken seed by seed, or from one run if it has no other seeds."
    )
    sections = [Section(title, section_rows) for title, section_rows in rows.items()]
    columns = ["n", "Each seed", "Mean", "Best shortcut", "Minus", "Difference"]
    return Table("seeds", "Means over seeds", "Runs", columns, sections, note)


def _can_subtract(arm: Arm, other: Arm) -> bool:
    return other is not arm and other.seeds in ([], arm.seeds) and not why_not_paired(arm.runs[0], other.runs[0])


def _by_title(arm: Arm, runs: Sequence[Run]) -> dict[str, list[_Figure]]:
    """The figures that every seed has."""
    seeds = [dict(_figures(run, runs)) for run in arm.runs]
    return {title: [seed[title] for seed in seeds] for title in seeds[0] if all(title in seed for seed in seeds)}


def _figures(run: Run, runs: Sequence[Run]) -> Iterator[tuple[str, _Figure]]:
    if run.control:
        if len(plain := plain_runs_for(run, runs)) == 1:
            for part, measures in gap_measures(plain[0], run).items():
                yield f"{gap_name(run)}: {part}", _Figure(*measures)
        return
    # Over several sources a depth would mix them, and the table of depths has each source's means.
    parts = source_parts(run, runs) | (depth_parts(run) if len(run.scorer.sources) == 1 else {})
    for part, rows in parts.items():
        yield part, _Figure(Measure.of(run, rows), shortcut=run.scorer.baselines.best(rows))
    if run.mode == "deliberate" and (at_once := in_each_mode(run, runs).get("intuitive")):
        for part, rows in parts.items():
            yield f"{GAIN}: {part}", _Figure(Measure.of(run, rows), Measure.of(at_once, rows))
    if pairs := Measure.of_order_pairs(run):
        yield "Order pairs", _Figure(pairs, shortcut=Shortcut(**run.scorer.summary["overall"]["pairs"]["shortcut"]))


def _pooled(seeds: Sequence[_Figure]) -> _Figure:
    subtracted = [seed.subtracted for seed in seeds if seed.subtracted]
    measure = Measure.over_seeds(seed.measure for seed in seeds)
    return _Figure(measure, Measure.over_seeds(subtracted) if subtracted else None, seeds[0].shortcut)


def _rows(name: str, seeds: Sequence[_Figure], against: dict[str, _Figure]) -> list[Row]:
    """One row, and another for each further run that is subtracted."""
    pooled = _pooled(seeds)
    each_seed = ", ".join(map(_short, seeds))
    differences: list[list[Cell]] = [
        [other, difference]
        for other, figure in against.items()
        if not pooled.subtracted and (difference := pooled.measure.minus(figure.measure))
    ]
    first, *further = differences or [[None, None]]
    shortcut = Number(pooled.shortcut.accuracy, note=pooled.shortcut.rule) if pooled.shortcut else None
    rows = [Row(name, [Number(pooled.measure.n, "count"), each_seed, pooled.cell, shortcut, *first])]
    return rows + [Row("", ["", "", "", "", *difference]) for difference in further]


def _short(seed: _Figure) -> str:
    if not isinstance(cell := seed.cell, Number):
        return NOT_FINAL
    return f"{cell.text} (collapsed)" if seed.measure.collapsed_seeds else cell.text
