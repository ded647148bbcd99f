"""`timehc report`: tables, plots and a page from the folders that `timehc eval` or `timehc train` wrote."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from timehc_trl.commands.flags import NOTHING_UPCOMING, PathOrId, Upcoming, flag, parse
from timehc_trl.errors import InputError
from timehc_trl.report.example_replies import DEFAULT_REPLIES
from timehc_trl.report.folders import find_runs, report_paths
from timehc_trl.report.report import FILES, TABLES, Report, check_tables, collector_paused
from timehc_trl.report.runs import is_evaluation
from timehc_trl.report.training_page import PAGE_FILE, TrainingReport
from timehc_trl.report.training_runs import is_training_run

_EVALUATIONS = "for evaluations"


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Turn evaluations into tables with intervals and baselines, or training runs into a page of curves and replies."""

    runs: list[PathOrId] = flag(
        "output of `timehc eval` or of `timehc train`, or a folder with several under it",
        positional=True,
        metavar="[NAME=]FOLDER",
    )
    output_dir: Path | None = flag("write report.html here and, for evaluations, report.md, .csv and .tex", None)
    overwrite: bool = flag("replace those files if they exist", False)
    format: Literal["terminal", "html", "markdown", "csv", "latex"] = flag("what to print", "terminal")
    replies: int = flag("example replies to include, each with its story", DEFAULT_REPLIES, metavar="N")
    tables: list[str] = flag(
        f"only these, of: {', '.join(TABLES)}",
        [],
        metavar="KEY,KEY",
        commas=True,
        one_at_a_time=True,
        group=_EVALUATIONS,
    )
    by: list[str] = flag(
        "also score by each value of this column; may be repeated",
        [],
        metavar="COLUMN",
        one_at_a_time=True,
        group=_EVALUATIONS,
    )
    published: bool = flag("show the paper's figures, which are from other splits", False, group=_EVALUATIONS)
    baseline: list[str] = flag(
        "a run to subtract; may be repeated (default: the backbone or else the first run, and the System 2 run)",
        [],
        metavar="NAME",
        one_at_a_time=True,
        group=_EVALUATIONS,
    )
    focus: str | None = flag(
        "the run that is compared with each baseline (default: timehc or else the last run)",
        None,
        metavar="NAME",
        group=_EVALUATIONS,
    )
    common_items: bool = flag("score runs only on the questions that they share", False, group=_EVALUATIONS)


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "report"))


def check(flags: Flags, upcoming: Upcoming = NOTHING_UPCOMING) -> None:
    check_tables(flags.tables)
    runs = [_named_folder(argument, upcoming) for argument in flags.runs]
    is_training = _are_training_runs([folder for _, folder in runs if folder not in upcoming])
    if is_training:
        only_for_evaluations = ("tables", "by", "published", "baseline", "focus", "common_items")
        if given := [name for name in only_for_evaluations if getattr(flags, name)]:
            raise InputError(f"--{given[0]} is for the output of `timehc eval`, and these are training runs")
        if flags.format not in ("terminal", "html"):
            raise InputError(f"a report on training runs is a page; --format {flags.format} is for evaluations")
    if flags.output_dir is not None and flags.output_dir not in upcoming:
        report_paths(flags.output_dir, [PAGE_FILE] if is_training else FILES.values(), flags.overwrite)
    if any(folder in upcoming for _, folder in runs):
        names = [name or folder.name for name, folder in runs]
        for wanted in filter(None, (*flags.baseline, flags.focus)):
            if wanted not in names:
                raise InputError(f"there will be no run called {wanted!r}; the runs are {', '.join(names)}")


@collector_paused()
def run(flags: Flags) -> None:
    check(flags)
    named = [_named_folder(argument) for argument in flags.runs]
    runs = [folder if name is None else (name, folder) for name, folder in named]
    if _are_training_runs([folder for _, folder in named]):
        _show_training(TrainingReport(runs, replies=flags.replies), flags)
        return
    report = Report(
        runs,
        baselines=flags.baseline,
        focus=flags.focus,
        published=flags.published,
        common_items=flags.common_items,
        tables=flags.tables,
        by=flags.by,
        replies=flags.replies,
    )
    # Saved first, so that a pager that is closed early does not cost the files.
    saved = [] if flags.output_dir is None else report.save(flags.output_dir, overwrite=flags.overwrite)
    if flags.format == "terminal":
        report.print()
    else:
        sys.stdout.write(report.render(flags.format))
    if saved:
        print(f"Wrote {', '.join(map(str, saved))}", file=sys.stderr)


def _show_training(report: TrainingReport, flags: Flags) -> None:
    saved = flags.output_dir and report.save(flags.output_dir, overwrite=flags.overwrite)
    if flags.format == "html":
        sys.stdout.write(report.render())
    else:
        report.print()
    if saved:
        print(f"Wrote {saved}", file=sys.stderr)
    elif flags.format == "terminal":
        print("Add --output_dir FOLDER for the page, with the curves and the replies.", file=sys.stderr)


def _are_training_runs(folders: list[Path]) -> bool:
    """A folder with both kinds under it, as a study's has, stands for its evaluations."""
    training = []
    for folder in folders:
        if is_training_run(folder) and not is_evaluation(folder):
            training.append(folder)
        elif not find_runs(folder, is_evaluation):
            if not find_runs(folder, is_training_run):
                raise InputError(f"{folder} holds no output of `timehc eval` or `timehc train`, in it or under it")
            training.append(folder)
    if training and (evaluations := [folder for folder in folders if folder not in training]):
        raise InputError(f"{training[0]} is a training run and {evaluations[0]} an evaluation; report each kind apart")
    return bool(training)


def _named_folder(argument: str, upcoming: Upcoming = NOTHING_UPCOMING) -> tuple[str | None, Path]:
    """NAME=FOLDER, unless the whole is a folder: sweeps name theirs like lr=3e-7."""
    pieces = argument.split("=")
    splits = [("=".join(pieces[:count]), "=".join(pieces[count:])) for count in range(1, len(pieces))]
    for name, text in [(None, argument), *splits]:
        # The shell expands ~ only at the start of a word, or after some names.
        if text and ((folder := Path(os.path.expanduser(text))).exists() or folder in upcoming):  # noqa: PTH111
            return name, folder
    raise InputError(f"{argument} does not exist")
