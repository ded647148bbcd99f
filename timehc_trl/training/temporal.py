"""What the temporal bonus does to a step's advantages, and where a twin could change them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from timehc_trl.task.rewards import temporal_gate
from timehc_trl.training.config import TimeHCConfig

_EPSILON = 1e-4
NEGLIGIBLE_SHIFT = 5e-4
"""Where the bonus cancels, TRL's epsilon still moves an advantage by about 1e-4."""


@dataclass(frozen=True)
class ScoredStep:
    """A step's replies from all processes, scored but for the temporal bonus."""

    args: TimeHCConfig
    rewards: torch.Tensor
    """By group, reply and reward function."""
    weights: torch.Tensor
    correct: list[list[bool]]
    bonus_column: int | None
    """Where the bonus goes among the rewards. None adds it to the advantages."""

    def gate_is_certain(self, group: int) -> bool | None:
        """The gate's verdict, if it is the same whatever the twin scores."""
        correct, mu = self.correct[group], self.args.temporal_mu
        verdicts = {temporal_gate(correct, [twin_is_right], mu) for twin_is_right in (False, True)}
        return verdicts.pop() if len(verdicts) == 1 else None

    def twin_matters(self) -> list[bool]:
        """For each group, whether a twin's score could change any advantage."""
        uncertain = [self.gate_is_certain(group) is None for group in range(len(self.correct))]
        if self.bonus_column is not None and self._groups_share_a_scale():
            return uncertain
        shifts = self.shift([True] * len(uncertain)).abs().amax(dim=1).tolist()
        return [unsure and shift > NEGLIGIBLE_SHIFT for unsure, shift in zip(uncertain, shifts, strict=True)]

    def bonus(self, passed: Sequence[bool]) -> torch.Tensor:
        paid = [[right and gate for right in group] for group, gate in zip(self.correct, passed, strict=True)]
        return self.args.temporal_alpha * self.rewards.new_tensor(paid)

    def rewards_with_bonus(self, passed: Sequence[bool]) -> torch.Tensor:
        rewards = self.rewards.clone()
        if self.bonus_column is not None:
            rewards[:, :, self.bonus_column] = self.bonus(passed)
        return rewards

    def shift(self, passed: Sequence[bool]) -> torch.Tensor:
        """How far the bonus moves each advantage, when these groups pass the gate."""
        if self.bonus_column is None:
            return _centred(self.bonus(passed))
        return self.advantages(self.rewards_with_bonus(passed)) - self.advantages(self.rewards)

    def advantages(self, rewards: torch.Tensor) -> torch.Tensor:
        """What TRL makes of these rewards. Training uses TRL's own figures; a test holds the two equal."""
        if self.args.multi_objective_aggregation == "normalize_then_sum":
            total = (_centred(rewards) / (_deviation(rewards) + _EPSILON) * self.weights).nansum(dim=2)
            return (total - total.mean()) / (total.std() + _EPSILON)
        total = (rewards * self.weights).nansum(dim=2)
        if self.args.scale_rewards == "none":
            return _centred(total)
        return _centred(total) / ((total.std() if self._groups_share_a_scale() else _deviation(total)) + _EPSILON)

    def _groups_share_a_scale(self) -> bool:
        """Then one group's bonus moves every other group's advantages."""
        return self.args.scale_rewards == "batch" or self.args.multi_objective_aggregation == "normalize_then_sum"


def _centred(values: torch.Tensor) -> torch.Tensor:
    # Relative to the first reply, so that equal values give exactly zero.
    offsets = values - values[:, :1].nan_to_num()
    return offsets - offsets.nanmean(dim=1, keepdim=True)


def _deviation(values: torch.Tensor) -> torch.Tensor:
    count = values.isfinite().sum(dim=1, keepdim=True)
    return (_centred(values).square().nansum(dim=1, keepdim=True) / (count - 1)).sqrt()
