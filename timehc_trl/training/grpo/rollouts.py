"""Replies from the policy, judged: those that are trained on, their twins', and validation's."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

from accelerate.utils import gather_object

from timehc_trl.replacing import replacing
from timehc_trl.sampling.chat_codec import Prompt
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement, judge

_T = TypeVar("_T")


@dataclass(frozen=True)
class Rollouts:
    """This process's rows, in the form that TRL's loss is built from."""

    prompt_ids: list[list[int]]
    outputs: tuple[Any, ...]
    """The replies' tokens, and from vLLM their log-probabilities and candidates."""
    judgements: list[Judgement]

    def __getitem__(self, rows: slice) -> "Rollouts":
        return Rollouts(
            self.prompt_ids[rows], tuple(each and each[rows] for each in self.outputs), self.judgements[rows]
        )


class RolloutSampler:
    """Draws on a trainer's own engine and weights. Every process must make the same calls."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer

    def with_twins(
        self, rows: Sequence[Example], twins: Sequence[Example], group_size: int
    ) -> tuple[Rollouts, list[list[Judgement]]]:
        """One reply to each of this process's rows and, in the same call, of its twins. Twins return gathered."""
        both = self._generate([*rows, *twins], group_size)
        return both[: len(rows)], in_groups(gather_object(both.judgements[len(rows) :]), group_size)

    def groups(self, examples: Sequence[Example], group_size: int) -> list[list[Judgement]]:
        """Replies that are not trained on. All processes pass the same examples, and get all replies."""
        if not examples:
            return []
        processes, rank = self._trainer.accelerator.num_processes, self._trainer.accelerator.process_index
        # Equal shares, so that no process sits out a call that the others wait in.
        total = next(total for total in count(len(examples)) if total * group_size % processes == 0)
        shortest = min(zip(examples, self._prompts(examples), strict=True), key=lambda pair: len(pair[1].ids))[0]
        rows = [example for example in [*examples, *[shortest] * (total - len(examples))] for _ in range(group_size)]
        own = self._generate(in_groups(rows, len(rows) // processes)[rank], group_size)
        return in_groups(gather_object(own.judgements), group_size)[: len(examples)]

    def greedy(self) -> AbstractContextManager[None]:
        if self._trainer.use_vllm:
            # Not a temperature of zero, under which vLLM returns no candidate sets, and TRL may expect them.
            engine = self._trainer.vllm_generation
            return replacing(engine, generation_kwargs=engine.generation_kwargs | {"top_k": 1})
        config = deepcopy(self._trainer.generation_config)
        config.update(do_sample=False, temperature=1.0, top_p=1.0, top_k=50, min_p=None)
        return replacing(self._trainer, generation_config=config)

    def _generate(self, rows: Sequence[Example], group_size: int) -> Rollouts:
        plan, prompts = self._trainer.plan, self._prompts(rows)
        prompt_ids = [list(prompt.ids) for prompt in prompts]
        with self._trainer.shared_prompt.decoding():
            outputs = self._trainer._generate_single_turn(prompt_ids, None, {}, group_size)
        judgements = [
            judge(reply.text, row.answer, row.choices, plan.prompter.paradigm, reply.tokens, reply.finish_reason)
            for row, reply in zip(rows, map(plan.codec.decode, prompts, outputs[0]), strict=True)
        ]
        return Rollouts(prompt_ids, outputs, judgements)

    def _prompts(self, rows: Sequence[Example]) -> list[Prompt]:
        """An example that is repeated, as for a group, is encoded once."""
        plan = self._trainer.plan
        distinct = {id(row): Request.about(row, plan.prompter) for row in rows}
        prompts = dict(zip(distinct, plan.codec.prompts(list(distinct.values())), strict=True))
        return [prompts[id(row)] for row in rows]


def in_groups(rows: Sequence[_T], size: int) -> list[list[_T]]:
    return [list(rows[start : start + size]) for start in range(0, len(rows), size)]
