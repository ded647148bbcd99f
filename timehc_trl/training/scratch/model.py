"""A small Llama with random weights, which a CPU trains in minutes."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from timehc_trl.task.example import Example
from timehc_trl.task.modes import MODES
from timehc_trl.task.prompts import question_text
from timehc_trl.training.scratch.size import ModelSize
from timehc_trl.training.scratch.tokenizer import word_tokenizer
from timehc_trl.training.targets import reasoning_for, taught_reply

# Rotary positions cost no weights, so the default lengths of training and evaluation may as well fit.
_CONTEXT = 4096


def scratch_model(examples: Sequence[Example], size: ModelSize, seed: int) -> tuple[Any, PreTrainedTokenizerFast]:
    """A model, and a tokenizer that knows the words of these examples and of every reply to them."""
    tokenizer = word_tokenizer(_texts(examples))
    config = LlamaConfig(
        **vars(size),
        vocab_size=len(tokenizer),
        max_position_embeddings=_CONTEXT,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return LlamaForCausalLM(config), tokenizer


def _texts(examples: Sequence[Example]) -> Iterator[str]:
    for example in examples:
        yield question_text(example)
        for mode in MODES.values():
            # A mode's tags are tokens even where the data has no reasoning for it, since RL may still use them.
            is_taught = not mode.tag or reasoning_for(example, mode)
            yield taught_reply(example, mode) if is_taught else mode.write(f" {example.answer_text}", "")
