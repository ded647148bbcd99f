"""Means over runs that differ only in their training seed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from timehc_trl.evaluation.intervals import Codes, accuracy_interval, difference_interval, seed_interval
from timehc_trl.evaluation.scores import Scores, reply_forms
from timehc_trl.report.difference_tables import GAPS, SIGNIFICANT_NOTE, correct_on, difference_number
from timehc_trl.report.forced_table import GAIN, parts_of
from timehc_trl.report.runs import Run, in_each_mode, plain_runs_for
from timehc_trl.report.summary_tables import ALL
from timehc_trl.report.table import Cell, Number, Row, Section, Table

_SEED = re.compile(r"(?:^|[-_/ ])seed[-_ ]?(\d{1,20})(?=$|[-_/ ])", re.IGNORECASE)


class _Outcomes(NamedTuple):
    """One run's result on each question of a measure: 0 or 1, or for a gap also -1."""

    values: NDArray[np.int_]
    stories: Codes
    questions: bytes


@dataclass
class _Group:
    name: str
    is_gap: bool
    is_baseline: bool
    by_seed: dict[int, _Outcomes]

    @property
    def questions(self) -> dict[int, bytes]:
        return {seed: outcomes.questions for seed, outcomes in self.by_seed.items()}


def seed_table(runs: Sequence[Run], baselines: Sequence[Run]) -> Table:
    """Runs belong together if their names differ only in a part like `seed2`, and their questions are the same."""
    measures: dict[str, dict[str, _Group]] = defaultdict(dict)
    for run in runs:
        if not (found := _SEED.search(run.name)):
            continue
        name = _without_seed(run.name)
        for measure, outcomes in _measures(run, runs):
            is_gap = bool(run.control) or measure.startswith(f"{GAIN}: ")
            group = measures[measure].setdefault(name, _Group(name, is_gap, False, {}))
            group.by_seed[int(found[1])] = outcomes
            group.is_baseline |= run in baselines
    sections = []
    for measure, groups in measures.items():
        pooled = [each for each in groups.values() if len(each.by_seed) > 1 and len(set(each.questions.values())) == 1]
        if pooled:
            sections.append(Section(measure, [_row(group, pooled) for group in pooled]))
    note = (
        "The 95% intervals allow for both the training seeds and the choice of questions. A difference is taken seed by"
        f" seed. {SIGNIFICANT_NOTE}"
    )
    return Table("seeds", "Means over seeds", "Runs", ["n", "Each seed", "Mean", "Minus", "Difference"], sections, note)


def depth_mode_table(runs: Sequence[Run]) -> Table:
    """How each depth was answered. Runs that `seed_table` would pool are averaged."""
    groups: dict[tuple[str, bytes], list[Run]] = defaultdict(list)
    for run in (run for run in runs if len(run.scorer.depths) > 1):
        groups[_without_seed(run.name), run.scorer.items.tobytes()].append(run)
    forms = reply_forms(form for run in runs for form in run.scorer.summary["overall"]["modes"])

    def cells(seeds: list[Scores]) -> list[Cell]:
        pairs = [each["pairs"]["accuracy"] for each in seeds if "pairs" in each]
        tokens = [each["mean_tokens"] for each in seeds if each["mean_tokens"] is not None]
        return [
            Number(fmean(each["accuracy"] for each in seeds)),
            Number(fmean(pairs)) if pairs else None,
            *(Number(fmean(each["modes"].get(form, 0) for each in seeds)) for form in forms),
            Number(fmean(tokens), "mean") if tokens else None,
        ]

    sections = [
        Section(
            f"{name}, mean of {len(group)} seeds" if len(group) > 1 else group[0].name,
            [
                Row(f"Depth {depth}", cells([run.scorer.summary["by_depth"][str(depth)] for run in group]))
                for depth in group[0].scorer.depths
            ],
        )
        for (name, _), group in groups.items()
    ]
    columns = ["Accuracy", "Pairs right", *(form.capitalize() for form in forms), "Mean tokens"]
    return Table("depth_modes", "Modes and tokens by depth", "Depth", columns, sections, "Percent, but for the tokens.")


def _without_seed(name: str) -> str:
    return _SEED.sub("", name, count=1).strip("-_/ ") or "All runs"


def _measures(run: Run, runs: Sequence[Run]) -> Iterator[tuple[str, _Outcomes]]:
    scorer, values, prefix = run.scorer, run.scorer.correct, ""
    if run.control:
        if len(plain := plain_runs_for(run, runs)) != 1:
            return
        values, prefix = correct_on(plain[0], run) - values, f"{GAPS.get(run.control, 'Gap')}: "
    measured = {prefix: values}
    if run.mode == "deliberate" and not run.control and (at_once := in_each_mode(run, runs).get("intuitive")):
        measured[f"{GAIN}: "] = values - at_once.scorer.correct
    parts = {part: rows for part, rows in parts_of(scorer).items() if not run.control or part in (*scorer.sources, ALL)}
    for prefix, values in measured.items():
        for part, rows in parts.items():
            yield prefix + part, _Outcomes(values[rows], scorer.stories[rows], scorer.items[rows].tobytes())
    both_right, stories = scorer.pair_outcomes(scorer.all_rows)
    if len(both_right) and not run.control:
        yield "Order pairs", _Outcomes(both_right, stories, scorer.items.tobytes())


def _row(group: _Group, groups: Sequence[_Group]) -> Row:
    seeds = [group.by_seed[seed] for seed in sorted(group.by_seed)]
    mean = _mean(seeds, group.is_gap)
    each = ", ".join(Number(float(outcomes.values.mean()), mean.unit).text for outcomes in seeds)
    cells: list[Cell] = [Number(len(seeds[0].values), "count"), each, mean, None, None]
    comparable = [other for other in groups if other.questions == group.questions]
    baseline = next((other for other in comparable if other.is_baseline), comparable[0])
    if baseline is not group and not group.is_gap:
        changes = [
            own._replace(values=own.values - baseline.by_seed[seed].values) for seed, own in group.by_seed.items()
        ]
        cells[-2:] = baseline.name, _mean(changes, paired=True)
    return Row(group.name, cells)


def _mean(seeds: Sequence[_Outcomes], paired: bool) -> Number:
    values, n = [float(outcomes.values.mean()) for outcomes in seeds], len(seeds[0].values)
    interval_of = difference_interval if paired else accuracy_interval
    interval = seed_interval(
        values, [interval_of(each.values, each.stories) for each in seeds], -1.0 if paired else 0.0
    )
    return difference_number(fmean(values), interval, n) if paired else Number(fmean(values), "share", interval, n)
