"""The tables and the plot of docs/results.md, from the folders of studies/choice and studies/order.

python benchmarks/results.py outputs/choice outputs/order docs/results.svg
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from timehc_trl import Example
from timehc_trl.evaluation.intervals import accuracy_interval, codes_of, difference_interval, seed_interval
from timehc_trl.evaluation.predictions import Prediction, read_predictions

Runs = dict[tuple[str, str], list[list[Prediction]]]


def nobody_left(example: Example) -> bool:
    """Of the people that the question names."""
    return not any(f"{name} left" in line for name in example.question.split() for line in example.story)


KINDS: dict[str, Callable[[Example], bool]] = {
    "Facts": lambda each: each.depth == 0,
    "Beliefs, nobody left": lambda each: bool(each.depth) and nobody_left(each),
    "Other beliefs": lambda each: bool(each.depth) and not nobody_left(each),
    "All": lambda each: True,
}


def read_study(folder: Path) -> Runs:
    """By arm and evaluation, each seed's predictions in one order."""
    runs: Runs = defaultdict(list)
    for summary in sorted(folder.glob("evals/*/summary.json")):
        arm, evaluation = re.split(r"-seed\d+-", summary.parent.name)
        runs[arm, evaluation].append(sorted(read_predictions(summary.parent), key=lambda each: each.id))
    return runs


def correct(seeds: list[list[Prediction]]) -> np.ndarray:
    return np.array([[each.correct for each in seed] for seed in seeds], dtype=int)


def mean(values: np.ndarray, run: list[Prediction], paired: bool = False) -> str:
    """`values` are by seed and question."""
    stories, sign = codes_of(each.example.story_id for each in run), "+" * paired
    intervals = [(difference_interval if paired else accuracy_interval)(seed, stories) for seed in values]
    low, high = seed_interval(values.mean(axis=1).tolist(), intervals, -float(paired))
    return f"{100 * values.mean():{sign}.1f} [{100 * low:{sign}.1f}, {100 * high:{sign}.1f}]".replace("-", "−")


def by_seed(values: np.ndarray) -> str:
    return ", ".join(f"{100 * each:.1f}" for each in values.mean(axis=1))


def thinking(seeds: list[list[Prediction]]) -> np.ndarray:
    return np.array([[each.mode == "deliberate" for each in seed] for seed in seeds])


def kinds_of(questions: list[Prediction]) -> dict[str, np.ndarray]:
    return {name: np.array([holds(each.example) for each in questions]) for name, holds in KINDS.items()}


def describe(arm: str, seeds: list[list[Prediction]]) -> None:
    tokens, thinks = np.mean([[each.tokens for each in seed] for seed in seeds]), thinking(seeds)
    print(f"{arm}: {mean(correct(seeds), seeds[0])}; seeds {by_seed(correct(seeds))}; {tokens:.1f} tokens")
    for name, rows in kinds_of(seeds[0]).items():
        print(f"  {name} ({rows.sum()}): thinks {100 * thinks[:, rows].mean():.1f} ({by_seed(thinks[:, rows])})")


def against_forced(runs: Runs, arm: str, *evaluations: str) -> None:
    """The evaluations leave the mode free, force an answer at once, and force thinking."""
    seeds = runs[arm, evaluations[0]]
    free, at_once, always = (correct(runs[arm, each]) for each in evaluations)
    print(f"{arm}, minus always thinking: {mean(free - always, seeds[0], paired=True)}")
    for name, rows in kinds_of(seeds[0]).items():
        print(f"  {name}: {100 * at_once[:, rows].mean():.1f} right at once")
    print(f"  thinks on {100 * thinking(seeds)[at_once == 1].mean():.1f}% of the questions that it gets right at once")


def choice(runs: Runs, axes) -> None:
    kinds = dict([*kinds_of(runs["trained", "test"][0]).items()][:3])
    for at, arm in enumerate(("start", "sampled", "trained")):
        describe(arm, runs[arm, "test"])
        shares = 100 * np.array([thinking(runs[arm, "test"])[:, rows].mean(axis=1) for rows in kinds.values()])
        places = np.arange(3) + (at - 1) / 4
        axes.bar(places, shares.mean(axis=1), 0.22, label=arm)
        axes.plot(places, shares, "k.", markersize=3)
    axes.set(xticks=range(3), xticklabels=list(kinds), ylabel="% of replies that think", ylim=(0, 120))
    axes.set(title="Choosing a mode", yticks=range(0, 101, 25))
    axes.legend(frameon=False, ncols=3, loc="upper center")
    against_forced(runs, "trained", "test", "intuitive", "deliberate")
    describe("reader", runs["reader", "halved"])
    against_forced(runs, "reader", "halved", "halved_intuitive", "halved_deliberate")


def without_a_cue(runs: Runs) -> None:
    baseline = correct(runs["plain_hc", "plain"])
    for (arm, kind), seeds in runs.items():
        if kind == "plain":
            own = correct(seeds)
            print(f"| `{arm}` | {by_seed(own)} | {mean(own, seeds[0])} | {mean(own - baseline, seeds[0], True)} |")


def order(runs: Runs, axes) -> None:
    arms = [arm for arm, kind in runs if kind == "cue_wrong"]
    arms.sort(key=lambda arm: correct(runs[arm, "cue_wrong"]).mean())
    for arm in arms:
        cells = [by_seed(correct(runs[arm, "cue_wrong"]))]
        for kind in ("cue_wrong", "cue_right", "no_cue"):
            own, questions = correct(runs[arm, kind]), runs[arm, kind][0]
            gain = "" if arm == "hc" else mean(own - correct(runs["hc", kind]), questions, paired=True)
            cells += [mean(own, questions) if kind == "cue_wrong" else f"{100 * own.mean():.1f}", gain]
        print(f"| `{arm}` | {' | '.join(cells)} |")
    scores = 100 * np.array([correct(runs[arm, "cue_wrong"]).mean(axis=1) for arm in arms])
    axes.barh(arms, scores.mean(axis=1), 0.6, color="#9ecae1")
    axes.plot(scores, range(len(arms)), "k.", markersize=4)
    axes.set(title="An order signal", xlabel="% right where the cue is wrong", xlim=(0, 100))
    without_a_cue(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("choice", "order", "plot"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    figure = Figure((10, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    choice(read_study(args.choice), left)
    order(read_study(args.order), right)
    figure.savefig(args.plot, metadata={"Date": None} if args.plot.suffix == ".svg" else None)


if __name__ == "__main__":
    main()
