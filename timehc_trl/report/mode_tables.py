"""How replies were written: the share of each mode, by data set and by depth."""

from collections.abc import Sequence
from statistics import fmean

from timehc_trl.evaluation.scores import Scores, reply_forms
from timehc_trl.report.marks import NOT_FINAL
from timehc_trl.report.matching import Arm
from timehc_trl.report.runs import Run
from timehc_trl.report.summary_tables import ALL
from timehc_trl.report.table import Cell, Number, Row, Section, Table


def forms_of(runs: Sequence[Run]) -> list[str]:
    return reply_forms(form for run in runs for form in run.scorer.summary["overall"]["modes"])


def mode_table(runs: Sequence[Run]) -> Table:
    forms, sections = forms_of(runs), []
    for run in runs:
        rows = [Row(name, _shares([scores], forms)) for name, scores in run.by_data_set.items()]
        if len(rows) > 1:
            rows.append(Row(ALL, _shares([run.scorer.summary["overall"]], forms), "total"))
        sections.append(Section(run.name, rows))
    note = "Percent of replies. A malformed reply follows none of the formats, but may still be correct."
    title = "Modes by data set (as in the paper's Figure 4)"
    return Table("modes", title, "Data set", [form.capitalize() for form in forms], sections, note)


def depth_mode_table(runs: Sequence[Run], arms: Sequence[Arm]) -> Table:
    """How each depth was answered. The seeds of an arm are averaged."""
    forms = forms_of(runs)
    groups: dict[str, list[Run]] = {}
    for run in (run for run in runs if len(run.scorer.depths) > 1):
        arm = next((arm for arm in arms if run in arm.runs), None)
        groups |= {f"{arm.name}, mean of {len(arm.runs)} seeds": arm.runs} if arm else {run.name: [run]}
    sections = [
        Section(
            title,
            [
                Row(
                    f"Depth {depth}", _depth_cells([run.scorer.summary["by_depth"][str(depth)] for run in group], forms)
                )
                for depth in group[0].scorer.depths
            ],
        )
        for title, group in groups.items()
    ]
    columns = ["Accuracy", "Pairs right", *(form.capitalize() for form in forms), "Mean tokens"]
    note = "Percent, but for the tokens. Each depth pools the sources that have it."
    return Table("depth_modes", "Modes and tokens by depth", "Depth", columns, sections, note)


def _depth_cells(seeds: Sequence[Scores], forms: Sequence[str]) -> list[Cell]:
    is_final = all(scores["final"] for scores in seeds)
    pairs = [scores["pairs"]["accuracy"] for scores in seeds if "pairs" in scores]
    tokens = [scores["mean_tokens"] for scores in seeds if scores["mean_tokens"] is not None]
    return [
        Number(fmean(scores["accuracy"] for scores in seeds)) if is_final else NOT_FINAL,
        Number(fmean(pairs)) if pairs and is_final else None,
        *_shares(seeds, forms),
        Number(fmean(tokens), "mean") if tokens else None,
    ]


def _shares(seeds: Sequence[Scores], forms: Sequence[str]) -> list[Cell]:
    return [Number(fmean(scores["modes"].get(form, 0) for scores in seeds)) for form in forms]
