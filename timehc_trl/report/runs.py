"""The runs of a report: finding them, naming them, and telling which belongs with which."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import SETTINGS_FILE, Prediction, RunSettings, read_predictions, read_settings
from timehc_trl.evaluation.run_folder import Evaluation
from timehc_trl.evaluation.scores import Scorer
from timehc_trl.report.folders import Folder, named_runs
from timehc_trl.store.terminal import one_line

Source = Folder | Evaluation | Sequence[Prediction]
Sources = Folder | Iterable[Folder | tuple[str, Source]] | Mapping[str, Source]

_SAME_MODEL_AND_PROMPT = ("model_revision", "extra_body", "paradigm", "system_prompt", "parsed_as")
_SAME_DECODING = ("votes", "waits", "temperature", "top_p", "top_k", "max_new_tokens")
_TIE_BREAKERS = ("model_name_or_path", "dataset_name", "limit", "backend", "dtype", "seed", *_SAME_DECODING)


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    scorer: Scorer
    settings: RunSettings | None
    """None for bare predictions."""
    finished: int
    """How many predictions it had before any were set aside."""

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


def load_runs(sources: Sources) -> list[Run]:
    """Read runs in the order given. A folder that is not itself a run stands for every run under it."""
    named: dict[str, Source] = named_runs(sources, is_evaluation, "output of `timehc eval`")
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


def plain_runs_for(run: Run, runs: Sequence[Run]) -> list[Run]:
    """The runs that best match `run` without its control or, if it has none, without its votes and waits.

    They have the same weights and prompt, and answered all of its questions. More than one is a tie.
    """
    if not (wanted := run.settings):
        return []
    required = ("mode", *_SAME_MODEL_AND_PROMPT, *(_SAME_DECODING if run.control else ()))
    distances = {
        other: sum(getattr(other.settings, name) != getattr(wanted, name) for name in _TIE_BREAKERS)
        for other in runs
        if other.settings
        and not other.control
        and (run.control or not other.scaling)
        and _weights(other.settings) == _weights(wanted)
        and all(getattr(other.settings, name) == getattr(wanted, name) for name in required)
        and np.isin(run.scorer.items, other.scorer.items).all()
    }
    return [other for other, distance in distances.items() if distance == min(distances.values())]


def in_each_mode(run: Run, runs: Sequence[Run]) -> dict[str | None, Run]:
    """`run` and those that differ from it only in the mode that replies were started in. None is the model's choice."""
    same = ("control", *_SAME_MODEL_AND_PROMPT, *_SAME_DECODING)
    return {
        other.mode: other
        for other in (*reversed(runs), run)
        if other.settings
        and run.settings
        and _weights(other.settings) == _weights(run.settings)
        and all(getattr(other.settings, name) == getattr(run.settings, name) for name in same)
        and np.array_equal(other.scorer.items, run.scorer.items)
    }


def choose_comparisons(
    runs: Sequence[Run], baselines: Sequence[str], focus: str | None
) -> tuple[list[Run], Run | None]:
    """The runs to subtract, and the run that the paper's Δ rows subtract them from."""
    uncontrolled = [run for run in runs if not run.control]
    chosen = [_named(name, uncontrolled, "baseline") for name in dict.fromkeys(baselines)]
    focused = _named(focus, uncontrolled, "focus") if focus is not None else None
    if focused in chosen:
        raise InputError(f"run {focus!r} cannot be both the focus and a baseline")
    # Unscaled runs in which the model chose its mode come first, as the paper's Δ rows are between those.
    others = sorted((run for run in uncontrolled if run is not focused), key=_is_steered)
    if not chosen and others:
        chosen = [next((run for run in others if "backbone" in run.name.casefold()), others[0])]
    rest = [run for run in others if run not in chosen]
    if not focused and rest:
        focused = max(reversed(rest), key=lambda run: (not _is_steered(run), "timehc" in run.name.casefold()))
    if not baselines:
        system2 = [run for run in rest if run.settings and run.settings.paradigm == "system2" and not run.scaling]
        chosen += [run for run in system2 if run is not focused][:1]
    return chosen, focused


def _is_steered(run: Run) -> bool:
    return bool(run.scaling or run.mode)


def _named(name: str, runs: Sequence[Run], role: str) -> Run:
    for run in runs:
        if run.name == one_line(name):
            return run
    known = ", ".join(repr(run.name) for run in runs) or "none"
    raise InputError(f"the {role} is {name!r}; it must name a run that is not a control: {known}")


def _weights(settings: RunSettings) -> object:
    return settings.model_fingerprint or (settings.model_name_or_path, settings.base_url)


def _read(name: str, source: Source) -> Run:
    settings: RunSettings | None
    if isinstance(source, str | PathLike):
        settings, predictions = read_settings(Path(source)), read_predictions(Path(source))
    elif isinstance(source, Sequence):
        settings, predictions = None, list(cast(Sequence[Prediction], source))
    else:
        settings, predictions = source.settings, list(source.predictions)
    if len({prediction.id for prediction in predictions}) < len(predictions):
        raise InputError(f"run {name!r} has two predictions with one id")
    return Run(name, Scorer(predictions), settings, len(predictions))
