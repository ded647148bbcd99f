"""Hi-ToM: beliefs nested up to four deep, split by depth as in the paper."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import GITHUB, PublishedFile
from timehc_trl.task.example import Example

_FILE = PublishedFile(
    "Hi-ToM_data.json",
    f"{GITHUB}/ying-hui-he/Hi-ToM_dataset/56dda76fbbbcd510d51e91837fe19b7df2108562/Hi-ToM_data.json",
    "1c4077bbcdf815b91dbb791b60dbce3920a98bd63317954ebf94a532d43cd573",
)
_FRESH_FILE = PublishedFile(
    "Hi-ToM_data.json",
    f"{GITHUB}/SCAI-JHU/AutoToM/3f569b7ab1d0ee2702ab43ebdc724679d5fc5231/benchmarks/data/Hi-ToM_data.json",
    "cece9c4b7140e84c0edd4e174e87a607dcba5eb5b96e385c552e54995bef0e68",
)
_DEEPEST_IN_TRAINING = 2

DEPTH_2_LABEL = "depth_2_label"
"""A column of each deeper question: the label of its story's depth-2 question, which a shortcut copies."""

# The labels follow these rules, which the published rows leave out.
RULES = (
    "People see all that happens in a room until they leave it. "
    "One person can work out another's belief only if the two have shared a room or talked. "
    "Anyone may lie, and saying something never changes the speaker's own belief. "
    "A listener believes a speaker who left the room later than the listener did, "
    "and everyone knows the order in which people left. "
    "Nobody else hears a private remark; everyone hears a public claim."
)


def read(paths: Mapping[str, Path]) -> Rows:
    examples, dropped = _read_file(paths[_FILE.path], "hitom")
    pools: dict[str, list[Example]] = {"train": [], "test": []}
    for example in examples:
        pools["test" if _is_deep(example) else "train"].append(example)
    return Rows(pools, dropped)


def read_fresh(paths: Mapping[str, Path]) -> Rows:
    """Other stories from the same generator, so that a model trained on Hi-ToM has seen none of them."""
    examples, dropped = _read_file(paths[_FRESH_FILE.path], "hitom_fresh")
    return Rows({"test": examples}, dropped)


def _read_file(file: Path, source: str) -> tuple[list[Example], dict[str, list[str]]]:
    rows = json.loads(file.read_bytes())["data"]
    # Each question is published twice. The VP copy's labels often contradict the story.
    examples = [_example(row, source) for row in rows if row["prompting_type"] == "CoTP"]
    copies = sorted(f"{source}-sample-{row['sample_id']}" for row in rows if row["prompting_type"] != "CoTP")
    shallow = {example.story_id: example.answer for example in examples if example.depth == _DEEPEST_IN_TRAINING}
    examples = [
        replace(example, extra={DEPTH_2_LABEL: shallow[example.story_id]})
        if _is_deep(example) and example.story_id in shallow
        else example
        for example in examples
    ]
    return examples, {"the VP copy of a CoTP question, with less reliable labels": copies}


def _is_deep(example: Example) -> bool:
    return (example.depth or 0) > _DEEPEST_IN_TRAINING


def _example(row: dict[str, Any], source: str) -> Example:
    return benchmark_example(
        source,
        story=[line.strip() for line in re.findall(r"^\d+ (.+)", row["story"], re.MULTILINE)],
        question=row["question"],
        choices=re.split(r"(?:^|, )[A-Z]\. ", row["choices"])[1:],
        answer=row["answer"],
        depth=row["question_order"],
        task="deception" if row["deception"] else "no_deception",
        question_type="belief" if row["question_order"] else "reality",
        rules=RULES,
    )


BENCHMARK = Benchmark([_FILE], read, row_counts=(600,))
FRESH = Benchmark([_FRESH_FILE], read_fresh, row_counts=(600,))
