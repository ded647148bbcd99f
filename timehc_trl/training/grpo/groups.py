"""One question's part of a step, with the tokens that a `Step` leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement
from timehc_trl.training.grpo.rollouts import Rollout
from timehc_trl.training.grpo.step import Step


@dataclass(frozen=True)
class Group:
    example: Example
    rollouts: list[Rollout]
    rewards: dict[str, torch.Tensor]
    twin: Example | None
    twin_replies: list[Judgement]


def step_of(groups: Sequence[Group], started_in: Sequence[str] = ()) -> Step:
    return Step(
        examples=[group.example for group in groups],
        replies=[[rollout.judgement for rollout in group.rollouts] for group in groups],
        rewards={name: torch.stack([group.rewards[name] for group in groups]) for name in groups[0].rewards},
        twins=[group.twin for group in groups],
        twin_replies=[group.twin_replies for group in groups],
        started_in=started_in,
    )
