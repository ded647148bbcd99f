"""What an evaluation does with no flag given."""

import json
import math
import shutil
from dataclasses import replace

import pytest

from tests.evaluation.made_runs import question
from tests.sampling.service import error, reply, serving
from tests.scripted import ScriptedSampler
from timehc_trl import InputError, TimeHCSFTConfig, TimeHCSFTTrainer, evaluate_model
from timehc_trl.data.identity import story_fingerprint
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.task.prompts import Prompter

EXAMPLES = [question(number) for number in range(6)]


def says(text):
    return ScriptedSampler(lambda request: text)


@pytest.fixture
def taught(tiny_model, tmp_path):
    """Makes a folder of ours, with this prompt and these entries in its run's record."""

    def make(paradigm, **record):
        folder = shutil.copytree(tiny_model, tmp_path / "model")
        Prompter.named(paradigm).save(folder)
        (folder / RUN_FILE).write_text(json.dumps({"format_version": 2} | record))
        return folder

    return make


def test_the_same_answers_score_the_same_with_tags_or_without():
    tagged, bare = (evaluate_model(says(text), EXAMPLES).summary["overall"] for text in ("<answer>B</answer>", "B"))
    assert (tagged["accuracy"], bare["accuracy"]) == (1, 1)
    assert (tagged["format_rate"], bare["format_rate"]) == (1, 0)
    assert (
        evaluate_model(says("<answer>B</answer>"), EXAMPLES, paradigm="system2").summary["overall"]["format_rate"] == 0
    )


@pytest.mark.parametrize(
    ("paradigm", "record", "limit"),
    [("timehc", {"reply_tokens": 3000}, 4096), ("timehc", {"reply_tokens": 40}, 2048), ("long_thought_sft", {}, 8192)],
)
def test_the_limit_follows_what_the_model_was_taught(taught, paradigm, record, limit):
    with serving(lambda body: reply("jar")) as server:
        evaluate_model(taught(paradigm, **record), EXAMPLES[:1], base_url=server.url)
    assert server.bodies[0]["max_tokens"] == limit


def test_the_usual_limit_keeps_within_a_short_context(taught):
    config = taught("direct_sft") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 200}))
    evaluation = evaluate_model(config.parent, EXAMPLES[:1], backend="transformers")
    assert 0 < evaluation.settings.max_new_tokens < 200
    with pytest.raises(InputError, match="no room"):
        evaluate_model(config.parent, EXAMPLES[:1], backend="transformers", max_new_tokens=200)


def test_many_cut_off_replies_leave_no_final_score_until_the_limit_is_raised(tmp_path, caplog):
    def script(request):
        return f"<think>{' hm' * (3000 if request.id < '2' else 1)}</think><answer>jar</answer>"

    cut = evaluate_model(ScriptedSampler(script), EXAMPLES, tmp_path)
    assert math.isnan(cut.accuracy)
    assert (cut.summary["final"], cut.summary["overall"]["accuracy_at_most"]) == (False, 1)
    assert "between 66.7% and 100.0%" in caplog.text
    whole = evaluate_model(again := ScriptedSampler(script), EXAMPLES, tmp_path, max_new_tokens=4096)
    assert sorted(request.id for request in again.requests) == ["0", "1"]
    assert whole.summary == evaluate_model(ScriptedSampler(script), EXAMPLES, max_new_tokens=4096).summary
    assert (whole.accuracy, whole.summary["final"]) == (1, True)
    with pytest.raises(InputError, match="max_new_tokens: was 4096"):
        evaluate_model(again, EXAMPLES, tmp_path, max_new_tokens=8192)


def test_a_limit_that_the_backend_refuses_does_not_strand_the_run(tmp_path):
    def respond(body):
        if body["max_tokens"] > 5000:
            return error(400, "beyond the context")
        return reply("hm", "length", 2048) if "day 0" in str(body) and body["max_tokens"] == 2048 else reply("jar")

    with serving(respond) as server:
        finals = [
            evaluate_model("m", EXAMPLES, tmp_path, base_url=server.url, paradigm="hc", max_new_tokens=limit).summary
            for limit in (2048, 9000, 4096)
        ]
    assert [summary["final"] for summary in finals] == [False, False, True]


def test_a_served_model_gets_its_own_prompt_or_a_refusal(taught):
    with serving(lambda body: reply("jar")) as server:
        with pytest.raises(InputError, match="--paradigm"):
            evaluate_model("sft", EXAMPLES, base_url=server.url)
        assert not server.bodies
        evaluation = evaluate_model(taught("direct_sft"), EXAMPLES, base_url=server.url)
    assert {len(body["messages"]) for body in server.bodies} == {1}
    assert (evaluation.settings.paradigm, bool(evaluation.settings.model_fingerprint)) == ("direct_sft", True)


def test_a_trainers_model_is_evaluated_as_its_saved_copy_is(taught, tmp_path):
    args = TimeHCSFTConfig(
        output_dir=str(tmp_path / "run"), paradigm="direct_sft", max_steps=1, use_cpu=True, bf16=False, report_to="none"
    )
    trainer = TimeHCSFTTrainer(str(taught("timehc", data={"stories": ""})), args=args, train_dataset=EXAMPLES[:4])
    trainer.train()
    evaluation = evaluate_model(trainer.model, EXAMPLES, tokenizer=trainer.processing_class, max_new_tokens=2)
    assert evaluation.settings.paradigm == "direct_sft"
    assert [prediction.seen for prediction in evaluation.predictions] == [True] * 4 + [False] * 2


def test_a_loaded_adapter_is_not_given_its_bases_prompt(taught):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    base = taught("timehc")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(task_type="CAUSAL_LM"))
    with pytest.raises(InputError, match="paradigm"):
        evaluate_model(model, EXAMPLES, tokenizer=AutoTokenizer.from_pretrained(base))


def test_seen_and_unseen_stories_are_scored_apart(taught):
    own, parents = (" ".join(story_fingerprint(row.story) for row in rows) for rows in (EXAMPLES[:3], EXAMPLES[3:4]))
    folder = taught("direct_sft", data={"stories": own}, earlier_data=[{"stories": parents}])
    with serving(lambda body: reply("tin" if "day 5" in str(body) else "jar")) as server:
        overall = evaluate_model(folder, EXAMPLES, base_url=server.url, control="reversed").summary["overall"]
    assert [(overall[part]["n"], overall[part]["accuracy"]) for part in ("seen", "unseen")] == [(4, 1), (2, 0.5)]


def test_a_run_that_recorded_no_stories_calls_none_unseen(taught):
    with serving(lambda body: reply("jar")) as server:
        evaluation = evaluate_model(taught("direct_sft", data={}), EXAMPLES, base_url=server.url)
    assert {prediction.seen for prediction in evaluation.predictions} == {None}


def test_opentom_is_kept_from_a_service_unless_it_is_allowed(caplog):
    held = [replace(row, source="OpenToM", question="Secret?") for row in EXAMPLES[:2]]
    examples = held + EXAMPLES[2:]
    with serving(lambda body: reply("jar")) as server:
        options = {"base_url": server.url, "paradigm": "system1"}
        summary = evaluate_model("m", examples, **options).summary
        with pytest.raises(InputError, match="nothing to send"):
            evaluate_model("m", held, **options)
        assert "Secret" not in str(server.bodies)
        assert len(evaluate_model("m", examples, allow_sources=["opentom"], **options).predictions) == 6
    assert (summary["withheld"], summary["overall"]["n"], summary["complete"]) == ({"opentom": 2}, 4, True)
    assert "Left out 2 question(s) of opentom" in caplog.text
    assert len(evaluate_model(says("jar"), examples).predictions) == 6


def test_a_twin_that_changes_the_label_is_scored_by_its_own(tmp_path):
    def ivo_stays(example, generator):
        return replace(example, story=[unit for unit in example.story if unit != "Ivo left."], answer="tin")

    evaluation = evaluate_model(says("tin"), EXAMPLES, tmp_path, control=ivo_stays)
    assert evaluation.accuracy == 1
    assert [prediction.example for prediction in evaluation.predictions] == EXAMPLES
    assert evaluate_model(says("jar"), EXAMPLES, tmp_path, control=ivo_stays) == evaluation
    with pytest.raises(InputError, match="none of its choices"):
        evaluate_model(says("tin"), EXAMPLES, control=lambda example, generator: replace(example, answer="hat"))
