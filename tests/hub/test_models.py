import json
import re
import shlex

import pytest

from tests.hub.stand_in import READER, WRITER, Repo
from timehc_trl import InputError
from timehc_trl.cli import main
from timehc_trl.hub import check_push_access, push_model

TOKENIZER = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja"}
OURS = {"README.md", "timehc_prompt.json", "timehc_run.json"}
WHOLE_MODEL = {"model.safetensors", "config.json", "generation_config.json"} | TOKENIZER | OURS


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def run_snippet(card):
    names = {}
    exec(re.search(r"```python\n(.*?)\n```", card.decode(), re.DOTALL)[1], names)
    return names


def test_access_creates_the_repository_and_gives_its_full_id(hub):
    assert check_push_access("tom", None, True) == "ada/tom"
    assert hub.repos["model", "ada/tom"].private
    assert check_push_access("ada/tom", WRITER, None) == "ada/tom"


@pytest.mark.parametrize(
    ("repo_id", "token", "private", "message"),
    [
        ("ada/new", None, None, "needs a token"),
        ("ada/new", "expired", None, "does not accept the token"),
        ("ada/new", READER, None, "may not write to ada/new"),
        ("ada/old", READER, None, "may not write to ada/old"),
        ("grace/new", WRITER, None, "may not write to grace/new"),
        ("grace/old", WRITER, None, "may not write to grace/old"),
        ("ada/old", WRITER, True, "exists and is public"),
        ("ada/a b", WRITER, None, "not a Hub repository id"),
        ("", WRITER, None, "not a Hub repository id"),
    ],
)
def test_access_is_refused_with_the_cause(hub, monkeypatch, repo_id, token, private, message):
    monkeypatch.delenv("HF_TOKEN")
    hub.repos |= {("model", "ada/old"): Repo(), ("model", "grace/old"): Repo()}
    with pytest.raises(InputError, match=message):
        check_push_access(repo_id, token, private)
    assert len(hub.repos) == 2


def test_access_when_offline(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"could not be asked.*offline"):
        check_push_access("ada/tom", None, None)


def test_only_the_model_leaves_the_machine_and_its_snippet_runs(hub, finished_run, tmp_path):
    folder = finished_run()
    for name in ("checkpoint-5/model.safetensors", "completions/1.parquet", "samples.jsonl", "training_args.bin"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("a benchmark row")
    before = contents(folder)
    address = push_model(folder, "tom", revision="v1")
    files = hub.repos["model", "ada/tom"].branches["v1"]
    assert address.startswith(f"{hub.url}/ada/tom/commit/")
    assert set(files) == WHOLE_MODEL
    assert hub.repos["model", "ada/tom"].files == {}
    assert files["model.safetensors"] == before[folder / "model.safetensors"]
    assert not any(str(tmp_path.parent).encode() in data for data in files.values())
    assert contents(folder) == before
    ran = run_snippet(files["README.md"])
    assert ran["messages"][0]["content"] == json.loads(files["timehc_prompt.json"])["system_prompt"]
    assert ran["output"].shape[1] == ran["inputs"]["input_ids"].shape[1] + 4


def test_an_adapter_and_its_merge_are_the_same_model(hub, finished_run, tiny_model, tmp_path, caplog):
    import torch

    push_model(finished_run("base"), "base")
    folder = finished_run(lora=True)
    push_model(folder, "tom")
    files = hub.repos["model", "ada/tom"].files
    assert "base model is not on the Hub" in caplog.text
    assert not any(str(tmp_path.parent).encode() in data for data in files.values())

    push_model(folder, "tom", base_model="ada/base")
    assert set(files) == {"adapter_config.json", "adapter_model.safetensors"} | TOKENIZER | OURS
    adapter = run_snippet(files["README.md"])
    push_model(folder, "tom", merge=True)
    assert set(files) == WHOLE_MODEL
    merged = run_snippet(files["README.md"])
    base = run_snippet(hub.repos["model", "ada/base"].files["README.md"])
    logits = [each["model"](**each["inputs"]).logits for each in (adapter, merged, base)]
    assert torch.allclose(logits[0], logits[1], atol=1e-5)
    assert not torch.allclose(logits[1], logits[2], atol=1e-3)


@pytest.mark.parametrize("failing", ["/blobs/", "/commit/"])
def test_a_failed_upload_loses_nothing_and_names_the_retry(hub, finished_run, failing):
    folder = finished_run("my run; $HOME")
    before = contents(folder)
    hub.failing = failing
    with pytest.raises(InputError, match="Storage limit reached") as caught:
        push_model(folder, "ada/tom", token=WRITER, private=True, revision="v1")
    assert contents(folder) == before
    assert hub.repos["model", "ada/tom"].branches["v1"] == {}
    assert WRITER not in str(caught.value)
    hub.failing = None
    command = shlex.split(str(caught.value).splitlines()[-1])
    assert command == ["timehc", "push", str(folder), "--repo_id=ada/tom", "--private", "--revision=v1"]
    main(command[1:])
    assert set(hub.repos["model", "ada/tom"].branches["v1"]) == WHOLE_MODEL


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({"model.safetensors": None}, [], "holds no weights"),
        ({"model.safetensors.index.json": '{"weight_map": {"w": "model-2-of-2.safetensors"}}'}, [], "lacks model-2"),
        ({"timehc_run.json": None}, [], "not the folder of a finished training run"),
        ({"timehc_run.json": "{}"}, [], "is damaged"),
        ({"config.json": "{"}, [], "config.json is damaged"),
        ({"timehc_run.json": '{"format_version": 2}'}, [], "newer timehc-trl"),
        ({}, ["--merge"], "no adapter to merge"),
        ({}, ["--base_model", "/models/qwen"], "must be a Hub id"),
        ({}, ["--evaluations", "nowhere"], "has no summary.json"),
        ({}, ["--include_benchmark_rows"], "does not apply"),
    ],
)
def test_bad_input_is_refused_before_the_hub_is_asked(hub, finished_run, capsys, files, flags, message):
    folder = finished_run()
    for name, content in files.items():
        (folder / name).unlink() if content is None else (folder / name).write_text(content)
    with pytest.raises(SystemExit):
        main(["push", str(folder), "--repo_id", "ada/tom", *flags])
    assert message in capsys.readouterr().err
    assert hub.requests == []


def test_a_dry_run_shows_the_card_and_the_files(hub, finished_run, capsys):
    main(["push", str(finished_run()), "--repo_id", "ada/tom", "--dry_run"])
    printed = capsys.readouterr()
    assert printed.out.startswith("---\nbase_model: Qwen/Qwen2.5-7B-Instruct-1M\n")
    assert {line.split()[-1] for line in printed.err.partition("Would upload:\n")[2].splitlines()} == WHOLE_MODEL
    assert hub.requests == []
