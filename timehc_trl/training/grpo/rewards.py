"""The reward functions that a run hands to TRL, and the columns that they are called with."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from trl.trainer.utils import get_callable_name

from timehc_trl.errors import InputError
from timehc_trl.task.example import FIELDS, Example
from timehc_trl.task.prompts import Prompter
from timehc_trl.task.rewards import accuracy_reward, format_reward
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.rollouts import Rollout
from timehc_trl.training.trl_adapter.grpo import Messages

# A user's column of such a name would collide with an argument of TRL's or of our rewards.
_RESERVED = frozenset({"prompts", "completions", "prefill", "timehc_paradigm", *FIELDS})


def temporal_reward(completions: Sequence[Any], **columns: Any) -> list[float]:
    """Holds the bonus's place among TRL's rewards, since it needs whole groups and their twins."""
    return [0.0] * len(completions)


def run_rewards(args: TimeHCConfig, extra: Sequence[Any]) -> tuple[list[Any], list[str]]:
    """The paradigm's rewards and then the user's, with their names."""
    paradigm = args.prompter.paradigm
    judged: list[Callable[..., list[float]]] = (
        [format_reward, accuracy_reward] if paradigm.rewards_format else [accuracy_reward]
    )
    own: list[Any] = [partial(reward, timehc_paradigm=paradigm) for reward in judged]
    if paradigm.rewards_order and args.temporal_mode == "reward":
        own.append(temporal_reward)
    names = [reward if isinstance(reward, str) else get_callable_name(reward) for reward in (*own, *extra)]
    if repeated := sorted(set(names[: len(own)]) & set(names[len(own) :])):
        raise InputError(f"paradigm {args.paradigm} pays {repeated[0]} already; reward_funcs adds other rewards to it")
    if args.reward_weights is not None and len(args.reward_weights) != len(names):
        raise InputError(f"reward_weights needs one weight for each of {', '.join(names)}")
    return [*own, *extra], names


class RewardInputs:
    """What TRL calls reward functions with. A reply is whole, with any special tokens and any prefilled tag."""

    def __init__(self, prompter: Prompter, examples: Sequence[Example]) -> None:
        self._prompter = prompter
        self._extra_names = dict.fromkeys(name for row in examples for name in row.extra if name not in _RESERVED)

    def of(
        self, rollouts: Sequence[Rollout]
    ) -> tuple[list[dict[str, Any]], list[Messages], list[Messages], list[list[int]]]:
        return (
            [self._columns(rollout) for rollout in rollouts],
            [self._prompter.messages(rollout.example) for rollout in rollouts],
            [[{"role": "assistant", "content": rollout.judgement.reply}] for rollout in rollouts],
            [rollout.completion.ids for rollout in rollouts],
        )

    def _columns(self, rollout: Rollout) -> dict[str, Any]:
        """Every field, every column that any of the user's rows has, and how the reply ended."""
        fields = {name: getattr(rollout.example, name) for name in FIELDS}
        extra = {name: rollout.example.extra.get(name) for name in self._extra_names}
        return fields | extra | {"timehc_finish_reason": rollout.judgement.finish_reason}


def by_name(names: Sequence[str], values: torch.Tensor) -> dict[str, torch.Tensor]:
    """The last dimension of `values` is the reward function."""
    return dict(zip(distinct_names(names), values.unbind(dim=-1), strict=True))


def distinct_names(names: Sequence[str]) -> list[str]:
    """Two lambdas have one name."""
    return [f"{name}#{index}" if name in names[:index] else name for index, name in enumerate(names)]
