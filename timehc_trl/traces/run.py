"""Collect traces: resume from the replies on disk, ask for what is missing, and write what passes the filters."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from timehc_trl.data.writing import json_line, write_examples
from timehc_trl.errors import InputError
from timehc_trl.sampling.backends import load_sampler
from timehc_trl.sampling.sampler import Failure, Sampler
from timehc_trl.store.journal import Journal, open_journal
from timehc_trl.store.provenance import JUDGE, file_hash, refuse_changes, value_fingerprint
from timehc_trl.task.example import Example
from timehc_trl.task.judging import JUDGE_VERSION
from timehc_trl.traces.files import StoredReply, TraceFiles
from timehc_trl.traces.filters import Limits
from timehc_trl.traces.selection import Selection
from timehc_trl.traces.student import token_counter
from timehc_trl.traces.teacher import Teacher, question_hash, reply_id, what_answered


@dataclass(frozen=True)
class Outcome:
    kept: list[Example]
    record: dict[str, Any] | None
    """None if there is not one reply, in which case nothing was written."""
    failures: dict[str, str]
    """By example id, why a service did not answer. Running again asks these again."""


@dataclass(frozen=True)
class EarlierWork:
    """What earlier starts left. A record counts only while there are replies for it to describe."""

    record: dict[str, Any]
    replies: dict[str, StoredReply]


def collect_traces(
    examples: Sequence[Example],
    output_file: str | Path,
    teacher: Teacher | None,
    limits: Limits,
    student_name_or_path: str | None = None,
) -> Outcome:
    """Write the kept traces, with their record. With no `teacher`, only filter the stored replies."""
    files = TraceFiles(Path(output_file))
    check_name(files)
    earlier_work(files, teacher, examples)  # A refusal then leaves no file behind.
    selection = Selection(examples, limits, token_counter(student_name_or_path))
    with open_journal(files.replies) as journal:
        earlier = earlier_work(files, teacher, examples)  # Again under the lock, since another start may have ended.
        _replay(earlier.replies, selection)
        record = earlier.record
        failures = _ask(teacher, selection, journal, files, record) if teacher else {}
        if not journal.ids:
            return Outcome([], None, failures)
        kept = selection.kept()
        record |= {
            "model_labelled": True,
            JUDGE: JUDGE_VERSION,
            "examples_fingerprint": value_fingerprint([example.to_dict() for example in examples]),
            "filters": asdict(limits) | {"student_name_or_path": student_name_or_path},
            "counts": selection.counts(),
            "sha256": hashlib.sha256("".join(map(json_line, kept)).encode()).hexdigest(),
        }
        # In this order, a kill never leaves a file that the record does not describe.
        files.kept.unlink(missing_ok=True)
        files.write_record(record)
        write_examples(kept, files.kept)
    return Outcome(kept, record, failures)


def check_name(files: TraceFiles) -> None:
    if files.kept.suffix != ".jsonl" or files.kept.is_dir():
        raise InputError(f"output_file is {files.kept}; it must name a .jsonl file")


def earlier_work(files: TraceFiles, teacher: Teacher | None, examples: Sequence[Example] | None) -> EarlierWork:
    """Refuses what this start could not continue without loss. It writes nothing."""
    record = files.read_record()
    if record is None:
        for file in (files.kept, files.replies, files.card):
            if file.exists() and file.stat().st_size:
                raise InputError(f"{file} exists, and {files.record.name} is not beside it; choose another output_file")
    replies = files.read_replies()
    if record and files.kept.exists():
        _check_finished_traces(files, record, len(replies))
    if not (record and replies):
        if teacher is None:
            raise InputError(f"there are no replies to filter: {files.replies} is missing or empty")
        return EarlierWork({}, {})
    if teacher:
        refuse_changes(record["teacher"], teacher.identity(), files.record)
    if examples is not None:
        _check_questions(files, replies, examples)
    return EarlierWork(record, replies)


def _check_finished_traces(files: TraceFiles, record: Mapping[str, Any], replies: int) -> None:
    """Every start writes them again from the raw replies, so nothing may be in them that the replies lack."""
    if record.get("sha256") != file_hash(files.kept):
        raise InputError(f"{files.kept} has changed since it was written; move it away, and it will be made again")
    if files.kept.stat().st_size and replies < (made_from := record.get("counts", {}).get("replies", 1)):
        raise InputError(
            f"{files.kept} was made from {made_from:,} replies, and {files.replies.name} holds {replies:,};"
            " restore that file, or choose another output_file"
        )


def _check_questions(files: TraceFiles, replies: Mapping[str, StoredReply], examples: Sequence[Example]) -> None:
    asked = [(example, reply) for example in examples if (reply := replies.get(reply_id(example, 1)))]
    if not asked:
        raise InputError(f"{files.replies} answers none of these questions; choose another output_file for other data")
    for example, reply in asked:
        if reply.question_hash != question_hash(example):
            raise InputError(
                f"{files.replies} answers another question with the id {example.id!r};"
                " use the data that it was made from, or choose another output_file"
            )


def _replay(replies: Mapping[str, StoredReply], selection: Selection) -> None:
    """Stored replies are always judged again, so two judges never share a trace set."""
    for example in selection.examples:
        while not selection.is_kept(example) and (reply := replies.get(reply_id(example, selection.next_try(example)))):
            selection.judge(example, reply)


def _ask(
    teacher: Teacher, selection: Selection, journal: Journal, files: TraceFiles, record: dict[str, Any]
) -> dict[str, str]:
    failures: dict[str, str] = {}
    if not selection.waiting(teacher.tries):
        return failures
    with closing(load_sampler(teacher.model)) as sampler:
        teacher.prepare(sampler, selection.waiting(teacher.tries))
        is_credited = False
        while due := [example for example in selection.waiting(teacher.tries) if example.id not in failures]:
            for example, reply in teacher.ask(sampler, [(example, selection.next_try(example)) for example in due]):
                if isinstance(reply, Failure):
                    failures[example.id] = reply.message
                    continue
                if not is_credited:
                    _credit(teacher, sampler, files, record)
                    is_credited = True
                journal.append(reply.to_dict())
                selection.judge(example, reply)
    return failures


def _credit(teacher: Teacher, sampler: Sampler, files: TraceFiles, record: dict[str, Any]) -> None:
    """A teacher enters the record with its first reply, since only that shows which model a service runs."""
    identity, described = teacher.identity() | teacher.origin(), sampler.describe()
    if record:
        stored = record["teacher"] | what_answered(record.get("sampler", {}))
        refuse_changes(stored, identity | what_answered(described), files.record, ignore=["hub_id"])
    else:
        # Left by a start of an earlier release that got no reply, or whose traces were all dropped.
        files.kept.unlink(missing_ok=True)
    record |= {"teacher": identity, "sampler": described}
    files.write_record(record)
