"""Accuracies and paired differences as cells. Every rule for a star or a missing score is here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from timehc_trl.evaluation.intervals import (
    Codes,
    Interval,
    accuracy_interval,
    average_interval,
    difference_interval,
    seed_interval,
)
from timehc_trl.evaluation.scores import MOST_CUT_OFF
from timehc_trl.evaluation.shortcuts import Rows
from timehc_trl.report.marks import BELOW_CHANCE, NOT_EARNED, NOT_FINAL, SIGNIFICANT, accuracy_number, not_final
from timehc_trl.report.runs import Run
from timehc_trl.report.table import Number

_Values = tuple[NDArray[np.int_], Codes]


@dataclass(frozen=True)
class _Results:
    """One run's result on each of some questions."""

    correct: NDArray[np.int_]
    stories: Codes
    items: NDArray[np.int64]
    unread: NDArray[np.bool_]
    """Whether the reply was unparsed or cut off."""
    collapsed: NDArray[np.bool_]
    """Whether the run has collapsed on the question's source."""
    cut_off_share: float
    chance: float


@dataclass(frozen=True)
class Measure:
    """Results to be given as one figure: the unweighted mean over some columns of questions, and over some seeds."""

    by_seed: list[list[_Results]]

    @classmethod
    def of(cls, run: Run, rows: Rows) -> "Measure":
        scorer, summary = run.scorer, run.scorer.summary
        outcomes = np.array([scorer.predictions[row].outcome for row in rows])
        collapsed = np.full(len(scorer.all_rows), bool(summary["overall"]["collapse"]))
        for source, source_rows in scorer.sources.items():
            collapsed[source_rows] |= bool(summary["by_source"][source]["collapse"])
        results = _Results(
            correct=scorer.correct[rows],
            stories=scorer.stories[rows],
            items=scorer.items[rows],
            unread=np.isin(outcomes, ("unparsed", "cut_off")),
            collapsed=collapsed[rows],
            cut_off_share=float(np.mean(outcomes == "cut_off")),
            chance=scorer.baselines.chance(rows) or 0.0,
        )
        return cls([[results]])

    @classmethod
    def of_order_pairs(cls, run: Run) -> "Measure | None":
        """Whether both orders of each pair are right."""
        both_right, stories = run.scorer.pair_outcomes(run.scorer.all_rows)
        if not len(both_right):
            return None
        ((whole,),) = cls.of(run, run.scorer.all_rows).by_seed
        unread = np.isin(stories, whole.stories[whole.unread])
        collapsed = np.isin(stories, whole.stories[whole.collapsed])
        chance = run.scorer.summary["overall"]["pairs"]["chance"] or 0.0
        return cls(
            [[replace(whole, correct=both_right, stories=stories, unread=unread, collapsed=collapsed, chance=chance)]]
        )

    @classmethod
    def average(cls, columns: Iterable["Measure"]) -> "Measure":
        seeds = zip(*(column.by_seed for column in columns), strict=True)
        return cls([[results for column in seed for results in column] for seed in seeds])

    @classmethod
    def over_seeds(cls, seeds: Iterable["Measure"]) -> "Measure":
        return cls([columns for seed in seeds for columns in seed.by_seed])

    @property
    def n(self) -> int:
        return sum(len(results.correct) for results in self.by_seed[0])

    def asks_the_same(self, other: "Measure") -> bool:
        mine, theirs = ([results.items.tobytes() for results in side.by_seed[0]] for side in (self, other))
        return mine == theirs

    def accuracy(self, shortcut: float | None = None) -> Number | str:
        """A mean over seeds has no interval if one of them collapsed."""
        if not self._is_final:
            return not_final(self._mean, self._mean + fmean(results.cut_off_share for results in self._all))
        values = [[(results.correct, results.stories) for results in columns] for columns in self.by_seed]
        interval = None if self._lost_a_seed else _interval(values, paired=False)
        return accuracy_number(self._mean, interval, self.n, shortcut, bool(self.collapsed_seeds))

    def minus(self, other: "Measure") -> Number | str | None:
        """Seed by seed, or each seed minus a single run. None if the questions are not the same."""
        if not self.asks_the_same(other):
            return None
        if not (self._is_final and other._is_final):
            return NOT_FINAL
        difference = self._mean - other._mean
        mark = BELOW_CHANCE if difference > 0 and other._mean < fmean(one.chance for one in other._all) - 1e-9 else ""
        if self._lost_a_seed or other._lost_a_seed:
            return Number(difference, "difference", None, self.n, note="a seed collapsed", mark=mark)
        subtracted = other.by_seed * len(self.by_seed) if len(other.by_seed) == 1 else other.by_seed
        pairs = [list(zip(*seed, strict=True)) for seed in zip(self.by_seed, subtracted, strict=True)]
        interval = _interval([[_changes(*pair) for pair in seed] for seed in pairs], paired=True)
        if side := _side(interval):
            earned = _interval([[_earned_changes(*pair, side) for pair in seed] for seed in pairs], paired=True)
            mark = (SIGNIFICANT if _side(earned) == side else NOT_EARNED) + mark
        return Number(difference, "difference", interval, self.n, mark=mark)

    @property
    def collapsed_seeds(self) -> int:
        return sum(fmean(results.collapsed.mean() for results in columns) > 0.5 for columns in self.by_seed)

    @property
    def _lost_a_seed(self) -> bool:
        return len(self.by_seed) > 1 and self.collapsed_seeds > 0

    @property
    def _all(self) -> list[_Results]:
        return [results for columns in self.by_seed for results in columns]

    @property
    def _mean(self) -> float:
        return fmean(results.correct.mean() for results in self._all)

    @property
    def _is_final(self) -> bool:
        return all(results.cut_off_share <= MOST_CUT_OFF for results in self._all)


def _changes(first: _Results, second: _Results) -> _Values:
    return first.correct - second.correct, first.stories


def _earned_changes(first: _Results, second: _Results, side: int) -> _Values:
    """Without the questions on which a change may come from format, from length or from a winner's collapse."""
    winner = first if side > 0 else second
    return np.where(first.unread | second.unread | winner.collapsed, 0, first.correct - second.correct), first.stories


def _side(interval: Interval) -> int:
    """1 if it lies above zero, -1 if below, and else 0."""
    return int(interval[0] > 0) - int(interval[1] < 0)


def _interval(by_seed: Sequence[Sequence[_Values]], *, paired: bool) -> Interval:
    of_column = difference_interval if paired else accuracy_interval
    intervals = [
        of_column(*columns[0]) if len(columns) == 1 else average_interval(columns, paired=paired) for columns in by_seed
    ]
    if len(by_seed) == 1:
        return intervals[0]
    means = [fmean(values.mean() for values, _ in columns) for columns in by_seed]
    return seed_interval(means, intervals, -1.0 if paired else 0.0)
