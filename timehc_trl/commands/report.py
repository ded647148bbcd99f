"""`timehc report`: tables and plots from the folders that `timehc eval` wrote."""

import argparse
import sys
from pathlib import Path

from timehc_trl.report.report import DEFAULT_REPLIES, FILES, TABLES, Report, collector_paused, report_paths


@collector_paused()
def main(argv: list[str]) -> None:
    args = _parser().parse_intermixed_args(argv)
    if args.output_dir is not None:
        report_paths(args.output_dir, args.overwrite)
    report = Report(
        [_run(argument) for argument in args.runs],
        baselines=args.baseline,
        focus=args.focus,
        published=args.published,
        common_items=args.common_items,
        tables=args.tables,
        replies=args.replies,
    )
    # Saved first, so that a pager that is closed early does not cost the files.
    saved = [] if args.output_dir is None else report.save(args.output_dir, overwrite=args.overwrite)
    if args.format == "terminal":
        report.print()
    else:
        sys.stdout.write(report.render(args.format))
    if saved:
        print(f"Wrote {', '.join(map(str, saved))}", file=sys.stderr)


def _run(argument: str) -> str | tuple[str, str]:
    """NAME=FOLDER, unless the whole is a folder: sweeps name theirs like lr=3e-7."""
    if "=" not in argument or Path(argument).exists():
        return argument
    pieces = argument.split("=")
    splits = (("=".join(pieces[:at]), "=".join(pieces[at:])) for at in range(1, len(pieces)))
    # The shell expands ~ only at the start of a word, or after some names.
    named = ((name, Path(folder).expanduser()) for name, folder in splits if folder)
    return next(((name, str(folder)) for name, folder in named if folder.exists()), argument)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="timehc report", description="Turn evaluations into the paper's tables, with intervals and baselines."
    )
    add = parser.add_argument
    add("runs", nargs="+", metavar="[NAME=]FOLDER", help="output of `timehc eval`, or a folder with several under it")
    add("--output_dir", help=f"also write {', '.join(FILES.values())} here")
    add("--overwrite", action="store_true", help="replace those files if they exist")
    add("--format", choices=["terminal", *FILES], default="terminal", help="what to print (default: terminal)")
    add(
        "--tables",
        type=lambda keys: [key.strip() for key in keys.split(",") if key.strip()],
        metavar="KEY,KEY",
        help=f"only these, of: {', '.join(TABLES)}",
    )
    add("--published", action="store_true", help="show the paper's figures, which are from other splits")
    add(
        "--baseline",
        action="append",
        default=[],
        metavar="NAME",
        help="a run to subtract; may be repeated (default: the backbone or else the first run, and the System 2 run)",
    )
    add("--focus", metavar="NAME", help="the run that the Δ rows are about (default: timehc or else the last run)")
    add("--common_items", action="store_true", help="score runs only on the questions that they share")
    add(
        "--replies",
        type=int,
        default=DEFAULT_REPLIES,
        metavar="N",
        help="example replies to include, each with its story (default: %(default)s)",
    )
    return parser
