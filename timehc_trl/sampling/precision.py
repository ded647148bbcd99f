"""Which precision a device computes fastest in, and copies of a model that decode faster."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import torch
from transformers import PreTrainedConfig, PreTrainedModel

MOST_PACKED_WEIGHTS = 10**9
"""A packed copy takes as much memory as the weights, which a larger model's machine may not have to spare."""
_WIDE = 512
"""The hidden size from which matrix products take most of a pass. A narrower model gains little from faster ones."""
_TYPICAL_ROWS = 16


def has_native_bf16(device_type: str) -> bool:
    """Emulated bf16 does not count: on a CPU it is several times slower than fp32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device_type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def cpu_dtype(config: PreTrainedConfig) -> str:
    """The name of the dtype in which this CPU runs such a model faster."""
    return "bfloat16" if _is_wide(config) and has_native_bf16("cpu") else "float32"


def decoding_copy(model: PreTrainedModel, dtype: torch.dtype | None) -> PreTrainedModel:
    """`model` with its fp32 linear layers already in `dtype`, to be run under autocast. It shares all else.

    Autocast alone gives the same numbers, but casts every weight again for each token.
    """
    if dtype is None or len(set(getattr(model, "hf_device_map", {}).values())) > 1:
        return model
    return _with_linear_layers(model, torch.float32, partial(_cast, dtype=dtype))


def packed_copy(model: PreTrainedModel) -> PreTrainedModel:
    """`model` with its linear layers in the layout of the CPU's matrix kernel, where that pays.

    The kernel otherwise rearranges each matrix for every product, which for a few rows takes longer than the product.
    """
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else model.dtype
    kernels = {torch.float32: torch.cpu.get_capabilities().get("avx2"), torch.bfloat16: has_native_bf16("cpu")}
    has_kernel = model.device.type == "cpu" and torch.backends.mkldnn.is_available() and kernels.get(dtype)
    if has_kernel and _is_wide(model.config) and model.num_parameters() <= MOST_PACKED_WEIGHTS:
        return _with_linear_layers(model, dtype, _PackedLinear)
    return model


def _is_wide(config: PreTrainedConfig) -> bool:
    return getattr(config.get_text_config(), "hidden_size", 0) >= _WIDE


def _with_linear_layers(module: Any, dtype: torch.dtype, convert: Callable[[torch.nn.Linear], torch.nn.Module]) -> Any:
    """A copy of the tree of modules alone, with the linear layers of `dtype` converted.

    `deepcopy` would also copy whatever an engine's hooks refer to.
    """
    if type(module) is torch.nn.Linear and module.weight.dtype == dtype:
        return convert(module)
    clone = copy(module)
    # TRL and accelerate wrap `forward` around the original.
    vars(clone).pop("forward", None)
    # A shallow copy would share the table of children with the original.
    vars(clone).update({name: copy(table) for name, table in vars(module).items() if isinstance(table, dict)})
    for name, child in module.named_children():
        clone.add_module(name, _with_linear_layers(child, dtype, convert))
    return clone


def _cast(layer: torch.nn.Linear, dtype: torch.dtype) -> torch.nn.Linear:
    cast = torch.nn.Linear(layer.in_features, layer.out_features, layer.bias is not None, device="meta")
    for name, weight in layer.named_parameters():
        cast.register_parameter(name, torch.nn.Parameter(weight.to(dtype), requires_grad=False))
    return cast


class _PackedLinear(torch.nn.Module):
    """oneDNN's operators, as `torch.compile` calls them for frozen weights."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # PEFT reads the weight's dtype.
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TYPICAL_ROWS)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # Autocast does not know this operator.
        return torch.ops.mkldnn._linear_pointwise(inputs.to(self.weight.dtype), self._packed, self.bias, "none", [], "")
