"""`timehc traces`: collect a teacher's reasoning for Long-thought SFT."""

import argparse
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from timehc_trl.commands.sampler_flags import add_sampler_flags, given_flags, model_settings, sampling_settings
from timehc_trl.data.loading import load_examples, parse_columns, source_files
from timehc_trl.errors import InputError
from timehc_trl.hub.credits import benchmarks
from timehc_trl.hub.dataset_card import dataset_card
from timehc_trl.ranges import check_ranges
from timehc_trl.store.writing import refuse_replacing
from timehc_trl.task.example import Example
from timehc_trl.traces.files import TraceFiles
from timehc_trl.traces.filters import Limits
from timehc_trl.traces.run import collect_traces
from timehc_trl.traces.teacher import DEFAULT_TEACHER, INSTRUCTION, TEACHER_SAMPLING, Teacher


def main(argv: list[str]) -> None:
    arguments = _parser().parse_args(argv)
    limits = Limits(**given_flags(arguments, Limits))
    teacher = None if arguments.filter_only else _teacher(arguments)
    files = TraceFiles(arguments.output_file.expanduser())
    written = (files.kept, files.replies, files.record, files.card)
    refuse_replacing(written, source_files(arguments.dataset_name, arguments.split))
    examples = _examples(arguments)
    console = Console(markup=False, highlight=False, soft_wrap=True)
    for source in benchmarks(example.source for example in examples):
        if source.notice or source.evaluation_only:
            console.print("Note:", source.notice or f"{source.display_name} is held out for evaluation.")
    outcome = collect_traces(examples, files.kept, teacher, limits, arguments.student_name_or_path)
    files.card.write_text(dataset_card(files.kept.name, {"train": outcome.kept}, outcome.record), encoding="utf-8")
    _print_counts(outcome.record["counts"], files, console)
    if outcome.failures:
        example_id, message = next(iter(outcome.failures.items()))
        raise InputError(
            f"the service left {len(outcome.failures)} of the questions unanswered, such as {example_id}: {message}\n"
            "Run the same command to ask those again."
        )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="timehc traces",
        description=f"Collect and filter a teacher's reasoning. The default teacher is {DEFAULT_TEACHER}."
        " The same command resumes a run that was stopped.",
    )
    add = parser.add_argument
    add("--dataset_name", required=True, help="a prepared folder, a file or a Hub id")
    add("--output_file", required=True, type=Path, help="a .jsonl file for the kept traces; raw replies go beside it")
    add("--split", help="of a folder or a Hub data set (default: train)")
    add("--columns", nargs="+", action="extend", metavar="FIELD=COLUMN", help="your names, such as story=context")
    add("--limit", type=int, help="ask about a fixed random sample of this many questions")
    add("--tries", type=int, default=1, help="ask again until a trace is kept, up to this often (default: 1)")
    add("--instruction", default=INSTRUCTION, help="what follows the question (default: %(default)s)")
    add("--open_think", action="store_true", help="start each reply with <think>, for a template that does not")
    add = parser.add_argument_group("filters").add_argument
    add("--filter_only", action="store_true", help="filter the stored replies again, without the teacher")
    add("--min_reasoning_words", type=int, help=f"less is trivial (default: {Limits.min_reasoning_words})")
    add("--max_length", type=int, help=f"the student's limit for prompt and reply (default: {Limits.max_length})")
    add("--student_name_or_path", help="whose tokenizer measures that length (default: four bytes a token)")
    add_sampler_flags(parser, TEACHER_SAMPLING, required=False)
    parser.set_defaults(model_name_or_path=DEFAULT_TEACHER)
    return parser


def _teacher(arguments: argparse.Namespace) -> Teacher:
    sampling = sampling_settings(arguments, TEACHER_SAMPLING)
    if arguments.tries > 1 and sampling.temperature == 0:
        raise InputError("at temperature 0 every try is the same; raise the temperature, or leave tries at 1")
    return Teacher(model_settings(arguments), sampling, arguments.instruction, arguments.open_think, arguments.tries)


def _examples(arguments: argparse.Namespace) -> list[Example]:
    check_ranges(limit=arguments.limit)
    examples = load_examples(arguments.dataset_name, split=arguments.split, columns=parse_columns(arguments.columns))
    if arguments.limit is None:
        return examples
    # Files are ordered by source, so their first rows are no sample. A larger limit includes a smaller one's rows.
    drawn = set(sorted((each.id for each in examples), key=lambda id: random.Random(id).random())[: arguments.limit])
    return [example for example in examples if example.id in drawn]


def _print_counts(counts: Mapping[str, Any], files: TraceFiles, console: Console) -> None:
    table = Table("", box=box.SIMPLE_HEAD)
    for heading in ("questions", "replies", "kept", "share"):
        table.add_column(heading, justify="right")
    table.add_column("dropped")
    depths = {f"depth {depth}": each for depth, each in counts["by_depth"].items()}
    for group in ({"all": counts}, counts["by_source"], {} if list(depths) == ["depth unknown"] else depths):
        for name, each in group.items():
            dropped = ", ".join(f"{reason}={count}" for reason, count in each["dropped"].items() if count)
            numbers = (str(each[column]) for column in ("questions", "replies", "kept"))
            table.add_row(Text(name), *numbers, f"{each['kept'] / each['questions']:.0%}", dropped)
        table.add_section()
    console.print(table, soft_wrap=False)
    console.print(f"Kept {counts['kept']} model-labelled traces in {files.kept}. The counts are in {files.record}.")
    if counts["unasked"]:
        console.print(f"Questions with no reply yet: {counts['unasked']}.")
    if counts["dropped"]["cut_off"] * 2 > counts["replies"]:
        console.print("Most replies were cut off. Start a new output file with a larger --max_new_tokens.")
    elif counts["replies"] and not counts["kept"]:
        console.print(f"Nothing passed the filters. The teacher's replies are in {files.replies}.")
