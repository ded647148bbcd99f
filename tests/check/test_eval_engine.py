"""What evaluation would hand to vLLM on a GPU, from real checkpoints."""

import pytest
from transformers import AutoModelForCausalLM

from tests.sampling.lively import save_adapter
from timehc_trl import InputError
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.vllm_sampler import VllmSampler, engine_dtype


def test_evaluation_through_vllm_keeps_a_float32_checkpoint(tiny_model, tmp_path):
    AutoModelForCausalLM.from_pretrained(tiny_model).bfloat16().save_pretrained(tmp_path / "half")
    save_adapter(tiny_model, tmp_path / "adapter")
    full, half, adapter = (Checkpoint.find(str(path)) for path in (tiny_model, tmp_path / "half", tmp_path / "adapter"))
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
