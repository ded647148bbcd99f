"""What a step's replies say about a run: figures for the log, and warnings that are given once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from timehc_trl.task.answers import is_correct
from timehc_trl.task.example import Example
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.task.replies import MODES, PROBLEMS, Mode, Problem, parse_reply
from timehc_trl.training.temporal import NEGLIGIBLE_SHIFT

PATIENCE = 10
"""Steps in a row that a symptom must last."""


@dataclass(frozen=True)
class Verdict:
    """One reply, without its text: small enough to send to every process."""

    correct: bool
    mode: Mode | None
    problem: Problem | None
    tokens: int

    @classmethod
    def of(cls, text: str, tokens: int, example: Example) -> "Verdict":
        reply = parse_reply(text)
        return cls(is_correct(reply.answer, example.answer, example.choices), reply.mode, reply.problem, tokens)


def reply_metrics(verdicts: Sequence[Verdict], paradigm: Paradigm) -> dict[str, float]:
    """Shares are of all replies. A mode that nobody used has no length."""
    metrics = {
        "accuracy": fmean(verdict.correct for verdict in verdicts),
        "format_rate": fmean(verdict.mode in paradigm.modes for verdict in verdicts),
    }
    for mode in MODES:
        lengths = [verdict.tokens for verdict in verdicts if verdict.mode == mode]
        metrics[f"modes/{mode}/share"] = len(lengths) / len(verdicts)
        if lengths:
            metrics[f"modes/{mode}/mean_length"] = fmean(lengths)
    return metrics | {f"malformed/{name}": fmean(each.problem == name for each in verdicts) for name in PROBLEMS}


class Watchdog:
    """Notices a run that spends its steps and learns nothing, or not what was meant."""

    def __init__(self) -> None:
        self._streaks: Counter[str] = Counter()
        self._given: set[str] = set()

    def warnings(self, step: Mapping[str, float], constant: bool, cut_off_share: float) -> list[str]:
        """From one step's metrics, and whether every group's replies got equal rewards."""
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
            "so the update is that of paradigm hc. `twins: when_needed` saves the twins' cost; "
            "`temporal_mode: advantage` makes the bonus count wherever the gate passes in a mixed group."
        )
    if step["accuracy"] > 0.9:
        cause = "The model solves these questions already; use harder ones."
    elif step["format_rate"] < 0.1:
        problem = max(PROBLEMS, key=lambda name: step[f"malformed/{name}"])
        cause = f"The model does not write the tags (mostly {problem}); try format_warmup_steps, or a larger model."
    else:
        cause = "Each question always gets the same verdict; check the labels, or raise the temperature."
    return f"all replies in each group got the same reward, so there is nothing to learn from. {cause}"
