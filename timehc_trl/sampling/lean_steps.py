"""Decoding steps that do not copy the cache.

For each new token, transformers copies the whole cache to append to it and, in a padded batch, once more for every
query head that shares a key. On a CPU those copies take several times as long as the model itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache, DynamicLayer

TRAINER_ATTENTION = "timehc_sdpa"
"""What the trainer leaves a model on. Outside training it is SDPA."""
_STEP_ATTENTION = "timehc_step_sdpa"
_SPARE_TOKENS = 64
_sdpa = AttentionInterface()["sdpa"]


def has_plain_attention(model: Any) -> bool:
    """Whether every layer attends to every earlier token through SDPA: no sliding window, no recurrent state."""
    return (
        model.config._attn_implementation in ("sdpa", TRAINER_ATTENTION)
        and model.is_backend_compatible()
        and not model.config.sub_configs
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
    )


def roomy_cache(model: Any) -> Any:
    cache = DynamicCache(config=model.config)
    cache.layers = [_RoomyLayer() for _ in cache.layers]
    return cache


@contextmanager
def step_attention(model: Any) -> Iterator[None]:
    """For forward passes of one token a row."""
    before, model.config._attn_implementation = model.config._attn_implementation, _STEP_ATTENTION
    try:
        yield
    finally:
        model.config._attn_implementation = before


class _RoomyLayer(DynamicLayer):
    """Its `keys` and `values` are views of buffers with room to spare."""

    _buffers: tuple[torch.Tensor, ...] = ()

    def update(self, keys: torch.Tensor, values: torch.Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        start = self.get_seq_length()
        end = start + keys.shape[-2]
        if self._buffers and end <= self._buffers[0].shape[-2]:
            self._buffers[0][:, :, start:end], self._buffers[1][:, :, start:end] = keys, values
        else:
            grown = super().update(keys, values, *args, **kwargs)
            self._buffers = tuple(torch.nn.functional.pad(each, (0, 0, 0, _SPARE_TOKENS)) for each in grown)
        self._show(end)
        return self.keys, self.values

    def reorder_cache(self, rows: torch.Tensor) -> None:
        length = self.get_seq_length()
        self._buffers = tuple(buffer.index_select(0, rows.to(buffer.device)) for buffer in self._buffers)
        self._show(length)

    def _show(self, length: int) -> None:
        self.keys, self.values = (buffer[:, :, :length] for buffer in self._buffers)


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """The heads that share a key are passed as several queries of one head."""
    rows, heads, _, size = query.shape
    if options.get("position_bias") is not None or (attention_mask is not None and attention_mask.shape[1] > 1):
        return _sdpa(module, query, key, value, attention_mask, **options)
    output = torch.nn.functional.scaled_dot_product_attention(
        query.reshape(rows, key.shape[1], -1, size), key, value, attention_mask, scale=options.get("scaling")
    )
    return output.reshape(rows, 1, heads, -1), None


AttentionInterface.register(_STEP_ATTENTION, _attend)
AttentionMaskInterface.register(_STEP_ATTENTION, AttentionMaskInterface()["sdpa"])
