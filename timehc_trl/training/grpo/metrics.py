"""What a step's replies say about a run: figures for the log, and warnings that are given once."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from statistics import fmean

import torch

from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement
from timehc_trl.task.modes import with_built_in
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.task.replies import PROBLEMS
from timehc_trl.task.rewards import temporal_gate
from timehc_trl.training.config import BONUS_MODES, TimeHCConfig
from timehc_trl.training.grpo.advantages import (
    NEGLIGIBLE_SHIFT,
    bonus,
    group_advantages,
    has_equal_rewards,
)
from timehc_trl.training.grpo.step import Step

PATIENCE = 10
"""Steps in a row that a symptom must last."""


def step_metrics(step: Step, trained: torch.Tensor, args: TimeHCConfig, drawn: Step) -> dict[str, float]:
    """`trained` are the step's advantages. Replies are described as first `drawn`, before any group was left out."""
    metrics = _reply_metrics(list(chain(*drawn.replies)), args.prompter.paradigm)
    if step.started_in:
        # The replies' modes were forced. The loss logs the policy's own shares.
        metrics = {name: value for name, value in metrics.items() if not name.endswith("/share")}
    metrics["frac_reward_zero_std"] = has_equal_rewards(step).float().mean().item()
    if args.paradigm != "timehc":
        return metrics
    asked = [
        [[each.correct for each in group] for group in pair]
        for pair in zip(step.replies, step.twin_replies, strict=True)
        # The replies that a stopped twin did finish are its shortest, which would skew its accuracy.
        if len(pair[1]) == len(pair[0])
    ]
    figures = {"bonus": bonus(step, args).mean().item()} if args.temporal_mode in BONUS_MODES else {}
    if twins := sum(map(bool, step.twins)):
        figures["advantage_shift"] = (trained - group_advantages(step, args)).abs().max().item()
        figures["twins_skipped"] = 1 - len(asked) / twins
    if asked:
        figures["ordered_accuracy"] = fmean(fmean(ordered) for ordered, _ in asked)
        figures["twin_accuracy"] = fmean(fmean(twin) for _, twin in asked)
        figures["gate_rate"] = fmean(temporal_gate(ordered, twin, args.temporal_mu) for ordered, twin in asked)
    return metrics | {f"temporal/{name}": value for name, value in figures.items()}


def validation_metrics(
    examples: Sequence[Example], replies: Sequence[Judgement], paradigm: Paradigm
) -> dict[str, float]:
    by_source = defaultdict(list)
    for example, reply in zip(examples, replies, strict=True):
        by_source[f"accuracy/{example.source}"].append(reply.correct)
    return _reply_metrics(replies, paradigm) | {name: fmean(each) for name, each in by_source.items()}


def twin_columns(step: Step) -> dict[str, list[str]]:
    """What the table of sample replies shows beside each row."""
    rows = [
        ("\n".join(twin.story), asked[at].reply) if twin and at < len(asked) else ("", "")
        for group, twin, asked in zip(step.replies, step.twins, step.twin_replies, strict=True)
        for at in range(len(group))
    ]
    return {"twin_story": [story for story, _ in rows], "twin_completion": [reply for _, reply in rows]}


def _reply_metrics(replies: Sequence[Judgement], paradigm: Paradigm) -> dict[str, float]:
    """Shares are of all replies. A mode that nobody used has no length or accuracy."""
    metrics = {
        "accuracy": fmean(reply.correct for reply in replies),
        "format_rate": fmean(reply.mode in paradigm.modes for reply in replies),
    }
    for mode in with_built_in(paradigm.reply_modes):
        own = [reply for reply in replies if reply.mode == mode.name]
        metrics[f"modes/{mode.name}/share"] = len(own) / len(replies)
        if own:
            metrics[f"modes/{mode.name}/mean_length"] = fmean(reply.tokens or 0 for reply in own)
            metrics[f"modes/{mode.name}/accuracy"] = fmean(reply.correct for reply in own)
    return metrics | {f"malformed/{name}": fmean(each.problem == name for each in replies) for name in PROBLEMS}


class Watchdog:
    """Notices a run that spends its steps and learns nothing, or not what was meant."""

    def __init__(self) -> None:
        self._streaks: Counter[str] = Counter()
        self._given: set[str] = set()

    def warnings(self, step: Mapping[str, float], cut_off_share: float) -> list[str]:
        constant = step["frac_reward_zero_std"] == 1
        idle_bonus = step.get("temporal/advantage_shift", 1) <= NEGLIGIBLE_SHIFT and step["format_rate"] > 0.5
        symptoms = {"constant": constant, "cut_off": cut_off_share > 0.5, "idle_bonus": idle_bonus}
        for name, present in symptoms.items():
            self._streaks[name] = self._streaks[name] + 1 if present else 0
        due = [name for name in symptoms if self._streaks[name] >= PATIENCE and name not in self._given]
        self._given.update(due)
        return [f"For {PATIENCE} steps, {_explain(name, step)}" for name in due]


def _explain(symptom: str, step: Mapping[str, float]) -> str:
    if symptom == "cut_off":
        return "most replies were cut off before they ended, and count as wrong. Raise max_completion_length."
    if symptom == "idle_bonus":
        return (
            "the temporal bonus has moved no advantage. As a reward it cancels in a group that is all well formed, "
            "so the update is that of paradigm hc. `temporal_mode: disagree` does not cancel, and with the bonus "
            "`twins: when_needed` keeps the twins' cost low."
        )
    if step["accuracy"] > 0.9:
        cause = "The model solves these questions already; use harder ones."
    elif step["format_rate"] < 0.1:
        problem = max(PROBLEMS, key=lambda name: step[f"malformed/{name}"])
        cause = f"The model does not write the tags (mostly {problem}); try format_warmup_steps, or a larger model."
    else:
        cause = "Each question always gets the same verdict; check the labels, or raise the temperature."
    return f"all replies in each group got the same reward, so there is nothing to learn from. {cause}"
