"""The report itself: runs in, and the same tables out in every format."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.ranges import check_ranges, one_of
from timehc_trl.report import summary_tables
from timehc_trl.report.cautions import find_cautions, run_table
from timehc_trl.report.difference_tables import difference_table, gap_table
from timehc_trl.report.error_tables import Flips, column_table, find_columns, flip_table
from timehc_trl.report.example_replies import DEFAULT_REPLIES, choose_replies, reply_table
from timehc_trl.report.folders import Folder, report_paths
from timehc_trl.report.forced_table import forced_table
from timehc_trl.report.latex import to_latex
from timehc_trl.report.marks import explained
from timehc_trl.report.matching import choose_comparisons, compared_pairs, find_arms
from timehc_trl.report.mode_tables import depth_mode_table, mode_table
from timehc_trl.report.paper_tables import LAYOUTS, depth_table, paper_table
from timehc_trl.report.runs import Run, Sources, load_runs, on_common_items
from timehc_trl.report.seed_table import seed_table
from timehc_trl.report.summary import MOST_LABEL_ROWS, MOST_TYPES
from timehc_trl.report.table import Table
from timehc_trl.report.terminal import print_cautions, print_table
from timehc_trl.report.text_formats import to_csv, to_markdown
from timehc_trl.store.writing import whole_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from timehc_trl.report.drawing import Plot

FILES = {"html": "report.html", "markdown": "report.md", "csv": "report.csv", "latex": "report.tex"}
_BY_SOURCE = ("sources", "columns", "question_types", "strict")
_MAIN_TABLES = ("runs", *(layout.key for layout in LAYOUTS), *_BY_SOURCE, "differences", "controls", "pairs", "scaling")
_TERMINAL_TABLES = (*_MAIN_TABLES, "forced", "seeds", "labels", "outcomes")
TABLES = (*_TERMINAL_TABLES, "depths", "modes", "depth_modes", "tasks", "flips", "replies")
_FLIPS_BY_DEFAULT = 20

_TEXT_FORMATS = {"markdown": to_markdown, "csv": to_csv, "latex": to_latex}


@contextmanager
def collector_paused() -> Iterator[None]:
    """Predictions hold no cycles, and the search for some took a third of the time to read and score them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Report:
    """Tables and plots for one or more runs. As the last line of a notebook cell, it displays itself.

    Args:
        runs: Folders written by `timehc eval`, or a mapping from a name to a folder, a result of `evaluate_model`
            or a list of predictions.
        baselines: Names of the runs that differences subtract. By default, the run called "backbone" or else the
            first, and the System 2 run if there is one.
        focus: Name of the run that the Δ rows are about. By default, the run called "timehc" or else the last.
        published: Show the paper's figures under the paper's tables.
        common_items: Score runs only on the questions that they share.
        tables: Keys of the tables to show, from `TABLES`. By default all, but the longest stay out of the terminal.
        by: Columns of the data, such as a user's own, by whose values each run is also scored.
        replies: How many example replies to include, each with its story.
    """

    @collector_paused()
    def __init__(
        self,
        runs: Sources,
        *,
        baselines: str | Sequence[str] = (),
        focus: str | None = None,
        published: bool = False,
        common_items: bool = False,
        tables: str | Sequence[str] | None = None,
        by: str | Sequence[str] = (),
        replies: int = DEFAULT_REPLIES,
    ) -> None:
        self._wanted = _listed(tables)
        check_tables(self._wanted)
        check_ranges(replies=replies)
        loaded = load_runs(runs)
        if not (started := [run for run in loaded if run.finished]):
            raise InputError(f"there are no predictions yet in {', '.join(repr(run.name) for run in loaded)}")
        self._runs = on_common_items(started) if common_items else started
        self._baselines, self._focus = choose_comparisons(self._runs, _listed(baselines), focus)
        self._against_focus = [(self._focus, baseline) for baseline in self._baselines if self._focus]
        self._columns = find_columns(_listed(by), self._runs)
        arms = find_arms(self._runs)
        self._arms = [arm for arm in arms if not arm.problem]
        self._published, self._reply_count = published, replies
        self.summaries: dict[str, dict[str, Any]] = {run.name: run.scorer.summary for run in self._runs}
        """What `summarize` gives for each run, by name."""
        self.cautions = [
            f"Run {run.name!r} has no predictions yet, and is left out." for run in loaded if not run.finished
        ]
        """What a reader must know first. Every format shows these."""
        self.cautions += find_cautions(self._runs, arms, compared_pairs(self._runs, self._baselines, self._focus))

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The tables that these runs have figures for, by key."""
        from_summaries = (
            summary_tables.source_table,
            summary_tables.question_type_table,
            summary_tables.strict_table,
            summary_tables.pair_table,
            summary_tables.scaling_table,
            summary_tables.outcome_table,
            summary_tables.label_table,
            summary_tables.task_table,
        )
        built = [
            run_table(self._runs),
            *(paper_table(layout, self._runs, self._arms, self._against_focus, self._published) for layout in LAYOUTS),
            *(build(self.summaries) for build in from_summaries),
            difference_table(self._runs, self._baselines, self._focus),
            gap_table(self._runs),
            seed_table(self._runs, self._arms, self._baselines),
            depth_table(self._runs, self._arms),
            column_table(self._runs, self._columns),
            flip_table(self._flips, None if self._wanted else min(self._reply_count, _FLIPS_BY_DEFAULT)),
            mode_table(self._runs),
            forced_table(self._runs),
            depth_mode_table(self._runs, self._arms),
            reply_table(self._replies),
        ]
        filled = {table.key: explained(table) for table in built if table.sections}
        tables = {key: filled[key] for key in self._wanted or TABLES if key in filled}
        if not tables:
            wanted = ", ".join(self._wanted)
            raise InputError(f"these runs have no figures for {wanted}; they have some for {', '.join(filled)}")
        return tables

    def plots(self) -> dict[str, "Figure"]:
        """Fresh matplotlib figures by key: accuracy and modes and, where they apply, depth, deep_hitom and tokens."""
        return {plot.key: plot.figure for plot in self._draw()}

    def print(self, console: Console | None = None) -> None:
        """Print the tables, then the cautions, so that those stay on the screen."""
        console = console or Console()
        for key, table in self.tables.items():
            if key == "question_types" and not self._wanted:
                table = explained(summary_tables.question_type_table(self.summaries, MOST_TYPES))
            if key == "labels" and not self._wanted and len(list(table.rows)) > MOST_LABEL_ROWS:
                continue
            if self._wanted or key in _TERMINAL_TABLES:
                print_table(table, console)
        print_cautions(self.cautions, console)

    def render(self, format: str) -> str:
        """The report as "html", "markdown", "csv" or "latex"."""
        format = one_of("format", format, FILES)
        if format in _TEXT_FORMATS:
            return _TEXT_FORMATS[format](list(self.tables.values()), self.cautions)
        from timehc_trl.report.page import to_page

        tables = list(self.tables.values())
        return to_page(tables, self.cautions, self._plots, self._replies, self._flips, self._reply_count)

    def save(self, output_dir: Folder, *, overwrite: bool = False) -> list[Path]:
        """Write report.html, .md, .csv and .tex. If one is already there, write none, unless `overwrite` is set."""
        paths = report_paths(output_dir, FILES.values(), overwrite)
        texts = {path: self.render(format) for format, path in zip(FILES, paths, strict=True)}
        for path, text in texts.items():
            with whole_file(path) as file:
                file.write(text)
        return list(texts)

    def __repr__(self) -> str:
        return f"Report({list(self.summaries)!r})"

    def _repr_html_(self) -> str:
        from timehc_trl.report.page import to_fragment

        return to_fragment(list(self.tables.values()), self.cautions, self._plots)

    @cached_property
    def _replies(self) -> list[tuple[Run, Prediction]]:
        return choose_replies(self._runs, self._reply_count)

    @cached_property
    def _flips(self) -> list[Flips]:
        return [Flips.between(baseline, focus) for focus, baseline in self._against_focus]

    @cached_property
    def _plots(self) -> list["Plot"]:
        return self._draw()

    def _draw(self) -> list["Plot"]:
        # matplotlib takes a second to import, which a table in the terminal should not wait for.
        from timehc_trl.report.plots import draw_plots

        return draw_plots(self._runs, self._published)


def check_tables(keys: Sequence[str]) -> None:
    if unknown := [key for key in keys if key not in TABLES]:
        raise InputError(f"there is no table {unknown[0]!r}; the tables are {', '.join(TABLES)}")


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
