import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.sampling.service import error, reply, serving
from tests.scripted import ScriptedSampler
from timehc_trl import Example, InputError
from timehc_trl.cli import main
from timehc_trl.commands.flags import parse
from timehc_trl.commands.traces import Flags, check
from timehc_trl.data.loading import load_examples
from timehc_trl.data.writing import write_examples
from timehc_trl.store.journal import read_rows
from timehc_trl.task.judging import JUDGE_VERSION
from timehc_trl.task.prompts import Prompter

ROOT = Path(__file__).parents[2]
THOUGHT = "Nobody touched the key after it was hidden, so it has stayed put."
RIGHT, WRONG = (f"{THOUGHT}\n</think>\n\n**Answer:** {letter}" for letter in "BA")
EXAMPLES = [
    Example(
        id=f"q{at}",
        source="mine" if at < 4 else "[bold]theirs",
        story=[f"Ida hid key {at} in the coat."],
        question="Where is the key?",
        choices=["bowl", "coat"],
        answer="coat",
        depth=at % 2,
        extra={"note": "kept"},
    )
    for at in range(6)
]


class Folder:
    """A data file and an output beside it. Calling it runs the command."""

    def __init__(self, path):
        self.data, self.kept = path / "data.jsonl", path / "out" / "traces.jsonl"
        self.replies, self.record = (self.kept.with_suffix(each) for each in (".replies.jsonl", ".traces.json"))
        self.flags = ["--dataset_name", str(self.data), "--output_file", str(self.kept)]
        write_examples(EXAMPLES, self.data)

    def __call__(self, *flags):
        main(["traces", *self.flags, *map(str, flags)])

    def ids(self, file):
        return [row["id"] for row in read_rows(file)]

    def counts(self):
        return json.loads(self.record.read_text())["counts"]


@pytest.fixture
def traces(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    return Folder(tmp_path)


@pytest.fixture
def teacher(monkeypatch):
    """R1 as a script: its template opens <think>. `replies` overrides the right one by request id."""
    sampler = ScriptedSampler(lambda request: sampler.replies.get(request.id, RIGHT), prefill="<think>\n")
    sampler.replies, sampler.loaded = {}, []
    monkeypatch.setattr("timehc_trl.sampling.model_settings._local_backend", lambda: "vllm")
    monkeypatch.setattr("timehc_trl.traces.run.load_sampler", lambda model: sampler.loaded.append(model) or sampler)
    return sampler


def refused(capsys, run, *flags):
    with pytest.raises(SystemExit) as caught:
        run(*flags)
    assert caught.value.code == 2
    return capsys.readouterr().err


def key_in(body):
    return int(re.search(r"key (\d)", body["messages"][0]["content"])[1])


def test_only_kept_traces_are_written_and_every_drop_is_counted(traces, teacher, capsys):
    teacher.replies = {"q1#1": WRONG, "q3#1": f"{THOUGHT}</think>A or B", "q5#1": WRONG}
    traces("--tensor_parallel_size", 2)
    assert [each.to_dict() for each in load_examples(traces.kept)] == [
        EXAMPLES[at].to_dict() | {"reasoning": THOUGHT} for at in (0, 2, 4)
    ]
    counts = traces.counts()
    assert {reason: count for reason, count in counts["dropped"].items() if count} == {
        "no_answer": 1,
        "wrong_answer": 2,
    }
    assert {name: each["kept"] for name, each in counts["by_source"].items()} == {"mine": 2, "[bold]theirs": 1}
    assert {name: (each["questions"], each["kept"]) for name, each in counts["by_depth"].items()} == {
        "0": (3, 3),
        "1": (3, 0),
    }
    assert re.search(r"\[bold\]theirs +2 +2 +1 +50\.0 +wrong_answer=1", capsys.readouterr().out)
    assert "model-labelled" in traces.kept.with_suffix(".card.md").read_text()
    (model,) = teacher.loaded
    assert (model.model_name_or_path, model.tensor_parallel_size) == ("deepseek-ai/DeepSeek-R1-Distill-Qwen-32B", 2)
    assert teacher.closed


def test_a_question_is_asked_again_only_until_a_trace_is_kept(traces, teacher):
    teacher.replies = {"q0#1": WRONG, "q1#1": WRONG, "q1#2": WRONG, "q1#3": WRONG}
    traces()
    traces("--tries", 3)
    assert sorted(request.id for request in teacher.requests[6:]) == ["q0#2", "q1#2", "q1#3"]
    assert traces.ids(traces.kept) == ["q0", "q2", "q3", "q4", "q5"]
    assert (traces.counts()["replies"], traces.counts()["dropped"]["wrong_answer"]) == (9, 4)
    traces("--tries", 3)
    assert len(teacher.loaded) == 2


def test_a_limit_can_be_raised_and_filters_changed_without_the_teacher(traces, teacher):
    traces("--limit", 2)
    first = traces.ids(traces.kept)
    traces("--limit", 4)
    assert set(first) < set(traces.ids(traces.kept))
    assert len(teacher.requests) == 4
    traces("--filter_only", "--min_reasoning_words", 50)
    assert (traces.counts()["dropped"]["trivial_reasoning"], traces.counts()["unasked"]) == (4, 2)
    assert traces.kept.read_text() == ""
    traces("--filter_only")
    assert len(traces.ids(traces.kept)) == len(teacher.requests) == 4


def test_the_students_own_tokenizer_sets_the_length(traces, teacher, tiny_model):
    from transformers import AutoTokenizer

    prompter = Prompter.named("long_thought_sft")
    turn = {"role": "assistant", "content": prompter.paradigm.target("coat", THOUGHT)}
    whole = AutoTokenizer.from_pretrained(tiny_model).apply_chat_template([*prompter.messages(EXAMPLES[0]), turn])
    length = len(whole["input_ids"]) - 1  # The line break after the end of turn is not taught.
    for limit, kept in ((length, 6), (length - 1, 0)):
        traces("--student_name_or_path", tiny_model, "--max_length", limit)
        assert (traces.counts()["kept"], traces.counts()["dropped"]["too_long"]) == (kept, 6 - kept)


def test_think_can_be_opened_for_the_teacher(traces, teacher, capsys):
    teacher.can_continue = False
    assert "cannot continue a reply" in refused(capsys, traces, "--open_think")
    teacher.can_continue = True
    traces("--open_think", "--seed", 1)  # The failed start bound no settings.
    assert {request.prefix for request in teacher.requests} == {"<think>\n"}


def test_a_served_teacher_with_a_field_for_reasoning_and_an_outage(traces, capsys):
    def respond(body):
        if key_in(body) == 0 and down:
            return error(500, "overloaded")
        return reply(r"\boxed{B}", "length" if key_in(body) == 1 else "stop", reasoning_content=THOUGHT + "\ud83d")

    down = True
    with serving(respond) as server:
        assert "left 1 of the questions" in refused(capsys, traces, "--base_url", server.url, "--max_retries", 0)
    assert (traces.counts()["unasked"], traces.counts()["replies"], traces.counts()["kept"]) == (1, 5, 4)
    body = server.bodies[0]
    assert (body["temperature"], body["top_p"], [each["role"] for each in body["messages"]]) == (0.6, 0.95, ["user"])
    down = False
    with serving(respond) as elsewhere:
        traces("--base_url", elsewhere.url)
    assert [key_in(body) for body in elsewhere.bodies] == [0]
    assert [each.reasoning for each in load_examples(traces.kept)] == [THOUGHT] * 5


def test_a_killed_run_resumes_with_no_duplicate_or_gap(traces, tmp_path):
    released = threading.Event()

    def respond(body):
        if key_in(body) >= 3:
            released.wait(120)
        return reply(f"Seed {body['seed']}. {WRONG if body['seed'] % 3 == 0 else RIGHT}")

    with serving(respond) as server:
        flags = ["--base_url", server.url, "--tries", "2"]
        recipe = [sys.executable, ROOT / "recipes" / "generate_traces.py", *traces.flags, *flags]
        with subprocess.Popen(recipe, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (traces.replies.exists() and len(traces.ids(traces.replies)) >= 3):
                time.sleep(0.02)
            process.kill()
        released.set()
    assert sorted(traces.ids(traces.replies)) == ["q0#1", "q1#1", "q2#1"]
    with traces.replies.open("a") as file:
        file.write('{"id": "q3#1", "reply": "torn by the ki')
    with serving(respond) as server:
        flags[1] = server.url
        traces(*flags)
        asked_again = len(server.bodies)
        unbroken = Folder(tmp_path / "unbroken")
        unbroken(*flags)
    assert sorted(traces.ids(traces.replies)) == sorted(unbroken.ids(unbroken.replies))
    assert asked_again == len(traces.ids(traces.replies)) - 3 > 3
    assert traces.kept.read_text() == unbroken.kept.read_text() != ""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tries", 0], "tries is 0"),
        (["--tries", 2, "--temperature", 0], "every try is the same"),
        (["--limit", 0], "limit is 0"),
        (["--max_length", 0], "max_length is 0"),
        (["--filter_only"], "no replies to filter"),
        (["--output_file", "traces.csv"], "must name a .jsonl file"),
        (["--output_file", "data.jsonl"], "would destroy the input"),
        (["--output_file", "mine.jsonl"], "choose another output_file"),
        (["--student_name_or_path", "."], "cannot load the model ."),
    ],
)
def test_bad_input_is_refused_before_the_teacher_loads(traces, teacher, capsys, monkeypatch, tmp_path, flags, message):
    monkeypatch.chdir(tmp_path)
    Path("mine.jsonl").write_text("precious")
    assert message in refused(capsys, traces, *flags)
    assert teacher.loaded == []
    assert sorted(os.listdir()) == ["data.jsonl", "mine.jsonl"]  # noqa: PTH208
    assert Path("mine.jsonl").read_text() == "precious"


@pytest.mark.parametrize(
    ("file", "old", "new", "flags", "message"),
    [
        ("data", "", "", ["--temperature", 1], "temperature: was 0.6, now 1.0"),
        ("data", "", "", ["--model_name_or_path", "other/teacher"], "now 'other/teacher'"),
        ("data", "key 2", "key 9", [], "another question with the id 'q2'"),
        ("data", '"id": "q', '"id": "r', [], "answers none of these questions"),
        ("kept", "Nobody", "No one", [], "has changed since it was written"),
        ("record", '"format_version": 1', '"format_version": 2', [], "newer timehc-trl"),
        ("record", "{", "", [], "is damaged"),
        ("replies", '"stop"', '"Stop"', [], "finish_reason: Input should be"),
        ("replies", '"reply"', '"text"', [], "reply: Field required"),
    ],
)
def test_a_run_is_never_mixed_up_or_overwritten(traces, teacher, capsys, file, old, new, flags, message):
    traces()
    edited = getattr(traces, file)
    edited.write_text(edited.read_text().replace(old, new))
    before = [each.read_bytes() for each in (traces.kept, traces.replies, traces.record)]
    assert message in refused(capsys, traces, *flags)
    assert [each.read_bytes() for each in (traces.kept, traces.replies, traces.record)] == before


@pytest.mark.parametrize("flags", [[], ["--model_name_or_path", "other/teacher"], ["--filter_only"]])
@pytest.mark.parametrize("rows_left", [None, 0, 2])
def test_finished_traces_outlive_the_loss_of_their_replies(traces, teacher, capsys, rows_left, flags):
    traces()
    rows = traces.replies.read_text().splitlines(keepends=True)
    traces.replies.unlink()
    if rows_left is not None:
        traces.replies.write_text("".join(rows[:rows_left]))
    finished = (traces.kept, traces.record, traces.kept.with_suffix(".card.md"))
    before = [file.read_bytes() for file in finished]
    assert "was made from 6 replies" in refused(capsys, traces, *flags)
    assert [file.read_bytes() for file in finished] == before


def test_a_teacher_that_wrote_nothing_is_credited_with_nothing(traces, capsys):
    with serving(lambda body: error(500, "overloaded")) as server:
        refused(capsys, traces, "--base_url", server.url, "--max_retries", 0, "--limit", 1)
    assert not any(file.exists() for file in (traces.kept, traces.record, traces.kept.with_suffix(".card.md")))
    with serving(lambda body: reply(RIGHT)) as server:
        traces("--base_url", server.url, "--model_name_or_path", "second")
    record = json.loads(traces.record.read_text())
    assert (record["teacher"]["model_name_or_path"], record["judge"]) == ("second", JUDGE_VERSION)


def test_another_model_behind_the_same_name_adds_no_reply(traces, teacher, capsys, monkeypatch):
    monkeypatch.setattr(teacher, "describe", lambda: {"served_as": ["r1-january"]})
    traces("--limit", 2)
    before = [file.read_bytes() for file in (traces.kept, traces.replies, traces.record)]
    monkeypatch.setattr(teacher, "describe", lambda: {"served_as": ["r1-may"]})
    assert "was ['r1-january'], now ['r1-may']" in refused(capsys, traces)
    assert [file.read_bytes() for file in (traces.kept, traces.replies, traces.record)] == before


def test_opentom_reaches_a_service_only_when_allowed(traces, capsys):
    write_examples([EXAMPLES[0], replace(EXAMPLES[1], source="opentom")], traces.data, overwrite=True)
    with serving(lambda body: reply(RIGHT)) as server:
        traces("--base_url", server.url)
        assert [key_in(body) for body in server.bodies] == [0]
        assert "Left out 1 " in capsys.readouterr().out
        traces("--base_url", server.url, "--allow_sources", "opentom")
        assert [key_in(body) for body in server.bodies] == [0, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model_name_or_path", "./no/teacher"], "no/teacher"),
        (["--columns", "story=context"], "no column named 'context'"),
        (["--base_url", "http://localhost:1/v1", "--open_think"], "cannot continue a reply"),
        (["--filter_only"], "no replies to filter"),
    ],
)
def test_a_check_refuses_what_a_start_would_and_writes_nothing(traces, tiny_model, flags, message):
    usual = [*traces.flags, "--model_name_or_path", str(tiny_model)]
    local = [] if "--base_url" in flags else ["--backend", "transformers"]
    check(parse(Flags, [*usual, "--backend", "transformers"], "traces"))
    with pytest.raises(InputError, match=message):
        check(parse(Flags, [*usual, *local, *flags], "traces"))
    assert not traces.kept.parent.exists()


@pytest.mark.parametrize("stored", ["traces_v1", "traces_v1_with_judge"])
def test_a_stored_run_of_format_1_resumes(traces, teacher, stored):
    shutil.copytree(ROOT / "tests" / "stored" / stored, traces.kept.parent)
    traces("--instruction", "Think first.")
    assert len(teacher.requests) == 4
    assert (traces.counts()["kept"], traces.counts()["dropped"]["wrong_answer"]) == (5, 1)


@pytest.mark.vllm
@pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")
def test_real_vllm_with_r1s_template_and_the_backbones_config(traces, tmp_path):
    from tests.tiny import PREFILLING_TEMPLATE, save_tiny_model

    chunks = {"chunk_size": 262144, "local_size": 8192, "original_max_position_embeddings": 262144}
    long_context = {"max_position_embeddings": 1_010_000, "dual_chunk_attention_config": chunks}
    model = save_tiny_model(tmp_path / "teacher", chat_template=PREFILLING_TEMPLATE, **long_context)
    flags = ["--model_name_or_path", model, "--backend", "vllm", "--max_new_tokens", "8", "--tries", "2"]
    environment = os.environ | {"HF_ASSETS_CACHE": str(tmp_path / "assets")}
    subprocess.run([sys.executable, "-m", "timehc_trl", "traces", *traces.flags, *flags], check=True, env=environment)
    replies = [row["reply"] for row in read_rows(traces.replies)]
    assert len(set(replies)) == 12
    assert all(text.startswith("<think>\n") and text.count("<think>") == 1 for text in replies)
    record = json.loads(traces.record.read_text())
    assert record["sampler"]["max_model_len"] < 1024
    assert (record["counts"]["replies"], record["counts"]["kept"]) == (12, 0)
