"""Collect traces: resume from the replies on disk, ask for what is missing, and write what passes the filters."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

from timehc_trl.data.identity import file_hash
from timehc_trl.data.writing import json_line, write_examples
from timehc_trl.errors import InputError
from timehc_trl.sampling.backends import load_sampler
from timehc_trl.sampling.sampler import FinishReason
from timehc_trl.store.journal import Journal, open_journal, read_rows
from timehc_trl.store.records import refuse_other_settings
from timehc_trl.task.example import Example
from timehc_trl.traces.files import TraceFiles
from timehc_trl.traces.filters import Limits
from timehc_trl.traces.selection import Selection
from timehc_trl.traces.student import token_counter
from timehc_trl.traces.teacher import Teacher, question_hash, reply_id

_ROW_TYPES = {"question_hash": str, "finish_reason": str, "reply": str}


@dataclass(frozen=True)
class Outcome:
    kept: list[Example]
    record: dict[str, Any]
    failures: dict[str, str]
    """By example id, why a service did not answer. Running again asks these again."""


def collect_traces(
    examples: Sequence[Example],
    output_file: str | Path,
    teacher: Teacher | None,
    limits: Limits,
    student_name_or_path: str | None = None,
) -> Outcome:
    """Write the kept traces, with their record. With no `teacher`, only filter the stored replies."""
    files = TraceFiles(Path(output_file))
    _check_destination(files, teacher)
    selection = Selection(examples, limits, token_counter(student_name_or_path))
    with open_journal(files.replies) as journal:
        record = _record_to_continue(files, journal, teacher)
        _replay(files, selection)
        failures = _ask(teacher, selection, journal, record) if teacher else {}
        kept, counts = selection.kept(), selection.counts()
        filters = asdict(limits) | {"student_name_or_path": student_name_or_path}
        sha256 = hashlib.sha256("".join(map(json_line, kept)).encode()).hexdigest()
        record |= {"model_labelled": True, "filters": filters, "counts": counts, "sha256": sha256}
        # In this order, a kill never leaves a file that the record does not describe.
        files.kept.unlink(missing_ok=True)
        files.write_record(record)
        write_examples(kept, files.kept)
    return Outcome(kept, record, failures)


def _check_destination(files: TraceFiles, teacher: Teacher | None) -> None:
    if files.kept.suffix != ".jsonl" or files.kept.is_dir():
        raise InputError(f"output_file is {files.kept}; it must name a .jsonl file")
    record = files.read_record()
    if record is None:
        for file in (files.kept, files.replies, files.card):
            if file.exists() and file.stat().st_size:
                raise InputError(f"{file} exists, and {files.record.name} is not beside it; choose another output_file")
    elif files.kept.exists() and record.get("sha256") != file_hash(files.kept):
        raise InputError(f"{files.kept} has changed since it was written; move it away, and it will be made again")
    if teacher is None and not (record and files.replies.is_file()):
        raise InputError(f"there are no replies to filter: {files.replies} does not exist")


def _record_to_continue(files: TraceFiles, journal: Journal, teacher: Teacher | None) -> dict[str, Any]:
    record = files.read_record() or {}
    if teacher and journal.ids:
        refuse_other_settings(record["teacher"], teacher.identity(), files.record)
    elif teacher:  # A start that got no reply, as with a mistyped model, binds nothing.
        record["teacher"] = teacher.identity()
        files.write_record(record)
    return record


def _replay(files: TraceFiles, selection: Selection) -> None:
    rows: dict[str, Mapping[str, Any]] = {}
    for row in read_rows(files.replies):
        if not all(isinstance(row.get(name), kind) for name, kind in _ROW_TYPES.items()):
            raise InputError(f"{files.replies}: the row {row['id']!r} needs {', '.join(_ROW_TYPES)} as text")
        if row["finish_reason"] not in get_args(FinishReason):
            raise InputError(f"{files.replies}: the row {row['id']!r} has an unknown finish_reason")
        rows.setdefault(row["id"], row)
    for example in selection.examples:
        while not selection.is_kept(example) and (stored := rows.get(reply_id(example, selection.next_try(example)))):
            if stored["question_hash"] != question_hash(example):
                raise InputError(
                    f"{files.replies} answers another question with the id {example.id!r};"
                    " use the data that it was made from, or choose another output_file"
                )
            selection.judge(example, stored)
    if rows and not any(reply_id(example, 1) in rows for example in selection.examples):
        raise InputError(f"{files.replies} answers none of these questions; choose another output_file for other data")


def _ask(teacher: Teacher, selection: Selection, journal: Journal, record: dict[str, Any]) -> dict[str, str]:
    waiting = selection.waiting(teacher.tries)
    failures: dict[str, str] = {}
    if not waiting:
        return failures
    with closing(load_sampler(teacher.model)) as sampler:
        teacher.prepare(sampler, waiting)
        while due := [each for each in selection.waiting(teacher.tries) if each.id not in failures]:
            failures |= teacher.ask(sampler, due, selection, journal)
        record["sampler"] = sampler.describe()
    return failures
