"""What replies say about a run, as figures for the log. TRL's loss logs its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import Any

import torch
from trl.trainer.utils import nanstd

from timehc_trl.task.example import Example
from timehc_trl.task.judging import Judgement
from timehc_trl.task.modes import with_built_in
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.task.prompts import Prompter
from timehc_trl.task.replies import PROBLEMS
from timehc_trl.task.rewards import temporal_gate
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.advantages import BONUS, group_advantages, has_no_signal
from timehc_trl.training.grpo.step import Step
from timehc_trl.training.trl_adapter.grpo import Messages


def step_metrics(step: Step, advantages: torch.Tensor, args: TimeHCConfig) -> dict[str, float]:
    """`step` has its bonus filled in. Twins count only in the `temporal/` figures."""
    paradigm = args.prompter.paradigm
    metrics = _reply_metrics(list(chain(*step.replies)), paradigm) | reward_metrics(step.rewards, args)
    if step.forced_modes:
        # The loss logs the policy's own shares.
        metrics = {name: value for name, value in metrics.items() if not name.endswith("/share")}
    metrics["frac_reward_zero_std"] = has_no_signal(step, args).float().mean().item()
    if paradigm.rewards_order:
        metrics |= {f"temporal/{name}": value for name, value in _temporal_metrics(step, advantages, args).items()}
    return metrics


def validation_metrics(
    examples: Sequence[Example], replies: Sequence[Judgement], paradigm: Paradigm
) -> dict[str, float]:
    by_source = defaultdict(list)
    for example, reply in zip(examples, replies, strict=True):
        by_source[f"accuracy/{example.source}"].append(reply.correct)
    return _reply_metrics(replies, paradigm) | {name: fmean(correct) for name, correct in by_source.items()}


def reward_metrics(rewards: Mapping[str, torch.Tensor], args: TimeHCConfig) -> dict[str, float]:
    """Under TRL's names. Each function's figures are before its weight."""
    values = torch.stack([column.flatten() for column in rewards.values()], dim=1)
    total = (values * torch.tensor(args.reward_weights or [1.0] * len(rewards))).nansum(dim=1)
    metrics = {"reward": total.mean().item(), "reward_std": nanstd(total).item()}
    for name, column in zip(rewards, values.T, strict=True):
        metrics |= {f"rewards/{name}/mean": column.nanmean().item(), f"rewards/{name}/std": nanstd(column).item()}
    return metrics


def completions_table(
    step: Step, advantages: torch.Tensor, prompter: Prompter, extra_columns: Mapping[str, list[Any]]
) -> tuple[list[Messages], list[Messages], dict[str, list[float]], list[float], dict[str, list[Any]]]:
    """The prompts, completions, rewards, advantages and further columns of `log_completions`, by reply."""
    size, columns = len(step.replies[0]), dict(extra_columns)
    if prompter.paradigm.rewards_order:
        rows = [
            ("\n".join(twin.story), twin_replies[place].reply) if twin and twin_replies else ("", "")
            for twin, twin_replies in zip(step.twins, step.twin_replies, strict=True)
            for place in range(size)
        ]
        columns |= {"twin_story": [story for story, _ in rows], "twin_completion": [reply for _, reply in rows]}
    return (
        [prompter.messages(example) for example in step.examples for _ in range(size)],
        [[{"role": "assistant", "content": reply.reply}] for reply in chain(*step.replies)],
        {name: values.flatten().tolist() for name, values in step.rewards.items()},
        advantages.flatten().tolist(),
        columns,
    )


def _temporal_metrics(step: Step, advantages: torch.Tensor, args: TimeHCConfig) -> dict[str, float]:
    metrics, without_twins = {}, step
    if BONUS in step.rewards:
        metrics["bonus"] = step.rewards[BONUS].mean().item()
        without_twins = replace(step, rewards=step.rewards | {BONUS: torch.zeros_like(advantages)})
    # Both accuracies are over the same groups: those whose twin was sampled.
    pairs = [
        ([reply.correct for reply in group], [reply.correct for reply in twin_group])
        for group, twin_group in zip(step.replies, step.twin_replies, strict=True)
        if twin_group
    ]
    if twins := sum(map(bool, step.twins)):
        metrics["advantage_shift"] = (advantages - group_advantages(without_twins, args)).abs().max().item()
        metrics["twins_skipped"] = 1 - len(pairs) / twins
    if pairs:
        metrics["ordered_accuracy"] = fmean(fmean(ordered) for ordered, _ in pairs)
        metrics["twin_accuracy"] = fmean(fmean(twin) for _, twin in pairs)
        metrics["gate_rate"] = fmean(temporal_gate(ordered, twin, args.temporal_mu) for ordered, twin in pairs)
    return metrics


def _reply_metrics(replies: Sequence[Judgement], paradigm: Paradigm) -> dict[str, float]:
    """Shares are of all replies. A mode that nobody used has no length or accuracy."""
    metrics = {
        "accuracy": fmean(reply.correct for reply in replies),
        "format_rate": fmean(reply.mode in paradigm.modes for reply in replies),
    }
    for mode in with_built_in(paradigm.reply_modes):
        in_mode = [reply for reply in replies if reply.mode == mode.name]
        metrics[f"modes/{mode.name}/share"] = len(in_mode) / len(replies)
        if in_mode:
            metrics[f"modes/{mode.name}/mean_length"] = fmean(reply.tokens or 0 for reply in in_mode)
            metrics[f"modes/{mode.name}/accuracy"] = fmean(reply.correct for reply in in_mode)
    metrics |= {f"malformed/{name}": fmean(reply.problem == name for reply in replies) for name in PROBLEMS}
    return metrics | _length_metrics(replies)


def _length_metrics(replies: Sequence[Judgement]) -> dict[str, float]:
    ended = [reply.tokens or 0 for reply in replies if reply.finish_reason != "length"]
    metrics = {"completions/clipped_ratio": 1 - len(ended) / len(replies)}
    for name, lengths in (("length", [reply.tokens or 0 for reply in replies]), ("terminated_length", ended or [0])):
        figures = {"mean": fmean(lengths), "min": min(lengths), "max": max(lengths)}
        metrics |= {f"completions/{statistic}_{name}": float(value) for statistic, value in figures.items()}
    return metrics
