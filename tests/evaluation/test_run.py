import json
import shutil
from dataclasses import replace

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.scripted import ScriptedSampler
from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import read_predictions, read_settings
from timehc_trl.evaluation.run import evaluate_model
from timehc_trl.sampling.sampler import Failure
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import Prompter

STORY = ["Noor put the keys in the bowl.", "Noor left.", "Ivo moved the keys to the coat."]
EXAMPLES = [
    Example(id=name, story=STORY, question=f"Where, {name}?", choices=["bowl", "coat"], answer="bowl")
    for name in "abcd"
]
RIGHT, WRONG = "<answer>bowl</answer>", "<answer>coat</answer>"


def always(text=RIGHT, **options):
    return ScriptedSampler(lambda request: text, **options)


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if not file.name.startswith(".")}


def test_outcomes_are_counted_apart_and_stored_whole(tmp_path):
    replies = {"a": "<think>hm</think><answer>A.</answer>", "b": WRONG, "c": "no idea", "d": "<think>" + " hm" * 99}
    evaluation = evaluate_model(ScriptedSampler(replies), EXAMPLES, tmp_path, max_new_tokens=20)
    assert [each.outcome for each in evaluation.predictions] == ["correct", "wrong", "unparsed", "cut_off"]
    assert evaluation.summary["overall"]["accuracy"] == 0.25
    assert json.loads((tmp_path / "summary.json").read_bytes()) == evaluation.summary
    assert json.loads((tmp_path / "predictions.jsonl").read_text().splitlines()[-1]) == {
        "id": "a",
        "correct": True,
        "outcome": "correct",
        "answer": "bowl",
        "mode": "deliberate",
        "tokens": 7,
        "finish_reason": "stop",
        "reply": replies["a"],
        "as_prompted": True,
        "split": "",
        "seen": None,
        "example": EXAMPLES[0].to_dict(),
    }


def test_a_tag_written_by_the_template_counts():
    evaluation = evaluate_model(always(f"hm</think>{RIGHT}", prefill="<think>\n"), EXAMPLES)
    assert {(each.mode, each.correct) for each in evaluation.predictions} == {("deliberate", True)}


def test_votes_are_over_resolved_answers():
    replies = {
        "a": [WRONG, "<answer>A</answer>", "<answer>The Bowl.</answer>", "no idea"],
        "b": ["no idea", "no idea", "no idea", RIGHT],
        "c": [WRONG, RIGHT, RIGHT, WRONG],
        "d": ["no idea"] * 4,
    }
    evaluation = evaluate_model(ScriptedSampler(replies), EXAMPLES, votes=4)
    assert [each.outcome for each in evaluation.predictions] == ["correct", "correct", "wrong", "unparsed"]
    first = evaluation.predictions[0]
    assert (first.reply, first.tokens) == ("<answer>A</answer>", 4 + 4 + 5 + 3)
    assert [vote.reply for vote in first.votes] == replies["a"]
    assert [point["accuracy"] for point in evaluation.summary["overall"]["vote_curve"]] == [0, 0, 0.5, 0.5]
    assert evaluation.settings.temperature == 1.0


def test_waits_record_flips():
    answers = {"a": ("bowl", "coat"), "b": ("coat", "bowl"), "c": ("coat", "A"), "d": ("bowl", "bowl")}

    def script(request):
        if request.prefix.endswith("<answer>"):
            return answers[request.id][request.prefix.count("Wait")] + "</answer>"
        return " hm</think>"

    evaluation = evaluate_model(ScriptedSampler(script), EXAMPLES, waits=1)
    assert evaluation.accuracy == 0.75
    assert evaluation.summary["overall"]["wait_flips"] == {"right_to_wrong": 1, "wrong_to_right": 2}
    assert [stage.answer for stage in evaluation.predictions[0].waits] == ["bowl", "coat"]


def test_the_sampler_really_gets_the_control_and_the_row_keeps_the_original(caplog):
    examples = [*EXAMPLES, replace(EXAMPLES[0], id="situation", kind="situation")]
    shuffled, storyless = always(), always()
    evaluation = evaluate_model(shuffled, examples, control="shuffled")
    assert [each.example for each in evaluation.predictions] == EXAMPLES
    assert "Leaving out 1 of 5" in caplog.text
    for request in shuffled.requests:
        shown = request.messages[-1]["content"].splitlines()[1:4]
        assert shown != STORY
        assert sorted(shown) == sorted(STORY)
    assert len(evaluate_model(storyless, examples, control="no_story").predictions) == 5
    assert storyless.requests[-1].messages[-1]["content"] == "Question: Where, a?\nA. bowl\nB. coat"


def test_a_service_error_is_not_scored_and_is_retried(tmp_path):
    flaky = ScriptedSampler(lambda request: Failure("busy") if request.id == "b" else RIGHT)
    partial = evaluate_model(flaky, EXAMPLES, tmp_path)
    assert (partial.accuracy, partial.failures) == (1.0, {"b": "busy"})
    assert (partial.summary["complete"], partial.summary["missing"]) == (False, 1)
    mended = always(WRONG)
    whole = evaluate_model(mended, EXAMPLES, tmp_path)
    assert [request.id for request in mended.requests] == ["b"]
    assert (whole.accuracy, whole.failures, whole.summary["complete"]) == (0.75, {}, True)


def test_a_run_that_got_nothing_says_why_and_binds_no_settings(tmp_path):
    with pytest.raises(InputError, match="too long"):
        evaluate_model(always(Failure("too long")), EXAMPLES, tmp_path)
    assert evaluate_model(always(), EXAMPLES, tmp_path, max_new_tokens=9).accuracy == 1.0


def test_a_finished_run_generates_nothing_and_changes_nothing(tmp_path):
    evaluate_model(always(), EXAMPLES, tmp_path)
    before, idle = files(tmp_path), always()
    assert evaluate_model(idle, EXAMPLES[::-1], tmp_path).accuracy == 1.0
    assert not idle.requests
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    "change",
    [
        {"paradigm": "system2"},
        {"system_prompt": ""},
        {"votes": 3},
        {"waits": 1},
        {"control": "no_story"},
        {"limit": 2},
        {"seed": 1},
        {"temperature": 0.5},
        {"max_new_tokens": 9},
        {"examples": [*EXAMPLES[:3], replace(EXAMPLES[3], answer="coat")]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_settings_are_refused_and_nothing_is_touched(tmp_path, change):
    evaluate_model(always(), EXAMPLES, tmp_path)
    before = files(tmp_path)
    with pytest.raises(InputError, match=rf"{next(iter(change))}\w*: was"):
        evaluate_model(always(), output_dir=tmp_path, **{"examples": EXAMPLES} | change)
    assert files(tmp_path) == before


@pytest.mark.parametrize("name", ["predictions.jsonl", "summary.json", "run.json"])
def test_someone_elses_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"mine": ')
    with pytest.raises(InputError, match=name):
        evaluate_model(always(), EXAMPLES, tmp_path)
    assert files(tmp_path) == {name: b'{"mine": '}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"votes": 0}, "votes is 0"),
        ({"votes": 10**9}, "from 1 to 1024"),
        ({"waits": -1}, "waits is -1"),
        ({"votes": 2, "waits": 1}, "two experiments"),
        ({"votes": 2, "temperature": 0}, "same vote"),
        ({"waits": 1, "paradigm": "system1"}, "no reasoning"),
        ({"waits": 1}, "cannot continue"),
        ({"answer_tokens": 5}, "only with waits"),
        ({"limit": 0}, "limit is 0"),
        ({"control": "backwards"}, "control is"),
        ({"paradigm": "system3"}, "paradigm is"),
        ({"backend": "vllm"}, "given by name"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        evaluate_model(always(can_continue="cannot" not in message), EXAMPLES, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_torn_run_resumes_to_the_rows_of_an_unbroken_one(tiny_model, tmp_path):
    options = {"backend": "transformers", "paradigm": "system1", "votes": 3, "max_new_tokens": 5, "batch_size": 5}
    unbroken = evaluate_model(tiny_model, EXAMPLES, tmp_path / "run", **options)
    file = tmp_path / "run" / "predictions.jsonl"
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 8])
    moved = shutil.copytree(tiny_model, tmp_path / "moved")
    assert evaluate_model(moved, EXAMPLES, tmp_path / "run", **options).predictions == unbroken.predictions
    assert len(read_predictions(tmp_path / "run")) == 4


def test_a_checkpoint_supplies_its_prompt(tiny_model, tmp_path, caplog):
    checkpoint = shutil.copytree(tiny_model, tmp_path / "checkpoint")
    Prompter.named("system1", "Be quick.").save(checkpoint)

    def prompt_of(**options):
        settings = evaluate_model(
            checkpoint, EXAMPLES[:1], backend="transformers", max_new_tokens=1, **options
        ).settings
        return Prompter.named(settings.paradigm, settings.system_prompt)

    assert prompt_of() == prompt_of(paradigm="system1") == Prompter.named("system1", "Be quick.")
    assert "another prompt" not in caplog.text
    assert prompt_of(paradigm="system2") == Prompter.named("system2")
    assert "another prompt" in caplog.text


def test_a_loaded_model_is_scored_and_is_another_model_once_trained(tiny_model, tmp_path):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(tiny_model), AutoTokenizer.from_pretrained(tiny_model)
    options = {"paradigm": "direct_sft", "max_new_tokens": 3}
    loaded = evaluate_model(model, EXAMPLES, tmp_path, tokenizer=tokenizer, **options)
    assert loaded.predictions == evaluate_model(tiny_model, EXAMPLES, backend="transformers", **options).predictions
    assert read_settings(tmp_path).sampler[0]["dtype"] == "float32"
    model.model.norm.weight.data += 0.01
    with pytest.raises(InputError, match="model_fingerprint"):
        evaluate_model(model, EXAMPLES, tmp_path, tokenizer=tokenizer, **options)
    with pytest.raises(InputError, match="needs its tokenizer"):
        evaluate_model(model, EXAMPLES)
