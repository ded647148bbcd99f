"""Generation from token ids to token ids, for training and evaluation alike.

Its shared loop reads each distinct prefix once and spends nothing on finished rows.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import count
from typing import Any

import torch
from accelerate.utils import is_peft_model
from transformers import (
    EosTokenCriteria,
    GenerationConfig,
    LogitsProcessorList,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    StoppingCriteria,
    StoppingCriteriaList,
    StopStringCriteria,
)
from transformers.integrations import is_deepspeed_zero3_enabled, is_fsdp_managed_module

from timehc_trl.sampling.checkpoint import plain_model
from timehc_trl.sampling.precision import decoding_copy, packed_copy
from timehc_trl.sampling.shared_prompt.attention import layout_attention
from timehc_trl.sampling.shared_prompt.live_rows import LiveRows

# These act on logits or on stopping. Others (beams, drafts, chunked prefill, other caches) need their own loop.
GENERATION_KWARGS = frozenset(
    {"do_sample", "temperature", "top_k", "top_p", "min_p", "typical_p", "repetition_penalty", "suppress_tokens"}
    | {"bad_words_ids", "no_repeat_ngram_size", "min_new_tokens", "max_new_tokens", "eos_token_id", "pad_token_id"}
    | {"stop_strings"}
)
_PLAIN_SEARCH = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "use_cache": True, "top_k": None}
_STEPS_BEFORE_PACKING = 32
"""Packing the weights costs about what it saves in this many steps, so short replies go without."""
_LARGE_VOCABULARY = 4096
"""From here on a CPU draws one random number for a row. `multinomial`, as in `generate`, draws one for each word."""

LogitsProcessor = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@torch.no_grad()
def generate(
    model: Any,
    prompts: Sequence[Sequence[int]],
    config: GenerationConfig,
    *,
    shared: bool,
    dtype: torch.dtype | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    logits_processor: LogitsProcessor | None = None,
) -> list[list[int]]:
    """Each prompt's reply: the tokens that were chosen, with the one that ended it, and no padding.

    Only `config` counts; nothing is inherited from the model's own. `shared` takes the shared loop, which needs a
    model that `why_unsupported` passes and settings among `GENERATION_KWARGS`. `dtype` is that of mixed precision.
    `tokenizer` is needed for `config.stop_strings`. The model, plain or PEFT's, is left as it was.
    """
    plain = plain_model(model)
    learns_a_prompt = is_peft_model(model) and model.active_peft_config.is_prompt_learning
    inputs = _left_padded(prompts, config.pad_token_id or 0, plain.device)
    width = inputs["input_ids"].size(1)
    ends = _Ends(config, tokenizer, len(prompts))
    with ExitStack() as stack:
        stack.callback(model.train, model.training)
        model.eval()
        if shared:
            stack.enter_context(layout_attention(plain))
        if dtype:
            stack.enter_context(torch.autocast(plain.device.type, dtype))
        generator = model if learns_a_prompt else plain if _is_sharded(plain) else decoding_copy(plain, dtype)
        output = generator.generate(
            **inputs,
            **_settings(config, inherited=plain.generation_config),
            logits_processor=LogitsProcessorList([logits_processor] if logits_processor else []),
            stopping_criteria=StoppingCriteriaList([ends]),
            custom_generate=_shared_loop if shared else None,
        )
    return [row[width:end] for row, end in zip(output.tolist(), ends.widths, strict=True)]


class _Ends(StoppingCriteria):
    """Notes where each row ended, which its padding cannot tell, since the padding token may be sampled too."""

    def __init__(self, config: GenerationConfig, tokenizer: PreTrainedTokenizerBase | None, rows: int) -> None:
        self._criteria = StoppingCriteriaList()
        if config.eos_token_id is not None:
            self._criteria.append(EosTokenCriteria(config.eos_token_id))
        if config.stop_strings:
            self._criteria.append(StopStringCriteria(tokenizer, config.stop_strings))
        self.widths: list[int | None] = [None] * rows

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        has_ended = self._criteria(input_ids, scores)
        if len(input_ids) == len(self.widths):  # Beam search asks about its candidates, and pads by itself.
            for row in has_ended.nonzero()[:, 0].tolist():
                self.widths[row] = self.widths[row] or input_ids.size(1)
        return has_ended


def _settings(config: GenerationConfig, inherited: GenerationConfig) -> dict[str, Any]:
    """As keyword arguments, since `generate` fills whatever a config leaves unset from the model's own."""
    own = {name: value for name, value in config.to_dict().items() if value is not None}
    settings = dict.fromkeys(inherited.to_diff_dict()) | _PLAIN_SEARCH | own | {"stop_strings": None}
    return {name: value for name, value in settings.items() if name[0] != "_" and name != "transformers_version"}


def _left_padded(prompts: Sequence[Sequence[int]], padding: int, device: torch.device) -> dict[str, torch.Tensor]:
    width = max(map(len, prompts))
    ids = torch.tensor([[*[-1] * (width - len(prompt)), *prompt] for prompt in prompts], device=device)
    return {"input_ids": ids.masked_fill(ids < 0, padding), "attention_mask": (ids >= 0).long()}


def _is_sharded(model: PreTrainedModel) -> bool:
    return is_deepspeed_zero3_enabled() or is_fsdp_managed_module(model)


def _shared_loop(
    model: PreTrainedModel,
    input_ids: torch.Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: GenerationConfig,
    **model_kwargs: Any,
) -> torch.Tensor:
    present = model_kwargs.get("attention_mask")  # `generate` drops a mask that is all ones.
    present = torch.ones_like(input_ids) if present is None else present
    prompts = [ids[mask].tolist() for ids, mask in zip(input_ids.cpu(), present.bool().cpu(), strict=True)]
    batch, live = LiveRows(prompts, input_ids.device), list(range(len(prompts)))
    in_step = _is_sharded(model) and torch.distributed.is_initialized()
    logits = model(**batch.prompt_inputs()).logits[0]
    for step in count(1):
        if step == _STEPS_BEFORE_PACKING and not _is_sharded(model):
            model = packed_copy(model)
        if live:
            # Processors know a row by its place, so they get all rows. A finished one gets another's logits.
            branches = [batch.branch_of_row.get(row, 0) for row in range(len(prompts))]
            scores = logits_processor(input_ids, logits[branches].float())
            tokens = input_ids.new_full((len(prompts), 1), generation_config.pad_token_id or 0)
            tokens[live, 0] = _draw(scores, live) if generation_config.do_sample else scores[live].argmax(dim=-1)
            input_ids = torch.cat([input_ids, tokens], dim=1)
            has_ended, written = stopping_criteria(input_ids, None).tolist(), tokens[:, 0].tolist()
            live = [row for row in live if not has_ended[row]]
        if not (_on_any_process(bool(live), input_ids.device) if in_step else live):
            break
        # A process whose rows are finished goes on with one of them, since the others still gather its shards.
        rows = live or list(batch.branch_of_row)[:1]
        logits = model(**batch.step_inputs({row: written[row] for row in rows})).logits[0]
    return input_ids


def _on_any_process(condition: bool, device: torch.device) -> bool:
    processes = torch.tensor(float(condition), device=device)
    torch.distributed.all_reduce(processes)
    return bool(processes)


def _draw(scores: torch.Tensor, live: list[int]) -> torch.Tensor:
    """Tokens for the live rows. Finished ones use up their random numbers too, so no row depends on another's end."""
    if scores.device.type != "cpu" or scores.size(1) < _LARGE_VOCABULARY:
        return torch.multinomial(scores.softmax(dim=-1), 1)[live, 0]
    return tokens_at(scores[live], 1 - torch.rand(len(scores))[live])


def tokens_at(logits: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """For each row, the token at which the probabilities first add up to its share, which lies in (0, 1]."""
    cumulative = logits.softmax(dim=-1).cumsum(dim=-1)
    totals = cumulative[:, -1:]
    if totals.isnan().any():
        raise RuntimeError("the model's probability tensor holds values that are not numbers")
    return torch.searchsorted(cumulative, shares[:, None] * totals).squeeze(1)
