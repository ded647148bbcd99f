"""Replies from the policy, judged: those that are trained on, their twins', and validation's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, product
from typing import TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from timehc_trl.sampling.chat_codec import ChatCodec, Prompt
from timehc_trl.sampling.sampler import Completion, Request
from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement, judge
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.engine import Engine, Generated, Stops

_T = TypeVar("_T")
_Rows = TypeVar("_Rows", list, torch.Tensor)

Groups = list[list[Judgement]]
"""By example and reply, from all processes."""


@dataclass(frozen=True)
class Rollout:
    """One reply, with the tokens that its loss is computed on."""

    example: Example
    prompt_ids: list[int]
    completion: Generated
    forced_tokens: int
    """How many of the reply's first tokens were written for the policy."""
    judgement: Judgement


class RolloutSampler:
    """Every process must make the same calls. Each generates its share of the replies, and gets all judgements."""

    def __init__(
        self,
        engine: Engine,
        codec: ChatCodec,
        args: TimeHCConfig,
        accelerator: Accelerator,
        openings: Sequence[list[int]],
    ) -> None:
        """`openings` has, for each reply of a group, the tokens that it is started with. The paper has none."""
        self.engine, self._codec, self._accelerator, self._openings = engine, codec, accelerator, openings
        self._prompter, self._limit, self._stops = args.prompter, args.max_completion_length, Stops.of(args)

    def sample(self, examples: Sequence[Example]) -> tuple[list[Rollout], Groups]:
        """This process's rollouts, and a group of replies for each example."""
        return self._in_equal_shares(examples, self._openings, greedy=False)

    def sample_with_twins(
        self, examples: Sequence[Example], twins: Sequence[Example | None]
    ) -> tuple[list[Rollout], Groups, Groups]:
        """As `sample`, and from the same call a group for each twin, which is empty where the twin is None."""
        rows = self.local_slice(list(product(examples, self._openings)))
        twin_rows = self.local_slice(list(product(twins, self._openings)))
        generated = self._generate([*rows, *((twin, opening) for twin, opening in twin_rows if twin)], greedy=False)
        rollouts, size = generated[: len(rows)], len(self._openings)
        twin_groups = iter(_gather_groups(generated[len(rows) :], size))
        return rollouts, _gather_groups(rollouts, size), [next(twin_groups) if twin else [] for twin in twins]

    def answer_greedily(self, examples: Sequence[Example]) -> tuple[list[Rollout], list[Judgement]]:
        """One reply for each example, decoded and judged as `timehc eval` does."""
        rollouts, groups = self._in_equal_shares(examples, [[]], greedy=True)
        return rollouts, [reply for (reply,) in groups]

    def local_slice(self, rows: _Rows) -> _Rows:
        share = len(rows) // self._accelerator.num_processes
        return rows[self._accelerator.process_index * share :][:share]

    def _in_equal_shares(
        self, examples: Sequence[Example], openings: Sequence[list[int]], greedy: bool
    ) -> tuple[list[Rollout], Groups]:
        """The shortest example fills up the last rows, so that no process sits out a call that the others wait in."""
        size, processes = len(openings), self._accelerator.num_processes
        missing = next(extra for extra in count() if (len(examples) + extra) * size % processes == 0)
        filler = [min(examples, key=lambda example: sum(map(len, example.story)))] * missing
        rollouts = self._generate(self.local_slice(list(product([*examples, *filler], openings))), greedy)
        return rollouts, _gather_groups(rollouts, size)[: len(examples)]

    def _generate(self, rows: Sequence[tuple[Example, list[int]]], greedy: bool) -> list[Rollout]:
        prompts = self._encode([example for example, _ in rows])
        started = [[*prompt.ids, *opening] for prompt, (_, opening) in zip(prompts, rows, strict=True)]
        equal_prompts = 1 if greedy or any(self._openings) else len(self._openings)
        generated = self.engine.generate(started, equal_prompts, greedy)
        rollouts = []
        for (example, opening), prompt, rest in zip(rows, prompts, generated, strict=True):
            completion = self._after(opening, rest)
            reply = self._codec.decode(prompt, completion.ids)
            judgement = self.judge(example, reply if greedy else self._up_to_stop(prompt, reply), greedy)
            rollouts.append(Rollout(example, list(prompt.ids), completion, len(opening), judgement))
        return rollouts

    def judge(self, example: Example, reply: Completion, tags_optional: bool) -> Judgement:
        label, choices, paradigm = example.answer, example.choices, self._prompter.paradigm
        return judge(
            reply.text, label, choices, paradigm, reply.tokens, reply.finish_reason, tags_optional=tags_optional
        )

    def _encode(self, examples: Sequence[Example]) -> list[Prompt]:
        """An example that is repeated, as for a group, is encoded once."""
        requests = {id(example): Request.about(example, self._prompter) for example in examples}
        prompts = dict(zip(requests, self._codec.prompts(list(requests.values())), strict=True))
        return [prompts[id(example)] for example in examples]

    def _after(self, opening: list[int], rest: Generated) -> Generated:
        """The whole reply. Its opening counts towards the limit, and was drawn with a probability of 1."""
        if not opening:
            return rest
        log_probs = None if rest.log_probs is None else [*[0.0] * len(opening), *rest.log_probs][: self._limit]
        return Generated([*opening, *rest.ids][: self._limit], log_probs)

    def _up_to_stop(self, prompt: Prompt, reply: Completion) -> Completion:
        """A stop string ends a reply and belongs to it, since it is usually the answer's closing tag."""
        found = [(reply.text.find(stop, len(prompt.reply_start)), len(stop)) for stop in self._stops.strings]
        ends = [start + length for start, length in found if start >= 0]
        return replace(reply, text=reply.text[: min(ends)], finish_reason="stop") if ends else reply


def in_groups(rows: Sequence[_T], size: int) -> list[list[_T]]:
    return [list(rows[start : start + size]) for start in range(0, len(rows), size)]


def _gather_groups(rollouts: Sequence[Rollout], size: int) -> Groups:
    return in_groups(gather_object([rollout.judgement for rollout in rollouts]), size)
