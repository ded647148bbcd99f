"""`timehc data generate`: write generated stories, and show what shortcuts score on them."""

import argparse
import sys
import warnings
from dataclasses import fields
from typing import get_args

from rich import box
from rich.console import Console
from rich.table import Column, Table
from tqdm import tqdm

from timehc_trl.data.stories.generator import Split, StoryGenerator
from timehc_trl.data.stories.settings import EVENT_KINDS, StorySettings
from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError

_NUMBER_FLAGS = {
    "people": "people in a story",
    "rooms": "rooms in a story",
    "objects": "objects, dealt to the rooms two at a time",
    "containers": "containers in each room that holds an object",
    "min_events": "fewest events in a story",
    "max_events": "most events in a story",
    "min_depth": "fewest minds that a question nests; 0 asks for a fact",
    "max_depth": "most minds that a question nests, up to 4",
    "choices": "options in a question; 0 asks open questions",
    "order_pairs": "share of the examples that belong to an order pair",
}


def main(argv: list[str]) -> None:
    args = _parser().parse_args(argv)
    if args.count < 1:
        raise InputError(f"count is {args.count}; it must be at least 1")
    settings = StorySettings(**{setting.name: getattr(args, setting.name) for setting in fields(StorySettings)})
    generator = StoryGenerator(settings, args.seed, args.split)
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        tqdm(generator.examples(args.count), total=args.count, unit=" examples", leave=False, disable=None) as examples,
    ):
        written = write_examples(examples, args.output_file, overwrite=args.overwrite)
    print(f"Wrote {written:,} {args.split} example{'s' if written > 1 else ''} to {args.output_file}")
    Console().print(_shortcut_table(generator.shortcut_scores()))
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="timehc data generate", description="Generate stories whose questions a belief tracker answers."
    )
    parser.add_argument("--output_file", required=True, help="the JSONL file to write")
    parser.add_argument("--count", type=int, required=True, help="examples to write, spread evenly over the depths")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same file (default: 0)")
    parser.add_argument(
        "--split", choices=get_args(Split), default="train", help="no story is in two splits (default: train)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")
    story = parser.add_argument_group("stories")
    for name, meaning in _NUMBER_FLAGS.items():
        default = getattr(StorySettings, name)
        story.add_argument(f"--{name}", type=type(default), default=default, help=f"{meaning} (default: {default})")
    story.add_argument("--fair_options", action="store_true", help="offer only places that have held the object")
    story.add_argument(
        "--event_kinds",
        type=_event_kinds,
        default=EVENT_KINDS,
        metavar="A,B",
        help=f"what may happen: none, or any of {', '.join(EVENT_KINDS)} (default: all of them)",
    )
    story.add_argument(
        "--no_hold_back",
        dest="hold_back",
        action="store_false",
        help="give the test split the names, objects and wordings of training",
    )
    story.add_argument(
        "--planted_cue", type=float, metavar="SHARE", help="make the most mentioned place the answer of this share"
    )
    story.add_argument(
        "--nobody_left", type=float, metavar="SHARE", help="keep everyone asked about in the room, in this share"
    )
    story.add_argument(
        "--terse", action="store_true", help="one wording, few names and no rules, for a model from scratch"
    )
    story.add_argument(
        "--with_reasoning", action="store_true", help="add the tracker's deliberate and surface accounts, for SFT"
    )
    return parser


def _event_kinds(text: str) -> list[str]:
    kinds = text.lower().replace(",", " ").split()
    return [] if kinds == ["none"] else kinds


def _shortcut_table(scores: dict[int, dict[str, float]]) -> Table:
    table = Table("% right by", *(Column(f"depth {depth}", justify="right") for depth in scores), box=box.SIMPLE_HEAD)
    for rule in scores[max(scores)]:
        table.add_row(rule, *(f"{100 * each[rule]:.1f}" if rule in each else "" for each in scores.values()))
    return table
