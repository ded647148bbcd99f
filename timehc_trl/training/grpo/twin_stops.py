"""`twins: when_needed`: twins start beside their stories, and stop once no more of their replies can matter."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from trl.trainer.utils import get_callable_name

from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement
from timehc_trl.task.rewards import temporal_gate
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.advantages import twins_that_matter
from timehc_trl.training.grpo.options.mode_choice import starts
from timehc_trl.training.grpo.rewards import is_own, reward_columns
from timehc_trl.training.grpo.step import Step


class TwinStops:
    """Follows one process's rows of one call, with no word to the others: their replies count as unfinished."""

    def __init__(
        self, args: TimeHCConfig, rewards: Sequence[Any], examples: Sequence[Example], rows: Sequence[tuple[int, bool]]
    ) -> None:
        """`rewards` are the run's. `rows` has each row's place in `examples`, and whether it replies to the twin."""
        self._args, self._examples, self._rows = args, examples, rows
        self._replies: dict[tuple[int, bool], dict[int, Judgement]] = {
            (group, is_twin): {} for group, _ in rows for is_twin in (False, True)
        }
        # A user's reward may be slow, keep state or need all processes, so it is not asked ahead of its turn.
        self._rewards = {get_callable_name(each): each for each in rewards} if all(map(is_own, rewards)) else {}
        self.stopped: set[int] = set()

    def __call__(self, ended: Mapping[int, Judgement]) -> set[int]:
        """The rows to stop, now that these have ended."""
        for row, reply in ended.items():
            self._replies[self._rows[row]][row] = reply
        groups = {self._rows[row][0] for row in ended}
        live = {
            row: group
            for row, (group, is_twin) in enumerate(self._rows)
            if is_twin and group in groups and row not in self._replies[group, True] and row not in self.stopped
        }
        settled = {group for group in set(live.values()) if self._gate_is_decided(group) or self._bonus_cancels(group)}
        unwanted = {row for row, group in live.items() if group in settled}
        self.stopped |= unwanted
        return unwanted

    def _gate_is_decided(self, group: int) -> bool:
        """The accuracy of the twin's finished replies lies between these extremes, so it gives the same verdict."""

        def at_worst_or_best(is_twin: bool, rest: bool) -> list[bool]:
            known = [reply.correct for reply in self._replies[group, is_twin].values()]
            return known + [rest] * (self._args.num_generations - len(known))

        lowest, highest = (
            temporal_gate(at_worst_or_best(False, rest), at_worst_or_best(True, not rest), self._args.temporal_mu)
            for rest in (False, True)
        )
        return lowest == highest

    def _bonus_cancels(self, group: int) -> bool:
        example, replies = self._examples[group], [reply for _, reply in sorted(self._replies[group, False].items())]
        if not self._rewards or len(replies) < self._args.num_generations:
            return False
        rows = [reward_columns(example, reply, ()) for reply in replies]
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        texts = [reply.reply for reply in replies]
        rewards = {name: torch.tensor([reward(texts, **columns)]) for name, reward in self._rewards.items()}
        step = Step([example], [replies], rewards, [example], [[]], [mode.name for mode in starts(self._args)])
        return not twins_that_matter(step, self._args)[0]
