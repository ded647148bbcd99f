"""`timehc train` on a tiny model, in a working folder of its own."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

from timehc_trl import Example
from timehc_trl.cli import main
from timehc_trl.data.writing import write_examples
from timehc_trl.store.run_record import RUN_FILE

_USUAL = "--model_name_or_path model --output_dir run --use_cpu --bf16 false --disable_tqdm true --max_steps 2"
_USUAL += " --save_steps 1 --learning_rate 1e-2 --warmup_steps 0 --gradient_checkpointing false"
_OWN = {
    "sft": "",
    "grpo": "--prompts_per_step 1 --num_generations 2 --max_completion_length 3 --use_vllm false",
}


def tale(name, **fields):
    units = [f"{name} hid a pear in the jar.", f"{name} moved it to the box."]
    known = {"id": name, "story": units, "question": "Where is the pear?", "choices": ["jar", "box"], "answer": "box"}
    return Example(**known | fields)


def tales(count, prefix="N", **fields):
    return [tale(f"{prefix}{number}", **fields) for number in range(count)]


@pytest.fixture
def workspace(tmp_path, monkeypatch, tiny_model):
    """Holds `model` and `data.jsonl`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_model, "model")
    write_examples(tales(10), "data.jsonl")
    return tmp_path


def train(trainer, flags=""):
    data = "" if "--dataset_name" in flags else "--dataset_name data.jsonl"
    main(["train", trainer, *f"{_USUAL} {_OWN[trainer]} {data} {flags}".split()])


def refusal(capsys, command, *arguments):
    """The one message with which a command stops."""
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        command(*arguments)
    return capsys.readouterr().err


def record_of(folder="run"):
    return json.loads(Path(folder, RUN_FILE).read_bytes())


def weights_of(folder="run"):
    (file,) = Path(folder).glob("*model.safetensors")
    return {name: tensor.clone() for name, tensor in load_file(file).items()}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
