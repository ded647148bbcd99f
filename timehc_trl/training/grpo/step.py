"""What one training step saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement


@dataclass(frozen=True)
class Step:
    """The groups of a step, gathered from all processes. A group is the replies to one example."""

    examples: list[Example]
    replies: list[list[Judgement]]
    rewards: dict[str, torch.Tensor]
    """Each reward function's values by group and reply, before their weights. The temporal bonus is still zero."""
    twins: list[Example | None]
    twin_replies: list[list[Judgement]]
    """Empty for a group that has no twin, and under `twins: deferred` for one whose twin could not matter."""
    forced_modes: Sequence[str] = ()
    """For each reply of a group, the mode that it was started in. Empty if the policy chose."""

    def comparable_places(self) -> list[list[int]]:
        """The places in a group of the replies that were started alike, and so may be compared."""
        modes = self.forced_modes or [""] * len(self.replies[0])
        return [[place for place, mode in enumerate(modes) if mode == wanted] for wanted in dict.fromkeys(modes)]

    @property
    def correct(self) -> torch.Tensor:
        """1 or 0, by group and reply."""
        return torch.tensor([[float(reply.correct) for reply in group] for group in self.replies])

    @property
    def twin_accuracy(self) -> torch.Tensor:
        """The paper's p̃, with one row for each group. NaN where there are no twin replies."""
        shares = [torch.tensor([float(reply.correct) for reply in group]).mean() for group in self.twin_replies]
        return torch.stack(shares)[:, None]
