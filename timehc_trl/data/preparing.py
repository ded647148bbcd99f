"""Build a prepared folder: the four splits and their manifest."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from timehc_trl.data.benchmarks.reading import BENCHMARKS, benchmark_folder, read_benchmark
from timehc_trl.data.download import find
from timehc_trl.data.manifest import FORMAT_VERSION, MANIFEST_FILE, SPLITS
from timehc_trl.data.mixture import QUOTAS, draw, in_seeded_order
from timehc_trl.data.sources import PAPER_SOURCES, SOURCES
from timehc_trl.data.tracking.lessons import LessonMaker
from timehc_trl.data.tracking.reading import GRAMMARS, with_reasoning
from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError
from timehc_trl.ranges import one_of
from timehc_trl.store.provenance import file_hash
from timehc_trl.store.writing import refuse_replacing
from timehc_trl.task.example import Example

SPLIT_METHODS = ("stories", "rows")
MOST_LESSONS = 100_000
_FILES = (*(f"{split}.jsonl" for split in SPLITS), MANIFEST_FILE)


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """What to prepare. `timehc data prepare --help` explains each field."""

    output_dir: Path
    data_dir: Path | None = None
    sources: Sequence[str] = PAPER_SOURCES
    test_only: Sequence[str] = ()
    split: str = "stories"
    full: bool = False
    with_reasoning: bool = False
    lessons: int = 0
    validation_rows: int | None = None
    seed: int = 0
    overwrite: bool = False

    @property
    def names(self) -> list[str]:
        return _source_names([*self.sources, *self.test_only])

    def is_trained_on(self, name: str) -> bool:
        return not SOURCES[name].evaluation_only and name not in _source_names(self.test_only)

    def check_inputs(self) -> None:
        if not self.names:
            raise InputError(f"--sources is empty; choose from {', '.join(SOURCES)}")
        one_of("--split", self.split, SPLIT_METHODS)
        if not 0 <= self.lessons <= MOST_LESSONS:
            raise InputError(f"--lessons is {self.lessons}; it must be from 0 to {MOST_LESSONS:,}")
        if self.lessons and not any(name in GRAMMARS and self.is_trained_on(name) for name in self.names):
            raise InputError(f"--lessons needs training stories from one of {', '.join(GRAMMARS)}")
        if self.validation_rows is not None and self.validation_rows < 1:
            raise InputError(f"--validation_rows is {self.validation_rows}; it must be at least 1")
        if self.data_dir is None:
            return
        if not self.data_dir.is_dir():
            raise InputError(f"--data_dir {self.data_dir} is not a folder")
        folders = {name: benchmark_folder(name, self.data_dir) for name in self.names}
        inputs = [find(file, folders[name]) for name in self.names for file in BENCHMARKS[name].files]
        refuse_replacing([self.output_dir / name for name in _FILES], inputs)

    def check_output(self) -> None:
        folder = self.output_dir
        if blocker := next((path for path in (folder, *folder.parents) if path.is_file()), None):
            raise InputError(f"{blocker} is a file; --output_dir names a folder")
        for name in _FILES:
            if (folder / name).is_dir() or ((folder / name).exists() and not self.overwrite):
                raise InputError(f"{folder / name} already exists; choose another --output_dir or pass --overwrite")


def prepare(output_dir: str | Path, *, data_dir: str | Path | None = None, **options: Any) -> dict[str, Any]:
    """Write the paper's mixture to `output_dir`, and return its manifest. `options` are `Preparation`'s."""
    raw = None if data_dir is None else Path(data_dir).expanduser()
    wanted = Preparation(output_dir=Path(output_dir).expanduser(), data_dir=raw, **options)
    wanted.check_output()
    wanted.check_inputs()
    splits: dict[str, list[Example]] = {name: [] for name in SPLITS}
    records, warnings = {}, []
    for name in wanted.names:
        drawn, records[name], its_warnings = _prepare_source(name, wanted)
        warnings += its_warnings
        for split, examples in drawn.items():
            splits[split] += examples
    manifest = {
        "format_version": FORMAT_VERSION,
        "seed": wanted.seed,
        "split": wanted.split.lower(),
        "full": wanted.full,
        "test_only": _source_names(wanted.test_only),
        "with_reasoning": wanted.with_reasoning,
        "lessons": wanted.lessons,
        "validation_rows": wanted.validation_rows,
        "counts": {name: len(examples) for name, examples in splits.items()},
        "files": {},
        "warnings": warnings,
        "sources": records,
    }
    _write(wanted.output_dir, splits, manifest)
    return manifest


def _prepare_source(name: str, wanted: Preparation) -> tuple[dict[str, list[Example]], dict[str, Any], list[str]]:
    """Its rows for each split, its part of the manifest, and warnings."""
    source, release, quota = SOURCES[name], read_benchmark(name, wanted.data_dir), QUOTAS[name]
    if wanted.validation_rows and quota.validation:
        quota = replace(quota, validation=wanted.validation_rows)
    test_only = name in _source_names(wanted.test_only) or (source.evaluation_only and not quota.validation)
    by_story = wanted.split.lower() == "stories"
    part = draw(release.rows, quota, seed=wanted.seed, by_story=by_story, full=wanted.full, test_only=test_only)
    drawn = {split: part.splits.get(split, []) for split in SPLITS}
    if source.evaluation_only:
        drawn["ood"], drawn["test"] = drawn["test"], []
    record = asdict(source) | {"files": release.hashes, "story_overlap": _overlap(part.splits), "dropped": part.dropped}
    if wanted.with_reasoning:
        reasons: Counter[str] = Counter()
        for split, examples in drawn.items():
            drawn[split], counts = with_reasoning(examples)
            reasons.update(counts)
        record["reasoning"] = dict(reasons)
    if wanted.lessons and name in GRAMMARS and wanted.is_trained_on(name):
        # The whole test pool is held out, not only its sample, so that the lessons suit `--full` too.
        held_out = [*part.pools["test"], *part.splits["validation"]]
        maker = LessonMaker(part.splits["train"], held_out, wanted.seed, quota.shares_stories)
        lessons = list({lesson.id: lesson for lesson in maker.lessons(wanted.lessons)}.values())
        drawn["train"] = drawn["train"] + lessons
        record["lessons"] = {
            "questions": len(lessons),
            "stories_retold": maker.stories_used,
            "stories_like_a_held_out_one": maker.stories_held_out,
        }
    record["counts"] = {split: len(examples) for split, examples in drawn.items()}
    record["stories"] = {split: len(_stories(examples)) for split, examples in drawn.items()}
    shortfalls = [f"{source.display_name} gives {gap}; no others take their place." for gap in part.shortfalls]
    return drawn, record, release.warnings + shortfalls


def _source_names(given: Iterable[str]) -> list[str]:
    """In a fixed order, however they were typed: "Hi-ToM" is "hitom"."""
    names = {_letters(name): name for name in given if name.strip()}
    if unknown := [name for key, name in names.items() if key not in map(_letters, SOURCES)]:
        raise InputError(f"there is no source {unknown[0]!r}; choose from {', '.join(SOURCES)}")
    return [name for name in SOURCES if _letters(name) in names]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def _stories(examples: list[Example]) -> set[str]:
    return {example.story_id for example in examples}


def _overlap(splits: dict[str, list[Example]]) -> dict[str, int]:
    """How many rows of one split tell a story that is also in another."""
    stories = {name: _stories(examples) for name, examples in splits.items()}
    return {
        f"{name}_rows_in_{other}": sum(example.story_id in stories[other] for example in splits[name])
        for name, other in (("test", "train"), ("validation", "train"), ("test", "validation"))
    }


def _write(folder: Path, splits: dict[str, list[Example]], manifest: dict[str, Any]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # An earlier preparation stays whole until all of this one is on disk.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as temporary:
            staged = Path(temporary)
            for name, examples in splits.items():
                file = staged / f"{name}.jsonl"
                # Mixed, so that the first rows of a file are a fair sample of it.
                write_examples(in_seeded_order(examples, f"{manifest['seed']}:file"), file)
                manifest["files"][file.name] = file_hash(file)
            (staged / MANIFEST_FILE).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")
            # In this order a kill never leaves an old split beside a new one, and the manifest shows what is missing.
            (staged / MANIFEST_FILE).replace(folder / MANIFEST_FILE)
            for name in manifest["files"]:
                (folder / name).unlink(missing_ok=True)
            for name in manifest["files"]:
                (staged / name).replace(folder / name)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
