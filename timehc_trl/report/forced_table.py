"""What each way of thinking is worth: one model's runs with every reply started in a mode, side by side."""

from collections.abc import Sequence

import numpy as np

from timehc_trl.evaluation.scores import reply_forms
from timehc_trl.evaluation.shortcuts import Rows
from timehc_trl.report.difference_tables import source_parts
from timehc_trl.report.matching import in_each_mode
from timehc_trl.report.measures import Measure
from timehc_trl.report.runs import Run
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
            parts = source_parts(run, [run]) | depth_parts(run)
            table_rows = [Row(part, _cells(family, modes, rows)) for part, rows in parts.items()]
            sections.append(Section(family.get(None, run).name, table_rows))
    columns = ["n", *(mode.capitalize() if mode else "Own choice" for mode in modes), GAIN]
    note = f"Percent right, with 95% intervals. The gain is deliberate minus intuitive. {BELIEFS} are depths 1 and up."
    return Table("forced", "Replies started in one mode", "Questions", columns, sections, note, stacked=True)


def depth_parts(run: Run) -> dict[str, Rows]:
    depths = run.scorer.depths
    parts = {f"Depth {depth}": rows for depth, rows in depths.items()} if len(depths) > 1 else {}
    if len(beliefs := [rows for depth, rows in depths.items() if depth]) > 1 and 0 in depths:
        parts[BELIEFS] = np.sort(np.concatenate(beliefs))
    return parts


def _cells(family: dict[str | None, Run], modes: Sequence[str | None], rows: Rows) -> list[Cell]:
    measures = {mode: Measure.of(run, rows) for mode, run in family.items()}
    gain = None
    if "deliberate" in measures and "intuitive" in measures:
        gain = measures["deliberate"].minus(measures["intuitive"])
    shortcut = next(iter(family.values())).scorer.baselines.best(rows).accuracy
    accuracies = [measures[mode].accuracy(shortcut) if mode in measures else None for mode in modes]
    return [Number(len(rows), "count"), *accuracies, gain]
