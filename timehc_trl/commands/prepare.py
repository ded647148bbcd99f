"""`timehc data prepare`: build the paper's mixture of benchmarks."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from timehc_trl.commands.flags import NOTHING_UPCOMING, Upcoming, flag, parse
from timehc_trl.data.manifest import SPLITS
from timehc_trl.data.preparing import Preparation, prepare
from timehc_trl.data.sources import PAPER_SOURCES, SOURCES
from timehc_trl.data.tracking.lessons import QUESTIONS_PER_STORY
from timehc_trl.data.tracking.reading import WITH_REASONING, describe_counts


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Write train.jsonl, validation.jsonl, test.jsonl, ood.jsonl and manifest.json."""

    output_dir: Path = flag("the folder to write")
    data_dir: Path | None = flag("a folder of the benchmarks' files, one subfolder each, in place of downloads", None)
    sources: list[str] = flag(f"any of {', '.join(SOURCES)}", list(PAPER_SOURCES), metavar="A,B", commas=True)
    test_only: list[str] = flag("sources to test on but not train on", [], metavar="A,B", commas=True)
    split: Literal["stories", "rows"] = flag(
        "stories keeps each story on one side; rows is naive, and leaks", "stories"
    )
    full: bool = flag("whole test sets in place of the paper's small samples", False)
    with_reasoning: bool = flag("add the tracker's answer and reasoning to each story that it can read", False)
    lessons: int = flag(
        f"add this many retold training stories for each of tomi, hitom and exploretom, with {QUESTIONS_PER_STORY}"
        " new questions each",
        0,
        metavar="N",
    )
    validation_rows: int | None = flag("of each source that has any, in place of about 33", None, metavar="N")
    seed: int = flag("the same seed gives the same bytes", 0)
    overwrite: bool = flag("replace the files of an earlier run", False)


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "data prepare"))


def check(flags: Flags, upcoming: Upcoming = NOTHING_UPCOMING) -> None:
    preparation = Preparation(**asdict(flags))
    if flags.output_dir not in upcoming:
        preparation.check_output()
    preparation.check_inputs()


def run(flags: Flags) -> None:
    manifest = prepare(**asdict(flags))
    _print_counts(manifest)
    print(*_notes(manifest), f"Wrote {flags.output_dir}; its manifest.json gives each dropped row's reason.", sep="\n")


def _print_counts(manifest: dict[str, Any]) -> None:
    from timehc_trl.report.table import Number, Row, Table
    from timehc_trl.report.terminal import print_table

    rows: list[Any] = []
    for source in manifest["sources"].values():
        counts, seen = source["counts"], source["story_overlap"]["test_rows_in_train"]
        dropped = sum(map(len, source["dropped"].values()))
        share_seen = Number(seen / counts["test"], decimals=0) if counts["test"] else None
        rows.append([source["display_name"], *counts.values(), dropped, share_seen])
    rows.append(Row("total", [*(Number(count, "count") for count in manifest["counts"].values()), None, None], "total"))
    note = "A test row is seen if its story is also in the training file."
    print_table(Table.of(["source", *SPLITS, "dropped", "test rows seen (%)"], rows, note=note))


def _notes(manifest: dict[str, Any]) -> list[str]:
    sources = manifest["sources"]
    trained = {name: source for name, source in sources.items() if source["counts"]["train"]}
    notes = [f"Warning: {warning}" for warning in manifest["warnings"]]
    if manifest["split"] == "rows":
        notes.append("Warning: --split rows lets test stories into training. Use it only for comparison.")
    notes += _tracker_notes(list(sources.values()))
    if "hitom" in trained:
        notes.append(
            "Hi-ToM is split by depth, as in the paper: it tests deeper questions about the training stories. "
            "The source hitom_fresh tests unseen ones."
        )
    if "tombench" in trained:
        notes.append(
            f"{SOURCES['tombench'].notice} The paper does, so the paper/* recipes train on these rows, "
            "and every other run leaves them out."
        )
    notes += [source["notice"] for source in sources.values() if source["evaluation_only"] and source["notice"]]
    if restricted := [source["display_name"] for source in sources.values() if source["non_commercial"]]:
        notes.append(f"For non-commercial use only: {', '.join(restricted)}.")
    if not trained:
        notes.append("The training file is empty, since these sources are only tested on.")
    return notes


def _tracker_notes(sources: list[dict[str, Any]]) -> list[str]:
    notes, unread = [], []
    for source in sources:
        name, counts = source["display_name"], source.get("reasoning", {})
        if WITH_REASONING in counts:
            notes.append(f"{name}: {describe_counts(counts)}")
        elif counts:
            unread.append(f"{name} ({sum(counts.values()):,} rows)")
        if lessons := source.get("lessons"):
            notes.append(
                f"{name}: {lessons['questions']:,} lessons from {lessons['stories_retold']:,} training stories;"
                f" {lessons['stories_like_a_held_out_one']:,} more were left out as renamings of held-out ones."
            )
    if unread:
        notes.append(f"No reasoning, since the tracker does not read them: {', '.join(unread)}.")
    return notes
