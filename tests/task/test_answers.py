import json
import random
from pathlib import Path

import pytest

from timehc_trl import is_correct
from timehc_trl.task.answers import resolve_answer
from timehc_trl.task.example import LETTERS

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "cases" / "answers.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: repr(case["reply"])[:40])
def test_known_cases(case):
    assert is_correct(case["reply"], case["answer"], case.get("choices")) == case["correct"]


@pytest.mark.parametrize("seed", range(30))
def test_each_way_to_name_an_option_names_it_and_no_other(seed):
    draw = random.Random(seed)
    words = ["red", "green", "box", "pantry", "not", "no", "piano", "big"]
    choices = draw.sample([f"{first} {second}" for first in words for second in words] + words, draw.randint(2, 15))
    for letter, choice in zip(LETTERS, choices, strict=False):
        spellings = [letter, f"({letter.lower()})", f"{letter}. {choice}", f'"The {choice}."', f"**{choice.upper()}**"]
        for reply in [*spellings, choice.replace(" ", "_")]:
            assert resolve_answer(reply, choices) == choice


def test_a_letter_that_contradicts_its_text_is_a_hedge():
    assert resolve_answer("A. coat", ["bowl", "coat"]) is None


@pytest.mark.parametrize("unit", ["*", "a ", "(", ". ", "'a", "_", "A. "])
def test_a_long_hostile_answer_is_just_wrong(unit):
    assert not is_correct(unit * (300_000 // len(unit)) + "x", "coat", ["bowl", "coat"])
