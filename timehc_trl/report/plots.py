"""The plots of an evaluation report."""

from collections.abc import Sequence
from itertools import cycle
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
from timehc_trl.evaluation.scores import Scores
from timehc_trl.report.drawing import COLOURS, GREY, Plot, short_label, styled
from timehc_trl.report.folders import natural_order
from timehc_trl.report.marks import NOT_FINAL
from timehc_trl.report.mode_tables import forms_of
from timehc_trl.report.published import published_section
from timehc_trl.report.runs import Run
from timehc_trl.report.table import Number

_MOST_PANELS = 12
_WIDTH = 11.0
_MARKERS = "osD^vP"
_MODE_COLOURS, _MALFORMED_COLOUR = ("#f0b840", "#3fb39a", "#2d5fa6", "#cc79a7", "#d55e00", "#5b3f9e"), "#c9ccd2"
_SHORTCUT_FILL, _PUBLISHED_FILL = "#e2e5ea", "#b9a6d9"
_DEEP = (3, 4)
_IN_FIGURE_3 = ("Direct SFT", "Long-thought SFT", "TimeHC-RL")


def draw_plots(runs: Sequence[Run], published: bool = False) -> list[Plot]:
    """Those that these runs have the data for. Only the first shows controls."""
    plain = [run for run in runs if not run.control] or list(runs)
    styles = {
        run: {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)], "markersize": 5}
        for index, run in enumerate(runs)
    }
    with styled():
        plots = [
            _accuracy(runs, styles),
            _depth(plain, styles),
            _deep_hitom(plain, published),
            _modes(plain),
            _tokens(plain, styles),
        ]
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
            if not scores["final"]:
                axes.plot(
                    [scores["accuracy"], scores["accuracy_at_most"]], [height] * 2, ":", color=styles[run]["color"]
                )
                continue
            hollow: dict[str, Any] = {"markerfacecolor": "white"} if run.control else {}
            axes.errorbar(scores["accuracy"], height, xerr=_margins([scores]), clip_on=False, **styles[run], **hollow)
        _percent_bars(axes, [run.name for run in runs])
    chance = Line2D([], [], color=GREY, marker="|", markersize=10, linestyle="")
    _legend(figure, [Patch(color=_SHORTCUT_FILL), chance], ["best shortcut", "chance"])
    caption = "Accuracy with its 95% interval. Inside the grey bar, a rule that ignores the story's logic does as well."
    if not all(scores["final"] for run in runs for scores in run.scorer.summary["by_source"].values()):
        caption += " A dotted line is the range of a score that is not final, since many replies were cut off."
    return Plot("accuracy", "Accuracy against shortcuts", caption + left_out, figure)


def _depth(runs: Sequence[Run], styles: Styles) -> Plot | None:
    curves: dict[str, dict[Run, dict[int, Scores]]] = {}
    for run in runs:
        for source, by_depth in run.by_source_and_depth.items():
            if final := {depth: scores for depth, scores in by_depth.items() if scores["final"]}:
                curves.setdefault(source, {})[run] = final
    sources, left_out = _largest({source: size for source, size in _sources(runs).items() if source in curves})
    if not sources:
        return None
    figure, panels = _panels(list(map(display_name, sources)), 2.7)
    for source, axes in zip(sources, panels, strict=True):
        for index, (run, by_depth) in enumerate(curves[source].items()):
            depths, scores = np.array(list(by_depth)), list(by_depth.values())
            shortcuts = [point["shortcut"]["accuracy"] for point in scores]
            axes.plot(depths, shortcuts, color=GREY, linestyle="--", linewidth=1)
            nudge = 0.3 * ((index + 0.5) / len(curves[source]) - 0.5)
            accuracies = [point["accuracy"] for point in scores]
            axes.errorbar(depths + nudge, accuracies, _margins(scores), elinewidth=0.7, clip_on=False, **styles[run])
        axes.set_xticks(sorted({depth for by_depth in curves[source].values() for depth in by_depth}))
        _percent_heights(axes, "depth")
    shown = [run for run in runs if any(run in curves[source] for source in sources)]
    handles = [*(Line2D([], [], **styles[run]) for run in shown), Line2D([], [], color=GREY, linestyle="--")]
    _legend(figure, handles, [*(run.name for run in shown), "best shortcut"])
    caption = "Depth is how many minds a question nests. Bars are 95% intervals."
    return Plot("depth", "Accuracy by depth", caption + left_out, figure)


def _deep_hitom(runs: Sequence[Run], published: bool) -> Plot | None:
    by_run = {run.name: run.by_source_and_depth.get("hitom", {}) for run in runs if not run.is_steered}
    by_run = {name: scores for name, scores in by_run.items() if set(_DEEP) <= scores.keys()}
    if not by_run:
        return None
    printed = published_section(2, [f"Hi-ToM {depth}" for depth in _DEEP]).rows if published else []
    printed = [row for row in printed if row.label in _IN_FIGURE_3]
    names = [*by_run, *(f"Published: {row.label}" for row in printed)]
    figure, panels = _panels([f"Hi-ToM, depth {depth}" for depth in _DEEP], 0.7 + 0.26 * len(names))
    for column, (depth, axes) in enumerate(zip(_DEEP, panels, strict=True)):
        for height, by_depth in enumerate(by_run.values()):
            if not (scores := by_depth[depth])["final"]:
                axes.text(0.02, height, NOT_FINAL, color=GREY, va="center")
                continue
            axes.barh(height, scores["accuracy"], 0.7, color=COLOURS[5])
            axes.plot(scores["interval"], [height] * 2, color=COLOURS[0])
            axes.plot([scores["shortcut"]["accuracy"]] * 2, [height - 0.5, height + 0.5], "--", color=GREY, linewidth=1)
        for height, row in enumerate(printed, len(by_run)):
            if isinstance(cell := row.cells[column], Number):
                axes.barh(height, cell.value, 0.7, color=_PUBLISHED_FILL)
        _percent_bars(axes, names)
    legend = {"these runs": Patch(color=COLOURS[5]), "best shortcut": Line2D([], [], color=GREY, linestyle="--")}
    legend |= {"published, on other splits": Patch(color=_PUBLISHED_FILL)} if printed else {}
    _legend(figure, list(legend.values()), list(legend))
    caption = "Accuracy, with its 95% interval, on questions that are deeper than those which the paper trains on."
    return Plot("deep_hitom", "Deeper questions (the paper's Figure 3)", caption, figure)


def _modes(runs: Sequence[Run]) -> Plot:
    data_sets = {run: run.by_data_set for run in runs}
    sizes = {name: scores["n"] for own in data_sets.values() for name, scores in own.items()}
    names, left_out = _largest(sizes, 2 * _MOST_PANELS)
    *modes, malformed = forms_of(runs)
    colours = dict(zip(modes, cycle(_MODE_COLOURS))) | {malformed: _MALFORMED_COLOUR}
    figure, panels = _panels([run.name for run in runs], 0.6 + 0.24 * len(names))
    for own, axes in zip(data_sets.values(), panels, strict=True):
        start = np.zeros(len(names))
        for form, colour in colours.items():
            shares = [own[name]["modes"].get(form, 0) if name in own else 0 for name in names]
            axes.barh(range(len(names)), shares, 0.75, left=start, color=colour)
            start += shares
        _percent_bars(axes, names)
    _legend(figure, [Patch(color=colour) for colour in colours.values()], list(colours))
    title = "Reply modes (as in the paper's Figure 4)"
    return Plot("modes", title, "The share of replies in each format, by data set." + left_out, figure)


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
            if not scores or not scores["mean_tokens"] or not scores["final"]:
                continue
            curve = [
                point for point in scores.get("vote_curve") or scores.get("wait_curve") or [] if point["mean_tokens"]
            ]
            tokens, accuracies = ([point[name] for point in curve] for name in ("mean_tokens", "accuracy"))
            axes.plot(tokens, accuracies, ".-", color=styles[run]["color"], linewidth=1, markersize=4)
            axes.errorbar(
                scores["mean_tokens"],
                scores["accuracy"],
                _margins([scores]),
                elinewidth=0.7,
                clip_on=False,
                **styles[run],
            )
            drawn += [*tokens, scores["mean_tokens"]]
    if not drawn:
        return None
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


def _largest(sizes: dict[str, int], most: int = _MOST_PANELS) -> tuple[list[str], str]:
    """The sources that are drawn, and a sentence on any that are not."""
    sources = sorted(sorted(sizes, key=lambda source: -sizes[source])[:most], key=natural_order)
    return sources, f" The {most} largest of {len(sizes)} sources are shown." if len(sizes) > most else ""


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
    return np.abs([np.subtract(point["interval"], point["accuracy"]) for point in scores]).T
