"""The reward functions that a run hands to TRL, and the columns that they are called with."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from trl.trainer.utils import get_callable_name

from timehc_trl.errors import InputError
from timehc_trl.task.example import FIELDS, Example
from timehc_trl.task.judging import Judgement
from timehc_trl.task.rewards import accuracy_reward, format_reward
from timehc_trl.training.config import TimeHCConfig

# A user's column of such a name would collide with an argument of TRL's or of our rewards.
_RESERVED = frozenset({"prompts", "completions", "prefill", "accepted_modes", "timehc_paradigm", *FIELDS})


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
    names = [each if isinstance(each, str) else get_callable_name(each) for each in (*own, *extra)]
    if repeated := sorted(set(names[: len(own)]) & set(names[len(own) :])):
        raise InputError(f"paradigm {args.paradigm} pays {repeated[0]} already; reward_funcs adds other rewards to it")
    if args.reward_weights is not None and len(args.reward_weights) != len(names):
        raise InputError(f"reward_weights needs one weight for each of {', '.join(names)}")
    return [*own, *extra], names


def is_own(reward: Any) -> bool:
    """Whether it is one of the paradigm's, which are quick and depend on a reply and its example alone."""
    return getattr(reward, "func", reward) in (format_reward, accuracy_reward, temporal_reward)


def reward_columns(example: Example, judgement: Judgement, extra_names: Collection[str]) -> dict[str, Any]:
    """Every field, and every column that any of the user's rows has, and how the reply ended."""
    extra = {name: example.extra.get(name) for name in extra_names if name not in _RESERVED}
    return {name: getattr(example, name) for name in FIELDS} | extra | {"timehc_finish_reason": judgement.finish_reason}
