"""ToMi's test and fresh Hi-ToM, told again in wordings that no lesson uses."""

import random
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from timehc_trl.data.benchmarks import hitom, tomi
from timehc_trl.data.benchmarks.benchmark import CONTRADICTED, Benchmark, Rows
from timehc_trl.data.tracking.accounts import account_of
from timehc_trl.data.tracking.reading import read_example
from timehc_trl.data.tracking.wordings import HELD_BACK
from timehc_trl.task.example import Example


def _reworded(original: Benchmark, source: str, folder: str) -> Benchmark:
    def read(paths: Mapping[str, Path]) -> Rows:
        examples = [_retold(example, source) for example in original.read(paths).pools["test"]]
        sound = [example for example in examples if example.tracker_answer == example.answer]
        faulty = [example.id for example in examples if example.tracker_answer != example.answer]
        return Rows({"test": sound}, dropped={CONTRADICTED: faulty})

    return Benchmark(original.files, read, row_counts=(), folder=folder)


def _retold(example: Example, source: str) -> Example:
    """It keeps its `story_id`, since the two tellings of a story are not independent."""
    grammar, events, question = read_example(example)
    story = HELD_BACK.story(grammar, events, random.Random(example.story_id))
    account = account_of(grammar, events, story, question)
    return replace(
        example,
        id=example.id.replace(example.source, source, 1),
        source=source,
        story=story,
        question=HELD_BACK.question(grammar, question, events, random.Random(example.id)),
        tracker_answer=account.answer,
    )


TOMI = _reworded(tomi.BENCHMARK, "tomi_reworded", folder="tomi")
HITOM = _reworded(hitom.FRESH, "hitom_reworded", folder="hitom_fresh")
