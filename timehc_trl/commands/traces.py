"""`timehc traces`: collect a teacher's reasoning for Long-thought SFT."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.commands.flags import NOTHING_UPCOMING, PathOrId, Upcoming, flag, parse
from timehc_trl.commands.sampler_flags import SamplerFlags
from timehc_trl.data.loading import load_examples, parse_columns, source_files
from timehc_trl.errors import InputError
from timehc_trl.hub.credits import benchmarks
from timehc_trl.hub.dataset_card import dataset_card
from timehc_trl.report.table import Number, Row, Table
from timehc_trl.report.terminal import print_table
from timehc_trl.sampling.backends import require_backend
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.sampling.service_terms import describe_withheld, withhold
from timehc_trl.store.terminal import printable
from timehc_trl.store.writing import refuse_replacing, whole_file
from timehc_trl.task.example import Example
from timehc_trl.traces.files import TraceFiles
from timehc_trl.traces.filters import Limits
from timehc_trl.traces.run import check_name, collect_traces, earlier_work
from timehc_trl.traces.student import token_counter
from timehc_trl.traces.teacher import DEFAULT_TEACHER, INSTRUCTION, TEACHER_SAMPLING, Teacher

_FILTERS = "filters"


@dataclass(frozen=True, kw_only=True)
class Flags(SamplerFlags):
    """Collect and filter a teacher's reasoning. The same command resumes a run that was stopped."""

    dataset_name: PathOrId = flag("a prepared folder, a file or a Hub id")
    output_file: Path = flag("a .jsonl file for the kept traces; the raw replies go beside it")
    split: str | None = flag("of a folder or a Hub data set (default: train)", None)
    columns: list[str] = flag("your names, such as story=context", [], metavar="FIELD=COLUMN")
    limit: int | None = flag("ask about a fixed random sample of this many questions", None)
    tries: int = flag("ask again until a trace is kept, up to this often", 1)
    instruction: str = flag("what follows the question", INSTRUCTION)
    open_think: bool = flag("start each reply with <think>, for a template that does not", False)

    filter_only: bool = flag("filter the stored replies again, without the teacher", False, group=_FILTERS)
    min_reasoning_words: int = flag("shorter reasoning is dropped", Limits.min_reasoning_words, group=_FILTERS)
    max_length: int = flag("the student's limit in tokens, for prompt and reply", Limits.max_length, group=_FILTERS)
    student_name_or_path: PathOrId | None = flag(
        "whose tokenizer measures that length (default: four bytes a token)", None, group=_FILTERS
    )

    model_name_or_path: PathOrId = flag(
        "the teacher: a checkpoint, a Hub id or a service's model", DEFAULT_TEACHER, group="model"
    )
    max_new_tokens: int = flag("the limit of one reply", TEACHER_SAMPLING.max_new_tokens, group="sampling")
    temperature: float = flag("0 is greedy", TEACHER_SAMPLING.temperature, group="sampling")
    top_p: float = flag("", TEACHER_SAMPLING.top_p, group="sampling")


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "traces"))


def check(flags: Flags, upcoming: Upcoming = NOTHING_UPCOMING) -> None:
    """Every refusal of `run` that needs no reply and no weights."""
    files, teacher = TraceFiles(flags.output_file), _teacher(flags)
    Limits(**flags.values_for(Limits))
    parse_columns(flags.columns)
    check_name(files)
    examples = None if flags.dataset_name in upcoming else _examples(flags, teacher)[0]
    if flags.student_name_or_path not in upcoming:
        token_counter(flags.student_name_or_path)
    if teacher:
        require_backend(teacher.model)
        teacher.check_open_think(can_continue=not teacher.model.is_served)
        if not teacher.model.is_served and flags.model_name_or_path not in upcoming:
            Checkpoint.find(flags.model_name_or_path, flags.model_revision, flags.trust_remote_code).check_loadable()
    if flags.output_file not in upcoming:
        earlier_work(files, teacher, examples)


def run(flags: Flags) -> None:
    files, teacher, limits = TraceFiles(flags.output_file), _teacher(flags), Limits(**flags.values_for(Limits))
    check_name(files)
    examples, withheld = _examples(flags, teacher)
    if withheld:
        print(describe_withheld(withheld))
    for source in benchmarks(example.source for example in examples):
        if source.notice or source.evaluation_only:
            print("Note:", source.notice or f"{source.display_name} is held out for evaluation.")
    outcome = collect_traces(examples, files.kept, teacher, limits, flags.student_name_or_path)
    if outcome.record:
        with whole_file(files.card) as card:
            card.write(dataset_card(files.kept.name, {"train": outcome.kept}, outcome.record))
        _print_counts(outcome.record["counts"], files)
    if outcome.failures:
        example_id, message = next(iter(outcome.failures.items()))
        raise InputError(
            f"the service left {len(outcome.failures)} of the questions unanswered, such as {example_id}: {message}\n"
            "Run the same command to ask those again."
        )


def _teacher(flags: Flags) -> Teacher | None:
    if flags.filter_only:
        return None
    return Teacher(flags.model_settings(), flags.sampling_settings(), flags.instruction, flags.open_think, flags.tries)


def _examples(flags: Flags, teacher: Teacher | None) -> tuple[list[Example], dict[str, int]]:
    """The questions to ask, and by source how many the teacher may not be sent."""
    files = TraceFiles(flags.output_file)
    written = (files.kept, files.replies, files.record, files.card)
    refuse_replacing(written, source_files(flags.dataset_name, flags.split))
    examples = load_examples(flags.dataset_name, split=flags.split, columns=parse_columns(flags.columns))
    if flags.limit is not None:
        examples = _sample(examples, flags.limit)
    return withhold(examples, teacher.model) if teacher else (examples, {})


def _sample(examples: Sequence[Example], size: int) -> list[Example]:
    """Files are ordered by source, so their first rows are no sample. A larger sample includes a smaller one."""
    ranked = sorted(examples, key=lambda example: random.Random(example.id).random())
    drawn = {example.id for example in ranked[:size]}
    return [example for example in examples if example.id in drawn]


def _print_counts(counts: Mapping[str, Any], files: TraceFiles) -> None:
    groups = dict(counts["by_source"])
    if list(counts["by_depth"]) != ["unknown"]:
        groups |= {f"depth {depth}": group for depth, group in counts["by_depth"].items()}
    rows = [*(Row(name, _cells(group)) for name, group in groups.items()), Row("all", _cells(counts), "total")]
    print_table(Table.of(["", "Questions", "Replies", "Kept", "Kept (%)", "Dropped"], rows))
    lines = [f"Kept {counts['kept']} model-labelled traces in {files.kept}. The counts are in {files.record}."]
    if counts["unasked"]:
        lines.append(f"Questions with no reply yet: {counts['unasked']}.")
    if counts["dropped"]["cut_off"] * 2 > counts["replies"]:
        lines.append("Most replies were cut off. Start a new output file with a larger --max_new_tokens.")
    elif counts["replies"] and not counts["kept"]:
        lines.append(f"Nothing passed the filters. The teacher's replies are in {files.replies}.")
    print(printable("\n".join(lines)))


def _cells(counts: Mapping[str, Any]) -> list[Any]:
    numbers = [Number(counts[name], "count") for name in ("questions", "replies", "kept")]
    dropped = ", ".join(f"{reason}={count}" for reason, count in counts["dropped"].items() if count)
    return [*numbers, Number(counts["kept"] / counts["questions"]), dropped]
