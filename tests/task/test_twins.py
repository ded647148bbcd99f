import random
from collections import Counter
from dataclasses import replace

import pytest

from timehc_trl import Example, shuffled_twin
from timehc_trl.task.prompts import question_text


def example(story, **fields):
    return Example(id="x", story=story, question="Where?", choices=["a", "b"], answer="a", **fields)


@pytest.mark.parametrize("seed", range(30))
def test_a_twin_is_another_order_of_the_same_units_and_nothing_else(seed):
    draw = random.Random(seed)
    original = example(["A left.", "B came.", *draw.choices(["A left.", "C sat.", "D ran."], k=draw.randrange(6))])
    twin = shuffled_twin(original, seed, draw.randrange(100))
    assert twin.story != original.story
    assert Counter(twin.story) == Counter(original.story)
    assert replace(twin, story=original.story) == original


def test_the_order_depends_on_seed_step_and_id_alone():
    original = example(list("abcdefgh"))
    random.seed(1)
    assert "".join(shuffled_twin(original, 42, 3).story) == "gadfhebc"
    others = [(original, 43, 3), (original, 42, 4), (replace(original, id="y"), 42, 3), (original, 42, 3)]
    assert len({tuple(shuffled_twin(*arguments).story) for arguments in others}) == 4


@pytest.mark.parametrize(
    "original", [example(["a", "b"], kind="situation"), example(["a"]), example(["a", "a"]), example(["1 a", "2 a"])]
)
def test_what_has_no_order_has_no_twin(original):
    assert shuffled_twin(original, 0) is None


def test_line_numbers_do_not_give_the_order_away():
    twin = shuffled_twin(example(["1. Ann came.", "2. Bo left.", "3. Cy hid."]), 0)
    assert not any(character.isdigit() for character in question_text(twin))
    assert sorted(shuffled_twin(example(["3 cats came.", "7 dogs left."]), 0).story) == ["3 cats came.", "7 dogs left."]
