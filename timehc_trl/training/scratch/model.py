"""A small Llama with random weights, which a CPU trains in minutes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.task.example import Example
from timehc_trl.task.modes import MODES
from timehc_trl.task.prompts import question_text
from timehc_trl.training.scratch.tokenizer import word_tokenizer
from timehc_trl.training.targets import reasoning_for

# Rotary positions cost no weights, so the default lengths of training and evaluation may as well fit.
_CONTEXT = 4096


@dataclass(frozen=True, kw_only=True)
class ModelSize:
    """Named as in `LlamaConfig`."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int

    def __post_init__(self) -> None:
        check_ranges(**vars(self))
        if self.hidden_size % (2 * self.num_attention_heads):
            raise InputError(
                f"hidden_size is {self.hidden_size}; it must be a multiple of {2 * self.num_attention_heads},"
                " twice num_attention_heads"
            )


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
        yield from (mode.write(example.answer_text, reasoning_for(example, mode)) for mode in MODES.values())
