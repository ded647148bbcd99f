import json
import subprocess
import sys
import threading
import time

import pytest

from tests.sampling.service import error, reply, serving
from timehc_trl.cli import main
from timehc_trl.commands.eval import Flags, check
from timehc_trl.commands.flags import Upcoming, parse
from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import read_predictions, read_settings


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    rows = [
        {"id": f"q{at}", "text": "Ivo hid it in the coat.", "question": f"{at}?", "answer": "coat"} for at in range(6)
    ]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = ["--dataset_name", str(tmp_path / "data.jsonl"), "--columns", "story=text"]
    model = ["--model_name_or_path", "served", "--paradigm", "timehc"]
    return ["eval", *model, *data, "--output_dir", str(tmp_path / "out")]


def question(body):
    return int(body["messages"][-1]["content"][-2])


def test_a_service_is_scored_and_then_rescored_without_it(command, tmp_path, capsys):
    with serving(lambda body: reply("<answer>coat</answer>" if question(body) < 3 else "coat")) as server:
        main([*command, "--base_url", server.url])
    assert "100.0" in capsys.readouterr().out
    assert not any(b"made-up-key" in file.read_bytes() for file in (tmp_path / "out").iterdir())
    assert read_settings(tmp_path / "out").sampler == [{"served_as": ["served-model"], "refused_parameters": []}]
    (tmp_path / "data.jsonl").unlink()
    main(["eval", "--rescore", str(tmp_path / "out"), "--paradigm", "direct_sft", "--output_dir", str(tmp_path / "b")])
    scores = [json.loads((tmp_path / name / "summary.json").read_bytes())["overall"] for name in ("out", "b")]
    assert [(overall["accuracy"], overall["format_rate"]) for overall in scores] == [(1.0, 0.5), (1.0, 1.0)]
    assert "0 of 6 verdicts changed." in capsys.readouterr().out


def test_unanswered_rows_fail_the_command_but_not_the_model(command, tmp_path):
    with (
        serving(lambda body: reply("<answer>coat</answer>") if question(body) else error(500, "broken")) as server,
        pytest.raises(SystemExit, match="cover 5 of 6"),
    ):
        main([*command, "--base_url", server.url, "--max_retries", "0"])
    summary = json.loads((tmp_path / "out" / "summary.json").read_bytes())
    assert (summary["overall"]["accuracy"], list(summary["failures"])) == (1.0, ["q0"])


@pytest.mark.parametrize("refusal", [error(403, "Your input was flagged"), error(401, "The key has expired")])
def test_running_again_leaves_a_summary_even_if_nothing_more_is_answered(command, tmp_path, refusal):
    rows = [{"text": "Ivo hid it.", "question": f"{at} {int(at > 2)}?", "answer": "coat"} for at in range(20)]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def respond(body):
        return refusal if body["messages"][-1]["content"].endswith("1?") else reply("<answer>coat</answer>")

    for _ in range(2):
        with serving(respond) as server, pytest.raises(SystemExit):
            main([*command, "--base_url", server.url, "--concurrency", "1"])
        summary = json.loads((tmp_path / "out" / "summary.json").read_bytes())
        assert (summary["overall"]["n"], summary["missing"], summary["complete"]) == (3, 17, False)


def test_a_reply_that_the_service_calls_too_long_is_cut_off(command, tmp_path):
    too_long = error(400, "Could not finish the message because max_tokens or model output limit was reached.")
    with serving(lambda body: reply("<answer>coat</answer>") if question(body) < 3 else too_long) as server:
        main([*command, "--base_url", server.url])
    overall = json.loads((tmp_path / "out" / "summary.json").read_bytes())["overall"]
    assert (overall["accuracy"], overall["outcomes"]["cut_off"]) == (0.5, 3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--waits", "1"], "cannot continue a reply"),
        (["--rescore", "run"], "does not apply"),
        (["--extra_body", "[1]"], "JSON object"),
        (["--split", "test"], "no split 'test'"),
    ],
)
def test_refusals_send_nothing(command, capsys, flags, message):
    with serving(lambda body: reply("")) as server, pytest.raises(SystemExit) as caught:
        main([*command, "--base_url", server.url, *flags])
    assert caught.value.code == 2
    assert message in capsys.readouterr().err
    assert not server.bodies


@pytest.mark.slow
def test_a_killed_process_resumes_without_repeating_a_row(command, tmp_path):
    killed, file = threading.Event(), tmp_path / "out" / "predictions.jsonl"

    def respond(body):
        if question(body) >= 3:
            killed.wait(120)
        return reply("<answer>coat</answer>")

    with serving(respond) as server:
        arguments = [*command, "--base_url", server.url, "--concurrency", "1"]
        with subprocess.Popen([sys.executable, "-m", "timehc_trl", *arguments]) as process:
            while process.poll() is None and (len(server.bodies) < 4 or file.read_bytes().count(b"\n") < 3):
                time.sleep(0.05)
            process.kill()
        killed.set()
        main(arguments)
    assert [question(body) for body in server.bodies] == [0, 1, 2, 3, 3, 4, 5]
    assert [each.id for each in read_predictions(tmp_path / "out")] == [f"q{at}" for at in range(6)]


def test_repeated_list_flags_add_up(command):
    flags = parse(Flags, [*command[1:], "--columns", "answer=gold", "--split", "test", "--split", "ood,dev"], "eval")
    assert (flags.columns, flags.split) == (["story=text", "answer=gold"], ["test", "ood", "dev"])


@pytest.mark.parametrize("upcoming", ["nothing", "model", "data.jsonl"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mode", "delibrate"], "no mode 'delibrate'"),
        (["--control", "absent:twin"], "cannot be imported"),
        (["--columns", "story"], "story"),
        (["--votes", "3", "--temperature", "0"], "same vote"),
        (["--waits", "9", "--max_new_tokens", "8"], "no room"),
        (["--backend", "openai", "--api_key_env", "ABSENT_KEY"], "ABSENT_KEY is not set"),
    ],
)
def test_a_check_refuses_what_a_start_would(command, tiny_model, tmp_path, upcoming, flags, message):
    model = tmp_path / "model" if upcoming == "model" else tiny_model
    arguments = [*command[1:], "--model_name_or_path", str(model), "--backend", "transformers"]
    check(parse(Flags, arguments, "eval"), Upcoming([tmp_path / upcoming]))
    with pytest.raises(InputError, match=message):
        check(parse(Flags, [*arguments, *flags], "eval"), Upcoming([tmp_path / upcoming]))
    assert not (tmp_path / "out").exists()


def test_a_check_refuses_a_folder_that_cannot_be_resumed(command):
    with serving(lambda body: reply("coat")) as server:
        main(arguments := [*command, "--base_url", server.url])
        check(parse(Flags, arguments[1:], "eval"))
        with pytest.raises(InputError, match="seed: was 0"):
            check(parse(Flags, [*arguments[1:], "--seed", "1"], "eval"))


@pytest.mark.parametrize("collapsed", [True, False])
def test_the_summary_says_when_a_model_has_collapsed(command, tmp_path, capsys, collapsed):
    labels = ["coat", "bowl"]
    rows = [{"text": f"Day {day}.", "question": f"{day % 2}?", "answer": labels[day % 2]} for day in range(20)]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with serving(lambda body: reply(labels[0 if collapsed else question(body)])) as server:
        main([*command, "--base_url", server.url])
    assert ("collapsed" in capsys.readouterr().out) == collapsed
