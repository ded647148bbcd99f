import json
import re

import pytest
from huggingface_hub import ModelCard
from transformers import BitsAndBytesConfig, TrainingArguments

from tests.hub.stand_in import READER, WRITER, Repo, commit_id
from timehc_trl import InputError
from timehc_trl.cli import main
from timehc_trl.hub import check_push_access, push_model, write_model_card
from timehc_trl.hub.publisher import Publisher
from timehc_trl.hub.upload import Repository, Upload
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.store.run_record import taught_reply_tokens, trained_stories
from timehc_trl.store.run_samples import SAMPLES_FILE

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
        ("ada/old", WRITER, None, "exists and is public"),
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
    for name in (
        "checkpoint-5/model.safetensors",
        "completions/1.parquet",
        SAMPLES_FILE,
        "timehc_rollouts_0.safetensors",
        "training_args.bin",
    ):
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


def test_an_adapter_and_its_merge_are_the_same_model(hub, finished_run, tiny_model, tmp_path, capsys):
    import torch

    push_model(finished_run("base"), "base")
    folder = finished_run(lora=True)
    push_model(folder, "tom")
    files = hub.repos["model", "ada/tom"].files
    assert "base model is not on the Hub" in capsys.readouterr().err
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
def test_a_failed_upload_changes_nothing_and_can_be_tried_again(hub, finished_run, failing):
    folder = finished_run()
    before = contents(folder)
    hub.failing = failing
    with pytest.raises(InputError, match="Storage limit reached") as caught:
        push_model(folder, "ada/tom", token=WRITER, revision="v1")
    assert contents(folder) == before
    assert hub.repos["model", "ada/tom"].branches["v1"] == {}
    assert WRITER not in str(caught.value)
    hub.failing = None
    main(["push", str(folder), "--repo_id=ada/tom", "--revision=v1"])
    assert set(hub.repos["model", "ada/tom"].branches["v1"]) == WHOLE_MODEL


@pytest.mark.parametrize(("flags", "private"), [([], True), (["--private"], True), (["--public"], False)])
def test_a_model_is_private_unless_the_user_asks(hub, finished_run, capsys, flags, private):
    main(["push", str(finished_run()), "--repo_id", "tom", *flags])
    assert hub.repos["model", "ada/tom"].private is private
    said = capsys.readouterr().err
    assert f"{'private' if private else 'PUBLIC'} repository ada/tom" in said
    assert all(name in said for name in WHOLE_MODEL)


@pytest.mark.parametrize(("setting", "private"), [(None, True), (True, True), (False, False)])
def test_so_is_a_trainers(hub, finished_run, setting, private):
    folder = finished_run("tom")
    args = TrainingArguments(str(folder), push_to_hub=True, hub_private_repo=setting, use_cpu=True)
    before = dict(vars(args))
    Publisher(args).check_token()
    assert hub.repos == {}
    Publisher(args).check_access()
    Publisher(args).publish(folder)
    assert hub.repos["model", "ada/tom"].private is private
    assert set(hub.repos["model", "ada/tom"].files) == WHOLE_MODEL
    assert vars(args) == before


def test_a_qlora_adapter_goes_back_on_its_very_base_in_4_bits(hub, finished_run, tiny_model):
    pytest.importorskip("bitsandbytes")
    push_model(finished_run("base"), "base")
    trained_on = {"name": tiny_model, "commit": commit_id(hub.repos["model", "ada/base"].files)}
    settings = {"quantization": BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4").to_dict()}
    settings["max_completion_length"] = 2
    folder = finished_run(lora=True, settings=settings, adapter_base=trained_on, hub_ids={tiny_model: "ada/base"})
    push_model(folder, "tom")
    files = hub.repos["model", "ada/tom"].files
    assert json.loads(files["adapter_config.json"])["revision"] == trained_on["commit"]
    for model in (run_snippet(files["README.md"])["model"], Checkpoint.find("ada/tom").load_for_sampling()):
        assert model.config.quantization_config.bnb_4bit_quant_type == "nf4"


def test_what_peft_writes_into_the_card_at_a_later_save_is_no_edit(finished_run):
    folder = finished_run(lora=True)
    card = write_model_card(folder).read_text()
    assert "More Information Needed" not in card
    Checkpoint.find(str(folder)).load_model({}).create_or_update_model_card(folder)
    assert write_model_card(folder).read_text() == card


def test_no_part_of_a_path_is_published(hub, finished_run, tmp_path):
    """A relative path reads like a Hub id, and a folder's own name may be a client's."""
    data = {"name": "acme/tickets", "rows": 1, "sha256": "0", "sources": {"custom": 1}, "dropped": {}}
    settings = {"new_setting": "acme", "reward_funcs": ["acme/rewards.py:polite", "acme/judge"], "deepspeed": "acme"}
    folder = finished_run(base_model="acme/model", started_from="/srv/acme", data=data, settings=settings, notes="acme")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"text_config": {"_name_or_path": "acme/model"}}))
    push_model(folder, "tom")
    files = hub.repos["model", "ada/tom"].files
    assert [name for name, content in files.items() if b"acme" in content] == []
    assert b"rewarded by polite + custom" in files["README.md"]


def test_the_pushed_record_still_knows_the_trained_stories_and_length(hub, finished_run):
    data = {"name": "lab/set", "rows": 1, "sha256": "0", "sources": {"custom": 1}, "dropped": {}, "stories": "a1 b2"}
    push_model(finished_run(data=data, reply_tokens=700, hub_ids={"lab/set": "lab/set"}), "tom")
    files = hub.repos["model", "ada/tom"].files
    record = json.loads(files["timehc_run.json"])
    assert (trained_stories(record), taught_reply_tokens(record)) == ({"a1", "b2"}, 700)
    assert b"with rows of [lab/set](https://huggingface.co/datasets/lab/set)" in files["README.md"]


def test_a_second_push_keeps_the_licence_and_the_edits_of_both_cards(hub, finished_run):
    folder = finished_run()
    local = write_model_card(folder)
    local.write_text(local.read_text().replace("## Usage", "Written at home.\n\n## Usage"))
    push_model(folder, "tom")
    files = hub.repos["model", "ada/tom"].files
    edited = files["README.md"].replace(b"---\n", b"---\nlicense: mit\n", 1)
    files["README.md"] = edited.replace(b"## Citation", b"## Limits\n\nEnglish only.\n\n## Citation")
    push_model(finished_run("later", processes=2), "tom")
    card = ModelCard(files["README.md"].decode())
    assert card.data.license == "mit"
    assert "Written at home.\n\n## Usage" in card.text
    assert "## Limits\n\nEnglish only.\n\n## Citation" in card.text
    assert re.findall(r"\| processes \| (\d) \|", card.text) == ["2"]


def test_an_edit_that_is_made_during_a_push_is_not_overwritten(hub):
    repository = Repository.open("tom", "model", token=None, private=None, branch=None)
    hub.repos["model", "ada/tom"].files["README.md"] = b"Just typed."
    with pytest.raises(InputError, match="try again"):
        repository.send(Upload({"README.md": b"Ours."}))
    assert hub.repos["model", "ada/tom"].files == {"README.md": b"Just typed."}


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({"model.safetensors": None}, [], "holds no weights"),
        ({"model.safetensors.index.json": '{"weight_map": {"w": "model-2-of-2.safetensors"}}'}, [], "lacks model-2"),
        ({"timehc_run.json": None}, [], "not the folder of a finished training run"),
        ({"timehc_run.json": "{}"}, [], "is damaged"),
        ({"config.json": "{"}, [], "config.json is damaged"),
        ({"timehc_run.json": '{"format_version": 99}'}, [], "newer timehc-trl"),
        ({}, ["--merge"], "no adapter to merge"),
        ({}, ["--base_model", "/models/qwen"], "not a Hub repository id"),
        ({}, ["--evaluations", "nowhere"], "is not the output of `timehc eval`"),
        ({}, ["--include_benchmark_rows"], "does not apply"),
        ({}, ["--private", "--public"], "either"),
        ({}, ["--hub_model_id", "ada/tom"], "unknown flag"),
        ({"README.md": "---\nlicense: [mit\n---\n"}, ["--dry_run"], "its edits would be lost"),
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
    assert {
        line.split()[-1] for line in printed.err.partition("private repository ada/tom:\n")[2].splitlines()
    } == WHOLE_MODEL
    assert hub.requests == []
