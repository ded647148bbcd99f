"""A run's data: one data set or a mixture of several, with the examples that validate it."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from timehc_trl.data.identity import fingerprint, story_fingerprint
from timehc_trl.data.loading import DataSource, has_split, load_examples, source_files
from timehc_trl.data.manifest import read_manifest
from timehc_trl.data.sources import SOURCES
from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.training.validation_split import hold_out

_UNNAMED_SOURCE = "custom"
_MOST_EXAMPLES = 10_000_000


@dataclass(frozen=True)
class Amounts:
    """How much of each data set a run takes. With neither counts nor weights, it takes all of each."""

    counts: Sequence[int | None] = ()
    """None takes a whole data set. A count above its size repeats examples."""
    weights: Sequence[float] = ()
    """Proportions. The mixture is the largest that repeats no example."""

    @classmethod
    def parse(cls, counts: Sequence[Any], weights: Sequence[Any], data_sets: int) -> "Amounts":
        if counts and weights:
            raise InputError("dataset_counts and dataset_weights contradict each other; keep one")
        if (given := len(counts or weights)) and given != data_sets:
            setting = "dataset_counts" if counts else "dataset_weights"
            raise InputError(f"{setting} needs one value for each dataset_name: there are {given} for {data_sets}")
        if not all(type(weight) in (int, float) and 0 < weight < math.inf for weight in weights):
            raise InputError(f"dataset_weights is {list(weights)}; each must be a number above 0")
        return cls([_parse_count(str(count)) for count in counts], weights)

    def of(self, sizes: Sequence[int]) -> list[int]:
        if self.weights:
            scale = min(size / weight for size, weight in zip(sizes, self.weights, strict=True))
            return [max(1, round(scale * weight)) for weight in self.weights]
        return [count or size for count, size in zip(self.counts or sizes, sizes, strict=True)]


@dataclass(frozen=True)
class Part:
    """What one data set gives to a run."""

    name: str | None
    """None for examples that were passed in memory."""
    available: int
    """Examples that could be trained on."""
    train: list[Example]
    validation: list[Example]


@dataclass(frozen=True)
class TrainingData:
    parts: list[Part]
    validation: list[Example]
    dropped: dict[str, int] = field(default_factory=dict)
    """Training rows that were left out, by reason."""
    files: list[Path] = field(default_factory=list)

    @property
    def train(self) -> list[Example]:
        return [example for part in self.parts for example in part.train]

    @property
    def hub_ids(self) -> dict[str, str]:
        """The repository of each data set that was read from the Hub."""
        names = [part.name for part in self.parts if part.name and not os.path.lexists(Path(part.name).expanduser())]
        return {name: name.removeprefix("hf://datasets/").partition(":")[0] for name in names}

    def record(self) -> dict[str, Any]:
        parts = [{"name": part.name, "rows": len(part.train), "available": part.available} for part in self.parts]
        return {"name": self.parts[0].name if len(parts) == 1 else None, "parts": parts}


def read_training_data(
    sources: Sequence[DataSource],
    args: Any,
    eval_source: DataSource | None = None,
    columns: Mapping[str, str] | None = None,
    amounts: Amounts | None = None,
) -> TrainingData:
    """Without `eval_source`, each data set is validated on its own validation split, or else on `validation_share`."""
    is_mixture, dropped = len(sources) > 1, Counter[str]()
    validates = eval_source is None and args.eval_strategy != "no"
    parts = []
    for source in sources:
        # A prepared folder has our own column names, whatever the files beside it in a mixture have.
        own_columns = None if is_mixture and _is_prepared(source) else columns
        train = _trainable(load_examples(source, columns=own_columns), args.train_on_test_sets, dropped)
        validation: list[Example] = []
        if validates and has_split(source, "validation"):
            validation = load_validation(source, own_columns)
        elif validates and args.validation_share:
            train, validation = hold_out(train, args.validation_share, args.max_validation_examples)
        parts.append(Part(_name(source), len(train), train, validation))
    if is_mixture:
        parts = _without_validation_stories(_told_apart(parts), dropped)
    counts = (amounts or Amounts()).of([part.available for part in parts])
    parts = [replace(part, train=_take(part.train, count)) for part, count in zip(parts, counts, strict=True)]
    if eval_source is None:
        validation = [example for part in parts for example in part.validation]
    else:
        validation = load_validation(eval_source, None if is_mixture and _is_prepared(eval_source) else columns)
    return TrainingData(parts, validation, dict(dropped), data_files(*sources, eval_source))


def load_validation(source: DataSource, columns: Mapping[str, str] | None = None) -> list[Example]:
    """A prepared folder gives its validation split, never its training rows."""
    has_splits = has_split(source, "validation") or has_split(source, "train")
    return load_examples(source, split="validation" if has_splits else None, columns=columns)


def data_files(*sources: DataSource | None) -> list[Path]:
    names = filter(None, map(_name, sources))
    return [file for name in names for split in ("train", "validation") for file in source_files(name, split)]


def _name(source: DataSource | None) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def _is_prepared(source: DataSource) -> bool:
    return (name := _name(source)) is not None and read_manifest(Path(name).expanduser()) is not None


def _parse_count(text: str) -> int | None:
    if text.lower() == "all":
        return None
    if not text.isdecimal() or not 0 < int(text) <= _MOST_EXAMPLES:
        raise InputError(f"dataset_counts has {text!r}; each must be all, or a whole number from 1 to {_MOST_EXAMPLES}")
    return int(text)


def _trainable(examples: list[Example], train_on_test_sets: bool, dropped: Counter[str]) -> list[Example]:
    """Without the rows of benchmarks that are meant for testing alone."""
    if train_on_test_sets:
        return examples
    left_out = Counter(example.source for example in examples if is_test_set(example.source))
    if left_out.total() == len(examples):
        raise InputError(
            f"every example is from {', '.join(left_out)}, which is meant for testing alone;"
            " to train on it all the same, set train_on_test_sets"
        )
    dropped.update({f"{source} is for testing": count for source, count in left_out.items()})
    return [example for example in examples if example.source not in left_out]


def is_test_set(source: str) -> bool:
    name = source.casefold()
    return name == "tombench" or (name in SOURCES and SOURCES[name].evaluation_only)


def _told_apart(parts: list[Part]) -> list[Part]:
    """Two files may both number their rows from 1, and have no column that says where a row is from."""
    labels = [Path(part.name or "data").stem for part in parts]
    labels = [f"{label}-{number}" if labels.count(label) > 1 else label for number, label in enumerate(labels, 1)]
    return [
        replace(part, train=_labelled(part.train, label), validation=_labelled(part.validation, label))
        for part, label in zip(parts, labels, strict=True)
    ]


def _labelled(examples: list[Example], label: str) -> list[Example]:
    return [
        replace(
            example,
            id=f"{label}/{example.id}",
            story_id=f"{label}/{example.story_id}",
            source=label if example.source == _UNNAMED_SOURCE else example.source,
        )
        for example in examples
    ]


def _without_validation_stories(parts: list[Part], dropped: Counter[str]) -> list[Part]:
    """A story that validates one data set may be among another's training rows."""
    cleaned = []
    for part in parts:
        others = [example for other in parts if other is not part for example in other.validation if example.story]
        stories = {story_fingerprint(example.story) for example in others}
        train = [example for example in part.train if story_fingerprint(example.story) not in stories]
        if not train:
            raise InputError(f"every story of {part.name} is in the validation data of another dataset_name")
        if len(train) < len(part.train):
            dropped["story is in the validation data"] += len(part.train) - len(train)
        cleaned.append(replace(part, train=train, available=len(train)))
    return cleaned


def _take(examples: list[Example], count: int) -> list[Example]:
    """Whole passes, and then a draw that depends on no seed, so that every seed of a study has the same data."""
    passes, rest = divmod(count, len(examples))
    if (passes, rest) == (1, 0):
        return examples
    drawn = {example.id for example in sorted(examples, key=lambda example: fingerprint(example.id))[:rest]}
    rounds = [*[examples] * passes, [example for example in examples if example.id in drawn]]
    return [
        replace(example, id=f"{example.id}@{number}") if number > 1 else example
        for number, taken in enumerate(rounds, 1)
        for example in taken
    ]
