"""Find or fetch a benchmark's files, read them, and check that they are the release we know."""

import csv
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

from timehc_trl.data.benchmarks import (
    bigtom,
    emobench,
    exploretom,
    hitom,
    hitom_hard,
    opentom,
    reworded,
    simpletom,
    socialiqa,
    tomato,
    tombench,
    tomi,
)
from timehc_trl.data.benchmarks.benchmark import Rows
from timehc_trl.data.download import cache_folder, download, find
from timehc_trl.data.sources import SOURCES
from timehc_trl.data.tracking.script import Untrackable
from timehc_trl.errors import InputError
from timehc_trl.store.provenance import file_hash

BENCHMARKS = {
    "tomi": tomi.BENCHMARK,
    "hitom": hitom.BENCHMARK,
    "exploretom": exploretom.BENCHMARK,
    "tombench": tombench.BENCHMARK,
    "socialiqa": socialiqa.BENCHMARK,
    "simpletom": simpletom.BENCHMARK,
    "opentom": opentom.BENCHMARK,
    "tomato": tomato.BENCHMARK,
    "bigtom": bigtom.BENCHMARK,
    "emobench": emobench.BENCHMARK,
    "hitom_fresh": hitom.FRESH,
    "hitom_hard": hitom_hard.BENCHMARK,
    "tomi_reworded": reworded.TOMI,
    "hitom_reworded": reworded.HITOM,
}


@dataclass(frozen=True)
class Release:
    """One benchmark as it was found."""

    rows: Rows
    hashes: dict[str, str]
    warnings: list[str]


def benchmark_folder(name: str, data_dir: Path | None) -> Path:
    return (data_dir or cache_folder()) / (BENCHMARKS[name].folder or name)


def read_benchmark(name: str, data_dir: Path | None = None) -> Release:
    """Without `data_dir` the files are downloaded, and must be a known release. A user's own only draw a warning."""
    benchmark, title = BENCHMARKS[name], SOURCES[name].display_name
    folder = benchmark_folder(name, data_dir)
    paths = {file.path: (find if data_dir else download)(file, folder) for file in benchmark.files}
    remedy = f"delete {folder} to download it again" if data_dir is None else f"fetch it again from {SOURCES[name].url}"
    try:
        rows = benchmark.read(paths)
        hashes = _hashes(list(paths.values()), folder)
    except (LookupError, ValueError, TypeError, AttributeError, OSError, BadZipFile, csv.Error, Untrackable) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"{title} in {folder} is not as published ({cause}); {remedy}") from error

    warnings = [
        f"{title}: {file.path} differs from the pinned release."
        for file in benchmark.files
        if file.sha256 and hashes.get(file.path, file.sha256) != file.sha256
    ]
    if benchmark.row_counts and (count := len(rows.all())) not in benchmark.row_counts:
        problem = f"{title} has {count:,} rows where {benchmark.row_counts[0]:,} were published"
        if data_dir is None:
            raise InputError(f"{problem}; {remedy}, or accept it with --data_dir {folder.parent}")
        warnings.append(f"{problem}.")
    return Release(rows, hashes, warnings)


def _hashes(paths: list[Path], folder: Path) -> dict[str, str]:
    files = [file for path in paths for file in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])]
    return {file.relative_to(folder).as_posix(): file_hash(file) for file in files if file.is_file()}
