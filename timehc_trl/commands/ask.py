"""`timehc ask`: put questions that have no label to a model."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.commands.flags import PathOrId, flag, parse
from timehc_trl.commands.sampler_flags import ReplyFlags
from timehc_trl.data.loading import parse_columns, source_files
from timehc_trl.errors import InputError
from timehc_trl.evaluation.asking import NOT_ASKED, Answer, Asker, read_question, read_questions, unanswered
from timehc_trl.evaluation.prompting import ReplyOptions
from timehc_trl.evaluation.subject import Subject
from timehc_trl.report.text_formats import csv_text
from timehc_trl.store.journal import encode_row
from timehc_trl.store.terminal import one_line, printable
from timehc_trl.store.writing import locked, refuse_replacing, whole_file
from timehc_trl.task.example import Example

LARGEST_STORY_BYTES = 2**22
_ONE, _FILE = "one question", "a file of questions"


@dataclass(frozen=True, kw_only=True)
class Flags(ReplyFlags):
    """Ask a model about a story, prompting it as it was taught. Without a story or a question, it asks you for them."""

    model_name_or_path: PathOrId = flag("a checkpoint, a LoRA adapter, a Hub id or a service's model", group="model")
    twin: bool = flag("also answer for the story with its events shuffled", False)
    several_answers: bool = flag("ask for all the answers that apply", False)

    story: str | None = flag("the story", None, metavar="TEXT", group=_ONE)
    story_file: Path | None = flag("a UTF-8 text file that holds the story", None, metavar="FILE", group=_ONE)
    question: str | None = flag("the question", None, metavar="TEXT", group=_ONE)
    choices: list[str] = flag("the options, if it has any", [], metavar="TEXT", group=_ONE)

    dataset_name: PathOrId | None = flag("a file, a prepared folder or a Hub id; it needs no labels", None, group=_FILE)
    split: list[str] = flag("default: test and ood, or the whole of a file", [], commas=True, group=_FILE)
    columns: list[str] = flag("your file's names, as in story=context", [], metavar="FIELD=COLUMN", group=_FILE)
    output_file: Path | None = flag("a .jsonl or .csv file for the answers (default: print them)", None, group=_FILE)
    overwrite: bool = flag("replace the output file", False, group=_FILE)


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "ask"))


def run(flags: Flags) -> None:
    _check_choice_of_flags(flags)
    options = ReplyOptions(**flags.values_for(ReplyOptions))
    if flags.dataset_name:
        _ask_file(flags, flags.dataset_name, options)
        return
    story = _read_story(flags.story_file) if flags.story_file else flags.story
    questions: Iterable[Example] = _typed_questions(flags, story)
    if story is not None and flags.question is not None:
        questions = [read_question(story, flags.question, flags.choices, flags.several_answers)]
    subject = Subject.named(flags.model_settings(), starts_quickly=True)
    options.check_without_data(subject)  # Before anything is typed.
    with subject.sampler() as sampler:
        asker = Asker(subject, sampler, options, flags.twin)
        for example in questions:
            print(_describe(asker.one(example), flags.twin))


def _check_choice_of_flags(flags: Flags) -> None:
    if flags.story is not None and flags.story_file:
        raise InputError("give --story or --story_file, not both")
    for_one, for_file = ("story", "story_file", "question", "choices"), ("split", "columns", "output_file", "overwrite")
    for name in for_one if flags.dataset_name else for_file:
        if getattr(flags, name):
            raise InputError(f"--{name} applies only {'without' if flags.dataset_name else 'with'} --dataset_name")


def _read_story(file: Path) -> str:
    with file.open("rb") as stream:
        content = stream.read(LARGEST_STORY_BYTES + 1)
    if len(content) > LARGEST_STORY_BYTES:
        raise InputError(f"{file} is over {LARGEST_STORY_BYTES >> 20} MB; a file of many stories is a --dataset_name")
    try:
        return "\n".join(content.decode("utf-8-sig").splitlines())
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None


def _typed_questions(flags: Flags, story: str | None) -> Iterator[Example]:
    """What the flags leave out is typed in, until an empty line or the end of the input."""
    asked = False
    while True:
        told = story if story is not None else "\n".join(_typed_story())
        question = told and (flags.question or _typed("Question (or nothing, to stop): "))
        if not question:
            break
        choices = flags.choices or _typed("Choices, with | between them (or nothing): ").split("|")
        yield read_question(told, question, [text.strip() for text in choices if text.strip()], flags.several_answers)
        asked = True
    if not asked:
        raise InputError("there is no question; give --story and --question, or --dataset_name, or type them in")


def _typed_story() -> Iterator[str]:
    line = _typed("Story, ended by an empty line (or nothing, to stop):\n")
    while line:
        yield line
        line = _typed("")


def _typed(prompt: str) -> str:
    """The prompt goes to stderr, so that the output holds the answers alone."""
    print(prompt, end="", file=sys.stderr, flush=True)
    with suppress(EOFError):
        return input().removeprefix("\ufeff").strip()
    return ""


def _describe(answer: Answer, with_twin: bool) -> str:
    lines = _lines(answer)
    if answer.twin:
        lines += ["", "Shuffled twin:", *map(_indented, answer.twin.example.story), *_lines(answer.twin)]
    elif with_twin and not answer.error:
        lines += ["", "This story has no shuffled twin, since it has no order of events."]
    return printable("\n".join(lines))


def _lines(answer: Answer) -> list[str]:
    if answer.error:
        return [f"No reply: {answer.error}"]
    lines = [f"Mode: {answer.mode or 'none (the reply is not in a known format)'}"]
    if answer.mode is None or answer.answer is None:
        lines += ["Reply:", _indented(answer.reply)]
    elif answer.reasoning:
        lines += ["Reasoning:", _indented(answer.reasoning)]
    if answer.answer is None:
        why = "it was cut off; raise --max_new_tokens" if answer.cut_off else "it names no single answer"
        return [*lines, f"No answer: {why}."]
    return [*lines, f"Answer: {one_line(answer.answer)}"]


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


def _ask_file(flags: Flags, dataset_name: str, options: ReplyOptions) -> None:
    examples = read_questions(dataset_name, flags.split, parse_columns(flags.columns), flags.several_answers)
    file = flags.output_file
    if file:
        _check_output(file, dataset_name, flags)
    subject, answers = Subject.named(flags.model_settings()), unanswered(examples)
    with subject.sampler() as sampler, locked(file) if file else nullcontext():
        try:
            for example_id, answer in Asker(subject, sampler, options, flags.twin).each(examples, progress=True):
                answers[example_id] = answer
        finally:  # What was answered before an error or a Ctrl-C is kept.
            if any(not answer.error for answer in answers.values()):
                _report(list(answers.values()), file, flags.twin)
    asked = [part for answer in answers.values() for part in (answer, answer.twin) if part]
    if errors := [answer.error for answer in asked if answer.error not in ("", NOT_ASKED)]:
        sys.exit(f"timehc ask: {len(errors):,} questions got no reply. The first error: {one_line(errors[0])}")


def _check_output(file: Path, dataset_name: str, flags: Flags) -> None:
    if file.suffix.lower() not in (".jsonl", ".csv") or file.is_dir():
        raise InputError(f"output_file is {file}; it must name a .jsonl or a .csv file")
    splits = ("train", "validation", "test", "ood", *flags.split)
    refuse_replacing([file], [read for split in splits for read in source_files(dataset_name, split)])
    if file.exists() and not flags.overwrite:
        raise InputError(f"{file} already exists; choose another name or pass --overwrite")


def _report(answers: Sequence[Answer], file: Path | None, with_twin: bool) -> None:
    if file is None:
        for answer in answers:
            print(
                one_line(f"{answer.example.id}: {answer.example.question}"), _describe(answer, with_twin), "", sep="\n"
            )
        return
    rows = [_row(answer, with_twin) for answer in answers]
    with whole_file(file) as stream:
        if file.suffix.lower() == ".jsonl":
            stream.writelines(encode_row(row).decode() for row in rows)
        else:
            # The mark tells a spreadsheet that this is UTF-8. Quotes keep one that splits on semicolons out of a cell.
            stream.write("\ufeff")
            writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
            names = list(dict.fromkeys(name for row in rows for name in row))
            writer.writerows(
                [_cell(value) for value in line] for line in [names, *(map(row.get, names) for row in rows)]
            )
    answered = sum(answer.answer is not None for answer in answers)
    print(f"The model answered {answered:,} of {len(answers):,} questions. Its answers are in {one_line(str(file))}")


def _row(answer: Answer, with_twin: bool) -> dict[str, Any]:
    """The question with all the user's own columns, then what the model said."""
    row = answer.example.to_dict()
    if not answer.example.answer:
        del row["answer"]
    row |= {f"model_{name}": getattr(answer, name) for name in ("answer", "mode", "reasoning", "reply", "error")}
    if with_twin:
        twin = answer.twin
        row["twin_story"] = twin.example.story if twin else None
        row |= {f"twin_{name}": getattr(twin, name, None) for name in ("answer", "reply", "error")}
    return row


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return csv_text(" | ".join(map(str, value)))
    if isinstance(value, int | float):
        return str(value)
    return "" if value is None else csv_text(str(value))
