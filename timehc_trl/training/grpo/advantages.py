"""From a `Step` and the settings to the paper's advantages. No model, process or trainer is involved."""

from collections.abc import Callable
from dataclasses import replace

import torch
from trl.trainer.utils import nanstd

from timehc_trl.task.rewards import temporal_reward
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.step import Step

TemporalRule = Callable[[Step, TimeHCConfig], torch.Tensor]

BONUS = "temporal_reward"
NEGLIGIBLE_SHIFT = 5e-4
"""Where the bonus cancels, the epsilon still moves an advantage by about 1e-4."""
_EPSILON = 1e-4


def paper_advantages(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """GRPO's, with the bonus among the rewards. Standardising cancels it in a group that is all well formed."""
    return group_advantages(with_bonus(step, args), args)


def with_bonus(step: Step, args: TimeHCConfig) -> Step:
    """The step with the temporal bonus filled in, if it is one of the run's rewards."""
    if BONUS not in step.rewards:
        return step
    bonuses = []
    for replies, twin, twin_replies in zip(step.replies, step.twins, step.twin_replies, strict=True):
        # A twin that was not sampled counts as always right.
        twin_correct = ([reply.correct for reply in twin_replies] or [True]) if twin else None
        correct = [reply.correct for reply in replies]
        bonuses.append(temporal_reward(correct, twin_correct, args.temporal_alpha, args.temporal_mu))
    return replace(step, rewards=step.rewards | {BONUS: torch.tensor(bonuses, dtype=torch.float32)})


def group_advantages(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """GRPO's advantages from the step's rewards, under TRL's `scale_rewards` and `multi_objective_aggregation`.

    They are by group and reply. Replies that were started in a mode are compared within that mode.
    """
    rewards = _stacked(step)
    advantages = rewards.new_empty(rewards.shape[:2])
    for places in step.comparable_places():
        advantages[:, places] = _standardised(rewards[:, places], args)
    return advantages


def total_rewards(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """The weighted sum, by group and reply."""
    rewards = _stacked(step)
    return (rewards * _weights(rewards, args)).nansum(dim=2)


def has_no_signal(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """By group, whether its rewards favour no reply."""
    return _favours_none(_stacked(step), args)


def centred(values: torch.Tensor) -> torch.Tensor:
    return values - values.nanmean(dim=1, keepdim=True)


def _standardised(rewards: torch.Tensor, args: TimeHCConfig) -> torch.Tensor:
    weights = _weights(rewards, args)
    if args.multi_objective_aggregation == "normalize_then_sum":
        standardised = centred(rewards) / (nanstd(rewards, dim=1, keepdim=True) + _EPSILON)
        total = (standardised * weights).nansum(dim=2)
        scaled = (total - total.nanmean()) / (nanstd(total.flatten()) + _EPSILON)
    else:
        total = (rewards * weights).nansum(dim=2)
        spread = nanstd(total.flatten()) if args.scale_rewards == "batch" else nanstd(total, dim=1, keepdim=True)
        scaled = centred(total) if args.scale_rewards == "none" else centred(total) / (spread + _EPSILON)
    # Eight rewards of 3.4 differ from their fp32 mean, which scaling would turn into an advantage of 0.002.
    return scaled.masked_fill(_favours_none(rewards, args)[:, None], 0)


def _favours_none(rewards: torch.Tensor, args: TimeHCConfig) -> torch.Tensor:
    """Only what is compared counts: a reward with a weight of zero does not, nor do two that cancel in their sum."""
    compared = rewards.nan_to_num() * _weights(rewards, args)
    if args.multi_objective_aggregation == "sum_then_normalize":
        compared = compared.sum(dim=2)
    return (compared == compared[:, :1]).flatten(1).all(dim=1)


def _stacked(step: Step) -> torch.Tensor:
    """By group, reply and reward function."""
    return torch.stack(list(step.rewards.values()), dim=2)


def _weights(rewards: torch.Tensor, args: TimeHCConfig) -> torch.Tensor:
    return torch.tensor(args.reward_weights or [1.0] * rewards.size(2))
