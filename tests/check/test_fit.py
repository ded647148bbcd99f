"""The dry run's verdict, for the shipped recipes on the machines that they name."""

import re
import shlex
from pathlib import Path

import pytest
from transformers import Qwen2Config

from tests.tiny import tiny_tokenizer
from tests.training.scripting import story
from timehc_trl.cli import main
from timehc_trl.data.writing import write_examples

SHAPES = {
    "7b": {
        "hidden_size": 3584,
        "intermediate_size": 18944,
        "num_hidden_layers": 28,
        "num_attention_heads": 28,
        "num_key_value_heads": 4,
        "vocab_size": 152064,
    },
    "0.5b": {
        "hidden_size": 896,
        "intermediate_size": 4864,
        "num_hidden_layers": 24,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
        "vocab_size": 151936,
        "tie_word_embeddings": True,
    },
}


def save_hollow_model(size):
    """Qwen2.5's shape, without its weights."""
    Qwen2Config(**SHAPES[size]).save_pretrained(size)
    tiny_tokenizer().save_pretrained(size)
    return size


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_examples([story(f"N{at}", rules="x" * 700) for at in range(8)], "data.jsonl")


@pytest.fixture
def dry_run(capsys):
    def run(recipe, flags):
        model = save_hollow_model("0.5b" if recipe in ("small_24gb", "free_16gb") else "7b")
        places = ["--model_name_or_path", model, "--dataset_name", "data.jsonl", "--use_cpu", "--dry_run"]
        main(["train", "sft" if "sft" in recipe else "grpo", "--config", recipe, *places, *shlex.split(flags)])
        return capsys.readouterr().out.partition("── Memory ──\n")[2]

    return run


def gigabytes(said, resource):
    return float(re.search(rf"^{resource}\D+([\d,.]+)", said, re.MULTILINE)[1].replace(",", ""))


@pytest.mark.parametrize(
    ("recipe", "machine"),
    [
        ("paper/timehc", "--gpus 8 --gpu_memory 80 --host_memory 512"),
        ("lora_7b_80gb", "--gpu_memory 80 --host_memory 64"),
        ("small_24gb", "--gpu_memory 24 --host_memory 16"),
        ("free_16gb", "--gpu_memory 15 --host_memory 12"),
    ],
)
def test_a_recipe_fits_the_machine_that_it_names(dry_run, recipe, machine):
    said = dry_run(recipe, f"{machine} --disk_space 400")
    assert "Verdict: it fits." in said
    assert ("under zero3.yaml" in said) == (recipe == "paper/timehc")
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("recipe", "machine", "resource", "remedy"),
    [
        ("paper/timehc", "--gpu_memory 80 --host_memory 64", "GPU memory", "--use_peft"),
        ("paper/timehc", "--gpus 8 --gpu_memory 80 --engine ddp", "GPU memory", "zero3.yaml"),
        ("paper/timehc", "--gpus 8 --gpu_memory 96 --engine fsdp2 --host_memory 256", "Host memory", "zero3.yaml"),
        ("lora_7b_80gb", "--gpu_memory 80 --vllm_gpu_memory_utilization 0.1", "vLLM's share", "utilization 0.3"),
        ("small_24gb", "--gpu_memory 24 --gradient_checkpointing false", "GPU memory", "--"),
        (
            "paper/direct_sft",
            "--gpus 8 --gpu_memory 80 --max_steps 3000 --save_total_limit 9 --disk_space 400",
            "Disk",
            "--save_total_limit 2",
        ),
    ],
)
def test_what_does_not_fit_is_named_with_a_remedy_that_does(dry_run, recipe, machine, resource, remedy):
    said = dry_run(recipe, machine)
    assert [line[:14].strip() for line in said.splitlines() if "TOO MUCH" in line] == [resource]
    advice = re.search(r"It would fit with (.*?)(, which.*|\.)$", said, re.MULTILINE)[1]
    assert remedy in advice
    flags = re.sub(r"`accelerate .*/(\w+)\.yaml.*`( and)?", r"--engine \1", advice)
    assert "Verdict: it fits" in dry_run(recipe, f"{machine} {flags}")


def test_a_narrow_fit_is_marked(dry_run):
    said = dry_run("paper/timehc", "--gpus 8 --gpu_memory 80 --host_memory 160 --disk_space 1000")
    assert re.findall(r"^(Host memory|Disk) +(\w+)", said, re.MULTILINE) == [("Host memory", "tight"), ("Disk", "fits")]


def test_a_machine_that_nothing_fits_is_told_so(dry_run):
    assert "use a smaller model" in dry_run("paper/timehc", "--gpu_memory 8")


def test_checkpoints_and_loading_are_counted_in_bytes_a_parameter(dry_run):
    said = dry_run("paper/direct_sft", "--gpus 8 --gpu_memory 80 --engine zero3 --max_steps 3000 --save_total_limit 9")
    assert "7,615,616,512" in said
    assert gigabytes(said, "Disk") == pytest.approx(7.6156 * (6 * 14 + 2), abs=0.1)
    said = dry_run("paper/timehc", "--gpus 8 --gpu_memory 80 --engine fsdp2")
    assert gigabytes(said, "Host memory") == pytest.approx(8 * (7.6156 * 2 * 4 + 3), abs=0.1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--gpus 2", "needs gpu_memory"),
        ("--gpu_memory 0", "gpu_memory is 0"),
        ("--engine zero4", "one of ddp"),
        ("--gpus 2 --dry_run false", "describes a machine"),
    ],
)
def test_a_badly_described_machine(dry_run, capsys, flags, cause):
    with pytest.raises(SystemExit, match="2"):
        dry_run("small_24gb", flags)
    assert cause in capsys.readouterr().err
