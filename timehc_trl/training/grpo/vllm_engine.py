"""Replies from vLLM, and the arguments that a colocated engine is built with."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from accelerate.utils import is_peft_model
from trl.generation.vllm_generation import VLLMGeneration

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_view import without_dual_chunk_attention
from timehc_trl.sampling.vllm_environment import prepare_vllm_environment
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.engine import Generated, Stops, sampling_kwargs
from timehc_trl.training.trl_adapter.grpo_vllm import building_vllm


def require_vllm(args: TimeHCConfig) -> None:
    """Not part of the plan, so that a dry run works on a machine without it."""
    if args.use_vllm and not find_spec("vllm"):
        raise InputError('use_vllm needs vLLM: install the extra with `pip install ".[vllm]"`, or set use_vllm false')


def fitted_vllm(args: TimeHCConfig) -> AbstractContextManager[None]:
    """Around `GRPOTrainer.__init__`."""
    if not args.use_vllm:
        return nullcontext()
    prepare_vllm_environment()
    return building_vllm(partial(vllm_dtype, args), partial(engine_options, args))


def vllm_dtype(args: TimeHCConfig, policy: Any) -> torch.dtype:
    """The dtype that the trainer computes in. Left alone, vLLM takes 16 bits whatever that is."""
    return torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else policy.dtype


def engine_options(args: TimeHCConfig, policy: Any, trl_options: dict[str, Any]) -> dict[str, Any]:
    revision = policy.active_peft_config.revision if is_peft_model(policy) else args.model_revision
    # TRL allows as many sequences as there are replies, which would queue the twins behind them.
    sequences = trl_options["max_num_seqs"] * (2 if args.prompter.paradigm.rewards_order else 1)
    return trl_options | {
        # Only vLLM gets the view, so that what is saved keeps the whole config.
        "model": without_dual_chunk_attention(trl_options["model"], revision),
        "dtype": vllm_dtype(args, policy),
        "revision": revision,
        "tokenizer_revision": revision,
        "max_num_seqs": sequences,
        "max_num_batched_tokens": min(4096, sequences * args.vllm_max_model_length),
        # TRL's seed is the engine's rank alone, so runs with different seeds would sample from the same stream.
        "seed": (args.seed * args.world_size + trl_options["seed"]) % 2**32,
    }


class VllmEngine:
    """TRL's colocated engine or its client of a server, with the policy's current weights."""

    def __init__(
        self, generation: VLLMGeneration, args: TimeHCConfig, end_ids: Sequence[int], current_step: Callable[[], int]
    ) -> None:
        self._current_step, self._synced_step = current_step, -1
        # A server is sent one of each group's prompts, counted over all processes' rows.
        self.needs_whole_groups = args.vllm_mode == "server"
        stops = Stops.of(args)
        # Both share one engine. TRL keeps sampling settings on the object, and takes none with a call.
        self._sampling, self._greedy = copy(generation), copy(generation)
        self._sampling.generation_kwargs = sampling_kwargs(args) | {"stop_token_ids": [*end_ids, *stops.token_ids]}
        if stops.strings:
            self._sampling.generation_kwargs["stop"] = list(stops.strings)
        # Not a temperature of zero, under which vLLM returns no candidate sets, and TRL may expect them.
        self._greedy.generation_kwargs = {"stop_token_ids": list(end_ids), "top_k": 1}
        self._greedy.repetition_penalty, self._greedy.structured_outputs_regex = 1.0, None

    def generate(self, prompts: list[list[int]], group_size: int = 1, greedy: bool = False) -> list[Generated]:
        generation = self._greedy if greedy else self._sampling
        if self._synced_step != self._current_step():
            generation.sync_weights()
            self._synced_step = self._current_step()
        _, replies, log_probs, _, candidates = generation.generate(
            prompts=prompts, images=None, num_generations=group_size
        )
        return [
            Generated(list(ids), [sampled[0] for sampled in scores], candidates and candidates[row])
            for row, (ids, scores) in enumerate(zip(replies, log_probs, strict=True))
        ]

    def forget_weights(self) -> None:
        self._synced_step = -1
