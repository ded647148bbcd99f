"""`twins: deferred`: a twin whose replies cannot change an advantage is not sampled."""

from dataclasses import replace

from timehc_trl.task.rewards import temporal_gate
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.advantages import NEGLIGIBLE_SHIFT, paper_advantages
from timehc_trl.training.grpo.step import Step


def twins_that_matter(step: Step, args: TimeHCConfig) -> list[bool]:
    """For each group of a step that has no twin replies yet, whether they could change an advantage."""
    undecided = [
        twin is not None and len({temporal_gate(correct, [right], args.temporal_mu) for right in (False, True)}) == 2
        for twin, correct in zip(step.twins, step.correct.bool().tolist(), strict=True)
    ]
    # Where groups share a scale, one group's bonus moves every other's advantages.
    if args.scale_rewards == "batch" or args.multi_objective_aggregation == "normalize_then_sum":
        return undecided
    twins_fail = replace(step, twin_replies=[[replace(group[0], outcome="wrong")] for group in step.replies])
    shifts = (paper_advantages(twins_fail, args) - paper_advantages(step, args)).abs().amax(dim=1).tolist()
    return [is_undecided and shift > NEGLIGIBLE_SHIFT for is_undecided, shift in zip(undecided, shifts, strict=True)]
