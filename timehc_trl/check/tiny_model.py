"""A random two-layer model of the paper's architecture, and stories for it, so that a check downloads nothing."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen2Config, Qwen2ForCausalLM

from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.task.example import Example

_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_STORIES = StorySettings(
    people=2,
    rooms=1,
    objects=1,
    containers=3,
    choices=3,
    event_kinds=["moves"],
    min_events=3,
    max_events=4,
    max_depth=0,
    order_pairs=0,
    with_reasoning=True,
)


def save_tiny_model(folder: Path) -> None:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: number for number, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=_TEMPLATE
    )
    config = Qwen2Config(
        vocab_size=len(tokenizer),
        hidden_size=128,  # Heads of 64, which every attention kernel takes.
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        initializer_range=0.1,  # With the usual 0.02, a token's odds hardly depend on what it attends to.
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(0)
    Qwen2ForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def short_stories(count: int) -> list[Example]:
    # The generator warns that a shortcut solves these.
    with warnings.catch_warnings(action="ignore"):
        return list(generate_examples(count, _STORIES))


def varied_reward(completion_ids: Sequence[Sequence[int]], **columns: Any) -> list[float]:
    """Gives every group a gradient, also from a model that writes no tags."""
    return [sum(ids) % 7 / 7 for ids in completion_ids]
