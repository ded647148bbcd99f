import ast
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from tests.scripted import ScriptedSampler
from timehc_trl import Example, InputError
from timehc_trl.data.identity import story_fingerprint
from timehc_trl.data.sources import SOURCES
from timehc_trl.data.writing import write_examples
from timehc_trl.evaluation.run import evaluate_model
from timehc_trl.hub import push_model, write_model_card
from timehc_trl.task.paradigms import PARADIGMS

STORED = Path(__file__).parents[1] / "stored"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
EXAMPLES = [
    Example(id=str(at), story=[f"Key {at} is in the tin."], question="Where?", choices=["tin", "jar"], answer="tin")
    for at in range(4)
]


def card_of(folder, evaluations=()):
    return write_model_card(folder, evaluations).read_text(encoding="utf-8")


def fences(card):
    return [token.content.removesuffix("\n") for token in MARKDOWN.parse(card) if token.type == "fence"]


@pytest.fixture
def evaluate(monkeypatch, tmp_path):
    """Runs the real evaluation on a model's folder, with three right replies in four."""
    replies = {"0": "<answer>A</answer>", "1": "<answer>A</answer>", "2": "<answer>A</answer>", "3": "Hm."}
    monkeypatch.setattr("timehc_trl.evaluation.subject.load_sampler", lambda model: ScriptedSampler(replies))

    def run(folder, name="eval", **options):
        evaluate_model(str(folder), EXAMPLES, tmp_path / name, backend="transformers", progress=False, **options)
        return tmp_path / name

    return run


def test_the_card_says_how_the_model_was_made(finished_run, tmp_path):
    card = card_of(finished_run())
    data = ModelCard(card).data
    assert (data.base_model, data.library_name, data.eval_results) == (
        "Qwen/Qwen2.5-7B-Instruct-1M",
        "transformers",
        None,
    )
    assert fences(card)[0] == PARADIGMS["timehc"].system_prompt
    for fact in (
        "format + accuracy + temporal",
        "| learning_rate | 3e-07 |",
        "| temporal_alpha | 0.4 |",
        "1,210 rows (SHA-256",
        f"| 800 | {SOURCES['tomi'].credit} | CC BY-NC 4.0 |",
        "**Non-commercial terms** cover ToMi",
        "ToMBench's authors ask that nobody train on it.",
        "eprint = {2505.24500}",
    ):
        assert fact in card
    assert str(tmp_path) not in card


def test_terms_appear_only_where_they_apply_and_carry_over(finished_run):
    card = card_of(finished_run(sources={"hitom": 5}, paradigm="direct_sft"))
    assert "Non-commercial" not in card
    assert "ToMBench" not in card
    assert "no system prompt" in card
    earlier = {"name": "/private/traces.jsonl", "rows": 3, "sha256": "0", "sources": {"exploretom": 3}, "dropped": {}}
    card = card_of(finished_run("second", sources={"hitom": 5}, earlier_data=[earlier], started_from="/private/sft"))
    assert "**Non-commercial terms** cover ExploreToM" in card
    assert "/private" not in card


def test_a_student_of_traces_says_that_they_are_model_labelled(finished_run):
    assert "model-labelled" in card_of(finished_run(paradigm="long_thought_sft"))


def test_a_users_text_stays_text(finished_run):
    system_prompt = 'Say """hi""" \\n {name}\n```\n<script>\n---\n````'
    source = "<img src=x> | **b** [a](b) `c` ~~d~~ _e_ &amp;"
    folder = finished_run("<b>run", system_prompt=system_prompt, sources={source: 1})
    card = card_of(folder)
    shown, _, snippet, *_ = fences(card)
    assert shown == system_prompt
    assert system_prompt in [node.value for node in ast.walk(ast.parse(snippet)) if isinstance(node, ast.Constant)]
    inlines = [token.children for token in MARKDOWN.parse(ModelCard(card).text) if token.type == "inline"]
    plain = [children[0].content for children in inlines if [child.type for child in children] == ["text"]]
    assert source in plain
    assert "<b>run" in plain
    assert card_of(folder) == card


def test_the_snippet_runs_in_the_folder(finished_run, monkeypatch):
    folder = finished_run(paradigm="direct_sft")
    monkeypatch.chdir(folder)
    names = {}
    exec(fences(card_of(folder))[0], names)
    assert [message["role"] for message in names["messages"]] == ["user"]
    assert names["output"].shape[1] > names["inputs"]["input_ids"].shape[1]


@pytest.mark.parametrize("lora", [False, True])
def test_results_reach_the_index_with_their_conditions(finished_run, evaluate, tmp_path, lora):
    folder = finished_run(lora=lora)
    evaluations = [evaluate(folder), evaluate(folder, "control", control="no_story", paradigm="system1")]
    card = card_of(shutil.move(folder, tmp_path / "moved"), evaluations)
    assert [(result.metric_value, result.metric_name) for result in ModelCard(card).data.eval_results] == [
        (75.0, "Accuracy, % (greedy; n = 4)"),
        (75.0, "Accuracy, % (greedy, control: no_story, not the training prompt; n = 4)"),
    ]
    assert re.search(r"\| greedy \| 4 \| 75.0 \[[\d., ]+\] \| 50.0 \| 100.0 ", card)
    assert str(tmp_path) not in card


def test_seen_and_unseen_stories_are_scored_apart(finished_run, evaluate):
    stories = " ".join(story_fingerprint(example.story) for example in EXAMPLES[:2])
    data = {"name": None, "rows": 2, "sha256": "0", "sources": {"custom": 2}, "dropped": {}, "stories": stories}
    folder = finished_run(data=data)
    card = card_of(folder, [evaluate(folder)])
    assert "| seen | greedy | 2 | 100.0" in card
    assert "| unseen | greedy | 2 | 50.0" in card
    assert [result.metric_value for result in ModelCard(card).data.eval_results] == [50.0]


def test_the_best_checkpoints_step_is_named(finished_run):
    card = card_of(finished_run(step=1200, best_checkpoint={"step": 1200, "metric": "accuracy", "value": 0.75}))
    assert "best checkpoint, from step 1,200, chosen by accuracy on the validation set (0.75)" in card


def test_an_unfinished_evaluation_is_refused(finished_run, evaluate):
    folder = finished_run()
    predictions = evaluate(folder) / "predictions.jsonl"
    predictions.write_text(predictions.read_text().splitlines(keepends=True)[0])
    with pytest.raises(InputError, match="unfinished"):
        card_of(folder, [predictions.parent])


def test_another_models_results_are_refused(finished_run, evaluate):
    folder = finished_run()
    evaluation = evaluate(folder)
    (folder / "model.safetensors").write_bytes(b"trained further")
    with pytest.raises(InputError, match="records other weights"):
        card_of(folder, [evaluation])
    assert not (folder / "README.md").exists()


def test_an_adapters_scores_on_another_base_are_refused(finished_run, evaluate, tiny_model):
    folder = finished_run(lora=True)
    evaluation, file = evaluate(folder), folder / "timehc_run.json"
    trained_on = {"name": tiny_model, "fingerprint": "0" * 16}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"adapter_base": trained_on}))
    with pytest.raises(InputError, match="records other weights"):
        card_of(folder, [evaluation])


@pytest.mark.parametrize(
    ("name", "fingerprint", "message"),
    [("ada/final", "c" * 40, "records other weights"), ("sft/final", None, "does not record which weights")],
)
def test_a_name_alone_does_not_tie_scores_to_weights(hub, finished_run, evaluate, name, fingerprint, message):
    """Neither the repository's, which held other weights before this push, nor that of a served folder."""
    folder = finished_run("grpo/final")
    evaluation = evaluate(folder)
    for file in (evaluation / "run.json", evaluation / "summary.json"):
        record = json.loads(file.read_text())
        record.get("settings", record).update(model_name_or_path=name, model_fingerprint=fingerprint)
        file.write_text(json.dumps(record))
    with pytest.raises(InputError, match=message):
        push_model(folder, "ada/final", evaluations=[evaluation])


def test_scores_stay_on_the_hub_for_as_long_as_their_weights_do(hub, finished_run, evaluate):
    folder = finished_run()
    push_model(folder, "tom", evaluations=[evaluate(folder)])
    files = hub.repos["model", "ada/tom"].files
    first = files["README.md"]
    push_model(folder, "tom")
    assert files["README.md"] == first
    (folder / "model.safetensors").write_bytes(b"trained further")
    push_model(folder, "tom")
    assert b"75.0" in first
    assert b"75.0" not in files["README.md"]


@pytest.mark.parametrize("source", ["/srv/acme/call", "C:\\acme", "acme.docx", "https://acme.org/7", "ida@acme.org"])
def test_no_name_of_a_file_is_published_as_a_source_or_a_split(hub, finished_run, evaluate, tmp_path, source):
    folder = finished_run("acme_run", sources={source: 3, f"b{source}": 2, "support calls": 1})
    write_examples([replace(example, source=source) for example in EXAMPLES], tmp_path / "set" / "acme_calls.jsonl")
    evaluate_model(str(folder), tmp_path / "set", tmp_path / "eval", split="acme_calls", backend="transformers")
    write_model_card(folder, [tmp_path / "eval"])
    push_model(folder, "tom")
    files = hub.repos["model", "ada/tom"].files
    assert [name for name, content in files.items() if b"acme" in content] == []
    assert b"| 4 | 75.0" in files["README.md"]
    sources = json.loads(files["timehc_run.json"])["data"]["sources"]
    assert (sorted(sources.values()), sources["support calls"]) == ([1, 2, 3], 1)


def test_a_run_of_an_earlier_release_gets_a_card(tmp_path):
    folder = shutil.copytree(STORED / "training_v1/run/checkpoint-1", tmp_path / "run")
    assert "| max_steps | 1 |" in card_of(folder)
