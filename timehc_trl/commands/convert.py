"""`timehc data convert`: print a user's data as examples."""

import sys
from dataclasses import dataclass
from pathlib import Path

from timehc_trl.commands.flags import PathOrId, flag, parse
from timehc_trl.data.loading import load_examples, parse_columns, source_files
from timehc_trl.data.tracking.reading import describe_counts, with_reasoning
from timehc_trl.data.writing import json_line, write_examples
from timehc_trl.store.writing import refuse_replacing


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Show how training and evaluation will read your data."""

    file: PathOrId = flag("JSONL, JSON, CSV, TSV, xlsx, Parquet, a folder or a Hub id", metavar="FILE", positional=True)
    columns: list[str] = flag("your names, such as story=context", [], metavar="FIELD=COLUMN")
    split: str | None = flag("the split of a folder or a Hub data set (default: train)", None)
    with_reasoning: bool = flag("add the tracker's answer and reasoning to each story that it can read", False)
    output_file: Path | None = flag("write here instead of printing", None)
    overwrite: bool = flag("replace --output_file", False)


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "data convert"))


def run(flags: Flags) -> None:
    if flags.output_file:
        refuse_replacing([flags.output_file], source_files(flags.file, flags.split))
    examples = load_examples(flags.file, split=flags.split, columns=parse_columns(flags.columns))
    if flags.with_reasoning:
        examples, counts = with_reasoning(examples)
        print(describe_counts(counts), file=sys.stderr)
    if flags.output_file:
        print(f"Wrote {write_examples(examples, flags.output_file, flags.overwrite):,} examples to {flags.output_file}")
    else:
        # As bytes, since JSONL is UTF-8 whatever the terminal's encoding.
        sys.stdout.buffer.writelines(json_line(example).encode() for example in examples)
        sys.stdout.flush()
