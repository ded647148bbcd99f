"""What each way of thinking is worth: one model's runs with every reply started in a mode, side by side."""

from collections.abc import Sequence

import numpy as np

from timehc_trl.evaluation.comparisons import Difference
from timehc_trl.evaluation.intervals import accuracy_interval
from timehc_trl.evaluation.scores import Scorer, reply_forms
from timehc_trl.evaluation.shortcuts import Rows
from timehc_trl.report.difference_tables import SIGNIFICANT_NOTE, difference_number
from timehc_trl.report.runs import Run, in_each_mode
from timehc_trl.report.summary_tables import ALL
from timehc_trl.report.table import Cell, Number, Row, Section, Table

GAIN = "Thinking gain"
BELIEFS = "Beliefs"


def forced_table(runs: Sequence[Run]) -> Table:
    forced = [run for run in runs if run.mode]
    used = {run.mode for run in forced}
    modes = [None, *(mode for mode in reply_forms(used) if mode in used)]
    sections, shown = [], set[Run]()
    for run in forced:
        if run not in shown:
            family = in_each_mode(run, runs)
            shown.update(family.values())
            rows = [Row(part, _cells(family, modes, at)) for part, at in parts_of(run.scorer).items()]
            sections.append(Section(family.get(None, run).name, rows))
    columns = ["n", *(mode.capitalize() if mode else "Own choice" for mode in modes), GAIN]
    note = (
        f"Percent right, with 95% intervals. The gain is deliberate minus intuitive. {BELIEFS} are the depths from 1"
        f" up. {SIGNIFICANT_NOTE}"
    )
    return Table("forced", "Replies started in one mode", "Questions", columns, sections, note, stacked=True)


def parts_of(scorer: Scorer) -> dict[str, Rows]:
    parts = scorer.sources | ({ALL: scorer.all_rows} if len(scorer.sources) > 1 else {})
    if len(scorer.depths) > 1:
        parts |= {f"Depth {depth}": rows for depth, rows in scorer.depths.items()}
    if len(beliefs := [rows for depth, rows in scorer.depths.items() if depth]) > 1 and 0 in scorer.depths:
        parts[BELIEFS] = np.sort(np.concatenate(beliefs))
    return parts


def _cells(family: dict[str | None, Run], modes: Sequence[str | None], rows: Rows) -> list[Cell]:
    stories = next(iter(family.values())).scorer.stories[rows]
    right = {mode: run.scorer.correct[rows] for mode, run in family.items()}
    accuracies = {
        mode: Number(float(each.mean()), "share", accuracy_interval(each, stories), len(rows))
        for mode, each in right.items()
    }
    gain = None
    if "deliberate" in right and "intuitive" in right:
        gain = difference_number(*Difference.of(right["deliberate"] - right["intuitive"], stories)[:3])
    return [Number(len(rows), "count"), *map(accuracies.get, modes), gain]
