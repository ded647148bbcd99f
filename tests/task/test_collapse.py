import random

import pytest

from timehc_trl.task.collapse import Collapse, find_collapse
from timehc_trl.task.example import Example


def questions(labels, choices=()):
    return [
        Example(id=f"q{number}", story=["Ida left."], question="Where?", choices=list(choices), answer=label)
        for number, label in enumerate(labels)
    ]


def test_one_answer_for_everything_is_a_collapse():
    collapse = find_collapse(questions(["Water"] * 56 + ["food"] * 40), ["water"] * 96)
    assert collapse == Collapse("answer", "water", 1.0, pytest.approx(56 / 96))
    assert str(collapse) == "100% of its answers are 'water', against 58% of the labels"


def test_one_letter_for_everything_is_a_collapse():
    examples = [
        Example(id=str(n), story=[], question="?", choices=[f"x{n}", f"y{n}"], answer=f"{'xy'[n % 2]}{n}")
        for n in range(20)
    ]
    assert find_collapse(examples, [example.choices[1] for example in examples]) == Collapse("letter", "B", 1.0, 0.5)


@pytest.mark.parametrize("common", [50, 90, 95, 100])
def test_a_right_model_has_not_collapsed_however_common_one_label_is(common):
    labels = ["no"] * common + ["yes"] * (100 - common)
    assert find_collapse(questions(labels, ["yes", "no"]), labels) is None


def test_ignoring_a_rare_label_is_a_collapse():
    assert find_collapse(questions(["no"] * 92 + ["yes"] * 8), ["no"] * 100).value == "no"


def test_replies_without_an_answer_say_nothing():
    examples = questions(["yes", "no"] * 20)
    assert find_collapse(examples, [None] * 40) is None
    assert find_collapse(examples, [None] * 20 + ["no"] * 20).share == 1


def test_many_replies_to_few_questions_are_too_little_evidence():
    assert find_collapse(questions(["yes", "no"] * 4) * 8, ["no"] * 64) is None


def test_a_model_that_guesses_is_hardly_ever_called_collapsed():
    draws, examples = random.Random(0), questions(["yes", "no"] * 12)
    assert not any(find_collapse(examples, draws.choices(["yes", "no"], k=24)) for _ in range(300))
