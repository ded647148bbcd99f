import random
from collections import Counter
from dataclasses import replace

import pytest

from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError
from timehc_trl.evaluation.selection import Item, even_sample, load_items
from timehc_trl.task.example import Example


def example(name, **values):
    return Example(id=name, story=["It rained."], question="Wet?", answer="yes", **values)


def folder_of(path, *splits):
    for split in splits:
        write_examples([example(f"in-{split}")], path / f"{split}.jsonl")
    return path


def test_a_prepared_folder_gives_test_and_ood_unless_told_otherwise(tmp_path):
    folder_of(tmp_path, "train", "validation", "test", "ood")
    assert [item.split for item in load_items(tmp_path, None, None)] == ["test", "ood"]
    assert [item.split for item in load_items(tmp_path, "validation, ood,ood", None)] == ["validation", "ood"]
    assert load_items(tmp_path / "train.jsonl", None, None) == [Item(example("in-train"))]


def test_training_rows_are_never_evaluated_by_default(tmp_path):
    with pytest.raises(InputError, match="--split train"):
        load_items(folder_of(tmp_path, "train"), None, None)


def test_one_id_in_two_splits_is_refused():
    with pytest.raises(InputError, match="in both test and ood"):
        load_items({"test": [example("a")], "ood": [example("a")]}, None, None)


def test_a_limit_is_even_nested_and_blind_to_row_order():
    generator = random.Random(0)
    for seed in range(40):
        sizes = {source: generator.randint(1, 12) for source in "wxyz"}
        items = [Item(example(f"{name}{at}", source=name)) for name, size in sizes.items() for at in range(size)]
        limit = generator.randint(1, 40)
        sample = even_sample(items, limit, seed)
        counts = Counter(item.example.source for item in sample)
        assert len(sample) == min(limit, len(items))
        assert all(counts[name] >= min(size, max(counts.values()) - 1) for name, size in sizes.items())
        assert all(item in even_sample(items, limit + 3, seed) for item in sample)
        assert even_sample(items[::-1], limit, seed) == sample[::-1]


def test_the_seed_picks_the_sample_and_pairs_stay_whole():
    halves = [example(f"{at}-0", story_id=str(at), order_pair=True) for at in range(30)]
    items = [Item(each) for half in halves for each in (half, replace(half, id=f"{half.story_id}-1"))]
    assert set(Counter(item.example.story_id for item in even_sample(items, 10, 0)).values()) == {2}
    assert even_sample(items, 10, 0) != even_sample(items, 10, 1)
