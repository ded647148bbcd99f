import json
from pathlib import Path

import pytest

from timehc_trl.errors import InputError
from timehc_trl.evaluation.metric import AnswerAccuracy


@pytest.fixture
def metric(tmp_path):
    return AnswerAccuracy(cache_dir=str(tmp_path))


def test_batches_with_and_without_choices_add_up(metric):
    metric.add_batch(predictions=["<answer>The coat.</answer>", "coat"], references=["coat", "coat"])
    metric.add(prediction="<think>hm</think><answer>B</answer>", reference="coat", choices=["bowl", "coat"])
    metric.add_batch(predictions=["<answer>A</answer>"], references=["coat"], choices=[["bowl", "coat"]])
    assert metric.compute() == {"accuracy": 0.75, "unparsed": 0.0}
    assert metric.compute(predictions=["coat"], references=["coat"], paradigm="direct_sft")["accuracy"] == 1.0


def test_it_is_the_one_matcher(metric):
    lines = (Path(__file__).parents[1] / "cases" / "answers.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [json.loads(line) for line in lines]
    scores = metric.compute(
        predictions=[f"<answer>{case['reply']}</answer>" for case in cases],
        references=[case["answer"] for case in cases],
        choices=[case.get("choices") for case in cases],
    )
    assert scores["accuracy"] == sum(case["correct"] for case in cases) / len(cases)


def test_mistaken_inputs(metric):
    with pytest.raises(InputError, match="one list of options for each"):
        metric.compute(predictions=["a", "b"], references=["a", "b"], choices=["a", "b"])
    with pytest.raises(InputError, match="none of its choices"):
        metric.compute(predictions=["a"], references=["piano"], choices=[["bowl", "coat"]])
