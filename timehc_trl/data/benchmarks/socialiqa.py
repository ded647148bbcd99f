"""SocialIQA: everyday situations, with the labels in a parallel file."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import PublishedFile
from timehc_trl.task.example import Example
from timehc_trl.task.spelling import normalize

_FOLDER = "socialiqa-train-dev"
_ARCHIVE = PublishedFile(
    f"{_FOLDER}.zip", f"https://storage.googleapis.com/ai2-mosaic/public/socialiqa/{_FOLDER}.zip", stand_in=_FOLDER
)
# The test labels are not in the archive, so the paper tests on dev.
_POOLS = {"train": "train", "test": "dev"}
_COLUMN_OF_LABEL = {"1": "answerA", "2": "answerB", "3": "answerC"}


def read(paths: Mapping[str, Path]) -> Rows:
    path = paths[_ARCHIVE.path]
    folder = path if path.is_dir() else zipfile.Path(path, f"{_FOLDER}/")
    pools = {}
    for pool, name in _POOLS.items():
        rows = (folder / f"{name}.jsonl").read_bytes().strip().splitlines()
        labels = (folder / f"{name}-labels.lst").read_text(encoding="utf-8").split()
        if len(rows) != len(labels):
            raise ValueError(f"{name}.jsonl has {len(rows):,} rows but {name}-labels.lst has {len(labels):,}")
        pools[pool] = [_example(json.loads(row), label) for row, label in zip(rows, labels, strict=True)]
    return Rows(pools)


def _example(row: dict[str, str], label: str) -> Example:
    example = benchmark_example(
        "socialiqa",
        kind="situation",
        story=[row["context"].strip()],
        question=row["question"],
        choices=[row[column] for column in _COLUMN_OF_LABEL.values()],
        answer=row[_COLUMN_OF_LABEL[label]],
    )
    # Some rows offer their label twice, as "Confident" and "confident". Spelled alike, both letters score.
    label_words = normalize(example.answer_text)
    choices = [example.answer_text if normalize(choice) == label_words else choice for choice in example.choices]
    return replace(example, choices=choices)


BENCHMARK = Benchmark([_ARCHIVE], read, row_counts=(35_364,))
