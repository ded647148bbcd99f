"""The plots of an evaluation report."""

from collections.abc import Sequence
from itertools import cycle, product
from math import ceil
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter, StrMethodFormatter

from timehc_trl.data.sources import display_name
from timehc_trl.evaluation.scores import Scores, reply_forms
from timehc_trl.report.drawing import COLOURS, GREY, Plot, short_label, styled
from timehc_trl.report.runs import Run

_MOST_PANELS = 12
_WIDTH = 11.0
_MARKERS = "osD^vP"
_MODE_COLOURS, _MALFORMED_COLOUR = ("#f0b840", "#3fb39a", "#2d5fa6", "#cc79a7", "#d55e00", "#5b3f9e"), "#c9ccd2"
_SHORTCUT_FILL = "#e2e5ea"


def draw_plots(runs: Sequence[Run]) -> list[Plot]:
    """Those that these runs have the data for. Only the first shows controls."""
    plain = [run for run in runs if not run.control] or list(runs)
    styles = {
        run: {"color": COLOURS[at % len(COLOURS)], "marker": _MARKERS[at % len(_MARKERS)], "markersize": 5}
        for at, run in enumerate(runs)
    }
    with styled():
        plots = [_accuracy(runs, styles), _depth(plain, styles), _modes(plain), _tokens(plain, styles)]
    return [plot for plot in plots if plot]


Styles = dict[Run, dict[str, Any]]


def _accuracy(runs: Sequence[Run], styles: Styles) -> Plot:
    sources, left_out = _largest(_sources(runs))
    figure, panels = _panels(list(map(display_name, sources)), 0.6 + 0.26 * len(runs))
    for source, axes in zip(sources, panels, strict=True):
        for height, run in enumerate(runs):
            if not (scores := run.scorer.summary["by_source"].get(source)):
                continue
            axes.barh(height, scores["shortcut"]["accuracy"], 0.8, color=_SHORTCUT_FILL)
            if scores["chance"] is not None:
                axes.plot([scores["chance"]] * 2, [height - 0.4, height + 0.4], color=GREY, linewidth=1)
            hollow: dict[str, Any] = {"markerfacecolor": "white"} if run.control else {}
            axes.errorbar(scores["accuracy"], height, xerr=_margins([scores]), clip_on=False, **styles[run], **hollow)
        _percent_bars(axes, [run.name for run in runs])
    chance = Line2D([], [], color=GREY, marker="|", markersize=10, linestyle="")
    _legend(figure, [Patch(color=_SHORTCUT_FILL), chance], ["best shortcut", "chance"])
    caption = "Accuracy with its 95% interval. Inside the grey bar, a rule that ignores the story's logic does as well."
    return Plot("accuracy", "Accuracy against shortcuts", caption + left_out, figure)


def _depth(runs: Sequence[Run], styles: Styles) -> Plot | None:
    curves: dict[str, dict[Run, dict[int, Scores]]] = {}
    for run in runs:
        for source, depth in product(run.scorer.sources, run.scorer.depths):
            if len(rows := run.scorer.rows_of(source, depth=depth)):
                curves.setdefault(source, {}).setdefault(run, {})[depth] = run.scorer.scores(rows)
    sizes = _sources(runs)
    sources, left_out = _largest({each: sizes[each] for each in curves if max(map(len, curves[each].values())) > 1})
    if not sources:
        return None
    figure, panels = _panels(list(map(display_name, sources)), 2.7)
    for source, axes in zip(sources, panels, strict=True):
        for at, (run, by_depth) in enumerate(curves[source].items()):
            depths, scores = np.array(list(by_depth)), list(by_depth.values())
            shortcuts = [each["shortcut"]["accuracy"] for each in scores]
            axes.plot(depths, shortcuts, color=GREY, linestyle="--", linewidth=1)
            nudge = 0.3 * ((at + 0.5) / len(curves[source]) - 0.5)
            accuracies = [each["accuracy"] for each in scores]
            axes.errorbar(depths + nudge, accuracies, _margins(scores), elinewidth=0.7, clip_on=False, **styles[run])
        axes.set_xticks(sorted({depth for by_depth in curves[source].values() for depth in by_depth}))
        _percent_heights(axes, "depth")
    shown = [run for run in runs if any(run in curves[source] for source in sources)]
    handles = [*(Line2D([], [], **styles[run]) for run in shown), Line2D([], [], color=GREY, linestyle="--")]
    _legend(figure, handles, [*(run.name for run in shown), "best shortcut"])
    caption = "Depth is how many minds a question nests, as in the paper's Figure 3. Bars are 95% intervals."
    return Plot("depth", "Accuracy by depth", caption + left_out, figure)


def _modes(runs: Sequence[Run]) -> Plot:
    sources, left_out = _largest(_sources(runs))
    *modes, malformed = reply_forms(form for run in runs for form in run.scorer.summary["overall"]["modes"])
    colours = dict(zip(modes, cycle(_MODE_COLOURS))) | {malformed: _MALFORMED_COLOUR}
    figure, panels = _panels([run.name for run in runs], 0.6 + 0.24 * len(sources))
    for run, axes in zip(runs, panels, strict=True):
        by_source, start = run.scorer.summary["by_source"], np.zeros(len(sources))
        for form, colour in colours.items():
            shares = [by_source[source]["modes"].get(form, 0) if source in by_source else 0 for source in sources]
            axes.barh(range(len(sources)), shares, 0.75, left=start, color=colour)
            start += shares
        _percent_bars(axes, list(map(display_name, sources)))
    _legend(figure, [Patch(color=colour) for colour in colours.values()], list(colours))
    return Plot("modes", "Reply modes by source", "The share of replies in each format." + left_out, figure)


def _tokens(runs: Sequence[Run], styles: Styles) -> Plot | None:
    counted = [run for run in runs if run.scorer.summary["overall"]["mean_tokens"]]
    sources, left_out = _largest(_sources(counted))
    if not sources:
        return None
    figure, panels = _panels(list(map(display_name, sources)), 2.4)
    drawn = []
    for source, axes in zip(sources, panels, strict=True):
        for run in counted:
            scores = run.scorer.summary["by_source"].get(source)
            if not scores or not scores["mean_tokens"]:
                continue
            curve = [each for each in scores.get("vote_curve") or scores.get("wait_curve") or [] if each["mean_tokens"]]
            tokens, accuracies = ([each[name] for each in curve] for name in ("mean_tokens", "accuracy"))
            axes.plot(tokens, accuracies, ".-", color=styles[run]["color"], linewidth=1, markersize=4)
            point = scores["mean_tokens"], scores["accuracy"]
            axes.errorbar(*point, _margins([scores]), elinewidth=0.7, clip_on=False, **styles[run])
            drawn += [*tokens, scores["mean_tokens"]]
    for axes in panels:
        axes.set(xscale="log", xlim=(min(drawn) / 1.8, max(drawn) * 1.8))
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if max(drawn) > 300 * min(drawn) else (1, 3)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        _percent_heights(axes, "mean tokens")
    _legend(figure, [Line2D([], [], linestyle="", **styles[run]) for run in counted], [run.name for run in counted])
    caption = "What each run's accuracy costs. A line follows one run as votes or waits are added."
    return Plot("tokens", "Accuracy against tokens", caption + left_out, figure)


def _sources(runs: Sequence[Run]) -> dict[str, int]:
    return {source: len(rows) for run in runs for source, rows in run.scorer.sources.items()}


def _largest(sizes: dict[str, int]) -> tuple[list[str], str]:
    """The sources that get a panel, and a sentence on any that do not."""
    sources = sorted(sorted(sizes, key=lambda source: -sizes[source])[:_MOST_PANELS])
    return sources, f" The {len(sources)} largest of {len(sizes)} sources are shown." * (len(sources) < len(sizes))


def _panels(titles: Sequence[str], panel_height: float) -> tuple[Figure, list[Axes]]:
    rows = ceil(len(titles) / 4)
    columns = ceil(len(titles) / rows)
    figure = Figure((min(_WIDTH, 3.5 + 3 * columns), 0.5 + rows * panel_height), layout="constrained")
    spacing = {"hspace": 0.08, "wspace": 0.06}
    panels = list(figure.subplots(rows, columns, squeeze=False, sharey=True, gridspec_kw=spacing).flat)
    for spare in panels[len(titles) :]:
        spare.remove()
    for title, axes in zip(titles, panels, strict=False):
        axes.set_title(short_label(title))
    return figure, panels[: len(titles)]


def _percent_bars(axes: Axes, names: Sequence[str]) -> None:
    axes.set(xlim=(0, 1), xticks=[0, 0.25, 0.5, 0.75, 1], ylim=(len(names) - 0.4, -0.6))
    axes.set_yticks(range(len(names)), [short_label(name) for name in names])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", length=0, pad=6)
    axes.grid(axis="x")


def _percent_heights(axes: Axes, xlabel: str) -> None:
    axes.set(ylim=(0, 1), yticks=[0, 0.25, 0.5, 0.75, 1], xlabel=xlabel)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")


def _legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    labels = [short_label(name) for name in names]
    columns = max(1, int(figure.get_figwidth() / (0.7 + 0.08 * max(map(len, labels)))))
    figure.set_figheight(figure.get_figheight() + 0.2 * (ceil(len(labels) / columns) - 1))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def _margins(scores: Sequence[Scores]) -> np.ndarray:
    return np.abs([np.subtract(each["interval"], each["accuracy"]) for each in scores]).T
