"""Runs against their baselines, and controls against their plain runs, question by question."""

from collections.abc import Sequence

import numpy as np

from timehc_trl.data.sources import display_name
from timehc_trl.evaluation.shortcuts import Rows
from timehc_trl.report.folders import natural_order
from timehc_trl.report.matching import compared_pairs, plain_runs_for, why_not_paired
from timehc_trl.report.measures import Measure
from timehc_trl.report.runs import Run
from timehc_trl.report.summary_tables import ALL, SOUND, UNSEEN
from timehc_trl.report.table import Cell, Number, Row, Section, Table

GAPS = {"shuffled": "Order gap", "reversed": "Reversal gap", "no_story": "Story gap"}


def source_parts(run: Run, runs: Sequence[Run] = ()) -> dict[str, Rows]:
    """The rows of each source and of all. Apart too are sound labels, and stories that none of `runs` trained on."""
    scorer, parts = run.scorer, {}
    seen = [other.scorer.items[[bool(row.seen) for row in other.scorer.predictions]] for other in runs]
    is_unseen = ~np.isin(scorer.items, np.concatenate([scorer.items[:0], *seen]))
    for source in sorted(scorer.sources, key=natural_order):
        name, rows = display_name(source), scorer.sources[source]
        parts[name] = rows
        for label, subset in ((SOUND, scorer.sound_rows(rows)), (UNSEEN, rows[is_unseen[rows]])):
            if 0 < len(subset) < len(rows):
                parts[f"{name}, {label}"] = subset
    return parts | ({ALL: scorer.all_rows} if len(scorer.sources) > 1 else {})


def difference_table(runs: Sequence[Run], baselines: Sequence[Run], focus: Run | None) -> Table:
    """Every run minus the first baseline, and the focus minus the others, wherever their questions are the same."""
    differences: dict[str, dict[str, Cell]] = {}
    for run, baseline in compared_pairs(runs, baselines, focus):
        if not why_not_paired(run, baseline):
            own, other = (source_parts(side, (run, baseline)) for side in (run, baseline))
            differences[f"{run.name} − {baseline.name}"] = {
                part: Measure.of(run, own[part]).minus(Measure.of(baseline, rows)) if part in own else None
                for part, rows in other.items()
            }
    columns = sorted({part for cells in differences.values() for part in cells}, key=_total_last)
    rows = [Row(label, [*map(cells.get, columns)]) for label, cells in differences.items() if any(cells.values())]
    note = (
        "Points, with 95% intervals, which allow for the choice of questions but not for training seeds or for the"
        " number of comparisons. Runs are subtracted only if they differ in one thing, such as the model."
    )
    sections = [Section("", rows)] if rows else []
    return Table("differences", "Paired differences", "Runs", columns, sections, note, stacked=True)


def gap_table(runs: Sequence[Run]) -> Table:
    """Each control beside its plain run, on the control's questions."""
    sections = []
    for control in (run for run in runs if run.control):
        if len(matches := plain_runs_for(control, runs)) != 1:
            continue
        rows = []
        for part, (plain, controlled) in gap_measures(matches[0], control).items():
            cells: list[Cell] = [Number(plain.n, "count"), plain.accuracy(), controlled.accuracy()]
            rows.append(Row(part, [*cells, plain.minus(controlled)], "total" if part == ALL else "run"))
        sections.append(Section(f"{gap_name(control)}: {matches[0].name} − {control.name}", rows))
    note = (
        "The order gap is what shuffling the story costs, and the story gap is what removing it costs. A gap near zero"
        " means that the score does not rest on it."
    )
    return Table("controls", "Controls", "Source", ["n", "Plain", "Control", "Gap"], sections, note)


def gap_name(control: Run) -> str:
    return GAPS.get(control.control or "", "Gap")


def gap_measures(plain: Run, control: Run) -> dict[str, tuple[Measure, Measure]]:
    """By part of the control's questions: the plain run's results, and the control's."""
    plain_rows = np.flatnonzero(np.isin(plain.scorer.items, control.scorer.items))
    return {
        part: (Measure.of(plain, plain_rows[rows]), Measure.of(control, rows))
        for part, rows in source_parts(control).items()
    }


def _total_last(part: str) -> tuple[bool, list[object]]:
    return part == ALL, natural_order(part)
