import csv
import io
import json
import shutil

import pytest

from tests.sampling.service import error, reply, serving
from tests.scripted import ScriptedSampler
from timehc_trl.cli import main
from timehc_trl.errors import InputError
from timehc_trl.evaluation.asking import ask, ask_all
from timehc_trl.evaluation.run import evaluate_model
from timehc_trl.sampling.sampler import Failure
from timehc_trl.task.prompts import Prompter

EVENTS = ["Noor put the keys in the bowl.", "Noor left.", "Ivo moved the keys to the coat."]
STORY, QUESTION = " ".join(EVENTS), "Where will Noor look?"
THOUGHT = "<think>\nNoor left first.\nShe saw no move.\n</think>\n<answer>The Bowl</answer>"


def in_order(text):
    return THOUGHT if "\n".join(EVENTS) in text else "<answer>coat</answer>"


@pytest.fixture
def service():
    with serving(lambda body: reply(in_order(body["messages"][-1]["content"]))) as server:
        server.command = ["ask", "--model_name_or_path", "served", "--paradigm", "timehc", "--base_url", server.url]
        yield server


def test_one_question_prints_the_mode_the_reasoning_and_the_answer(service, capsys):
    main([*service.command, "--story", STORY, "--question", QUESTION])
    expected = "Mode: deliberate\nReasoning:\n  Noor left first.\n  She saw no move.\nAnswer: The Bowl\n"
    assert capsys.readouterr().out == expected


def test_the_twin_is_really_shuffled(service, capsys):
    main(
        [*service.command, "--story", STORY, "--question", QUESTION, "--choices", "coat", "--choices", "bowl", "--twin"]
    )
    own, twin = capsys.readouterr().out.split("Shuffled twin:\n")
    assert own.endswith("Answer: bowl\n\n")
    *events, mode, answer = twin.splitlines()
    assert (sorted(map(str.strip, events)), mode, answer) == (sorted(EVENTS), "Mode: intuitive", "Answer: coat")
    assert all(body["messages"][-1]["content"].endswith("A. coat\nB. bowl") for body in service.bodies)


def test_flags_a_windows_file_and_typing_give_the_same_prompt(service, tmp_path, monkeypatch):
    (file := tmp_path / "story.txt").write_bytes("\r\n".join([*EVENTS, "", ""]).encode("utf-8-sig"))
    main([*service.command, "--story", STORY, "--question", QUESTION, "--choices", "coat", "bowl"])
    main([*service.command, "--story_file", str(file), "--question", QUESTION, "--choices", "coat", "bowl"])
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join([*EVENTS, "", QUESTION, "coat | bowl", ""]) * 2))
    main(service.command)
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{QUESTION}\ncoat|bowl\n"))
    main([*service.command, "--story", STORY])
    assert [body["messages"] for body in service.bodies] == [service.bodies[0]["messages"]] * 5


def test_a_reply_reaches_the_terminal_as_text(capsys):
    with serving(lambda body: reply("<think>\x1b[2Jhm</think><answer>a\x1b]0;b\x07</answer>")) as server:
        main(
            ["ask", "--model_name_or_path=m", "--paradigm=hc", f"--base_url={server.url}", "--story=A.", "--question=?"]
        )
    assert all(line.isprintable() for line in capsys.readouterr().out.split("\n"))


@pytest.fixture
def questions(tmp_path):
    rows = [["Context", "question", "note"], [STORY, QUESTION, "=1+1"], ["It rained.", "Was it wet?", "two"]]
    with (file := tmp_path / "questions.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows(rows)
    return ["--dataset_name", str(file), "--columns", "story=Context"]


def test_a_file_without_labels_is_answered_in_its_order(service, questions, tmp_path):
    for name in ("answers.jsonl", "answers.csv"):
        main([*service.command, *questions, "--twin", "--output_file", str(tmp_path / name)])
    rows = list(map(json.loads, (tmp_path / "answers.jsonl").read_text().splitlines()))
    said = [(row["note"], row["model_answer"], row["twin_answer"]) for row in rows]
    assert said == [("=1+1", "The Bowl", "coat"), ("two", "coat", None)]
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert [(row["note"], row["model_answer"]) for row in csv.DictReader(stream)] == [
            ("'=1+1", "The Bowl"),
            ("two", "coat"),
        ]


@pytest.mark.parametrize("trouble", [error(500, "broken"), error(401, "expired")])
def test_what_was_answered_before_an_error_is_kept(questions, tmp_path, trouble):
    output = tmp_path / "answers.jsonl"
    flags = ["--model_name_or_path=m", "--paradigm=hc", "--max_retries=0", "--concurrency=1", f"--output_file={output}"]
    with (
        serving(lambda body: trouble if "rained" in str(body) else reply(THOUGHT)) as server,
        pytest.raises(SystemExit),
    ):
        main(["ask", *flags, *questions, "--base_url", server.url])
    first, second = map(json.loads, output.read_text().splitlines())
    assert (first["model_answer"], second["model_answer"], bool(second["model_error"])) == ("The Bowl", None, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "there is no question"),
        (["--story=A.", "--story_file=a.txt"], "not both"),
        (["--story_file=utf16.txt", "--question=?"], "not UTF-8"),
        (["--story_file=absent.txt", "--question=?"], "absent.txt"),
        (["--story=A.", "--question= "], "the question is empty"),
        (["--story=A.", "--question=?", "--output_file=a.csv"], "only with --dataset_name"),
        (["--dataset_name=mine.jsonl", "--question=?"], "only without --dataset_name"),
        (["--dataset_name=mine.jsonl", "--output_file=a.xlsx"], "must name a .jsonl or a .csv"),
        (["--dataset_name=mine.jsonl", "--output_file=taken.csv"], "already exists"),
        (["--dataset_name=mine.jsonl", "--output_file=./mine.jsonl", "--overwrite"], "would destroy the input"),
    ],
)
def test_bad_input_gets_one_line_and_sends_nothing(service, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    files = {
        "mine.jsonl": b'{"story": "A.", "question": "?"}',
        "taken.csv": b"mine",
        "utf16.txt": "A.".encode("utf-16"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(SystemExit) as caught:
        main([*service.command, *flags])
    assert (caught.value.code, service.bodies) == (2, [])
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == files


def test_python_gives_the_answer_its_twin_and_a_set():
    sampler = ScriptedSampler(lambda request: in_order(request.messages[-1]["content"]))
    answer = ask(sampler, STORY, QUESTION, ["bowl", "coat"], twin=True)
    assert (answer.answer, answer.mode, answer.twin.answer) == ("bowl", "deliberate", "coat")
    sampler = ScriptedSampler(lambda request: ["<answer>A</answer>", "<answer>C, A</answer>", "<answer>Ivo and Noor"])
    answer = ask(sampler, EVENTS, "Who knows?", ["Ivo", "Ida", "Noor"], several_answers=True, votes=3)
    assert answer.answer == "Ivo, Noor"
    assert "all that apply" in sampler.requests[0].messages[-1]["content"]


def test_no_answer_is_told_from_no_reply():
    cut = ask(ScriptedSampler(lambda request: "<think>" + " hm" * 9), STORY, QUESTION, max_new_tokens=5)
    assert (cut.answer, cut.cut_off, cut.error) == (None, True, "")
    failing = ScriptedSampler(lambda request: Failure("busy"))
    assert [answer.error for answer in ask_all(failing, [{"story": STORY, "question": QUESTION}])] == ["busy"]
    with pytest.raises(InputError, match="busy"):
        ask(failing, STORY, QUESTION)


def test_a_checkpoint_replies_as_it_does_in_an_evaluation(tiny_model, tmp_path):
    checkpoint = shutil.copytree(tiny_model, tmp_path / "checkpoint")
    Prompter.named("system1", "Be quick.").save(checkpoint)
    row = {"story": STORY, "question": QUESTION, "answer": "bowl"}
    [prediction] = evaluate_model(checkpoint, [row], backend="transformers", max_new_tokens=6).predictions
    assert ask(checkpoint, STORY, QUESTION, max_new_tokens=6).reply == prediction.reply != ""
