"""Runs against their baselines, and controls against their plain runs, question by question."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from timehc_trl.evaluation.comparisons import Difference
from timehc_trl.evaluation.intervals import Interval, accuracy_interval
from timehc_trl.evaluation.shortcuts import Rows
from timehc_trl.report.runs import Run, plain_runs_for
from timehc_trl.report.summary_tables import ALL
from timehc_trl.report.table import Cell, Number, Row, Section, Table

SIGNIFICANT = "*"
SIGNIFICANT_NOTE = f"{SIGNIFICANT} The paired interval excludes zero."
GAPS = {"shuffled": "Order gap", "reversed": "Reversal gap", "no_story": "Story gap"}


def difference_number(value: float, interval: Interval, n: int) -> Number:
    return Number(value, "difference", interval, n, mark=SIGNIFICANT * (interval[0] > 0 or interval[1] < 0))


def difference_table(runs: Sequence[Run], baselines: Sequence[Run], focus: Run | None) -> Table:
    """Every run minus the first baseline, and the focus minus the others, wherever their questions are the same."""
    sources = sorted({source for baseline in baselines for source in baseline.scorer.sources})
    rows = []
    pairs = [(run, first) for first in baselines[:1] for run in runs if run is not first and not run.control]
    for run, baseline in pairs + [(focus, other) for other in baselines[1:] if focus]:
        parts = [(run.scorer.sources.get(source), baseline.scorer.sources.get(source)) for source in sources]
        if len(sources) > 1:
            parts.append((run.scorer.all_rows, baseline.scorer.all_rows))
        cells = [_difference(run, own, baseline, other) for own, other in parts]
        if any(cells):
            rows.append(Row(f"{run.name} − {baseline.name}", cells))
    note = (
        f"Points, with 95% intervals. {SIGNIFICANT_NOTE} The intervals allow for the choice of questions, but not for"
        " training seeds or for the number of comparisons."
    )
    columns = [*sources, ALL] if len(sources) > 1 else sources
    sections = [Section("", rows)] if rows else []
    return Table("differences", "Paired differences", "Runs", columns, sections, note, stacked=True)


def gap_table(runs: Sequence[Run]) -> Table:
    """Each control beside its plain run, on the control's questions."""
    sections = []
    for control in (run for run in runs if run.control):
        if len(matches := plain_runs_for(control, runs)) != 1:
            continue
        plain, scorer = matches[0], control.scorer
        plain_correct = correct_on(plain, control)
        parts = [*scorer.sources.items(), *([(ALL, scorer.all_rows)] if len(scorer.sources) > 1 else [])]
        rows = []
        for source, at in parts:
            gap = Difference.of(plain_correct[at] - scorer.correct[at], scorer.stories[at])
            accuracies = [
                Number(float(correct.mean()), "share", accuracy_interval(correct, scorer.stories[at]), gap.n)
                for correct in (plain_correct[at], scorer.correct[at])
            ]
            cells: list[Cell] = [Number(gap.n, "count"), *accuracies, difference_number(*gap[:3])]
            rows.append(Row(source, cells, "total" if at is scorer.all_rows else "run"))
        sections.append(Section(f"{GAPS.get(control.control or '', 'Gap')}: {plain.name} − {control.name}", rows))
    note = (
        "The order gap is what shuffling the story costs, and the story gap is what removing it costs. A gap near zero"
        f" means that the score does not rest on it. {SIGNIFICANT_NOTE}"
    )
    return Table("controls", "Controls", "Source", ["n", "Plain", "Control", "Gap"], sections, note)


def correct_on(plain: Run, control: Run) -> NDArray[np.int_]:
    """Whether the plain run is right on each of the control's questions."""
    return plain.scorer.correct[np.isin(plain.scorer.items, control.scorer.items)]


def _difference(run: Run, own: Rows | None, baseline: Run, other: Rows | None) -> Cell:
    if own is None or other is None or not np.array_equal(run.scorer.items[own], baseline.scorer.items[other]):
        return None
    changes = run.scorer.correct[own] - baseline.scorer.correct[other]
    return difference_number(*Difference.of(changes, run.scorer.stories[own])[:3])
