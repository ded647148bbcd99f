"""The curves of the training page: one small plot for each thing that is worth watching."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from timehc_trl.report.drawing import COLOURS, GREY, Plot, short_label, styled
from timehc_trl.report.training_runs import Point, TrainingRun

MOST_POINTS = 120
_WITH_A_TWIN = "temporal/ordered_accuracy"
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)))


class Panel(NamedTuple):
    key: str
    title: str
    caption: str
    metrics: dict[str, str]
    """Each line's label, by its metric. A `*` in the metric stands for a name, which becomes the label."""
    is_share: bool = False


PANELS = (
    Panel("reward", "Reward", "The mean of a reply's rewards, added up with their weights.", {"reward": ""}),
    Panel("loss", "Loss", "The loss on the taught replies.", {"loss": "training", "eval_loss": "validation"}),
    Panel(
        "accuracy",
        "Accuracy on stories and twins",
        "A twin is the same story with its events shuffled. A model that uses the order does worse on twins.",
        {"accuracy": "stories", "temporal/twin_accuracy": "twins", _WITH_A_TWIN: "stories with a twin"},
        is_share=True,
    ),
    Panel(
        "validation",
        "Validation accuracy",
        "Greedy replies to questions that training never sees. A star marks the best step.",
        {"eval_accuracy": "all", "eval_accuracy/*": ""},
        is_share=True,
    ),
    Panel(
        "tokens_right",
        "Tokens right",
        "How often the likeliest next token is the taught one.",
        {"mean_token_accuracy": "training", "eval_mean_token_accuracy": "validation"},
        is_share=True,
    ),
    Panel("modes", "Modes", "The share of replies in each way of thinking.", {"modes/*/share": ""}, is_share=True),
    Panel(
        "length",
        "Reply length",
        "The mean, in tokens.",
        {"modes/*/mean_length": "", "completions/mean_length": "all"},
    ),
    Panel("kl", "KL", "How far the model has moved from its reference, per token.", {"kl": ""}),
    Panel(
        "no_signal",
        "Groups without a signal",
        "In such a group every reply got the same reward, so it teaches nothing.",
        {"frac_reward_zero_std": ""},
        is_share=True,
    ),
    Panel(
        "format",
        "Format",
        "Replies that have the tags which the prompt asks for, and replies that ran out of tokens.",
        {"format_rate": "well formed", "completions/clipped_ratio": "cut off"},
        is_share=True,
    ),
    Panel("rewards", "Each reward", "The mean of each reward function, before its weight.", {"rewards/*/mean": ""}),
    Panel("entropy", "Entropy", "Per token. Near zero, the model always writes the same reply.", {"entropy": ""}),
    Panel("grad_norm", "Gradient norm", "Before clipping.", {"grad_norm": ""}),
    Panel("learning_rate", "Learning rate", "As the schedule set it.", {"learning_rate": ""}),
)


def draw_curves(runs: Sequence[TrainingRun]) -> list[Plot]:
    """The panels for which some run logged a metric."""
    with styled():
        return [plot for panel in PANELS if (plot := _draw(panel, runs))]


def run_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def binned(points: Sequence[Point]) -> tuple[np.ndarray, ...]:
    """The mean step, and the mean, least and greatest value, of at most `MOST_POINTS` runs of neighbouring points."""
    steps, values = np.array(points, dtype=float).T
    starts = np.arange(0, len(points), -(-len(points) // MOST_POINTS))
    counts = np.diff(starts, append=len(points))
    means = (np.add.reduceat(column, starts) / counts for column in (steps, values))
    return *means, np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)


def _draw(panel: Panel, runs: Sequence[TrainingRun]) -> Plot | None:
    lines = {run: dict(_lines(panel, run, alone=len(runs) == 1)) for run in runs}
    if not (labels := list(dict.fromkeys(label for own in lines.values() for label in own.values()))):
        return None
    figure = Figure((3.3, 2.3), layout="constrained")
    axes = figure.subplots()
    # Alone, a run's lines differ in colour. Overlaid, the colour is the run's and the lines differ in their dashes.
    looks = [(GREY, dashes) for dashes in _DASHES] if len(runs) > 1 else [(colour, "-") for colour in COLOURS]
    look_of: dict[str, tuple[str, Any]] = dict(zip(labels, cycle(looks)))
    for index, run in enumerate(runs):
        for metric, label in lines[run].items():
            colour, dashes = look_of[label]
            colour = run_colour(index) if len(runs) > 1 else colour
            steps, means, least, greatest = binned(run.curves[metric])
            marker = "." if len(steps) <= 25 else ""
            axes.plot(steps, means, color=colour, linestyle=dashes, linewidth=1.3, marker=marker, clip_on=False)
            if len(runs) == len(labels) == 1:
                axes.fill_between(steps, least, greatest, color=colour, alpha=0.15, linewidth=0)
            if metric == run.validation_metric and (best := run.best):
                axes.plot(*best, "*", color=colour, markersize=13, markeredgecolor="white", clip_on=False, zorder=3)
    _label_axes(axes, panel, max(run.step for run in runs))
    if len(labels) > 1:
        handles = [Line2D([], [], color=colour, linestyle=dashes) for colour, dashes in look_of.values()]
        names = [short_label(label) for label in labels]
        columns = max(1, 48 // (5 + max(map(len, names))))
        spacing: dict[str, Any] = {"columnspacing": 0.8, "handlelength": 1.5, "handletextpad": 0.4}
        figure.legend(handles, names, loc="outside upper left", ncols=columns, frameon=False, **spacing)
    if panel.key == "accuracy" and "twins" not in labels:
        return Plot(panel.key, "Accuracy", "The share of the sampled replies that are right.", figure)
    return Plot(panel.key, panel.title, panel.caption, figure)


def _lines(panel: Panel, run: TrainingRun, alone: bool) -> Iterator[tuple[str, str]]:
    """Each of the panel's metrics that the run logged, with its label."""
    if panel.key == "loss" and "reward" in run.curves:
        return  # GRPO's loss is about zero however the run goes.
    has_whole = any("*" not in pattern for pattern in panel.metrics)
    for pattern, label in panel.metrics.items():
        matches = [metric for metric in run.curves if fnmatchcase(metric, pattern)]
        if pattern == _WITH_A_TWIN and _is_same(run, pattern, "accuracy"):
            continue
        if "*" not in pattern:
            yield from ((metric, label) for metric in matches)
        # Parts beside their whole would crowd an overlay, and a single part is its whole.
        elif not has_whole or (alone and 1 < len(matches) < len(COLOURS)):
            prefix, suffix = pattern.split("*")
            yield from ((metric, metric.removeprefix(prefix).removesuffix(suffix)) for metric in matches)


def _is_same(run: TrainingRun, *metrics: str) -> bool:
    first, second = (np.array(run.curves.get(metric, ())) for metric in metrics)
    return first.shape == second.shape and np.allclose(first, second)


def _label_axes(axes: Axes, panel: Panel, last_step: int) -> None:
    axes.set(xlabel="step", xlim=(0, max(last_step, 1)))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="y")
    if panel.is_share:
        axes.set(ylim=(0, 1), yticks=[0, 0.25, 0.5, 0.75, 1])
        axes.yaxis.set_major_formatter(PercentFormatter(1))
