"""Lets one forward pass bring its own attention, for the models in which that is known to be exact."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from timehc_trl.sampling.shared_prompt.transformers_adapter import attention_of

ATTENTION = "timehc_sdpa"
"""SDPA, unless a pass names a layout."""
# In these, tokens meet in attention alone. Each is in the equivalence tests; no other is trusted.
MODEL_TYPES = ("gemma", "granite", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3")

_plain_attention = AttentionInterface()["sdpa"]


class Layout(Protocol):
    """Knows which of a packed sequence's tokens may see which."""

    def attend(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **kwargs: Any
    ) -> torch.Tensor:
        """From (1, heads, tokens, width) to (1, tokens, heads, width)."""


def enable_shared_prompts(model: PreTrainedModel) -> None:
    """Let `model`, a plain causal language model, take packed passes. Its ordinary passes are as before.

    It stays enabled, since gradient checkpointing runs the layers again long after the forward pass.
    """
    model.set_attn_implementation(ATTENTION)
    model.base_model.register_forward_hook(_keep_scored_places, with_kwargs=True)


@contextmanager
def layout_attention(model: PreTrainedModel) -> Iterator[None]:
    """Within this, passes without gradients may name a layout."""
    previous = attention_of(model)
    if previous != ATTENTION:
        model.set_attn_implementation(ATTENTION)
    try:
        yield
    finally:
        if previous != ATTENTION:
            model.set_attn_implementation(previous)


def why_unsupported(model: Any) -> str | None:
    """The reason that `model`, a plain causal language model, must read each row by itself, if there is one."""
    config = model.config
    layer_types = getattr(config, "layer_types", None)
    if set(layer_types) != {"full_attention"} if layer_types else getattr(config, "sliding_window", None):
        return "the model has sliding-window or recurrent layers"
    if config.model_type not in MODEL_TYPES or not type(model.base_model).__module__.startswith("transformers.models."):
        return f"it is tested only on transformers' own {', '.join(MODEL_TYPES)} models"
    if attention_of(model) not in ("sdpa", ATTENTION):
        return f"attn_implementation is {attention_of(model)}, not sdpa"
    if config.attention_dropout:
        return "the model has attention dropout"
    if rope_depends_on_length(config):
        return "the model's position encoding depends on the length of the batch"
    if len(set(getattr(model, "hf_device_map", {}).values())) > 1:
        return "the model's layers are spread over several GPUs (launch a process for each, or make one visible)"
    return None


def rope_depends_on_length(config: Any) -> bool:
    return (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope")


def packed_inputs(tokens: torch.Tensor, positions: torch.Tensor, layout: Layout) -> dict[str, Any]:
    """A model's arguments for one packed sequence."""
    # An ordinary kernel raises on this empty mask, so a layer that ignored the layout could not go unnoticed.
    unusable_mask = torch.ones((1, 1, 0, 0), dtype=torch.bool, device=tokens.device)
    return {
        "input_ids": tokens[None],
        "position_ids": positions[None],
        "attention_mask": unusable_mask,
        "use_cache": False,
        "timehc_layout": layout,
    }


def _keep_scored_places(_backbone: torch.nn.Module, _args: Any, kwargs: dict[str, Any], output: Any) -> None:
    """TRL's fused head has no `logits_to_keep`, and scores one label a place, where a tree may have several."""
    # Taken out, so that a model which was enabled twice, or copied and enabled again, picks them once.
    if (places := kwargs.pop("timehc_scored_places", None)) is not None:
        output.last_hidden_state = output.last_hidden_state[:, places]


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    timehc_layout: Layout | None = None,
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    if timehc_layout is None:
        return _plain_attention(module, query, key, value, attention_mask, **kwargs)
    return timehc_layout.attend(module, query, key, value, **kwargs), None


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])
