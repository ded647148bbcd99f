"""What a run tells its user: figures for the log, warnings, and a sample of its replies. Nothing here trains."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import isnan
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from transformers import TrainerCallback, TrainerState

from timehc_trl.store.run_samples import SampledGroup, SampleWriter, sampled_group
from timehc_trl.store.terminal import one_line
from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.metrics import step_metrics
from timehc_trl.training.grpo.step import Step
from timehc_trl.training.grpo.watchdog import Watchdog


class Monitor(TrainerCallback):
    def __init__(self, args: TimeHCConfig, warn: Callable[[str], None], run_folder: Callable[[], Path]) -> None:
        """`run_folder` gives where the run writes, which changes when it takes the place of an older run."""
        self._args, self._warn, self._run_folder = args, warn, run_folder
        self._figures: dict[str, list[float]] = defaultdict(list)
        self._watchdog = Watchdog()
        self._samples: SampleWriter | None = None
        """Only on the main process, and while it trains."""

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            self._samples = SampleWriter(self._run_folder, state.global_step)

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self._samples = None

    def observe_step(self, step: Step, advantages: torch.Tensor, state: TrainerState) -> None:
        metrics = step_metrics(step, advantages, self._args)
        self.add(metrics.items())
        for warning in self._watchdog.check_step(step, advantages, metrics):
            self._warn(one_line(warning))
        if self._samples:
            number = state.global_step + 1
            self._samples.add_groups(number, _sampled_groups(step, advantages), is_last=number >= state.max_steps)

    def observe_validation(
        self, examples: Sequence[Example], replies: Sequence[Judgement], state: TrainerState
    ) -> None:
        for warning in self._watchdog.check_validation(examples, replies):
            self._warn(one_line(warning))
        if self._samples:
            self._samples.add_validation(state.global_step, examples, replies)

    def add(self, figures: Iterable[tuple[str, float]]) -> None:
        for name, value in figures:
            # A reward that applies to none of a step's replies has no mean.
            if not isnan(value):
                self._figures[name].append(value)

    def take_means(self) -> dict[str, float]:
        """Of the figures since the last call."""
        figures, self._figures = self._figures, defaultdict(list)
        return {name: fmean(values) for name, values in figures.items()}


def _sampled_groups(step: Step, advantages: torch.Tensor) -> Iterator[SampledGroup]:
    for index, example in enumerate(step.examples):
        rewards = {name: values[index].tolist() for name, values in step.rewards.items()}
        yield sampled_group(
            example,
            step.replies[index],
            rewards,
            advantages[index].tolist(),
            step.twins[index],
            step.twin_replies[index],
        )
