"""The evaluations of a report, all scored by today's judge."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from timehc_trl.data.sources import display_name
from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import SETTINGS_FILE, Prediction, RunSettings, read_predictions, read_settings
from timehc_trl.evaluation.rescoring import judged_again
from timehc_trl.evaluation.run_folder import Evaluation
from timehc_trl.evaluation.scores import Scorer, Scores
from timehc_trl.report.folders import Folder, named_runs, natural_order

Source = Folder | Evaluation | Sequence[Prediction]
Sources = Folder | Iterable[Folder | tuple[str, Source]] | Mapping[str, Source]


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    scorer: Scorer
    settings: RunSettings | None
    """None for bare predictions."""
    finished: int
    """How many predictions it had before any were set aside."""
    stored_judge: int | None = None
    """The version of the judge that its stored verdicts came from. None is unknown."""
    changed_verdicts: int = 0
    """How many of those today's judge overturned."""

    @property
    def control(self) -> str | None:
        return self.settings.control if self.settings else None

    @property
    def mode(self) -> str | None:
        """The mode that its replies were started in."""
        return self.settings.mode if self.settings else None

    @property
    def scaling(self) -> str:
        """The test-time scaling that it used, in words, or ""."""
        first = self.scorer.predictions[0]
        if first.votes:
            return f"majority voting, N = {len(first.votes)}"
        return f"budget forcing, M = {len(first.waits) - 1}" if first.waits else ""

    @property
    def is_steered(self) -> bool:
        """Whether it voted, was made to wait, or was started in a mode."""
        return bool(self.scaling or self.mode)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return self.settings.provenance() if self.settings else {}

    @cached_property
    def by_source_and_depth(self) -> dict[str, dict[int, Scores]]:
        """For the sources that have several depths."""
        scorer, found = self.scorer, {}
        for source in sorted(scorer.sources, key=natural_order):
            parts = {depth: rows for depth in scorer.depths if len(rows := scorer.rows_of(source, depth=depth))}
            if len(parts) > 1:
                found[source] = {depth: scorer.scores(rows) for depth, rows in parts.items()}
        return found

    @property
    def by_data_set(self) -> dict[str, Scores]:
        """By source, with Hi-ToM's depths apart as in the paper."""
        by_source = self.scorer.summary["by_source"]
        data_sets: dict[str, Scores] = {}
        for source in sorted(by_source, key=natural_order):
            if source == "hitom" and (depths := self.by_source_and_depth.get(source)):
                data_sets |= {f"{display_name(source)}, depth {depth}": scores for depth, scores in depths.items()}
            else:
                data_sets[display_name(source)] = by_source[source]
        return data_sets


def load_runs(sources: Sources) -> list[Run]:
    """Read runs in the order given. A folder that is not itself a run stands for every run under it."""
    named: dict[str, Path | Evaluation | Sequence[Prediction]]
    named = named_runs(sources, is_evaluation, "output of `timehc eval`")
    return [_read(name, source) for name, source in named.items()]


def is_evaluation(folder: Path) -> bool:
    return (folder / SETTINGS_FILE).exists()


def on_common_items(runs: Sequence[Run]) -> list[Run]:
    """Keep, of each source, the questions that every run of that source answered.

    A control does not narrow the others, since it rightly lacks the stories that cannot be shuffled.
    """
    common: dict[str, np.ndarray] = {}
    for run in (run for run in runs if not run.control):
        for source, rows in run.scorer.sources.items():
            common[source] = np.intersect1d(common.get(source, run.scorer.items[rows]), run.scorer.items[rows])
    narrowed = []
    for run in runs:
        kept = [
            run.scorer.predictions[row]
            for source, rows in run.scorer.sources.items()
            for row in (rows[np.isin(run.scorer.items[rows], common[source])] if source in common else rows)
        ]
        if not kept:
            raise InputError(f"run {run.name!r} has no question that all the other runs answered")
        narrowed.append(replace(run, scorer=Scorer(kept)) if len(kept) < len(run.scorer.predictions) else run)
    return narrowed


def _read(name: str, source: Path | Evaluation | Sequence[Prediction]) -> Run:
    if isinstance(source, Sequence):
        if len({prediction.id for prediction in source}) < len(source):
            raise InputError(f"run {name!r} has two predictions with one id")
        return Run(name, Scorer(source), None, len(source))
    if isinstance(source, Path):
        stored_settings, stored = read_settings(source), read_predictions(source)
    else:
        stored_settings, stored = source.settings, source.predictions
    settings, predictions = judged_again(stored_settings, stored)
    changed = sum(old.correct != new.correct for old, new in zip(stored, predictions, strict=True))
    return Run(name, Scorer(predictions), settings, len(predictions), stored_settings.judge_version, changed)
