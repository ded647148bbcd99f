"""BigToM: one event changes the world, and a person does or does not notice it."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import GITHUB, PublishedFile
from timehc_trl.data.identity import fingerprint
from timehc_trl.task.example import Example

_FILE = PublishedFile(
    "bigtom.csv",
    f"{GITHUB}/cicl-stanford/procedural-evals-tom/fe647d680bddb69f738519313bed625f9e93b549/data/bigtom/bigtom.csv",
    "a14884fbff5b61d3fa194ab166764b553ab795fcb1359e69d1282eadf3011a46",
)
# A template's cells: the question, then the story's last sentence and the answer under a true and a false belief.
_CELLS = {
    "forward_belief": (5, {"true_belief": (1, 8), "false_belief": (2, 11)}),
    "forward_action": (7, {"true_belief": (1, 10), "false_belief": (2, 13)}),
    "backward_belief": (5, {"true_belief": (3, 8), "false_belief": (4, 11)}),
}


def read(paths: Mapping[str, Path]) -> Rows:
    with paths[_FILE.path].open(encoding="utf-8-sig", newline="") as stream:
        templates = [[cell.strip() for cell in row] for row in csv.reader(stream, delimiter=";") if row]
    return Rows({"test": [example for cells in templates for example in _examples(cells)]})


def _examples(cells: list[str]) -> Iterator[Example]:
    # The usual form leaves out the sentence that states the first belief.
    setting, desire, percept, _, event = re.split(r"(?<=\.) ", cells[0])
    template = fingerprint(cells[0])
    for task, (question, conditions) in _CELLS.items():
        # One drawn order for both conditions, so that no letter is right in both.
        answers = sorted((cells[at] for _, at in conditions.values()), key=lambda text: fingerprint(task, text))
        for condition, (ending, answer) in conditions.items():
            yield benchmark_example(
                "bigtom",
                story_key=template,
                story=[setting, desire, percept, event, cells[ending]],
                question=cells[question],
                choices=answers,
                answer=cells[answer],
                depth=1,
                task=task,
                question_type=condition,
                strict_pair=task,
            )


BENCHMARK = Benchmark([_FILE], read, row_counts=(1_200,))
