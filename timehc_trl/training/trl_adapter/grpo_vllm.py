"""TRL's vLLM engine, with the arguments and the precision that its settings cannot ask for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from peft.tuners.lora import LoraLayer, ParamWrapper
from peft.utils.integrations import dequantize_module_weight
from torch.distributed.tensor import DTensor
from trl.generation import vllm_generation
from trl.trainer import grpo_trainer

from timehc_trl.replacing import replacing

EngineOptions = Callable[[Any, dict[str, Any]], dict[str, Any]]
"""From the policy and TRL's arguments for `vllm.LLM`, to the arguments to use."""


@contextmanager
def building_vllm(dtype_of: Callable[[Any], torch.dtype], engine_options: EngineOptions) -> Iterator[None]:
    """Around `GRPOTrainer.__init__`, which builds the engine and offers no hook for it."""

    def build(*, model: Any, **options: Any) -> FaithfulGeneration:
        with replacing(vllm_generation, LLM=partial(start, getattr(vllm_generation, "LLM", None), model)):
            return FaithfulGeneration(dtype_of(model), model=model, **options)

    def start(engine_class: Any, policy: Any, **options: Any) -> Any:
        return engine_class(**engine_options(policy, options))

    with replacing(grpo_trainer, VLLMGeneration=build):
        yield


class FaithfulGeneration(vllm_generation.VLLMGeneration):
    """TRL hands vLLM an adapter merged into 16-bit weights, and rounding to the nearest drops a young one whole."""

    def __init__(self, dtype: torch.dtype, **options: Any) -> None:
        self.dtype = dtype
        super().__init__(**options)

    def _iter_named_params(self) -> Iterator[tuple[str, torch.Tensor]]:
        layers = _lora_layers(self.model)
        # The same draws on every process and at every step, and none from the run's own stream.
        draws = torch.Generator(self.accelerator.device).manual_seed(0)
        # TRL keeps sharded weights gathered for as long as this loop runs.
        for name, weight in super()._iter_named_params():
            if name in layers:
                yield name, round_at_random(_merged(layers[name], self.dtype, weight.device), self.dtype, draws)
            else:
                yield name, weight


def round_at_random(values: torch.Tensor, dtype: torch.dtype, draws: torch.Generator) -> torch.Tensor:
    """To one of each value's two neighbours in `dtype`, with the odds that keep its mean."""
    near = values.to(dtype)
    if dtype == values.dtype:
        return near
    error = values - near.float()
    far = near.nextafter(torch.where(error < 0, -torch.inf, torch.inf).to(dtype))
    chance = error / (far.float() - near.float())
    return torch.where(torch.rand(values.shape, generator=draws, device=values.device) < chance, far, near)


def _lora_layers(model: torch.nn.Module) -> dict[str, LoraLayer]:
    """By the name under which vLLM gets the weight that each adapts."""
    layers = {}
    for path, layer in model.named_modules():
        if isinstance(layer, LoraLayer):
            name = f"{path}.{layer.parameter_name if isinstance(layer, ParamWrapper) else 'weight'}"
            for wrapper in ("base_model.model.", "base_layer.", "_checkpoint_wrapped_module."):
                name = name.replace(wrapper, "")
            layers[name] = layer
    return layers


@torch.no_grad()
def _merged(layer: LoraLayer, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """In fp32, on the base weight as the trainer's passes see it."""
    base = layer.get_param() if isinstance(layer, ParamWrapper) else dequantize_module_weight(layer.get_base_layer())
    merged = base.detach().to(dtype).float()
    for adapter in layer.active_adapters:
        if adapter in layer.lora_variant:
            merged = layer.lora_variant[adapter].merge_safe(layer, adapter, merged)
        elif adapter in layer.lora_A or adapter in layer.lora_embedding_A:
            merged = merged + layer.get_delta_weight(adapter)
    merged = merged.to(device, torch.float32)
    return merged.full_tensor() if isinstance(merged, DTensor) else merged
