import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import RunSettings, read_predictions, read_settings
from timehc_trl.evaluation.rescoring import rescore
from timehc_trl.store.provenance import JUDGE, UNKNOWN
from timehc_trl.store.records import validated
from timehc_trl.task.example import Example
from timehc_trl.task.judging import judge
from timehc_trl.task.paradigms import PARADIGMS
from timehc_trl.task.rewards import CORRECT, accuracy_reward

STORED = Path(__file__).parents[1] / "stored" / "runs_v1"
EXAMPLE = Example(id="q", story=["It moved."], question="Where?", choices=["bowl", "coat"], answer="coat")


@pytest.mark.parametrize(
    ("paradigm", "reply", "finish_reason", "outcome"),
    [
        ("timehc", "<answer>B</answer>", "stop", "correct"),
        ("timehc", "<answer>B</answer> and so on and", "length", "correct"),
        ("timehc", "<answer>bowl</answer>", "stop", "wrong"),
        ("timehc", "<answer>bowl or coat</answer>", "stop", "unparsed"),
        ("timehc", "coat", "stop", "unparsed"),
        ("timehc", "", "stop", "unparsed"),
        ("timehc", "<answer>coat", "length", "cut_off"),
        ("system2", "<think>hm</think><answer>B</answer>", "answer_length", "cut_off"),
        ("direct_sft", "Coat.", "stop", "correct"),
        ("direct_sft", "She would look in her pocket.", "stop", "unparsed"),
        ("direct_sft", "A", "length", "cut_off"),
    ],
)
def test_judging_agrees_with_the_reward(paradigm, reply, finish_reason, outcome):
    attempt = judge(reply, EXAMPLE.answer, EXAMPLE.choices, PARADIGMS[paradigm], 3, finish_reason)
    assert attempt.outcome == outcome
    if paradigm == "timehc":
        assert attempt.correct == (accuracy_reward([reply], ["coat"], [EXAMPLE.choices]) == [CORRECT])


def test_runs_of_format_1_open_with_an_unknown_judge_and_can_be_rescored():
    [voted], [forced] = read_predictions(STORED / "votes"), read_predictions(STORED / "waits")
    assert [vote.answer for vote in voted.votes] == [None, "bowl", "bowl"]
    assert [stage.outcome for stage in forced.waits] == ["wrong", "correct"]
    assert read_settings(STORED / "votes").votes == 3
    assert read_settings(STORED / "votes").provenance()[JUDGE] == UNKNOWN
    assert [vote.answer for vote in rescore(STORED / "votes").predictions[0].votes] == ["coat", "bowl", "bowl"]
    assert rescore(STORED / "waits").predictions == [replace(forced, as_prompted=True)]


def test_rescoring_with_another_parser_writes_a_new_run_and_says_so(tmp_path):
    evaluation = rescore(STORED / "votes", tmp_path, paradigm="direct_sft")
    assert [vote.answer for vote in evaluation.predictions[0].votes] == ["coat", "bowl", "bowl"]
    assert read_predictions(tmp_path) == evaluation.predictions
    assert (read_settings(tmp_path).paradigm, read_settings(tmp_path).parsed_as) == ("timehc", "direct_sft")
    assert rescore(STORED / "votes", tmp_path, paradigm="direct_sft") == evaluation
    with pytest.raises(InputError, match="another output_dir"):
        rescore(tmp_path, tmp_path)
    with pytest.raises(InputError, match="other settings"):
        rescore(STORED / "waits", tmp_path)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("run.json", lambda text: json.dumps(json.loads(text) | {"format_version": 99, "new": 1}), "newer timehc-trl"),
        ("run.json", lambda text: "[]", "is damaged"),
        ("predictions.jsonl", lambda text: text * 2, "two rows"),
        ("predictions.jsonl", lambda text: '{"id": "q"}\n', "not a prediction"),
        ("predictions.jsonl", lambda text: text.replace('"deliberate"', '"Deliberate"'), "mode is 'Deliberate'"),
    ],
)
def test_a_newer_or_damaged_run_is_refused(tmp_path, name, edit, message):
    file = shutil.copytree(STORED / "votes", tmp_path / "run") / name
    file.write_text(edit(file.read_text()))
    with pytest.raises(InputError, match=message):
        read_predictions(file.parent)


def test_one_odd_token_count_leaves_the_run_readable(tmp_path):
    file = shutil.copytree(STORED / "votes", tmp_path / "run") / "predictions.jsonl"
    file.write_text(file.read_text().replace('"tokens": 2', '"tokens": "n/a"'))
    assert None in [vote.tokens for vote in read_predictions(file.parent)[0].votes]
    assert rescore(file.parent).summary["overall"]["n"] == 1


def test_a_served_run_of_format_2_opens_whole():
    folder = STORED.with_name("runs_v2") / "served"
    settings, predictions = read_settings(folder), read_predictions(folder)
    assert (settings.judge_version, settings.served_as, settings.withheld) == (2, "served-model", {"opentom": 1})
    assert settings.decoding == "the service's own temperature"
    assert [(row.seen, row.as_prompted, row.scored.answer) for row in predictions] == [
        (True, True, "tin"),
        (False, False, "tin"),
    ]
    assert validated(RunSettings, json.loads((folder / "summary.json").read_bytes())["settings"], folder) == settings
    assert [row.correct for row in rescore(folder).predictions] == [row.correct for row in predictions] == [True, False]
