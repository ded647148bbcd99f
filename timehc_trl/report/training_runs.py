"""A training run as its folder shows it, whether it finished, stopped or is still going. No trainer is imported."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from timehc_trl.errors import InputError
from timehc_trl.store.records import open_record
from timehc_trl.store.run_record import RUN_FILE, read_record
from timehc_trl.store.run_samples import Sample, SampledGroup, read_samples
from timehc_trl.task.collapse import Collapse, find_collapse
from timehc_trl.task.example import Example

_METRICS_FILE = "timehc_metrics.jsonl"
_STATE_FILE = "trainer_state.json"
_RECENT_SAMPLES = 12


class Point(NamedTuple):
    step: int
    value: float


@dataclass(frozen=True, eq=False)
class TrainingRun:
    name: str
    record: dict[str, Any]
    """The content of timehc_run.json, or nothing."""
    log: list[dict[str, Any]]
    planned_steps: int | None
    samples: list[Sample]

    @classmethod
    def read(cls, name: str, folder: Path) -> "TrainingRun":
        newest = next(iter(_folders_with_state(folder)), folder)
        record = read_record(folder) or read_record(newest) or {}
        history, planned = [], record.get("settings", {}).get("max_steps") or 0
        if (newest / _STATE_FILE).is_file():
            with open_record(newest / _STATE_FILE) as state:
                history, planned = list(state["log_history"]), max(planned, state["max_steps"])
        # Runs from before the metrics file have only the state that was saved with their last checkpoint.
        log = _read_metrics(folder / _METRICS_FILE) if (folder / _METRICS_FILE).is_file() else history
        if not all(isinstance(row, dict) and isinstance(row.get("step"), int) for row in log):
            raise InputError(f"the log in {folder} is damaged: one of its rows has no step")
        if not log and any(folder.glob("*.safetensors")):
            raise InputError(f"{folder} holds a model, but no log of its training")
        return cls(name, record, log, planned if planned > 0 else None, read_samples(folder))

    @property
    def settings(self) -> dict[str, Any]:
        return self.record.get("settings", {})

    @property
    def step(self) -> int:
        return max((row["step"] for row in self.log), default=0)

    @property
    def is_finished(self) -> bool:
        return any("train_runtime" in row and row["step"] == self.step for row in self.log)

    @cached_property
    def curves(self) -> dict[str, list[Point]]:
        """By the metric's name in the log. Values that are not finite numbers are left out."""
        curves: dict[str, list[Point]] = {}
        for row in self.log:
            for name, value in row.items():
                if isinstance(value, int | float) and math.isfinite(value):
                    curves.setdefault(name, []).append(Point(row["step"], value))
        return curves

    @property
    def validation_metric(self) -> str | None:
        """The metric that chooses the best step: the run's own, or else accuracy, or else loss."""
        chosen = f"eval_{str(self.settings.get('metric_for_best_model')).removeprefix('eval_')}"
        return next((name for name in (chosen, "eval_accuracy", "eval_loss") if name in self.curves), None)

    @property
    def best(self) -> Point | None:
        """The best validation. Of equals it is the earliest, as for the checkpoint that transformers keeps."""
        if not (metric := self.validation_metric):
            return None
        greater_is_better = self.settings.get("greater_is_better")
        if greater_is_better is None or not metric.endswith(str(self.settings.get("metric_for_best_model"))):
            greater_is_better = not metric.endswith("loss")
        return (max if greater_is_better else min)(self.curves[metric], key=lambda point: point.value)

    def samples_of(self, kind: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.kind == kind and sample.groups]

    @cached_property
    def collapse(self) -> tuple[int, Collapse] | None:
        """With its step: of the latest validation or, if there is none, of the latest groups that were kept."""
        samples = self.samples_of("validation")[-1:] or self.samples_of("train")[-_RECENT_SAMPLES:]
        replies = [(group, reply) for sample in samples for group in sample.groups for reply in group.replies]
        found = find_collapse([_example(group) for group, _ in replies], [reply.answer for _, reply in replies])
        return (samples[-1].step, found) if found else None


def is_training_run(folder: Path) -> bool:
    return (folder / _METRICS_FILE).is_file() or (folder / RUN_FILE).is_file() or bool(_folders_with_state(folder))


def _folders_with_state(folder: Path) -> list[Path]:
    """The run's own folder and its checkpoints, newest first."""
    checkpoints = [path for path in folder.glob("checkpoint-*") if path.name.removeprefix("checkpoint-").isdecimal()]
    checkpoints.sort(key=lambda path: -int(path.name.removeprefix("checkpoint-")))
    # A checkpoint that is being written may have an empty state.
    states = (path / _STATE_FILE for path in (folder, *checkpoints))
    return [file.parent for file in states if file.is_file() and file.read_bytes().rstrip().endswith(b"}")]


def _read_metrics(file: Path) -> list[Any]:
    # What follows the last line break is a row that is still being written, or that a kill tore.
    *lines, _ = file.read_bytes().split(b"\n")
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError as error:
        raise InputError(f"{file} is damaged: one of its lines is not JSON ({error})") from error


def _example(group: SampledGroup) -> Example:
    return Example(id=group.id, story=[group.story], question=group.question, choices=group.choices, answer=group.label)
