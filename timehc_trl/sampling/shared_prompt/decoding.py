"""A loop for transformers' `generate` that reads each distinct prefix once, and spends nothing on finished rows."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from transformers.integrations import is_deepspeed_zero3_enabled, is_fsdp_managed_module

from timehc_trl.replacing import replacing
from timehc_trl.sampling.shared_prompt.live_rows import LiveRows

# These act on logits or on stopping. Others (beams, drafts, chunked prefill, other caches) need their own loop.
GENERATION_KWARGS = frozenset(
    {"do_sample", "temperature", "top_k", "top_p", "min_p", "typical_p", "repetition_penalty", "suppress_tokens"}
    | {"bad_words_ids", "no_repeat_ngram_size", "min_new_tokens", "max_new_tokens", "eos_token_id", "pad_token_id"}
)

Watcher = Callable[[Mapping[int, list[int]]], Collection[int]]
"""Is given the replies that have just ended, by row, and names unfinished rows that are no longer wanted."""


def shared_decoding(model: Any, watcher: Watcher | None = None) -> AbstractContextManager[None]:
    """Within this, `model.generate` gives the same tokens for less work. The model must be on our `ATTENTION`.

    A row that `watcher` names is padded from there on.
    """
    return replacing(model, generate=partial(model.generate, custom_generate=partial(_decode, watcher)))


def _decode(
    watcher: Watcher | None,
    model: Any,
    input_ids: torch.Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    **model_kwargs: Any,
) -> torch.Tensor:
    device, width = input_ids.device, input_ids.size(1)
    batch, live = LiveRows(input_ids, model_kwargs.get("attention_mask")), list(range(len(input_ids)))
    sharded = is_deepspeed_zero3_enabled() or is_fsdp_managed_module(model)
    sharded = sharded and torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1
    # Autocast keeps its 16-bit copy of the weights until the outermost block ends, and would else make one a token.
    with nullcontext() if sharded else torch.autocast(device.type, enabled=False):
        while model._has_unfinished_sequences(not live, sharded, device):
            logits = model(**batch.inputs(input_ids[:, -1], live)).logits
            if not live:
                continue  # The other processes still gather this one's shards.
            # Processors know a row by its place, so they get all rows.
            scores = logits_processor(input_ids, logits[0, batch.place_of_row].float())
            tokens = input_ids.new_full((len(input_ids), 1), generation_config.pad_token_id or 0)
            tokens[live, 0] = _draw(scores, live) if generation_config.do_sample else scores[live].argmax(dim=-1)
            input_ids = torch.cat([input_ids, tokens], dim=1)
            has_ended = stopping_criteria(input_ids, None).tolist()
            ended = {row: input_ids[row, width:].tolist() for row in live if has_ended[row]}
            unwanted = watcher(ended) if watcher and ended else ()
            live = [row for row in live if row not in ended and row not in unwanted]
    return input_ids


def _draw(scores: torch.Tensor, live: list[int]) -> torch.Tensor:
    """What `multinomial` over all rows gives the live ones, so that no row's draws depend on when another ends."""
    if scores.device.type != "cpu" or (probabilities := scores[live].softmax(dim=-1)).isnan().any():
        return torch.multinomial(scores.softmax(dim=-1), 1)[live, 0]
    # On a CPU it makes its noise one number at a time, which can take longer than the model does.
    noise = torch.rand(scores.shape, dtype=torch.float64)[live].neg_().log1p_().neg_()
    return probabilities.div_(noise.float()).argmax(dim=-1)
