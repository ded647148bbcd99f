"""The reward functions that a paradigm hands to TRL, and the columns that they are called with."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from timehc_trl.task.example import FIELDS, Example
from timehc_trl.task.paradigms import get_paradigm
from timehc_trl.task.rewards import accuracy_reward, format_reward
from timehc_trl.training.config import TimeHCConfig

# A user's column of such a name would collide with an argument of TRL's or of our rewards.
_RESERVED = frozenset({"prompts", "completions", "prefill", "accepted_modes", *FIELDS})


def temporal_reward(completions: Sequence[Any], **columns: Any) -> list[float]:
    """Holds the bonus's place among TRL's rewards. The trainer fills it in, once whole groups are gathered."""
    return [0.0] * len(completions)


def paradigm_rewards(args: TimeHCConfig) -> list[Callable[..., list[float]]]:
    paradigm = get_paradigm(args.paradigm)
    rewards: list[Callable[..., list[float]]] = [accuracy_reward]
    if paradigm.rewards_format:
        rewards.insert(0, partial(format_reward, accepted_modes=paradigm.modes))
    if paradigm.rewards_order and args.temporal_mode == "reward":
        rewards.append(temporal_reward)
    return rewards


def reward_columns(example: Example, extra_names: Collection[str]) -> dict[str, Any]:
    """Every field, and every column that any of the user's rows has."""
    extra = {name: example.extra.get(name) for name in extra_names if name not in _RESERVED}
    return {name: getattr(example, name) for name in FIELDS} | extra
