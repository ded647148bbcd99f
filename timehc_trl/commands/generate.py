"""`timehc data generate`: write generated stories, and show what shortcuts score on them."""

import sys
import warnings
from dataclasses import dataclass, fields
from pathlib import Path

from tqdm import tqdm

from timehc_trl.commands.flags import NOTHING_UPCOMING, Upcoming, flag, parse
from timehc_trl.data.stories.generator import Split, StoryGenerator
from timehc_trl.data.stories.settings import EVENT_KINDS, StorySettings
from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError

_DEFAULT = StorySettings()


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Generate stories whose questions a belief tracker answers."""

    output_file: Path = flag("the JSONL file to write")
    count: int = flag("examples to write, spread evenly over the depths")
    seed: int = flag("the same seed gives the same file", 0)
    split: Split = flag("no story is in two splits", "train")
    overwrite: bool = flag("replace the file if it exists", False)

    people: int = flag("people in a story", _DEFAULT.people)
    rooms: int = flag("rooms in a story", _DEFAULT.rooms)
    objects: int = flag("objects, dealt to the rooms two at a time", _DEFAULT.objects)
    containers: int = flag("containers in each room that holds an object", _DEFAULT.containers)
    min_events: int = flag("fewest events in a story", _DEFAULT.min_events)
    max_events: int = flag("most events in a story", _DEFAULT.max_events)
    min_depth: int = flag("fewest minds that a question nests; 0 asks for a fact", _DEFAULT.min_depth)
    max_depth: int = flag("most minds that a question nests, up to 4", _DEFAULT.max_depth)
    choices: int = flag("options in a question; 0 asks open questions", _DEFAULT.choices)
    order_pairs: float = flag("share of the examples that belong to an order pair", _DEFAULT.order_pairs)
    event_kinds: list[str] = flag(
        f"what may happen: moves, and any of {', '.join(EVENT_KINDS[1:])} (default: all)",
        list(EVENT_KINDS),
        metavar="A,B",
        commas=True,
    )
    hold_back: bool = flag("give the test split the names, objects and wordings of training", True)
    planted_cue: float | None = flag("make the most mentioned place the answer of this share", None, metavar="SHARE")
    nobody_left: float | None = flag("keep everyone asked about in the room, in this share", None, metavar="SHARE")
    terse: bool = flag("one wording, few names and no rules, for a model from scratch", False)
    with_reasoning: bool = flag("add the tracker's deliberate and surface reasoning, for SFT", False)

    def story_settings(self) -> StorySettings:
        given = {setting.name: getattr(self, setting.name) for setting in fields(StorySettings)}
        given["event_kinds"] = " ".join(self.event_kinds).lower().split()
        return StorySettings(**given)


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "data generate"))


def check(flags: Flags, upcoming: Upcoming = NOTHING_UPCOMING) -> None:
    if flags.count < 1:
        raise InputError(f"count is {flags.count}; it must be at least 1")
    if flags.output_file not in upcoming and flags.output_file.exists() and not flags.overwrite:
        raise InputError(f"{flags.output_file} already exists; write somewhere else or pass --overwrite")
    # Only a search shows that no story meets the settings.
    generator = StoryGenerator(flags.story_settings(), flags.seed, flags.split)
    list(generator.examples(min(flags.count, 2 * (flags.max_depth + 1))))


def run(flags: Flags) -> None:
    check(flags)
    generator = StoryGenerator(flags.story_settings(), flags.seed, flags.split)
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        tqdm(generator.examples(flags.count), total=flags.count, unit=" examples", leave=False, disable=None) as rows,
    ):
        written = write_examples(rows, flags.output_file, overwrite=flags.overwrite)
    print(f"Wrote {written:,} {flags.split} example{'s' if written > 1 else ''} to {flags.output_file}")
    _print_shortcuts(generator.shortcut_scores())
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)


def _print_shortcuts(scores: dict[int, dict[str, float]]) -> None:
    from timehc_trl.report.table import Number, Row, Table
    from timehc_trl.report.terminal import print_table

    rows = [
        Row(rule, [Number(at_depth[rule]) if rule in at_depth else None for at_depth in scores.values()])
        for rule in scores[max(scores)]
    ]
    print_table(Table.of(["% right by", *(f"depth {depth}" for depth in scores)], rows))
