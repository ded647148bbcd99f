"""From a `Step` and the settings to the advantages that train. No model, process or trainer is involved."""

from collections.abc import Callable
from dataclasses import replace

import torch
from trl.trainer.utils import nanstd

from timehc_trl.errors import InputError
from timehc_trl.task.plug_ins import call_plug_in, find_plug_in, plug_in_name
from timehc_trl.task.rewards import temporal_gate, temporal_reward
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.step import Step

TemporalRule = Callable[[Step, TimeHCConfig], torch.Tensor]

BONUS = "temporal_reward"
NEGLIGIBLE_SHIFT = 5e-4
"""Where the bonus cancels, the epsilon still moves an advantage by about 1e-4."""
_EPSILON = 1e-4
_ECHO_PENALTY = 2.0


def advantages(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """By group and reply."""
    if args.paradigm != "timehc":
        return group_advantages(step, args)
    rule = find_plug_in("temporal_mode", args.temporal_mode, TEMPORAL_RULES)
    made = call_plug_in("temporal_mode", rule, step, args)
    if not (isinstance(made, torch.Tensor) and made.shape == step.correct.shape and made.isfinite().all()):
        raise InputError(
            f"the temporal_mode {plug_in_name(rule)} must return a tensor of finite advantages, shaped as step.correct"
            f" (step.twin_accuracy is NaN without a twin); it returned {made!r:.200}"
        )
    return made.float()


def group_advantages(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """GRPO's advantages from the step's rewards, under TRL's `scale_rewards` and `multi_objective_aggregation`.

    Replies that were started in a mode are compared within that mode.
    """
    rewards = _stacked(step)
    made = rewards.new_empty(rewards.shape[:2])
    for places in step.places_by_start():
        made[:, places] = _standardised(rewards[:, places], args)
    return made


def choice_weights(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """How hard each forced opening is trained: by how far its mode's mean reward, less its tokens' price, is above
    the worst mode's. The likeliest opening then becomes the one with the best expected value, and none is pushed to 0.
    """
    tokens = torch.tensor([[reply.tokens for reply in group] for group in step.replies])
    values = (_stacked(step) * _weights(len(step.rewards), args)).nansum(dim=2) - args.token_price * tokens
    shares = torch.empty_like(values[0])
    for places in step.places_by_start():
        values[:, places] = values[:, places].mean(dim=1, keepdim=True)
        # A mode counts the same however many of the group's replies it has.
        shares[places] = len(shares) / (len(places) * len(set(step.started_in)))
    return (values - values.amin(dim=1, keepdim=True)) * shares


def _standardised(rewards: torch.Tensor, args: TimeHCConfig) -> torch.Tensor:
    weights = _weights(rewards.size(2), args)
    if args.multi_objective_aggregation == "normalize_then_sum":
        standardised = _centred(rewards) / (nanstd(rewards, dim=1, keepdim=True) + _EPSILON)
        total = (standardised * weights).nansum(dim=2)
        scaled = (total - total.nanmean()) / (nanstd(total.flatten()) + _EPSILON)
    else:
        total = (rewards * weights).nansum(dim=2)
        spread = nanstd(total.flatten()) if args.scale_rewards == "batch" else nanstd(total, dim=1, keepdim=True)
        scaled = _centred(total) if args.scale_rewards == "none" else _centred(total) / (spread + _EPSILON)
    # Eight rewards of 3.4 differ from their fp32 mean, which scaling would turn into an advantage of 0.002.
    return scaled.masked_fill(_all_equal(rewards)[:, None], 0)


def has_equal_rewards(step: Step) -> torch.Tensor:
    """By group."""
    return _all_equal(_stacked(step))


def bonus(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """The paper's temporal reward. A twin that was not asked about counts as always right."""
    paid = []
    for replies, twin, twin_replies in zip(step.replies, step.twins, step.twin_replies, strict=True):
        twin_correct = ([each.correct for each in twin_replies] or [True]) if twin else None
        correct = [each.correct for each in replies]
        paid.append(temporal_reward(correct, twin_correct, args.temporal_alpha, args.temporal_mu))
    return torch.tensor(paid, dtype=torch.float32)


def with_bonus(step: Step, args: TimeHCConfig) -> Step:
    """The step with the bonus among its rewards, if the settings make it one."""
    return replace(step, rewards=step.rewards | {BONUS: bonus(step, args)}) if BONUS in step.rewards else step


def bonus_as_reward(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """The paper's form. Standardising cancels the bonus in a group that is all well formed."""
    return group_advantages(with_bonus(step, args), args)


def bonus_as_advantage(step: Step, args: TimeHCConfig) -> torch.Tensor:
    paid = bonus(step, args)
    # Relative to the first reply, so that equal bonuses give exactly zero.
    return group_advantages(step, args) + _centred(paid - paid[:, :1])


def discount(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """What the model also solves on the twin, and so without the order, counts for less."""
    return group_advantages(step, args) * (1 - step.twin_accuracy.nan_to_num())


def disagree(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """As `discount`, and a reply loses by how often the twin got its answer. Unlike a bonus on correct replies, this
    tells wrong answers apart, so a group in which every reply is wrong still has a direction.
    """
    echoes = torch.tensor(
        [
            [sum(each.answer == reply.answer for each in twin) / max(len(twin), 1) for reply in group]
            for group, twin in zip(step.replies, step.twin_replies, strict=True)
        ]
    )
    return discount(step, args) - _ECHO_PENALTY * _centred(echoes) * (1 - step.twin_accuracy.nan_to_num())


TEMPORAL_RULES: dict[str, TemporalRule] = {
    "reward": bonus_as_reward,
    "advantage": bonus_as_advantage,
    "discount": discount,
    "disagree": disagree,
}


def twins_that_matter(step: Step, args: TimeHCConfig) -> list[bool]:
    """For each group of a step without twin replies, whether they could change an advantage under the bonus."""
    undecided = [
        twin is not None and len({temporal_gate(correct, [right], args.temporal_mu) for right in (False, True)}) == 2
        for twin, correct in zip(step.twins, step.correct.bool().tolist(), strict=True)
    ]
    # Where groups share a scale, one group's bonus moves every other's advantages.
    shared_scale = args.scale_rewards == "batch" or args.multi_objective_aggregation == "normalize_then_sum"
    if shared_scale and BONUS in step.rewards:
        return undecided
    twins_fail = replace(step, twin_replies=[[replace(group[0], outcome="wrong")] for group in step.replies])
    shifts = (advantages(twins_fail, args) - advantages(step, args)).abs().amax(dim=1).tolist()
    return [unsure and shift > NEGLIGIBLE_SHIFT for unsure, shift in zip(undecided, shifts, strict=True)]


def _stacked(step: Step) -> torch.Tensor:
    return torch.stack(list(step.rewards.values()), dim=2)


def _weights(count: int, args: TimeHCConfig) -> torch.Tensor:
    return torch.tensor(args.reward_weights or [1.0] * count)


def _all_equal(rewards: torch.Tensor) -> torch.Tensor:
    return (rewards.nan_to_num() == rewards[:, :1].nan_to_num()).flatten(1).all(dim=1)


def _centred(values: torch.Tensor) -> torch.Tensor:
    return values - values.nanmean(dim=1, keepdim=True)
