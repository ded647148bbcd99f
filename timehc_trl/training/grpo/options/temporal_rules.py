"""`temporal_mode`: other ways in which a twin's replies shape the advantages, ours and users' own."""

from functools import partial

import torch

from timehc_trl.errors import InputError
from timehc_trl.task.plug_ins import call_plug_in, find_plug_in, plug_in_name
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.advantages import TemporalRule, centred, group_advantages, paper_advantages
from timehc_trl.training.grpo.step import Step

_ECHO_PENALTY = 2.0


def discount(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """What the model also solves on the twin, and so without the order, counts for less."""
    return group_advantages(step, args) * (1 - step.twin_accuracy.nan_to_num())


def disagree(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """As `discount`, and a reply loses by how often the twin got its answer. Unlike a bonus on correct replies, this
    tells wrong answers apart, so a group in which every reply is wrong still has a direction.
    """
    echoes = torch.tensor(
        [
            [sum(echo.answer == reply.answer for echo in twin_group) / max(len(twin_group), 1) for reply in group]
            for group, twin_group in zip(step.replies, step.twin_replies, strict=True)
        ]
    )
    # Otherwise a reply could dodge the penalty by giving no answer, as by running into the length limit.
    abstains = torch.tensor([[reply.answer is None for reply in group] for group in step.replies])
    echoes = torch.where(abstains, echoes.amax(dim=1, keepdim=True), echoes)
    for places in step.comparable_places():
        echoes[:, places] = centred(echoes[:, places])
    return discount(step, args) - _ECHO_PENALTY * echoes * (1 - step.twin_accuracy.nan_to_num())


TEMPORAL_RULES: dict[str, TemporalRule] = {"reward": paper_advantages, "discount": discount, "disagree": disagree}


def advantage_rule(args: TimeHCConfig) -> TemporalRule:
    """The function from a step to the advantages that train."""
    if not args.prompter.paradigm.rewards_order:
        return paper_advantages
    rule = find_plug_in("temporal_mode", args.temporal_mode, TEMPORAL_RULES)
    return rule if rule in TEMPORAL_RULES.values() else partial(_checked, rule)


def _checked(rule: TemporalRule, step: Step, args: TimeHCConfig) -> torch.Tensor:
    returned = call_plug_in("temporal_mode", rule, step, args)
    if not (isinstance(returned, torch.Tensor) and returned.shape == step.correct.shape and returned.isfinite().all()):
        raise InputError(
            f"the temporal_mode {plug_in_name(rule)} must return a tensor of finite advantages, shaped as step.correct"
            f" (step.twin_accuracy is NaN without a twin); it returned {returned!r:.200}"
        )
    return returned.detach().float()
