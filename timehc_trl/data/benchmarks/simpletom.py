"""SimpleToM: two-sentence situations, asking what someone knows, what they will do, and whether that is reasonable."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import HUB, PublishedFile
from timehc_trl.task.example import Example

_CONFIGS = {"behavior": "behavior-qa", "mental_state": "mental-state-qa", "judgment": "judgment-qa"}
_FILES = {
    task: PublishedFile(f"{config}/test.jsonl", f"{HUB}/allenai/SimpleToM/resolve/main/{config}/test.jsonl")
    for task, config in _CONFIGS.items()
}


def read(paths: Mapping[str, Path]) -> Rows:
    examples = [
        _example(json.loads(line), task)
        for task, file in _FILES.items()
        for line in paths[file.path].read_bytes().splitlines()
        if line.strip()
    ]
    return Rows({"test": examples})


def _example(row: dict[str, Any], task: str) -> Example:
    options = dict(zip(row["choices"]["label"], row["choices"]["text"], strict=True))
    return benchmark_example(
        "simpletom",
        kind="situation",
        story=[row["story"].strip()],
        question=row["question"],
        choices=list(options.values()),
        answer=options[row["answerKey"]],
        task=task,
        question_type=row["scenario_name"],
    )


BENCHMARK = Benchmark(list(_FILES.values()), read, row_counts=(3_441,))
