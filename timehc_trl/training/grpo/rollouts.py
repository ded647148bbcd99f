"""Replies from the policy, judged: those that are trained on, their twins', and validation's."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass
from itertools import count, product
from typing import Any, TypeVar

from accelerate.utils import gather_object

from timehc_trl.replacing import replacing
from timehc_trl.sampling.chat_codec import Prompt
from timehc_trl.sampling.checkpoint import generation_config
from timehc_trl.sampling.sampler import Request
from timehc_trl.sampling.shared_prompt.decoding import Watcher
from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement, judge
from timehc_trl.training.grpo.twin_stops import TwinStops
from timehc_trl.training.grpo.vllm_engine import aborting

_T = TypeVar("_T")

Openings = Sequence[list[int]]
"""For each reply of a group, the tokens that it is started with. Empty if the policy starts them."""


@dataclass(frozen=True)
class Rollout:
    """One reply, with what TRL's loss is built from."""

    prompt_ids: list[int]
    reply_ids: list[int]
    log_probs: list[float | None] | None
    """vLLM's, for the importance correction."""
    candidates: list[list[int]] | None
    """The tokens that vLLM drew each one from, if it was limited to some."""
    forced: int
    """How many of the reply's first tokens were written for it, to start it in a mode."""
    judgement: Judgement


class RolloutSampler:
    """Draws on a trainer's own engine and weights. Every process must make the same calls, and gets all replies."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer

    def with_twins(
        self, examples: Sequence[Example], twins: Sequence[Example | None], size: int, openings: Openings = ()
    ) -> tuple[list[list[Rollout]], list[list[Judgement]]]:
        """A group for each example and, from the same call, one for each twin. That is empty where a twin is None,
        and lacks the replies that `when_needed` stopped.
        """
        rows = self.own(_rows(examples, size, openings))
        twin_rows = [row for row in self.own(_rows(twins, size, openings)) if row[0]]
        groups = self.own([at for at in range(len(examples)) for _ in range(size)])
        places = [(at, False) for at in groups] + [(at, True) for at in groups if twins[at]]
        args = self._trainer.args
        stops = TwinStops(args, self._trainer.reward_funcs, examples, places) if args.twins == "when_needed" else None
        own = self._generate([*rows, *twin_rows], 1 if openings else size, stops if twin_rows else None)
        twin_groups: list[list[Judgement]] = [[] for _ in twins]
        for at, reply in gather_object([(places[row][0], own[row].judgement) for row in own if row >= len(rows)]):
            twin_groups[at].append(reply)
        return in_groups(gather_object([own[row] for row in range(len(rows))]), size), twin_groups

    def groups(self, examples: Sequence[Example], size: int, openings: Openings = ()) -> list[list[Judgement]]:
        """Replies that are not trained on."""
        if not examples:
            return []
        # Equal shares, so that no process sits out a call that the others wait in.
        processes = self._trainer.accelerator.num_processes
        total = next(total for total in count(len(examples)) if total * size % processes == 0)
        shortest = min(zip(examples, self._prompts(examples), strict=True), key=lambda pair: len(pair[1].ids))[0]
        rows = _rows([*examples, *[shortest] * (total - len(examples))], size, openings)
        own = self._generate(self.own(rows), 1 if openings else size)
        return in_groups(gather_object([each.judgement for each in own.values()]), size)[: len(examples)]

    def greedy(self) -> AbstractContextManager[None]:
        if self._trainer.use_vllm:
            # Not a temperature of zero, under which vLLM returns no candidate sets, and TRL may expect them.
            engine = self._trainer.vllm_generation
            return replacing(engine, generation_kwargs=engine.generation_kwargs | {"top_k": 1})
        config = deepcopy(self._trainer.generation_config)
        config.update(do_sample=False, temperature=1.0, top_p=1.0, top_k=50, min_p=None)
        return replacing(self._trainer, generation_config=config)

    def own(self, rows: Any) -> Any:
        """This process's share of a list or a tensor."""
        accelerator = self._trainer.accelerator
        share = len(rows) // accelerator.num_processes
        return rows[accelerator.process_index * share :][:share]

    def _generate(
        self, rows: Sequence[tuple[Any, list[int]]], equal_rows: int, stops: TwinStops | None = None
    ) -> dict[int, Rollout]:
        """By row, without any that were stopped. A vLLM server is sent one of each `equal_rows` prompts."""
        trainer, prompts = self._trainer, self._prompts([example for example, _ in rows])
        started = [[*prompt.ids, *opening] for prompt, (_, opening) in zip(prompts, rows, strict=True)]

        def unwanted(ended: Mapping[int, list[int]]) -> set[int]:
            judged = {row: self._rollout(*rows[row], prompts[row], ids).judgement for row, ids in ended.items()}
            return stops(judged) if stops else set()

        with generation_config(trainer.model), self._engine(unwanted if stops else None):
            outputs = [
                each or [None] * len(rows) for each in trainer._generate_single_turn(started, None, {}, equal_rows)
            ]
        return {
            row: self._rollout(*rows[row], *made)
            for row, made in enumerate(zip(prompts, *outputs, strict=True))
            if not (stops and row in stops.stopped)
        }

    def _engine(self, watcher: Watcher | None) -> AbstractContextManager[None]:
        """Where rows cannot be stopped, they run to their end."""
        if self._trainer.use_vllm:
            return aborting(self._trainer.vllm_generation, watcher)
        return self._trainer.shared_prompt.decoding(watcher)

    def _rollout(
        self,
        example: Example,
        opening: list[int],
        prompt: Prompt,
        ids: list[int],
        log_probs: list[float | None] | None = None,
        candidates: list[list[int]] | None = None,
    ) -> Rollout:
        plan, limit = self._trainer.plan, self._trainer.args.max_completion_length
        if opening:
            ids, log_probs = [*opening, *ids][:limit], log_probs and [*[None] * len(opening), *log_probs][:limit]
        reply, paradigm = plan.codec.decode(prompt, ids), plan.prompter.paradigm
        judgement = judge(reply.text, example.answer, example.choices, paradigm, reply.tokens, reply.finish_reason)
        return Rollout(list(prompt.ids), ids, log_probs, candidates, len(opening), judgement)

    def _prompts(self, rows: Sequence[Example]) -> list[Prompt]:
        """An example that is repeated, as for a group, is encoded once."""
        plan = self._trainer.plan
        distinct = {id(row): Request.about(row, plan.prompter) for row in rows}
        prompts = dict(zip(distinct, plan.codec.prompts(list(distinct.values())), strict=True))
        return [prompts[id(row)] for row in rows]


def _rows(examples: Sequence[_T], size: int, openings: Openings) -> list[tuple[_T, list[int]]]:
    return list(product(examples, openings or [[]] * size))


def in_groups(rows: Sequence[_T], size: int) -> list[list[_T]]:
    return [list(rows[start : start + size]) for start in range(0, len(rows), size)]
