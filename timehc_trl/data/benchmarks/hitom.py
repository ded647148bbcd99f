"""Hi-ToM: beliefs nested up to four deep, split by depth as in the paper."""

import json
import re
from collections.abc import Mapping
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
_DEEPEST_IN_TRAINING = 2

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
    rows = json.loads(paths[_FILE.path].read_bytes())["data"]
    # Each question is published twice. The VP copy's labels often contradict the story.
    examples = [_example(row) for row in rows if row["prompting_type"] == "CoTP"]
    copies = sorted(f"hitom-sample-{row['sample_id']}" for row in rows if row["prompting_type"] != "CoTP")
    pools: dict[str, list[Example]] = {"train": [], "test": []}
    for example in examples:
        pools["test" if (example.depth or 0) > _DEEPEST_IN_TRAINING else "train"].append(example)
    return Rows(pools, dropped={"the VP copy of a CoTP question, with less reliable labels": copies})


def _example(row: dict[str, Any]) -> Example:
    return benchmark_example(
        "hitom",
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
