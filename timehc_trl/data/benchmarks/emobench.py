"""EmoBench: what someone feels and why, and what they had best do. It publishes no questions, so these are ours."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import GITHUB, PublishedFile
from timehc_trl.data.identity import story_fingerprint
from timehc_trl.task.example import Example

_ADDRESS = f"{GITHUB}/Sahandfer/EmoBench/3b4f84312541f8469e909965e1fff3691ef85c62/data"
_FILES = {
    "application": PublishedFile(
        "EA.jsonl", f"{_ADDRESS}/EA.jsonl", "344c84913ed4adc9f26261a03cc4ddbecceeef4fcb8f77ab0405f8a63e8a4628"
    ),
    "understanding": PublishedFile(
        "EU.jsonl", f"{_ADDRESS}/EU.jsonl", "60140a7617779bdb496cd50dcebaf33037c39c65821ae300a6a24a72fd7c7037"
    ),
}
_QUESTIONS = {
    "action": {"en": "Which is the most effective action that {} could take?", "zh": "{}怎么做最有效？"},
    "response": {"en": "Which is the most effective response that {} could give?", "zh": "{}怎么回应最有效？"},
    "emotion": {"en": "What would {} feel in the end?", "zh": "{}最终会有什么情绪？"},
    "cause": {"en": "What is the cause of what {} would feel in the end?", "zh": "{}最终的情绪是什么引起的？"},
}


def read(paths: Mapping[str, Path]) -> Rows:
    examples: list[Example] = []
    for task, file in _FILES.items():
        rows = [json.loads(line) for line in paths[file.path].read_bytes().splitlines() if line.strip()]
        # A scenario is one story in both languages, and whoever is asked about.
        stories = {row["qid"]: story_fingerprint([row["scenario"]]) for row in rows if row["language"] == "en"}
        examples += (example for row in rows for example in _examples(row, task, stories[row["qid"]]))
    return Rows({"test": examples})


def _examples(row: dict[str, Any], task: str, story_key: str) -> Iterator[Example]:
    language, paired = row["language"], task == "understanding"
    prefixes = {"emotion": "emotion_", "cause": "cause_"} if paired else {row["question type"].lower(): ""}
    for question_type, prefix in prefixes.items():
        yield benchmark_example(
            "emobench",
            story_key=story_key,
            kind="situation",
            story=[row["scenario"].strip()],
            question=_QUESTIONS[question_type][language].format(row["subject"]),
            choices=row[f"{prefix}choices"],
            answer=row[f"{prefix}label"],
            task=task if language == "en" else f"{task}_{language}",
            question_type=question_type,
            strict_pair=f"{language}-{row['qid']}" if paired else "",
        )


BENCHMARK = Benchmark(list(_FILES.values()), read, row_counts=(1_200,))
