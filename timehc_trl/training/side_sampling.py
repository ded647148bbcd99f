"""Replies to prompts that are not trained on (twins and validation), from the trainer's own sampler."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import count
from typing import Any

from accelerate.utils import gather_object

from timehc_trl.training.grpo.shared_prompt.trainer import SharedPromptTrainer

Tokens = list[int]


class SideSamplingTrainer(SharedPromptTrainer):
    """Samples below the level at which TRL counts lengths and builds the loss, so neither ever sees these replies."""

    _riders: Sequence[Tokens] = ()
    _rider_replies: Sequence[Tokens] = ()

    @contextmanager
    def riding_along(self, prompts: Sequence[Tokens]) -> Iterator[None]:
        """Add these prompts, any number on each process, to the generation call that TRL makes within."""
        self._riders, self._rider_replies = prompts, ()
        try:
            yield
        finally:
            self._riders = ()

    def gather_rider_replies(self) -> list[Tokens]:
        """From all processes, in the order of their ranks."""
        return gather_object(list(self._rider_replies))

    def takes_riders(self) -> bool:
        """A vLLM server is sent every G-th row of all ranks' prompts, which riders would put out of step."""
        return not (self.use_vllm and self.vllm_mode == "server")

    def _generate_single_turn(self, prompt_ids: list[Tokens], *args: Any, **kwargs: Any) -> Any:
        riders, self._riders = self._riders, ()
        outputs = super()._generate_single_turn([*prompt_ids, *riders], *args, **kwargs)
        if riders:
            self._rider_replies = outputs[0][len(prompt_ids) :]
        return tuple(None if column is None else column[: len(prompt_ids)] for column in outputs)

    def sample_groups(self, prompts: Sequence[Tokens], group_size: int) -> list[Tokens]:
        """`group_size` replies to each prompt, in order. All processes pass the same prompts and get all replies.

        They take equal shares, so none sits out a call that the others wait in.
        """
        if not prompts:
            return []
        processes, rank = self.accelerator.num_processes, self.accelerator.process_index
        groups = next(total for total in count(len(prompts)) if total * group_size % processes == 0)
        padded = [*prompts, *[min(prompts, key=len)] * (groups - len(prompts))]
        rows = [prompt for prompt in padded for _ in range(group_size)]
        share = len(rows) // processes
        replies, *_ = self._generate_single_turn(rows[rank * share : (rank + 1) * share], None, {}, group_size)
        return gather_object([list(reply) for reply in replies])[: len(prompts) * group_size]

    @contextmanager
    def greedy(self) -> Iterator[None]:
        if self.use_vllm:
            # Not a temperature of zero, under which vLLM returns no candidate sets, and TRL may expect them.
            owner, name, value = self.vllm_generation, "generation_kwargs", {"top_k": 1}
            value = owner.generation_kwargs | value
        else:
            owner, name, value = self, "generation_config", deepcopy(self.generation_config)
            value.update(do_sample=False, temperature=1.0, top_p=1.0, top_k=50, min_p=None)
        sampling = getattr(owner, name)
        setattr(owner, name, value)
        try:
            yield
        finally:
            setattr(owner, name, sampling)
