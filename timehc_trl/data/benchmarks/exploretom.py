"""ExploreToM: event lines with talk, secret witnesses and distraction, found by adversarial search."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import HUB, PublishedFile
from timehc_trl.data.units import sentences, with_witnesses
from timehc_trl.task.example import Example

_FILE = PublishedFile(
    "ExploreToM-data-sample.csv",
    f"{HUB}/facebook/ExploreToM/resolve/a4ac6f257e0034945f829716047ae6306dc625a0/ExploreToM-data-sample.csv",
)
_ROOM = re.compile(r"^\w+ (?:entered|left) the ([^.]+)|^\w+ moved .* to the ([^,.]+)(?:\.|, leaving)")
_CONTAINER = re.compile(r"^\w+ moved .* to the (.+?), which is also located")


def read(paths: Mapping[str, Path]) -> Rows:
    stories: dict[str, list[str]] = {}
    examples = []
    with paths[_FILE.path].open(encoding="utf-8-sig", newline="") as stream:
        for row in csv.DictReader(stream):
            if (text := row["story_structure"]) not in stories:
                stories[text] = events(text)
            examples.append(_example(row, stories[text]))
    return Rows({"train": examples})


def events(text: str) -> list[str]:
    """One unit an action. Who watched or missed an action stays with it, or a shuffle would part them."""
    people = "|".join(sorted(set(re.findall(r"\b([A-Z]\w+) (?:entered|left|moved|told)\b", text))))
    # Some actions lack their full stop, and only the next one's subject shows where they end.
    unmarked_end = re.compile(rf"(?<=[\w'\"])(?<!\bthat)(?<!\bto)(?<!\band) (?=(?:{people}) [a-z]+ )")
    return with_witnesses([action for sentence in sentences(text) for action in unmarked_end.split(sentence)])


def _example(row: dict[str, str], story: list[str]) -> Example:
    question_type, candidates = _question_type(row["question"], story)
    answer = row["expected_answer"]
    return benchmark_example(
        "exploretom",
        story=list(story),
        question=row["question"],
        answer=answer.lower() if question_type == "yes_no" else answer,
        depth=max(int(row["qprop=nth_order"]), 0),  # -1 marks a question of fact.
        task=row["param=story_type"],
        question_type=question_type,
        candidates=candidates,
    )


def _question_type(question: str, story: list[str]) -> tuple[str, list[str]]:
    for name, place in (("container", _CONTAINER), ("room", _ROOM)):
        if question.startswith(f"In which {name}"):
            matches = filter(None, map(place.match, story))
            return name, list(dict.fromkeys(match[match.lastindex or 0] for match in matches))
    if "(knows about it" in question:
        return "knowledge", ["knows about it", "does not know about it"]
    return "yes_no", ["yes", "no"]


BENCHMARK = Benchmark([_FILE], read, row_counts=(13_309,))
