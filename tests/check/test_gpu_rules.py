"""What a GPU would meet, as far as a CPU can show it."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM
from trl.generation import vllm_generation
from trl.trainer import grpo_trainer

from tests.hub.conftest import hub  # noqa: F401
from tests.sampling.lively import save_adapter
from tests.training.scripting import config, story
from timehc_trl import InputError, TimeHCTrainer
from timehc_trl.cli import main
from timehc_trl.data.writing import write_examples
from timehc_trl.sampling.backends import load_sampler
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.vllm_sampler import VllmSampler, engine_dtype
from timehc_trl.training import plan, policy
from timehc_trl.training.grpo.vllm_engine import fitted_vllm, round_at_random

ROOT = Path(__file__).parents[2]


def test_neither_policy_nor_reference_is_spread_over_gpus(tiny_model, tmp_path, monkeypatch):
    maps, create = [], policy.create_model_from_path
    monkeypatch.setattr(
        policy, "create_model_from_path", lambda name, **kw: maps.append(kw["device_map"]) or create(name, **kw)
    )
    TimeHCTrainer(tiny_model, args=config(tmp_path, prompts_per_step=1), train_dataset=[story("Ann")])
    assert maps == [None, None]


def test_one_process_takes_one_of_several_gpus_and_says_how_to_use_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert config(tmp_path, use_cpu=False).n_gpu == 1
    (warning,) = plan._device_warnings(SimpleNamespace(device=torch.device("cuda"), world_size=1))
    assert "--num_processes 4" in warning


@pytest.fixture
def engine(monkeypatch):
    """TRL's own engine class, around an `LLM` that only notes its arguments."""
    monkeypatch.setattr(vllm_generation, "LLM", SimpleNamespace, raising=False)
    monkeypatch.setattr(vllm_generation, "is_vllm_available", lambda **_: True)
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def build(model, **settings):
        args, record = (
            SimpleNamespace(**{"bf16": False, "fp16": False, "model_revision": None} | settings),
            {"settings": {}},
        )
        with fitted_vllm(args, record, 1):
            options = {"accelerator": Accelerator(cpu=True), "processing_class": None, "mode": "colocate"}
            return grpo_trainer.VLLMGeneration(model=model, max_num_seqs=1, **options), record["settings"]

    return build


@pytest.mark.parametrize(
    ("settings", "dtype"), [({}, "float32"), ({"bf16": True}, "bfloat16"), ({"fp16": True}, "float16")]
)
def test_vllm_computes_as_the_trainer_does_and_the_record_says_so(tiny_model, engine, settings, dtype):
    built, recorded = engine(AutoModelForCausalLM.from_pretrained(tiny_model), model_revision="v1", **settings)
    assert (built.llm.dtype, built.llm.revision, recorded) == (getattr(torch, dtype), "v1", {"vllm_dtype": dtype})


@pytest.mark.parametrize("base_dtype", [torch.bfloat16, torch.float32])
def test_a_young_adapter_reaches_vllm(tiny_model, engine, base_dtype):
    base = AutoModelForCausalLM.from_pretrained(tiny_model).bfloat16().to(base_dtype)
    start = {name: each.detach().bfloat16().float() for name, each in base.named_parameters()}
    model = get_peft_model(base, LoraConfig(target_modules="all-linear", init_lora_weights=False, lora_alpha=2e-3))
    changes = {
        name.removeprefix("base_model.model.") + ".weight": layer.get_delta_weight("default").detach()
        for name, layer in model.named_modules()
        if hasattr(layer, "lora_A")
    }
    built, state = engine(model, bf16=True, model_revision="the adapter's branch")[0], torch.get_rng_state()

    def arrived(weights):
        sent = {name: each.bfloat16().float() - start[name] for name, each in weights}
        assert not any(sent[name].any() for name in sent.keys() - changes.keys())
        return sum((sent[name] * each).sum() for name, each in changes.items()) / sum(
            each.square().sum() for each in changes.values()
        )

    assert arrived(vllm_generation.VLLMGeneration._iter_named_params(built)) < 0.6
    assert arrived(built._iter_named_params()) == pytest.approx(1, abs=0.06)
    assert torch.equal(torch.get_rng_state(), state)
    assert built.llm.revision is None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_random_rounding_keeps_the_mean_and_exact_values(dtype):
    values = torch.tensor([0.0, 1.0, 1.0002, -1.0002, 0.9999]).repeat(100_000, 1)
    rounded = round_at_random(values, dtype, torch.Generator().manual_seed(0)).double()
    assert [len(column.unique()) for column in rounded.T] == [1, 1, 2, 2, 2]
    assert rounded.mean(dim=0).tolist() == pytest.approx(values[0].tolist(), abs=2e-5)


def test_evaluation_through_vllm_keeps_a_float32_checkpoint(tiny_model, tmp_path):
    AutoModelForCausalLM.from_pretrained(tiny_model).bfloat16().save_pretrained(tmp_path / "half")
    save_adapter(tiny_model, tmp_path / "adapter")
    full, half, adapter = (Checkpoint.find(str(each)) for each in (tiny_model, tmp_path / "half", tmp_path / "adapter"))
    chosen = [engine_dtype(*case, on_cpu=False) for case in (("auto", full), ("auto", half), ("bfloat16", adapter))]
    assert chosen == ["float32", "auto", "bfloat16"]
    with pytest.raises(InputError, match="--dtype bfloat16"):
        engine_dtype("auto", adapter, on_cpu=False)


def test_vllm_is_given_no_adapter_that_it_would_pass_over(tiny_model, tmp_path):
    save_adapter(tiny_model, tmp_path)
    VllmSampler(ModelSettings(str(tmp_path)))
    file = tmp_path / "adapter_model.safetensors"
    file.write_bytes(file.read_bytes().replace(b"layers.1", b"layers.7"))
    with pytest.raises(InputError, match=r"layers\.1"):
        VllmSampler(ModelSettings(str(tmp_path)))


def test_on_apple_silicon_the_device_is_named_and_not_mapped(tiny_model, monkeypatch):
    loaded = lambda _, options: SimpleNamespace(to=lambda device: (options["device_map"], device.type))  # noqa: E731
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr(Checkpoint, "load_model", loaded)
    assert load_sampler(ModelSettings(tiny_model, "transformers", dtype="float32"))._load() == (None, "mps")


def test_access_to_the_hub_is_asked_once_before_training(tiny_model, tmp_path, hub, monkeypatch):  # noqa: F811
    write_examples([story("Ann")], tmp_path / "data.jsonl")
    monkeypatch.setattr("timehc_trl.commands.train_runs._train", lambda *_: None)
    places = [
        "--model_name_or_path",
        tiny_model,
        f"--dataset_name={tmp_path}/data.jsonl",
        f"--output_dir={tmp_path}/run",
    ]
    main(
        [
            "train",
            "grpo",
            *places,
            *["--push_to_hub", "--format_warmup_steps", "1", "--prompts_per_step", "1", "--use_cpu"],
        ]
    )
    assert hub.requests.count("POST /api/repos/create") == 1


@pytest.mark.skipif(os.name != "posix", reason="needs bash")
@pytest.mark.parametrize(("time_is_up", "calls"), [(False, ""), (True, "signalled saved requeue")])
def test_the_slurm_script_saves_and_queues_again_before_the_time_limit(tmp_path, time_is_up, calls):
    """With stand-ins for Slurm's commands."""
    waits = "echo $$ > pid; trap 'echo saved >> calls; exit 143' TERM\n"
    waits += "kill -USR1 $PPID; while :; do sleep 0.05; done"
    for name, script in {
        "srun": waits if time_is_up else "exit 3",
        "scancel": "echo signalled >> calls; kill -TERM $(cat pid)",
        "scontrol": '[ "$1" = show ] && echo node1 || echo $1 >> calls',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "calls").touch()
    slurm = {"SLURM_JOB_NODELIST": "node1", "SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "64"}
    environment = slurm | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    ended = subprocess.run(["bash", ROOT / "accelerate_configs/slurm.sh"], cwd=tmp_path, env=environment, timeout=60)
    assert (tmp_path / "calls").read_text().split() == calls.split()
    assert time_is_up or ended.returncode == 3
