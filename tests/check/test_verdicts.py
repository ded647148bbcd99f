"""The dry run's verdict, for the shipped recipes on the machines that they name, and against real starts."""

import re
import shlex
from pathlib import Path

import pytest
from transformers import Qwen2Config

from tests.tiny import tiny_tokenizer
from tests.training.scripting import story
from timehc_trl.check.fit import judge_fit
from timehc_trl.cli import main
from timehc_trl.commands.train_flags import parse_flags
from timehc_trl.commands.train_plan import plan_run
from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError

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
    Path(size, "model.safetensors").touch()
    return size


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_examples([story(f"N{number}", rules="x" * 700) for number in range(12)], "data.jsonl")


@pytest.fixture
def dry_run(capsys):
    def run(recipe, flags):
        model = save_hollow_model("0.5b" if recipe in ("small_24gb", "free_16gb") else "7b")
        places = ["--model_name_or_path", model, "--dataset_name", "data.jsonl", "--use_cpu", "--dry_run"]
        main(["train", "sft" if "sft" in recipe else "grpo", "--config", recipe, *places, *shlex.split(flags)])
        return capsys.readouterr().out.partition("── Memory ──\n")[2]

    return run


def advice_in(said):
    return re.search(r"It would fit with (.*?)(, which.*|\.)$", said, re.MULTILINE)[1]


def as_flags(advice):
    """With the launch command as the machine that it would start."""
    flags = re.sub(r"`accelerate .*/(\w+)\.yaml --num_processes (\d+)`( and)?", r"--engine \1 --gpus \2", advice)
    return flags.replace("single_gpu", "ddp")


@pytest.mark.parametrize(
    ("recipe", "machine"),
    [
        ("paper/timehc", "--gpus 8 --gpu_memory 80 --host_memory 512"),
        ("lora_7b_80gb", "--gpu_memory 80 --host_memory 64"),
        ("small_24gb", "--gpu_memory 24 --host_memory 16"),
        ("free_16gb", "--gpu_memory 15 --host_memory 12"),
        ("qlora_7b_16gb", "--gpu_memory 15 --host_memory 12"),
    ],
)
def test_a_recipe_fits_the_machine_that_it_names(dry_run, recipe, machine):
    if "qlora" in recipe:
        pytest.importorskip("bitsandbytes")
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
    assert remedy in advice_in(said)
    assert "Verdict: it fits" in dry_run(recipe, f"{machine} {as_flags(advice_in(said))}")


@pytest.mark.parametrize("gpus", [3, 6, 16])
def test_a_count_of_gpus_that_a_real_start_refuses_does_not_fit(dry_run, monkeypatch, gpus):
    machine = "--per_device_train_batch_size 8 --gpu_memory 400"
    said = dry_run("paper/timehc", f"{machine} --gpus {gpus}")
    assert "Verdict: it does not fit" in said
    assert "Verdict: it fits" in dry_run("paper/timehc", f"{machine} --gpus {gpus} {as_flags(advice_in(said))}")
    monkeypatch.setenv("WORLD_SIZE", str(gpus))
    with pytest.raises(InputError, match=r"cannot share|does not divide"):
        parse_flags("grpo", ["--config=paper/timehc", "--per_device_train_batch_size=8"])


@pytest.mark.parametrize(
    "machine", ["--gpu_memory 12", "--gpus 4 --gpu_memory 12", "--gpus 2 --gpu_memory 24 --engine zero3"]
)
def test_a_recipe_with_a_warm_up_is_sent_to_no_engine_that_refuses_one(dry_run, machine):
    said = dry_run("small_24gb", machine)
    assert not re.search("zero|fsdp", advice_in(said))
    assert "Verdict: it fits" in dry_run("small_24gb", f"{machine} {as_flags(advice_in(said))}")


@pytest.mark.parametrize(("card", "dtype"), [(16, "float16 --fp16 true"), (24, "bfloat16 --bf16 true")])
def test_a_t4_is_not_told_to_use_bf16(dry_run, card, dtype):
    pytest.importorskip("bitsandbytes")
    machine = f"--gpu_memory {card} --host_memory 64"
    advice = advice_in(dry_run("paper/direct_sft", machine))
    assert f"--dtype {dtype}" in advice
    assert ("--load_in_4bit" in advice) == (card == 16)
    assert "Verdict: it fits" in dry_run("paper/direct_sft", f"{machine} {as_flags(advice)}")


@pytest.mark.parametrize("trainer", ["grpo", "sft"])
def test_a_remedy_really_trains(tiny_model, capsys, trainer):
    command = ["train", trainer, f"--model_name_or_path={tiny_model}", "--dataset_name=data.jsonl", "--output_dir=run"]
    command += ["--use_cpu", "--max_steps=1", "--per_device_train_batch_size=4", "--gradient_checkpointing=false"]
    if trainer == "grpo":
        command += ["--prompts_per_step=2", "--num_generations=2", "--max_completion_length=2"]
    flags = parse_flags(trainer, command[2:])
    run = plan_run(flags)
    needed = judge_fit(run.plan, run.args, run.skeleton).needs[0].total / 1e9
    main([*command, "--dry_run", f"--host_memory={needed - 1e-6}"])
    main([*command, *advice_in(capsys.readouterr().out).split()])
    assert Path("run/timehc_run.json").is_file()


def test_a_narrow_fit_is_marked(dry_run):
    said = dry_run("paper/timehc", "--gpus 8 --gpu_memory 80 --host_memory 160 --disk_space 1000")
    assert re.findall(r"^(Host memory|Disk) +(\w+)", said, re.MULTILINE) == [("Host memory", "tight"), ("Disk", "fits")]


def test_a_machine_that_nothing_fits_is_told_so(dry_run):
    assert "use a smaller model" in dry_run("paper/timehc", "--gpu_memory 2")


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
