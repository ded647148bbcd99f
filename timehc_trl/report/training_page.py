"""The page for one or more training runs: their curves, and the replies that they kept."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from rich.console import Console

from timehc_trl.ranges import check_ranges
from timehc_trl.report.example_replies import DEFAULT_REPLIES
from timehc_trl.report.folders import Folder, named_runs, report_paths
from timehc_trl.report.reasoning_diff import first_difference
from timehc_trl.report.table import Cell, Number, Row, Section, Table
from timehc_trl.report.terminal import print_cautions, print_table
from timehc_trl.report.training_runs import TrainingRun, is_training_run
from timehc_trl.store.provenance import compare
from timehc_trl.store.writing import whole_file

PAGE_FILE = "report.html"
TrainingFolders = Folder | Iterable[Folder | tuple[str, Folder]] | Mapping[str, Folder]

_MOST_SETTINGS = 30
_PLACES_AND_NAMES = ("output_dir", "run_name", "hub_model_id", "resume_from_checkpoint", "overwrite_output_dir")


class TrainingReport:
    """How one or more GRPO or SFT runs went. They may be finished, stopped or still running.

    Args:
        runs: Folders written by `timehc train`, or a mapping from a name to a folder.
        replies: How many of a step's validation replies to show, shared among the runs. With 0, the page holds no
            story and no reply.
    """

    def __init__(self, runs: TrainingFolders, *, replies: int = DEFAULT_REPLIES) -> None:
        check_ranges(replies=replies)
        folders: dict[str, Path] = named_runs(runs, is_training_run, "output of `timehc train`")
        self._runs = [TrainingRun.read(name, folder) for name, folder in folders.items()]
        self._replies = replies
        self.tables = {table.key: table for table in (_run_table(self._runs), _settings_table(self._runs)) if table}
        self.cautions = [caution for run in self._runs for caution in _cautions_about(run)]

    def print(self, console: Console | None = None) -> None:
        for table in self.tables.values():
            print_table(table, console)
        print_cautions(self.cautions, console)

    def render(self) -> str:
        """The page, as HTML that needs no other file."""
        # matplotlib takes a second to import, which a table in the terminal should not wait for.
        from timehc_trl.report.rendering import render_page
        from timehc_trl.report.training_curves import MOST_POINTS, draw_curves, run_colour

        samples = {
            kind: {run: kept for run in self._runs if self._replies and (kept := run.samples_of(kind))}
            for kind in ("train", "validation")
        }
        return render_page(
            "training.html",
            "picker.js",
            runs=self._runs,
            tables=self.tables.values(),
            cautions=self.cautions,
            plots=draw_curves(self._runs),
            is_smoothed=any(len(run.log) > MOST_POINTS for run in self._runs),
            samples=samples,
            most_groups=max(self._replies // len(self._runs), 1),
            run_colour=run_colour,
            first_difference=first_difference,
            signed=lambda value: "none" if value is None else f"{value:+z.2f}".replace("-", "−"),
        )

    def save(self, output_dir: Folder, *, overwrite: bool = False) -> Path:
        """Write report.html. One that is already there is replaced only if `overwrite` is set."""
        (path,) = report_paths(output_dir, [PAGE_FILE], overwrite)
        with whole_file(path) as file:
            file.write(self.render())
        return path

    def __repr__(self) -> str:
        return f"TrainingReport({[run.name for run in self._runs]!r})"

    def _repr_html_(self) -> str:
        from timehc_trl.report.page import to_fragment
        from timehc_trl.report.training_curves import draw_curves

        return to_fragment(list(self.tables.values()), self.cautions, draw_curves(self._runs))


def write_training_page(runs: TrainingFolders, output_dir: Folder, *, overwrite: bool = False) -> Path:
    return TrainingReport(runs).save(output_dir, overwrite=overwrite)


def _run_table(runs: Sequence[TrainingRun]) -> Table:
    rows = []
    for run in runs:
        method = ", ".join(filter(None, (str(run.record.get("trainer", "")).upper(), run.settings.get("paradigm"))))
        steps = f"{run.step:,}"
        if not run.is_finished:
            steps += f" of {run.planned_steps:,}" if run.planned_steps else " so far"
        rows.append(Row(run.name, [method or "unknown", steps, _start_and_end(run), _best_validation(run)]))
    columns = ["Method", "Steps", "Start → end", "Best validation"]
    note = "The start and the end are means over the first and the last tenth of the logged steps."
    return Table("runs", "Runs", "Run", columns, [Section("", rows)], note)


def _start_and_end(run: TrainingRun) -> Cell:
    metric, spec = ("accuracy", ".1%") if "accuracy" in run.curves else ("loss", ".3g")
    if not (values := [point.value for point in run.curves.get(metric, ())]):
        return None
    tenth = max(len(values) // 10, 1)
    return f"{metric} {fmean(values[:tenth]):{spec}} → {fmean(values[-tenth:]):{spec}}"


def _best_validation(run: TrainingRun) -> Cell:
    if not (best := run.best) or not run.validation_metric:
        return None
    metric = run.validation_metric.removeprefix("eval_")
    value = f"{Number(best.value).text}%" if "accuracy" in metric else f"{best.value:.3g}"
    return f"{metric} {value} at step {best.step:,}"


def _settings_table(runs: Sequence[TrainingRun]) -> Table | None:
    """What differs between overlaid runs of one trainer. Between GRPO and SFT nearly everything does."""
    if len({run.record.get("trainer") for run in runs}) > 1:
        return None
    records = [
        {"started_from": run.record.get("started_from"), "data": run.record.get("data", {}).get("sha256", "")[:12]}
        | run.settings
        for run in runs
    ]
    changed = {name: None for record in records for name in compare(records[0], record, _PLACES_AND_NAMES).changed}
    rows = [Row(name, [str(record.get(name, "unknown"))[-80:] for record in records]) for name in changed]
    note = f"The first {_MOST_SETTINGS} of {len(rows)} are shown." if len(rows) > _MOST_SETTINGS else ""
    sections = [Section("", rows[:_MOST_SETTINGS])]
    names = [run.name for run in runs]
    return Table("settings", "Settings that differ", "Setting", names, sections, note) if rows else None


def _cautions_about(run: TrainingRun) -> Iterator[str]:
    if run.collapse:
        step, collapse = run.collapse
        yield f"Run {run.name!r} had collapsed by step {step:,}: {collapse}."
    if not run.is_finished:
        yield f"Run {run.name!r} has not finished: it was stopped at step {run.step:,}, or is still running."
