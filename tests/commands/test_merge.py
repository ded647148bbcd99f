"""`timehc merge`, and the base that an adapter goes back on."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.training.commands import contents, record_of, refusal, tales, train, workspace  # noqa: F401
from tests.training.test_resuming import change_weights
from timehc_trl import InputError, evaluate_model
from timehc_trl.cli import main
from timehc_trl.sampling.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("workspace")


def merge(adapter="run", folder="merged"):
    main(["merge", "--model_name_or_path", adapter, "--output_dir", folder])


def test_the_merged_model_computes_as_the_adapter_and_keeps_its_prompt_and_record():
    generation = Path("model/generation_config.json")
    generation.write_text(json.dumps(json.loads(generation.read_bytes()) | {"eos_token_id": 3}))
    train("sft", "--use_peft --system_prompt Brief.")
    merge()
    merged, base = map(AutoModelForCausalLM.from_pretrained, ("merged", "model"))
    tokens = torch.arange(10, 30)[None]
    untrained = base(tokens).logits
    torch.testing.assert_close(merged(tokens).logits, PeftModel.from_pretrained(base, "run")(tokens).logits)
    assert not torch.allclose(merged(tokens).logits, untrained, atol=1e-3)
    assert AutoTokenizer.from_pretrained("merged").eos_token_id in merged.generation_config.eos_token_id
    shutil.rmtree("model")
    settings = evaluate_model("merged", tales(1), max_new_tokens=2, backend="transformers").settings
    assert (settings.paradigm, settings.system_prompt) == ("direct_sft", "Brief.")
    assert record_of("merged")["data"] == record_of()["data"]


def test_bad_input_is_refused_and_nothing_is_written(capsys):
    train("sft", "--use_peft")
    before = contents(".")
    assert "no adapter to merge" in refusal(capsys, merge, "model")
    assert "is not empty" in refusal(capsys, merge, "run", "model")
    assert "is not empty" in refusal(capsys, merge, "run", "run")
    assert "not a writable folder" in refusal(capsys, merge, "run", "data.jsonl")
    assert contents(".") == before
    assert not Path("merged").exists()


def test_an_adapter_whose_base_has_changed_is_refused_until_it_names_a_copy(capsys):
    train("sft", "--use_peft")
    shutil.copytree("model", "copy")
    change_weights("model")
    for folder in ("run", "run/checkpoint-1"):
        with pytest.raises(InputError, match="no longer holds the model"):
            evaluate_model(folder, tales(1), backend="transformers")
    assert "no longer holds the model" in refusal(capsys, merge)
    assert "no longer holds the model" in refusal(capsys, train, "grpo", "--model_name_or_path run --output_dir next")
    config = Path("run/adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"base_model_name_or_path": "copy"}))
    merge()
    assert Path("merged/model.safetensors").is_file()


@pytest.mark.parametrize("has_a_namesake", [False, True])
def test_a_base_that_was_named_by_a_relative_path_is_found_from_another_folder(monkeypatch, has_a_namesake):
    train("sft", "--use_peft")
    base = Path("model").resolve()
    Path("elsewhere").mkdir()
    if has_a_namesake:
        change_weights(shutil.copytree("model", "elsewhere/model"))
    monkeypatch.chdir("elsewhere")
    assert Checkpoint.find("../run").weights == str(base)
