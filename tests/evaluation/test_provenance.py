"""A run knows what made it, and a resume mixes nothing."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.evaluation.made_runs import question
from tests.sampling.service import error, reply, serving
from tests.scripted import ScriptedSampler
from timehc_trl import InputError, evaluate_model, rescore
from timehc_trl.evaluation.predictions import read_predictions, read_settings
from timehc_trl.sampling.sampler import Failure
from timehc_trl.task.judging import JUDGE_VERSION

STORED = Path(__file__).parents[1] / "stored"
EXAMPLES = [question(number) for number in range(4)]


def stops_at_the_last():
    return ScriptedSampler(lambda request: Failure("busy") if request.id == "3" else "jar")


def answers_as(model):
    return lambda body: (200, reply("jar")[1] | {"model": model})


@pytest.fixture
def stopped(tmp_path):
    """A service whose `respond` may be changed, with all but the last of its rows stored. `resume` asks for that."""
    with serving(lambda body: server.respond(body)) as server:
        server.roots = {"m": "sft/final"}
        server.respond = lambda body: error(403, "later") if "day 3" in str(body) else answers_as("first")(body)
        server.resume = lambda: evaluate_model("m", EXAMPLES, tmp_path, base_url=server.url, paradigm="system1")
        server.resume()
        server.respond = answers_as("first")
        yield server


def test_the_same_service_resumes(stopped):
    evaluation = stopped.resume()
    assert (evaluation.summary["complete"], evaluation.settings.served_as) == (True, "first")


@pytest.mark.parametrize("change", ["served_as", "served_from", "temperature"])
def test_a_changed_service_adds_no_row(stopped, tmp_path, change):
    if change == "served_as":
        stopped.respond = answers_as("second")
    elif change == "served_from":
        stopped.roots = {"m": "grpo/final"}
    else:
        same = stopped.respond
        stopped.respond = lambda body: error(400, "no temperature") if "temperature" in body else same(body)
    with pytest.raises(InputError, match=f"{change}: was"):
        stopped.resume()
    assert (len(read_predictions(tmp_path)), len(read_settings(tmp_path).sampler)) == (3, 1)


@pytest.mark.parametrize(
    ("refused", "extra_body", "decoding"),
    [
        ("none", {}, "greedy"),
        ("none", {"temperature": 0.7}, "temperature 0.7"),
        ("temperature", {}, "the service's own temperature"),
    ],
)
def test_the_record_holds_the_temperature_that_took_effect(tmp_path, refused, extra_body, decoding):
    with serving(lambda body: error(400, "unsupported", refused) if refused in body else reply("jar")) as server:
        evaluate_model("m", EXAMPLES, tmp_path, base_url=server.url, paradigm="system1", extra_body=extra_body)
    assert read_settings(tmp_path).decoding == decoding


@pytest.mark.parametrize("extra_body", [{"temperature": 0}, {"seed": 1}])
def test_extra_body_cannot_make_all_votes_the_same(extra_body):
    with serving(lambda body: reply("jar")) as server, pytest.raises(InputError, match="same vote"):
        evaluate_model("m", EXAMPLES, base_url=server.url, paradigm="system1", votes=3, extra_body=extra_body)


@pytest.mark.parametrize("judge_version", [None, JUDGE_VERSION - 1])
def test_a_resume_under_another_judge_scores_the_stored_replies_again(tmp_path, judge_version):
    evaluate_model(stops_at_the_last(), EXAMPLES, tmp_path)
    settings, rows = tmp_path / "run.json", tmp_path / "predictions.jsonl"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"judge_version": judge_version}))
    rows.write_text(rows.read_text().replace('"outcome": "correct"', '"outcome": "unparsed"'))
    evaluation = evaluate_model(sampler := ScriptedSampler({"3": "jar"}), EXAMPLES, tmp_path)
    assert (evaluation.accuracy, len(sampler.requests)) == (1, 1)
    assert all(prediction.correct for prediction in read_predictions(tmp_path))
    assert read_settings(tmp_path).judge_version == JUDGE_VERSION


def test_a_run_of_format_1_resumes_without_generating(tmp_path):
    folder = shutil.copytree(STORED / "runs_v1" / "votes", tmp_path / "run")
    [stored] = read_predictions(folder)
    evaluation = evaluate_model(ScriptedSampler({}), [stored.example], folder, votes=3)
    assert read_predictions(folder) == evaluation.predictions == rescore(STORED / "runs_v1" / "votes").predictions


def test_a_control_that_was_edited_is_not_mixed_with_its_old_self(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def evaluate(story):
        source = f"from dataclasses import replace\ndef cut(example, _):\n    return replace(example, story={story})\n"
        (tmp_path / "edited_control.py").write_text(source)
        sys.modules.pop("edited_control", None)
        return evaluate_model(stops_at_the_last(), EXAMPLES, tmp_path / "run", control="edited_control:cut")

    assert evaluate("example.story[1:]") == evaluate("example.story[1:]")
    with pytest.raises(InputError, match="control_code: was"):
        evaluate("example.story[:-1]")


def test_a_control_whose_output_changed_is_refused_though_its_code_did_not(tmp_path):
    def from_file(example, generator):
        return replace(example, story=[(tmp_path / "story.txt").read_text()])

    (tmp_path / "story.txt").write_text("One.")
    evaluate_model(stops_at_the_last(), EXAMPLES, tmp_path / "run", control=from_file)
    (tmp_path / "story.txt").write_text("Two.")
    with pytest.raises(InputError, match="prompts: was"):
        evaluate_model(stops_at_the_last(), EXAMPLES, tmp_path / "run", control=from_file)
