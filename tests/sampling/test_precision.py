import pytest
import torch
from transformers import LlamaConfig

from timehc_trl.sampling.precision import cpu_dtype
from timehc_trl.sampling.shared_prompt.tree import kernel_groups_heads


@pytest.mark.parametrize(
    ("flag", "width", "dtype"),
    [
        ("avx2", 576, "float32"),
        ("avx512_bf16", 576, "bfloat16"),
        ("amx_bf16", 576, "bfloat16"),
        ("amx_bf16", 64, "float32"),
    ],
)
def test_a_cpu_takes_bf16_only_where_it_is_native_and_the_model_is_wide(monkeypatch, flag, width, dtype):
    assert {"avx512_bf16", "amx_bf16"} <= set(torch.cpu.get_capabilities()) or "neon" in torch.cpu.get_capabilities()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {flag: True})
    assert cpu_dtype(LlamaConfig(hidden_size=width, num_attention_heads=4)) == dtype


@pytest.mark.parametrize(
    ("capability", "has_mask", "groups"), [((7, 5), False, False), ((8, 0), False, True), ((8, 0), True, False)]
)
def test_keys_are_repeated_on_a_gpu_without_flash_attention(monkeypatch, capability, has_mask, groups):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _device: capability)
    assert kernel_groups_heads(torch.device("cuda"), torch.float16, has_mask) == groups
