"""ToMATO: what two speakers believe, want and feel in the course of a conversation."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import GITHUB, PublishedFile
from timehc_trl.data.units import lines, turns
from timehc_trl.task.example import Example

_FILE = PublishedFile(
    "tomato.json",
    f"{GITHUB}/nttmdlab-nlp/ToMATO/b8599487e8170322fcbcfb0573fb83a11181b0eb/dataset/tomato.json",
    stand_in="tomato_fb.json",  # The false-belief subset, which is all second order.
)


def read(paths: Mapping[str, Path]) -> Rows:
    return Rows({"test": [_example(row) for row in json.loads(paths[_FILE.path].read_bytes())]})


def _example(row: dict[str, Any]) -> Example:
    return benchmark_example(
        "tomato",
        kind="conversation",
        story=turns(lines(row["conversation"])),
        question=row["q"],
        choices=[row[f"a{index}"] for index in range(4)],
        answer=row[f"a{row['a_idx']}"],
        depth=int(row["order"]),
        task=row["mental_state"],
        question_type="false_belief" if row.get("false_belief") else "true_belief",
    )


BENCHMARK = Benchmark([_FILE], read, row_counts=(5_401, 806))
