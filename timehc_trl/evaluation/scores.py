"""An accuracy with what is needed to read it: its interval, chance, the best shortcut, and how the replies ended."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import asdict
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from timehc_trl.errors import InputError
from timehc_trl.evaluation.intervals import accuracy_interval, codes_of, story_codes
from timehc_trl.evaluation.labels import Named, label_scores
from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.evaluation.shortcuts import Baselines, Rows
from timehc_trl.sampling.voting import majority
from timehc_trl.task.answers import is_correct
from timehc_trl.task.collapse import find_collapse
from timehc_trl.task.example import FIELDS
from timehc_trl.task.judging import OUTCOMES
from timehc_trl.task.modes import MALFORMED, MODES

Key = TypeVar("Key", bound=Hashable)
Scores = dict[str, Any]

MOST_CUT_OFF = 0.1
"""With a larger share of replies cut off before an answer, an accuracy measures the token limit."""


def has_final_score(predictions: Sequence[Prediction]) -> bool:
    return _is_final(sum(prediction.outcome == "cut_off" for prediction in predictions), len(predictions))


def reply_forms(used: Iterable[str | None]) -> list[str]:
    """The paper's modes, any others that were used, and last the malformed replies."""
    return [*MODES, *sorted({form for form in used if form} - {*MODES, MALFORMED}), MALFORMED]


def summarize(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """JSON-ready scores: `overall`, `by_source`, `by_depth`, `by_split`, `by_task` and `by_question_type`.

    The last two go by source first. Each holds the fields of `Scorer.scores`. With no predictions, `overall` has only
    `n`, `final` and an `accuracy` of None.
    """
    return Scorer(predictions).summary


class Scorer:
    """One run's predictions in id order, as columns, so that any rows of it are scored quickly."""

    def __init__(self, predictions: Sequence[Prediction]) -> None:
        self.predictions = sorted(predictions, key=lambda prediction: prediction.id)
        self.examples = [prediction.example for prediction in self.predictions]
        self.all_rows = np.arange(len(predictions))
        self.correct = np.array([prediction.correct for prediction in self.predictions], dtype=int)
        self.stories = story_codes(self.examples)
        self._outcomes = np.array([OUTCOMES.index(row.outcome) for row in self.predictions])
        self._form_names = reply_forms(row.mode for row in self.predictions)
        self._forms = np.array([self._form_names.index(row.mode or MALFORMED) for row in self.predictions])
        self._tokens = np.array([row.tokens for row in self.predictions], dtype=float)
        self._as_prompted = np.array([_as_prompted(row) for row in self.predictions], dtype=bool)
        self._seen = np.array([row.seen is True for row in self.predictions], dtype=bool)
        self._unseen = np.array([row.seen is False for row in self.predictions], dtype=bool)

    @cached_property
    def baselines(self) -> Baselines:
        return Baselines([prediction.scored for prediction in self.predictions])

    @cached_property
    def items(self) -> NDArray[np.int64]:
        """Equal for two rows of any runs only if they ask the same thing: an id alone may be a row number."""
        contents = (
            (row.id, row.source, tuple(row.story), row.rules, row.question, tuple(row.choices), row.answer_text)
            for row in self.examples
        )
        return np.array([hash(content) for content in contents], dtype=np.int64)

    @cached_property
    def sources(self) -> dict[str, Rows]:
        return self._rows_by(lambda prediction: prediction.example.source)

    @cached_property
    def tasks(self) -> dict[tuple[str, str], Rows]:
        """By source and task."""
        return self._rows_by(lambda row: (row.example.source, row.example.task) if row.example.task else None)

    @cached_property
    def depths(self) -> dict[int, Rows]:
        return self._rows_by(lambda prediction: prediction.example.depth)

    @cached_property
    def summary(self) -> dict[str, Any]:
        types = self._rows_by(lambda row: (row.example.source, kind) if (kind := row.example.question_type) else None)
        splits = self._rows_by(lambda prediction: prediction.split or None)
        return {
            "overall": self.scores(self.all_rows) if self.predictions else {"n": 0, "accuracy": None, "final": False},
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

    def by_column(self, name: str) -> dict[str, Rows]:
        """The rows of each value of a field or of a user's own column, as text. Rows without a value are left out."""

        def value(prediction: Prediction) -> str | None:
            example = prediction.example
            cell = getattr(example, name) if name in FIELDS else example.extra.get(name)
            text = ", ".join(map(str, cell)) if isinstance(cell, list) else str(cell).strip()
            return None if cell is None or not text else text

        return self._rows_by(value)

    def unseen_rows(self, rows: Rows) -> Rows:
        """Those whose story the model is known not to have been trained on."""
        return rows[self._unseen[rows]]

    def sound_rows(self, rows: Rows) -> Rows:
        """Those whose label the tracker does not contradict."""
        return rows[self._sound[rows]]

    @cached_property
    def _sound(self) -> NDArray[np.bool_]:
        return np.array(
            [not row.tracker_answer or is_correct(row.tracker_answer, row.answer, row.choices) for row in self.examples]
        )

    @cached_property
    def _named(self) -> list[Named]:
        return list(map(Named.of, self.predictions))

    def _rows_by(self, key: Callable[[Prediction], Key | None]) -> dict[Key, Rows]:
        """The rows of each key, in key order. Rows whose key is None are left out."""
        groups: dict[Any, list[int]] = defaultdict(list)
        for row, prediction in enumerate(self.predictions):
            groups[key(prediction)].append(row)
        return {name: np.array(groups[name]) for name in sorted(groups.keys() - {None})}

    def scores(self, rows: Rows) -> Scores:
        """Shares run from 0 to 1. The keys after `collapse` appear where they apply."""
        outcomes = np.bincount(self._outcomes[rows], minlength=len(OUTCOMES))
        forms = np.bincount(self._forms[rows], minlength=len(self._form_names)) / len(rows)
        cut_off = int(outcomes[OUTCOMES.index("cut_off")])
        predictions = [self.predictions[row] for row in rows]
        collapse = find_collapse([row.scored for row in predictions], [row.answer for row in predictions])
        scores = {
            **self._beside_baselines(rows),
            "final": _is_final(cut_off, len(rows)),
            "accuracy_at_most": (int(self.correct[rows].sum()) + cut_off) / len(rows),
            "stories": len(np.unique(self.stories[rows])),
            "outcomes": dict(zip(OUTCOMES, outcomes.tolist(), strict=True)),
            "modes": dict(zip(self._form_names, forms.tolist(), strict=True)),
            "format_rate": float(self._as_prompted[rows].mean()),
            "mean_tokens": _mean_tokens(self._tokens[rows]),
            "collapse": asdict(collapse) if collapse else None,
        }
        if labels := label_scores([self._named[row] for row in rows]):
            scores["labels"] = labels
        if self._seen[rows].any():
            scores["seen"] = self._part(rows[self._seen[rows]])
            scores["unseen"] = self._part(self.unseen_rows(rows))
        if not self._sound[rows].all():
            scores["sound"] = self._part(self.sound_rows(rows))
        for name, codes in (("pairs", self._pair_codes), ("strict", self._strict_codes)):
            if pairs := self._pairs(rows, codes):
                scores[name] = pairs
        if self.predictions[rows[0]].votes:
            scores["vote_curve"] = self._curve(rows, "votes", first=1)
        if self.predictions[rows[0]].waits:
            scores["wait_curve"] = curve = self._curve(rows, "waits", first=0)
            scores["wait_flips"] = {name: curve[-1][name] for name in ("right_to_wrong", "wrong_to_right")}
        return scores

    def _part(self, rows: Rows) -> Scores | None:
        return self._beside_baselines(rows) if len(rows) else None

    def _beside_baselines(self, rows: Rows) -> Scores:
        baselines = {"chance": self.baselines.chance(rows), "shortcut": self.baselines.best(rows)._asdict()}
        return _accuracy(self.correct[rows], self.stories[rows]) | baselines

    @cached_property
    def stages(self) -> tuple[NDArray[np.int_], NDArray[np.float64]]:
        """Whether each row was right, and its tokens, after each vote or wait. Unknown token counts are NaN."""
        if len({(len(row.votes), len(row.waits)) for row in self.predictions}) > 1:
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
        codes = codes_of((example.source, example.story_id, example.question) for example in self.examples)
        return np.where([example.order_pair for example in self.examples], codes, -1)

    @cached_property
    def _strict_codes(self) -> Rows:
        codes = codes_of((example.source, example.story_id, example.strict_pair) for example in self.examples)
        return np.where([bool(example.strict_pair) for example in self.examples], codes, -1)


def _is_final(cut_off: int, replies: int) -> bool:
    return cut_off <= MOST_CUT_OFF * replies


def _as_prompted(prediction: Prediction) -> bool:
    return prediction.mode is not None if prediction.as_prompted is None else prediction.as_prompted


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
