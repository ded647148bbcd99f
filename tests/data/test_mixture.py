import random

import pytest

from timehc_trl.data.benchmarks.benchmark import Rows
from timehc_trl.data.mixture import QUOTAS, Quota, Slice, draw
from timehc_trl.task.example import Example


def splits(rows, quota, **options):
    return draw(rows, quota, **{"seed": 0, "by_story": True, "full": False, "test_only": False} | options).splits


def ids(examples):
    return {example.id for example in examples}


def stories(examples):
    return {example.story_id for example in examples}


@pytest.mark.parametrize("seed", range(25))
def test_splits_are_apart_and_depend_on_content_alone(seed):
    generator = random.Random(seed)
    pool = [
        Example(id=f"{story}-{n}", story_id=str(story), story=[str(story)], question=str(n), answer="x", task=task)
        for story in range(120)
        for task in [generator.choice("abc")]
        for n in range(generator.randint(1, 6))
    ]
    quota = Quota(train=100, validation=10, test=(Slice(30),), set_aside={"test": 0.2, "validation": 0.1})
    drawn = splits(Rows({"train": pool}), quota, seed=seed)
    assert {name: len(examples) for name, examples in drawn.items()} == {"train": 100, "validation": 10, "test": 30}
    assert sum(len(stories(each)) for each in drawn.values()) == len(set().union(*map(stories, drawn.values())))

    generator.shuffle(pool)
    assert splits(Rows({"train": pool}), quota, seed=seed) == drawn
    assert splits(Rows({"train": pool}), quota, seed=seed + 1) != drawn

    full = splits(Rows({"train": pool}), quota, seed=seed, full=True)
    assert full["train"] == drawn["train"]
    assert ids(full["test"]) > ids(drawn["test"])
    assert not stories(full["test"]) & stories(full["train"] + full["validation"])

    untrained = splits(Rows({"train": pool}), quota, seed=seed, test_only=True)
    assert untrained == {"train": [], "validation": [], "test": drawn["test"]}
    assert ids(splits(Rows({"train": pool}), quota, test_only=True, full=True)["test"]) == ids(pool)

    by_row = splits(Rows({"train": pool}), quota, seed=seed, by_story=False)
    assert not ids(by_row["test"]) & ids(by_row["train"])


@pytest.mark.parametrize("seed", range(10))
def test_tombench_meets_its_counts_with_every_task_tested(seed, releases):
    drawn = splits(releases["tombench"].rows, QUOTAS["tombench"], seed=seed)
    assert [len(examples) for examples in drawn.values()] == [2400, 29, 431]
    assert len({example.task for example in drawn["test"]}) == 20


@pytest.mark.parametrize(("name", "expected"), [("exploretom", 0.94), ("tombench", 0.75)])
def test_a_split_by_row_leaks(name, expected, releases):
    drawn = splits(releases[name].rows, QUOTAS[name], by_story=False)
    seen = stories(drawn["train"])
    assert sum(each.story_id in seen for each in drawn["test"]) / len(drawn["test"]) == pytest.approx(
        expected, abs=0.04
    )
