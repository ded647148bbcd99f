"""A bounded sample of what a training run saw: groups of replies, and validation replies.

Trainers write the file and the training page reads it. It holds the user's stories, so no push sends it.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import TypeAdapter, ValidationError

from timehc_trl.errors import InputError
from timehc_trl.store.journal import encode_row, read_rows
from timehc_trl.store.terminal import cut_middle, printable
from timehc_trl.store.writing import whole_file

if TYPE_CHECKING:
    from timehc_trl.task.example import Example
    from timehc_trl.task.judging import Judgement

SAMPLES_FILE = "timehc_samples.jsonl"
FORMAT_VERSION = 1

MOST_STEPS = 64
GROUPS_PER_STEP = 2
REPLIES_PER_GROUP = 16
MOST_VALIDATIONS = 16
QUESTIONS_PER_VALIDATION = 200
LONGEST_TEXT = 4_000
"""In characters. A longer story or reply loses its middle."""


@dataclass(frozen=True)
class SampledReply:
    text: str
    outcome: str
    answer: str | None
    mode: str | None
    tokens: int | None
    rewards: dict[str, float | None] = field(default_factory=dict)
    """By reward function, before its weight. None where the function gave no reward."""
    advantage: float | None = None


@dataclass(frozen=True)
class SampledGroup:
    """One question with its replies. In a validation there is one reply and no twin."""

    id: str
    source: str
    story: str
    question: str
    choices: list[str]
    label: str | list[str]
    replies: list[SampledReply]
    reasoning: str = ""
    """The reasoning that came with the example, such as the tracker's."""
    surface_reasoning: str = ""
    twin_story: str = ""
    twin_replies: list[SampledReply] = field(default_factory=list)


@dataclass(frozen=True)
class Sample:
    """One line of the file."""

    kind: Literal["train", "validation"]
    step: int
    groups: list[SampledGroup]
    accuracy: float | None = None
    """Of a validation, over all of its questions and not only those kept."""


_SAMPLE = TypeAdapter(Sample)


def sampled_group(
    example: "Example",
    replies: Sequence["Judgement"],
    rewards: Mapping[str, Sequence[float]] | None = None,
    advantages: Sequence[float] = (),
    twin: "Example | None" = None,
    twin_replies: Sequence["Judgement"] = (),
) -> SampledGroup:
    """`advantages`, and each list in `rewards`, have one value for each reply."""
    return SampledGroup(
        id=printable(example.id),
        source=printable(example.source),
        story=_kept("\n".join(example.story)),
        question=_kept(example.question),
        choices=[_kept(choice) for choice in example.choices],
        label=_kept(example.answer) if isinstance(example.answer, str) else [*map(_kept, example.answer)],
        replies=list(_sampled_replies(replies, rewards or {}, advantages)),
        reasoning=_kept(example.reasoning),
        surface_reasoning=_kept(example.surface_reasoning),
        twin_story=_kept("\n".join(twin.story)) if twin else "",
        twin_replies=list(_sampled_replies(twin_replies, {}, ())),
    )


class SampleWriter:
    """Keeps samples spread evenly over the steps so far, however long the run turns out to be.

    Make one on the main process when training begins. What was kept of steps after `resumed_step` is dropped, since
    the run takes those again. It draws no random number. If the run's folder can move, pass a function that gives it.
    """

    def __init__(self, output_dir: str | Path | Callable[[], str | Path], resumed_step: int = 0) -> None:
        self._output_dir = output_dir
        earlier = read_samples(self._file.parent) if resumed_step else []
        self._rewrite([sample for sample in earlier if sample.step <= resumed_step])

    def add_groups(self, step: int, groups: Iterable[SampledGroup], *, is_last: bool = False) -> None:
        """Offer a step's groups. Most steps keep none, so pass a generator. The first step is 1."""
        latest, span = self._train_steps[-1] if self._train_steps else 0, _span(step, MOST_STEPS - 1)
        if step <= latest or (not is_last and (step - 1) // span == (latest - 1) // span):
            return
        self._append(Sample("train", step, list(islice(groups, GROUPS_PER_STEP))))
        if span > _span(latest, MOST_STEPS - 1):
            self._thin("train", span)

    def add_validation(self, step: int, examples: Sequence["Example"], replies: Sequence["Judgement"]) -> None:
        """Every validation keeps the same questions, so that a reader can follow one through the run."""
        if step in self._validation_steps or not examples:
            return
        by_hash = sorted(range(len(examples)), key=lambda index: zlib.crc32(ascii(examples[index].id).encode()))
        kept = sorted(by_hash[:QUESTIONS_PER_VALIDATION])
        groups = [sampled_group(examples[index], [replies[index]]) for index in kept]
        self._append(Sample("validation", step, groups, sum(reply.correct for reply in replies) / len(replies)))
        if len(self._validation_steps) > MOST_VALIDATIONS:
            self._thin("validation", _span(step, MOST_VALIDATIONS - 4))

    @property
    def _file(self) -> Path:
        return Path(self._output_dir() if callable(self._output_dir) else self._output_dir, SAMPLES_FILE)

    def _append(self, sample: Sample) -> None:
        with self._file.open("ab") as file:
            file.write(_encode(sample))
        (self._train_steps if sample.kind == "train" else self._validation_steps).append(sample.step)

    def _thin(self, kind: str, span: int) -> None:
        """Of `kind`, keep the first sample in each span of steps, the latest, and the best validation."""
        samples = read_samples(self._file.parent)
        own = [sample for sample in samples if sample.kind == kind]
        first_in_span = {(sample.step - 1) // span: sample.step for sample in reversed(own)}
        kept = {*first_in_span.values(), own[-1].step, max(own, key=lambda sample: sample.accuracy or 0).step}
        self._rewrite([sample for sample in samples if sample.kind != kind or sample.step in kept])

    def _rewrite(self, samples: Sequence[Sample]) -> None:
        with whole_file(self._file) as file:
            file.writelines(_encode(sample).decode() for sample in samples)
        self._train_steps = [sample.step for sample in samples if sample.kind == "train"]
        self._validation_steps = [sample.step for sample in samples if sample.kind == "validation"]


def read_samples(output_dir: str | Path) -> list[Sample]:
    """A run's samples in the order written, or none if it kept none. The run may still be writing."""
    file = Path(output_dir, SAMPLES_FILE)
    if not file.is_file():
        return []
    samples = []
    for row in read_rows(file):
        if isinstance(version := row.get("format_version"), int) and version > FORMAT_VERSION:
            raise InputError(f"{file} was written by a newer timehc-trl; upgrade to read it")
        try:
            samples.append(_SAMPLE.validate_python(row))
        except ValidationError as error:
            raise InputError(f"{file} is damaged in its row {row['id']!r}; delete the file to go on") from error
    return samples


def _sampled_replies(
    replies: Sequence["Judgement"], rewards: Mapping[str, Sequence[float]], advantages: Sequence[float]
) -> Iterator[SampledReply]:
    for index, reply in enumerate(replies[:REPLIES_PER_GROUP]):
        yield SampledReply(
            text=_kept(reply.reply),
            outcome=reply.outcome,
            answer=None if reply.answer is None else _kept(str(reply.answer)),
            mode=reply.mode,
            tokens=reply.tokens,
            rewards={name: _finite(values[index]) for name, values in rewards.items()},
            advantage=_finite(advantages[index]) if len(advantages) else None,
        )


def _kept(text: str) -> str:
    return printable(cut_middle(text, LONGEST_TEXT))


def _finite(value: float) -> float | None:
    return round(float(value), 6) if math.isfinite(value) else None


def _encode(sample: Sample) -> bytes:
    return encode_row({"id": f"{sample.kind}:{sample.step}", "format_version": FORMAT_VERSION, **asdict(sample)})


def _span(step: int, most: int) -> int:
    """The least power of two such that `most` spans of that many steps reach `step`."""
    return 1 << (max(step - 1, 0) // most).bit_length()
