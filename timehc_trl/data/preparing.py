"""Build a prepared folder: the four splits and their manifest."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from timehc_trl.data.benchmarks.reading import read_benchmark
from timehc_trl.data.identity import file_hash
from timehc_trl.data.manifest import FORMAT_VERSION, MANIFEST_FILE, SPLITS
from timehc_trl.data.mixture import QUOTAS, draw, in_seeded_order
from timehc_trl.data.sources import PAPER_SOURCES, SOURCES
from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError
from timehc_trl.ranges import one_of
from timehc_trl.store.writing import refuse_replacing
from timehc_trl.task.example import Example

SPLIT_METHODS = ("stories", "rows")
_FILES = (*(f"{split}.jsonl" for split in SPLITS), MANIFEST_FILE)


def prepare(
    output_dir: str | Path,
    *,
    data_dir: str | Path | None = None,
    sources: Sequence[str] = PAPER_SOURCES,
    test_only: Sequence[str] = (),
    split: str = "stories",
    full: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the paper's mixture to `output_dir`, and return its manifest."""
    folder = Path(output_dir).expanduser()
    raw = None if data_dir is None else Path(data_dir).expanduser()
    never_trained = _source_names(test_only)
    names = _source_names([*sources, *never_trained])
    if not names:
        raise InputError(f"--sources is empty; choose from {', '.join(SOURCES)}")
    split = one_of("--split", split, SPLIT_METHODS)
    if raw and not raw.is_dir():
        raise InputError(f"--data_dir {raw} is not a folder")
    _check_output(folder, overwrite)
    refuse_replacing(
        [folder / name for name in _FILES], [file for name in names if raw for file in raw.glob(f"{name}/*")]
    )

    splits: dict[str, list[Example]] = {name: [] for name in SPLITS}
    records, warnings = {}, []
    for name in names:
        source, release = SOURCES[name], read_benchmark(name, raw)
        held_out = source.evaluation_only or name in never_trained
        part = draw(release.rows, QUOTAS[name], seed=seed, by_story=split == "stories", full=full, test_only=held_out)
        drawn = {"ood": part.splits["test"]} if source.evaluation_only else part.splits
        for each, examples in drawn.items():
            splits[each] += examples
        records[name] = asdict(source) | {
            "files": release.hashes,
            "counts": {each: len(drawn.get(each, [])) for each in SPLITS},
            "stories": {each: len(_stories(drawn.get(each, []))) for each in SPLITS},
            "story_overlap": _overlap(part.splits),
            "dropped": part.dropped,
        }
        warnings += release.warnings
        warnings += [f"{source.display_name} gives {gap}; no others take their place." for gap in part.shortfalls]

    manifest = {
        "format_version": FORMAT_VERSION,
        "seed": seed,
        "split": split,
        "full": full,
        "test_only": never_trained,
        "counts": {name: len(examples) for name, examples in splits.items()},
        "files": {},
        "warnings": warnings,
        "sources": records,
    }
    _write(folder, splits, manifest)
    return manifest


def _source_names(given: Iterable[str]) -> list[str]:
    """In a fixed order, however they were typed: "Hi-ToM" is "hitom"."""
    names = {"".join(filter(str.isalnum, name)).lower(): name for name in given if name.strip()}
    if unknown := [name for key, name in names.items() if key not in SOURCES]:
        raise InputError(f"there is no source {unknown[0]!r}; choose from {', '.join(SOURCES)}")
    return [name for name in SOURCES if name in names]


def _check_output(folder: Path, overwrite: bool) -> None:
    if blocker := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{blocker} is a file; --output_dir names a folder")
    for name in _FILES:
        if (folder / name).is_dir() or ((folder / name).exists() and not overwrite):
            raise InputError(f"{folder / name} already exists; choose another --output_dir or pass --overwrite")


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
            for name in _FILES:
                (staged / name).replace(folder / name)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
