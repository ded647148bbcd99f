"""`timehc data`: prepare the benchmarks, generate stories, or convert or audit your own file."""

import argparse
import sys
from importlib import import_module
from typing import Any

from timehc_trl.data.loading import load_examples, parse_columns, source_files
from timehc_trl.data.manifest import SPLITS
from timehc_trl.data.preparing import SPLIT_METHODS, prepare
from timehc_trl.data.sources import PAPER_SOURCES, SOURCES
from timehc_trl.data.writing import json_line, write_examples
from timehc_trl.store.writing import refuse_replacing


def main(argv: list[str]) -> None:
    if argv[:1] in (["generate"], ["audit"]):
        import_module(f"timehc_trl.commands.{argv[0]}").main(argv[1:])
        return
    parser = argparse.ArgumentParser(prog="timehc data", description="Make examples to train and evaluate on.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add_prepare_flags(commands.add_parser("prepare", help="build the paper's mixture of eight benchmarks"))
    commands.add_parser("generate", help="make stories in which order decides the answer")
    commands.add_parser("audit", help="what rules that do not reason score on a file, and whether order matters in it")
    _add_convert(commands.add_parser("convert", help="print your own data as examples, one JSON object a line"))
    args = parser.parse_args(argv)
    args.run(args)


def add_prepare_flags(parser: argparse.ArgumentParser) -> None:
    parser.description = "Write train.jsonl, validation.jsonl, test.jsonl, ood.jsonl and manifest.json."
    parser.add_argument("--output_dir", required=True, help="the folder to write")
    parser.add_argument("--data_dir", help="a folder of the benchmarks' files, one subfolder each (default: download)")
    parser.add_argument(
        "--sources",
        nargs="+",
        default=PAPER_SOURCES,
        metavar="A,B",
        help=f"any of {', '.join(SOURCES)} (default: the paper's, which are the first eight)",
    )
    parser.add_argument("--test_only", nargs="+", default=[], metavar="A,B", help="sources to test on but not train on")
    parser.add_argument(
        "--split",
        choices=SPLIT_METHODS,
        default="stories",
        help="stories (default) keeps each story on one side; rows is the naive split, which leaks",
    )
    parser.add_argument("--full", action="store_true", help="whole test sets instead of the paper's small samples")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same bytes (default: 0)")
    parser.add_argument("--overwrite", action="store_true", help="replace the files of an earlier run")
    parser.set_defaults(run=_prepare)


def _add_convert(parser: argparse.ArgumentParser) -> None:
    parser.description = "Show how training and evaluation will read your data."
    parser.add_argument("file", metavar="FILE", help="JSONL, JSON, CSV, TSV, xlsx, Parquet, a folder or a Hub id")
    parser.add_argument(
        "--columns", nargs="+", action="extend", metavar="FIELD=COLUMN", help="your names, such as story=context"
    )
    parser.add_argument("--split", help="the split of a folder or a Hub data set (default: train)")
    parser.add_argument("--output_file", help="write here instead of printing")
    parser.add_argument("--overwrite", action="store_true", help="replace --output_file")
    parser.set_defaults(run=_convert)


def _convert(args: argparse.Namespace) -> None:
    if args.output_file:
        refuse_replacing([args.output_file], source_files(args.file, args.split))
    examples = load_examples(args.file, split=args.split, columns=parse_columns(args.columns))
    if args.output_file:
        print(f"Wrote {write_examples(examples, args.output_file, args.overwrite):,} examples to {args.output_file}")
    else:
        # As bytes, since JSONL is UTF-8 whatever the terminal's encoding.
        sys.stdout.buffer.writelines(json_line(example).encode() for example in examples)
        sys.stdout.flush()


def _prepare(args: argparse.Namespace) -> None:
    manifest = prepare(
        args.output_dir,
        data_dir=args.data_dir,
        sources=",".join(args.sources).split(","),
        test_only=",".join(args.test_only).split(","),
        split=args.split,
        full=args.full,
        seed=args.seed,
        overwrite=args.overwrite,
    )
    _print_counts(manifest)
    print(*_notes(manifest), f"Wrote {args.output_dir}; its manifest.json gives each dropped row's reason.", sep="\n")


def _print_counts(manifest: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    numbers = (Column(name, justify="right") for name in (*SPLITS, "dropped", "test rows seen*"))
    table = Table("source", *numbers, box=None, pad_edge=False)
    for source in manifest["sources"].values():
        counts, seen = source["counts"], source["story_overlap"]["test_rows_in_train"]
        cells = [f"{count:,}" for count in (*counts.values(), sum(map(len, source["dropped"].values())))]
        table.add_row(source["display_name"], *cells, f"{seen / counts['test']:.0%}" if counts["test"] else "")
    table.add_row("total", *(f"{count:,}" for count in manifest["counts"].values()))
    Console(highlight=False).print(table, "* Their story is also in the training file.\n")


def _notes(manifest: dict[str, Any]) -> list[str]:
    sources = manifest["sources"]
    trained = {name: source for name, source in sources.items() if source["counts"]["train"]}
    notes = [f"Warning: {warning}" for warning in manifest["warnings"]]
    if manifest["split"] == "rows":
        notes.append("Warning: --split rows lets test stories into training. Use it only for comparison.")
    if "hitom" in trained:
        notes.append("Hi-ToM is split by depth, as in the paper: it tests deeper questions about the training stories.")
    if "tombench" in trained:
        notes.append(
            f"{SOURCES['tombench'].notice} The paper does, and so does this mixture. "
            "To keep it out of training, pass --test_only tombench, or omit it from --sources."
        )
    notes += [source["notice"] for source in sources.values() if source["evaluation_only"] and source["notice"]]
    if restricted := [source["display_name"] for source in sources.values() if source["non_commercial"]]:
        notes.append(f"For non-commercial use only: {', '.join(restricted)}.")
    if not trained:
        notes.append("The training file is empty, since these sources are only tested on.")
    return notes
