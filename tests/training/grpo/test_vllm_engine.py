"""What a colocated vLLM is built with and is sent. `tests/distributed/test_colocated_vllm.py` runs the real one."""

import os
from types import SimpleNamespace

import pytest
import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM
from trl.generation import vllm_generation
from trl.trainer import grpo_trainer

from tests.tiny import save_tiny_model
from tests.training.scripting import config
from timehc_trl.training.grpo.vllm_engine import fitted_vllm
from timehc_trl.training.trl_adapter.grpo_vllm import round_at_random


@pytest.fixture
def build(monkeypatch, tmp_path):
    """TRL's own engine class, around an `LLM` that only notes its arguments."""
    monkeypatch.setattr(vllm_generation, "LLM", SimpleNamespace, raising=False)
    monkeypatch.setattr(vllm_generation, "is_vllm_available", lambda **_: True)
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if "VLLM" not in name})

    def built(model, **settings):
        args = config(tmp_path, use_vllm=True)
        vars(args).update(settings)
        with fitted_vllm(args):
            options = {"accelerator": Accelerator(cpu=True), "processing_class": None, "max_num_seqs": 1}
            return grpo_trainer.VLLMGeneration(model=model, mode="colocate", **options)

    return built


@pytest.mark.parametrize(
    ("settings", "dtype"), [({}, torch.float32), ({"bf16": True}, torch.bfloat16), ({"fp16": True}, torch.float16)]
)
def test_vllm_computes_as_the_trainer_does_within_the_runs_lengths(tiny_model, build, settings, dtype):
    llm = build(AutoModelForCausalLM.from_pretrained(tiny_model), **settings).llm
    assert (llm.dtype, llm.max_num_seqs, llm.max_num_batched_tokens) == (dtype, 2, 2 * (1536 + 8))


def test_runs_with_other_seeds_sample_from_other_streams_and_need_no_cuda_compiler(tiny_model, build):
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    assert len({build(model, seed=seed).llm.seed for seed in (0, 1, 42)}) == 3
    assert os.environ["VLLM_USE_FLASHINFER_SAMPLER"] == "0"


@pytest.mark.parametrize(
    ("base_dtype", "model_type", "adapter"),
    [
        (torch.bfloat16, "qwen2", {"target_modules": "all-linear"}),
        (torch.float32, "qwen2", {"target_modules": "all-linear"}),
        (torch.bfloat16, "qwen3_moe", {"target_modules": [], "target_parameters": ["gate_up_proj", "down_proj"]}),
    ],
)
def test_a_young_adapter_reaches_vllm(tmp_path, build, base_dtype, model_type, adapter):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64} if "moe" in model_type else {}
    base = AutoModelForCausalLM.from_pretrained(save_tiny_model(tmp_path / "model", model_type, **experts))
    start = {name: weight.detach().bfloat16().float() for name, weight in base.named_parameters()}
    model = get_peft_model(
        base.bfloat16().to(base_dtype), LoraConfig(init_lora_weights=False, lora_alpha=2e-3, **adapter)
    )
    state = torch.get_rng_state()
    sent = {name: weight.float() - start[name] for name, weight in build(model, bf16=True)._iter_named_params()}
    assert torch.equal(state, torch.get_rng_state())

    exact = {
        name: weight.detach() - start[name] for name, weight in model.float().merge_and_unload().named_parameters()
    }
    changes, received = (torch.cat([weights[name].flatten() for name in start]) for weights in (exact, sent))
    assert changes.abs().max() < 1e-4, "rounding to the nearest would drop most of it"
    assert (received @ changes / (changes @ changes)).item() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rounding_at_random_keeps_the_mean(dtype):
    values = torch.tensor([0.0, 1.0, 0.1, -0.1, 0.3333]).expand(20_000, -1)
    rounded = round_at_random(values, dtype, torch.Generator().manual_seed(0)).double()
    assert [len(column.unique()) for column in rounded.T] == [1, 1, 2, 2, 2]
    assert rounded.mean(dim=0).tolist() == pytest.approx(values[0].tolist(), abs=2e-5)
