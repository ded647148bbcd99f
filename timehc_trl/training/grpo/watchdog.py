"""Notices a run that spends its steps and learns nothing, or not what was meant. Each symptom is named once."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence

import torch

from timehc_trl.task.collapse import find_collapse
from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement
from timehc_trl.task.replies import PROBLEMS
from timehc_trl.training.grpo.advantages import BONUS, NEGLIGIBLE_SHIFT
from timehc_trl.training.grpo.step import Step

PATIENCE = 10
"""Steps in a row that a symptom must last."""
RECENT_GROUPS = 128
"""How many of the latest groups a collapse is looked for in."""


class Watchdog:
    def __init__(self) -> None:
        self._streaks: Counter[str] = Counter()
        self._named: set[str] = set()
        self._recent: deque[tuple[Example, list[str | None]]] = deque(maxlen=RECENT_GROUPS)
        self._steps = 0

    def check_step(self, step: Step, advantages: torch.Tensor, metrics: Mapping[str, float]) -> list[str]:
        bonus_is_idle = BONUS in step.rewards and metrics.get("temporal/advantage_shift", 1) <= NEGLIGIBLE_SHIFT
        symptoms = {
            "no_signal": metrics["frac_reward_zero_std"] == 1 and not advantages.any(),
            "cut_off": metrics["completions/clipped_ratio"] > 0.5,
            "idle_bonus": bonus_is_idle and metrics["format_rate"] > 0.5,
        }
        for name, is_present in symptoms.items():
            self._streaks[name] = self._streaks[name] + 1 if is_present else 0
        due = [name for name in symptoms if self._streaks[name] >= PATIENCE and name not in self._named]
        self._named.update(due)
        return [f"For {PATIENCE} steps, {_explain(name, metrics)}" for name in due] + self._check_recent_groups(step)

    def check_validation(self, examples: Sequence[Example], replies: Sequence[Judgement]) -> list[str]:
        return self._collapse("on validation", examples, [reply.answer for reply in replies])

    def _check_recent_groups(self, step: Step) -> list[str]:
        self._recent.extend(
            zip(step.examples, ([reply.answer for reply in group] for group in step.replies), strict=True)
        )
        self._steps += 1
        if self._steps % PATIENCE:
            return []
        examples = [example for example, answers in self._recent for _ in answers]
        return self._collapse("in training", examples, [answer for _, answers in self._recent for answer in answers])

    def _collapse(self, where: str, examples: Sequence[Example], answers: Sequence[str | None]) -> list[str]:
        """Overall and then by source, as `timehc eval` looks for one."""
        if where in self._named:
            return []
        parts: dict[str, list[int]] = defaultdict(list, {where: list(range(len(examples)))})
        for index, example in enumerate(examples):
            parts[f"{where}, on {example.source}"].append(index)
        for part, rows in parts.items():
            if collapse := find_collapse([examples[row] for row in rows], [answers[row] for row in rows]):
                self._named.add(where)
                return [
                    f"The model has collapsed {part}: {collapse}. If it did not start so, go back to an earlier "
                    "checkpoint with a lower learning_rate or a higher beta, and balance the labels."
                ]
        return []


def _explain(symptom: str, metrics: Mapping[str, float]) -> str:
    if symptom == "cut_off":
        return "most replies were cut off before they ended, and count as wrong. Raise max_completion_length."
    if symptom == "idle_bonus":
        return (
            "the temporal bonus has moved no advantage. As a reward it cancels in a group that is all well formed, "
            "so the update is that of paradigm hc. `temporal_mode: disagree` does not cancel, and with the bonus "
            "`twins: deferred` samples only the twins that can matter."
        )
    if metrics["accuracy"] > 0.9:
        cause = "The model solves these questions already; use harder ones."
    elif metrics["format_rate"] < 0.1:
        problem = max(PROBLEMS, key=lambda name: metrics[f"malformed/{name}"])
        cause = f"The model does not write the tags (mostly {problem}); try format_warmup_steps, or a larger model."
    else:
        cause = "Each question always gets the same verdict; check the labels, or raise the temperature."
    return f"all replies in each group got the same reward, so there is nothing to learn from. {cause}"
