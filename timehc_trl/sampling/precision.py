"""Which precision a device computes fastest in, and a copy of a model to decode from in it."""

from copy import copy
from typing import Any

import torch
from transformers import PreTrainedModel


def has_native_bf16(device_type: str) -> bool:
    """Emulated bf16 does not count: on a CPU it is several times slower than fp32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device_type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def cpu_dtype() -> torch.dtype:
    return torch.bfloat16 if has_native_bf16("cpu") else torch.float32


def decoding_copy(model: PreTrainedModel, dtype: torch.dtype | None) -> PreTrainedModel:
    """`model` with its fp32 linear layers already in `dtype`, to be run under autocast. It shares all else.

    Autocast alone gives the same numbers, but casts every weight again for each token.
    """
    is_spread = len(set(getattr(model, "hf_device_map", {}).values())) > 1
    if dtype is None or is_spread:
        return model
    return _cast_copy(model, dtype)


def _cast_copy(module: Any, dtype: torch.dtype) -> Any:
    clone = copy(module)
    # TRL and accelerate wrap `forward` around the original.
    vars(clone).pop("forward", None)
    clone._modules = {
        name: None if child is None else _cast_copy(child, dtype) for name, child in module._modules.items()
    }
    if type(module) is torch.nn.Linear and module.weight.dtype == torch.float32:
        clone._parameters = {
            name: None if weight is None else torch.nn.Parameter(weight.to(dtype), requires_grad=False)
            for name, weight in module._parameters.items()
        }
    return clone
