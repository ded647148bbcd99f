"""What turns prompts into tokens during training: the protocol, and the engine that is the policy itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from accelerate import Accelerator
from transformers import GenerationConfig, PreTrainedTokenizerBase
from trl.distributed import DistributedBackend
from trl.models.utils import unwrap_model_for_generation

from timehc_trl.sampling.shared_prompt.decoding import GENERATION_KWARGS, generate
from timehc_trl.training.config import TimeHCConfig

# Each is transformers' name and then vLLM's. Either works with either engine.
_STOP_TOKENS, _STOP_STRINGS = ("eos_token_id", "stop_token_ids"), ("stop_strings", "stop")


@dataclass(frozen=True)
class Generated:
    ids: list[int]
    """With the token that ended the reply, and no padding."""
    log_probs: list[float | None] | None = None
    """vLLM's, for the importance correction."""
    candidates: list[list[int]] | None = None
    """The tokens that vLLM drew each one from, if it was limited to some."""


class Engine(Protocol):
    """Every process must make the same calls."""

    needs_whole_groups: bool
    """Whether the rows of all processes, put end to end, must fall into groups of equal prompts."""

    def generate(self, prompts: list[list[int]], group_size: int = 1, greedy: bool = False) -> list[Generated]:
        """A reply for each of this process's rows. `greedy` decodes as `timehc eval` does, with no other setting."""

    def forget_weights(self) -> None:
        """The policy may have changed without a step, as when a checkpoint is loaded."""


@dataclass(frozen=True)
class Stops:
    """What `generation_kwargs` adds to the model's own ends of a reply."""

    token_ids: tuple[int, ...]
    strings: tuple[str, ...]

    @classmethod
    def of(cls, args: TimeHCConfig) -> "Stops":
        def listed(names: Sequence[str]) -> tuple[Any, ...]:
            given = [value for name in names if (value := (args.generation_kwargs or {}).get(name)) is not None]
            return tuple(stop for value in given for stop in (value if isinstance(value, list | tuple) else [value]))

        return cls(listed(_STOP_TOKENS), listed(_STOP_STRINGS))


def sampling_kwargs(args: TimeHCConfig) -> dict[str, Any]:
    """`generation_kwargs`, without the stops."""
    given = args.generation_kwargs or {}
    return {name: value for name, value in given.items() if name not in (*_STOP_TOKENS, *_STOP_STRINGS)}


class TransformersEngine:
    needs_whole_groups = False

    def __init__(
        self,
        wrapped_model: Callable[[], torch.nn.Module],
        accelerator: Accelerator,
        args: TimeHCConfig,
        tokenizer: PreTrainedTokenizerBase,
        end_ids: Sequence[int],
        shares_prompt: bool,
    ) -> None:
        """`wrapped_model` gives the policy inside DDP, FSDP or DeepSpeed, which wrap it only when training starts."""
        self._wrapped_model, self._accelerator, self._args = wrapped_model, accelerator, args
        self._tokenizer, stops = tokenizer, Stops.of(args)
        common = {"max_new_tokens": args.max_completion_length, "pad_token_id": tokenizer.pad_token_id}
        common |= {"cache_implementation": args.cache_implementation, "disable_compile": True}
        sampling = {name: getattr(args, name) for name in ("temperature", "top_p", "top_k", "min_p")}
        sampling |= {"do_sample": True, "repetition_penalty": args.repetition_penalty}
        sampling |= {"eos_token_id": [*end_ids, *stops.token_ids], "stop_strings": list(stops.strings) or None}
        self._sampling = GenerationConfig(**common | sampling | sampling_kwargs(args))
        self._greedy = GenerationConfig(**common, do_sample=False, eos_token_id=list(end_ids))
        plain_calls = not args.cache_implementation and sampling_kwargs(args).keys() <= GENERATION_KWARGS
        self._shares_prompt = shares_prompt and plain_calls
        self._dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(accelerator.mixed_precision)

    def generate(self, prompts: list[list[int]], group_size: int = 1, greedy: bool = False) -> list[Generated]:
        wrapped, args = self._wrapped_model(), self._args
        with (
            unwrap_model_for_generation(
                wrapped,
                self._accelerator,
                gather_deepspeed3_params=args.ds3_gather_for_generation,
                gradient_checkpointing_kwargs=args.gradient_checkpointing_kwargs,
            ) as model,
            torch.no_grad(),
            DistributedBackend(self._accelerator).summon_full_params(wrapped, recurse=False),
        ):
            config = self._greedy if greedy else self._sampling
            replies = generate(
                model, prompts, config, shared=self._shares_prompt, dtype=self._dtype, tokenizer=self._tokenizer
            )
        return [Generated(ids) for ids in replies]

    def forget_weights(self) -> None:
        """It holds none of its own."""
