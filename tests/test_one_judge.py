"""Rewards, scores, votes, the metric and the trace filters give one verdict."""

import pytest

from tests.evaluation.made_runs import attempt
from tests.task.test_answers import RIGHT, WRONG, pairs
from timehc_trl import AnswerAccuracy, Example, accuracy_reward
from timehc_trl.evaluation.predictions import elect
from timehc_trl.task.answers import is_correct
from timehc_trl.traces.endings import read_trace


def judged(answer, example):
    return attempt(f"<answer>{answer}</answer>", example)


@pytest.mark.parametrize("offered", ["", "choices", "candidates"])
@pytest.mark.parametrize(("answer", "label"), pairs(RIGHT) + pairs(WRONG))
def test_every_judge_agrees(answer, label, offered):
    right = (answer, label) in pairs(RIGHT)
    options = {offered: [label, "coat"]} if offered else {}
    example, reply = Example(id="x", story=["s"], question="q", answer=label, **options), f"<answer>{answer}</answer>"
    assert (accuracy_reward([reply], [label], [example.choices])[0] > 0) == right
    assert judged(answer, example).correct == right
    assert is_correct(read_trace(f"<think>Hm.</think>{reply}", example).answer, label) == right


def test_the_metric_agrees():
    for table, accuracy in ((RIGHT, 1), (WRONG, 0)):
        replies, labels = zip(*((f"<answer>{answer}</answer>", label) for answer, label in pairs(table)), strict=True)
        assert AnswerAccuracy().compute(predictions=replies, references=labels)["accuracy"] == accuracy


def test_wordings_of_one_answer_vote_together():
    example = Example(id="x", story=["s"], question="q", answer="red_crate")
    votes = ["basket", "basket", "in the red crate", r"\boxed{red crate}", "red_crate"]
    assert elect([judged(vote, example) for vote in votes]).correct
