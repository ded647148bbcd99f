"""An accuracy with what is needed to read it: its interval, chance, the best shortcut, and how the replies ended."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from timehc_trl.errors import InputError
from timehc_trl.evaluation.intervals import accuracy_interval, codes_of
from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.evaluation.shortcuts import Baselines, Rows
from timehc_trl.sampling.voting import majority
from timehc_trl.task.judging import OUTCOMES
from timehc_trl.task.modes import MALFORMED, MODES

Key = TypeVar("Key", bound=Hashable)
Scores = dict[str, Any]


def reply_forms(used: Iterable[str | None]) -> list[str]:
    """The paper's modes, any others that were used, and last the malformed replies."""
    return [*MODES, *sorted({form for form in used if form} - {*MODES, MALFORMED}), MALFORMED]


def summarize(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """JSON-ready scores: `overall`, `by_source`, `by_depth`, `by_split`, `by_task` and `by_question_type`.

    The last two go by source first. Each holds the fields of `Scorer.scores`. With no predictions, `overall` has only
    `n` and an `accuracy` of None.
    """
    return Scorer(predictions).summary


class Scorer:
    """One run's predictions in id order, as columns, so that any rows of it are scored quickly."""

    def __init__(self, predictions: Sequence[Prediction]) -> None:
        self.predictions = sorted(predictions, key=lambda prediction: prediction.id)
        self.examples = [prediction.example for prediction in self.predictions]
        self.all_rows = np.arange(len(predictions))
        self.correct = np.array([prediction.correct for prediction in self.predictions], dtype=int)
        self.stories = codes_of((example.source, example.story_id) for example in self.examples)
        self._outcomes = np.array([OUTCOMES.index(each.outcome) for each in self.predictions])
        self._form_names = reply_forms(each.mode for each in self.predictions)
        self._forms = np.array([self._form_names.index(each.mode or MALFORMED) for each in self.predictions])
        self._tokens = np.array([each.tokens for each in self.predictions], dtype=float)

    @cached_property
    def baselines(self) -> Baselines:
        return Baselines(self.examples)

    @cached_property
    def items(self) -> NDArray[np.int64]:
        """Equal for two rows of any runs only if they ask the same thing: an id alone may be a row number."""
        contents = (
            (each.id, each.source, tuple(each.story), each.rules, each.question, tuple(each.choices), each.answer)
            for each in self.examples
        )
        return np.array([hash(content) for content in contents], dtype=np.int64)

    @cached_property
    def sources(self) -> dict[str, Rows]:
        return self._rows_by(lambda prediction: prediction.example.source)

    @cached_property
    def tasks(self) -> dict[tuple[str, str], Rows]:
        """By source and task."""
        return self._rows_by(lambda each: (each.example.source, each.example.task) if each.example.task else None)

    @cached_property
    def depths(self) -> dict[int, Rows]:
        return self._rows_by(lambda prediction: prediction.example.depth)

    @cached_property
    def summary(self) -> dict[str, Any]:
        types = self._rows_by(
            lambda each: (each.example.source, kind) if (kind := each.example.question_type) else None
        )
        splits = self._rows_by(lambda prediction: prediction.split or None)
        return {
            "overall": self.scores(self.all_rows) if self.predictions else {"n": 0, "accuracy": None},
            "by_source": {source: self.scores(rows) for source, rows in self.sources.items()},
            "by_depth": {str(depth): self.scores(rows) for depth, rows in self.depths.items()},
            "by_split": {split: self.scores(rows) for split, rows in splits.items()},
            "by_task": self._within_sources(self.tasks),
            "by_question_type": self._within_sources(types),
        }

    def _within_sources(self, groups: dict[tuple[str, str], Rows]) -> dict[str, dict[str, Scores]]:
        nested: dict[str, dict[str, Scores]] = {}
        for (source, name), rows in groups.items():
            nested.setdefault(source, {})[name] = self.scores(rows)
        return nested

    def rows_of(self, source: str, task: str | None = None, depth: int | None = None) -> Rows:
        none = self.all_rows[:0]
        rows = self.sources.get(source, none) if task is None else self.tasks.get((source, task), none)
        return rows if depth is None else np.intersect1d(rows, self.depths.get(depth, none), assume_unique=True)

    def _rows_by(self, key: Callable[[Prediction], Key | None]) -> dict[Key, Rows]:
        """The rows of each key, in key order. Rows whose key is None are left out."""
        groups: dict[Any, list[int]] = defaultdict(list)
        for row, prediction in enumerate(self.predictions):
            groups[key(prediction)].append(row)
        return {name: np.array(groups[name]) for name in sorted(groups.keys() - {None})}

    def scores(self, rows: Rows) -> Scores:
        """Shares run from 0 to 1. `pairs`, `strict`, the curves and `wait_flips` appear where they apply."""
        outcomes = np.bincount(self._outcomes[rows], minlength=len(OUTCOMES))
        forms = np.bincount(self._forms[rows], minlength=len(self._form_names)) / len(rows)
        scores = {
            **_accuracy(self.correct[rows], self.stories[rows]),
            "stories": len(np.unique(self.stories[rows])),
            "chance": self.baselines.chance(rows),
            "shortcut": self.baselines.best(rows)._asdict(),
            "outcomes": dict(zip(OUTCOMES, outcomes.tolist(), strict=True)),
            "modes": dict(zip(self._form_names, forms.tolist(), strict=True)),
            "mean_tokens": _mean_tokens(self._tokens[rows]),
        }
        for name, codes in (("pairs", self._pair_codes), ("strict", self._strict_codes)):
            if pairs := self._pairs(rows, codes):
                scores[name] = pairs
        if self.predictions[rows[0]].votes:
            scores["vote_curve"] = self._curve(rows, "votes", first=1)
        if self.predictions[rows[0]].waits:
            scores["wait_curve"] = curve = self._curve(rows, "waits", first=0)
            scores["wait_flips"] = {name: curve[-1][name] for name in ("right_to_wrong", "wrong_to_right")}
        return scores

    @cached_property
    def stages(self) -> tuple[NDArray[np.int_], NDArray[np.float64]]:
        """Whether each row was right, and its tokens, after each vote or wait. Unknown token counts are NaN."""
        if len({(len(each.votes), len(each.waits)) for each in self.predictions}) > 1:
            raise InputError("these predictions have different numbers of votes or waits; score each run by itself")
        attempts = [prediction.votes or prediction.waits for prediction in self.predictions]
        correct = np.array([[attempt.correct for attempt in row] for row in attempts], dtype=int)
        tokens = np.array([[attempt.tokens for attempt in row] for row in attempts], dtype=float)
        if not self.predictions[0].votes:
            return correct, tokens
        winners = np.array([_winners(tuple(vote.answer for vote in votes)) for votes in attempts])
        return np.take_along_axis(correct, winners, axis=1), tokens.cumsum(axis=1)

    def _curve(self, rows: Rows, step: str, first: int) -> list[Scores]:
        """Flips are counted from the first stage: one vote, or no wait."""
        correct, tokens = (column[rows].T for column in self.stages)
        return [
            {
                step: first + stage,
                **_accuracy(now, self.stories[rows]),
                "mean_tokens": _mean_tokens(tokens[stage]),
                "right_to_wrong": int(np.sum(now < correct[0])),
                "wrong_to_right": int(np.sum(now > correct[0])),
            }
            for stage, now in enumerate(correct)
        ]

    def pair_outcomes(self, rows: Rows) -> tuple[NDArray[np.int_], Rows]:
        """For each order pair, whether both orders are right, and its story."""
        return self._both_right(*_whole_pairs(rows, self._pair_codes))

    def _both_right(self, rows: Rows, starts: Rows) -> tuple[NDArray[np.int_], Rows]:
        return np.minimum.reduceat(self.correct[rows], starts), self.stories[rows[starts]]

    def _pairs(self, rows: Rows, codes: Rows) -> Scores | None:
        paired, starts = _whole_pairs(rows, codes)
        if not len(starts):
            return None
        chance, shortcut = self.baselines.on_pairs(paired, starts)
        return _accuracy(*self._both_right(paired, starts)) | {"chance": chance, "shortcut": shortcut._asdict()}

    @cached_property
    def _pair_codes(self) -> Rows:
        """The same for both halves of an order pair, and -1 for any other row."""
        codes = codes_of(zip(self.stories.tolist(), (example.question for example in self.examples), strict=True))
        return np.where([example.order_pair for example in self.examples], codes, -1)

    @cached_property
    def _strict_codes(self) -> Rows:
        names = [example.strict_pair for example in self.examples]
        return np.where(list(map(bool, names)), codes_of(zip(self.stories.tolist(), names, strict=True)), -1)


def _whole_pairs(rows: Rows, codes: Rows) -> tuple[Rows, Rows]:
    """The rows pair by pair, and where each pair starts. One whose other half was not evaluated is left out."""
    pairs = codes[rows]
    whole = (pairs >= 0) & (np.bincount(pairs + 1)[pairs + 1] > 1)
    rows = rows[whole][np.argsort(pairs[whole])]
    return rows, np.unique(codes[rows], return_index=True)[1]


def _accuracy(correct: NDArray[Any], stories: Rows) -> Scores:
    return {"n": len(correct), "accuracy": float(correct.mean()), "interval": list(accuracy_interval(correct, stories))}


def _mean_tokens(counts: NDArray[Any]) -> float | None:
    known = counts[~np.isnan(counts)]
    return float(known.mean()) if len(known) else None


@lru_cache(maxsize=2**14)
def _winners(answers: tuple[str | None, ...]) -> list[int]:
    """For 1 to N votes, the position of a vote for the winning answer."""
    return [answers.index(majority(answers[:count])) for count in range(1, len(answers) + 1)]
