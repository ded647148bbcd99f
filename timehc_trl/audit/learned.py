"""Shortcuts that nobody listed: logistic regression over bags of words, which picks one option of each question."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from timehc_trl.audit.features import BESIDE, HAS, Bag, Context, contexts, option_bags, options_of
from timehc_trl.evaluation.intervals import Codes
from timehc_trl.task.example import Example

READERS = ("options", "question", "story")
"""Each sees what it is named for, and all that those before it see."""

_FOLDS = 5
_ITERATIONS = 60
# Of the millions of ways to pair an option's feature with a word around it, only the few that stand out are fitted.
_PAIRED_FEATURES, _MOST_PAIRS, _PAIR_Z = 100, 200, 3.5
_MOST_CUES, _CUE_Z = 4, 4.0

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


class Learned(NamedTuple):
    credits: Floats
    """Each question's score, from a model that never saw its story."""
    cues: list[dict[str, Any]]


def learn(examples: Sequence[Example], stories: Codes) -> dict[str, Learned]:
    """Each reader's result, or nothing if fewer than two stories have options. A question without any scores 0."""
    offered = np.flatnonzero([bool(options_of(example)) for example in examples])
    if (count := len(np.unique(stories[offered]))) < 2:
        return {}
    asked = [examples[row] for row in offered.tolist()]
    options, bags, around = _Options(asked), option_bags(asked), contexts(asked)
    folds = list(GroupKFold(min(_FOLDS, count), shuffle=True, random_state=0).split(offered, groups=stories[offered]))
    results = {}
    for level, name in enumerate(READERS):
        reader, credits = _Reader(options, bags[: level + 1], around[:level]), np.zeros(len(examples))
        for _, tested in folds:
            credits[offered[tested]] = reader.score(np.isin(options.question, tested))[tested]
        results[name] = Learned(credits, reader.cues())
    return results


class _Options:
    """One row for each option of each question."""

    def __init__(self, examples: Sequence[Example]) -> None:
        counts = np.array([len(options_of(example)) for example in examples])
        self.question = np.repeat(np.arange(len(examples)), counts)
        self.right = np.array(
            [option in example.answer_members for example in examples for option in options_of(example)]
        )
        self._wants_set = np.array([isinstance(example.answer, list) for example in examples])
        in_set = self._wants_set[self.question]
        # The same for every set, since the size of its own would give a label away.
        self.chance = (1 / counts[self.question]).astype(np.float32)
        if in_set.any():
            self.chance[in_set] = np.clip(self.right[in_set].mean(), 0.01, 0.99)
        self._starts = counts.cumsum() - counts

    def credits(self, scores: Floats) -> Floats:
        """A tie is an even guess among the options that share it. A set is of all options that are likely right."""
        picked = scores >= np.maximum.reduceat(scores, self._starts)[self.question] - 1e-6
        of_one = np.bincount(self.question, picked & self.right) / np.bincount(self.question, picked)
        of_set = np.bincount(self.question, (scores > 0) != self.right) == 0
        return np.where(self._wants_set, of_set, of_one)


class _Reader:
    def __init__(self, options: _Options, bags: list[Bag], around: list[Context]) -> None:
        self._options, self._newest, self._around = options, bags[-1], around
        self._own = sparse.hstack([bag.matrix for bag in bags], format="csr")
        commonest = [np.argsort(-bag.matrix.getnnz(axis=0), kind="stable")[:_PAIRED_FEATURES] for bag in bags]
        self._keys = sparse.hstack([bag.matrix[:, top] for bag, top in zip(bags, commonest, strict=True)], format="csr")
        self._key_names = [bag.names[index] for bag, top in zip(bags, commonest, strict=True) for index in top]

    def score(self, tested: Mask) -> Floats:
        """Every question's credit under a model fitted to the options that are not `tested`."""
        options, trained = self._options, ~tested
        if len(np.unique(options.right[trained])) < 2:
            return options.credits(np.zeros(len(tested)))
        pairs = [self._pairs(context, trained)[0].matrix for context in self._around]
        features = sparse.hstack([self._own, *pairs, np.log(options.chance)[:, None]], format="csr")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Only the ranking matters.
            model = LogisticRegression(C=0.5, max_iter=_ITERATIONS).fit(features[trained], options.right[trained])
        return options.credits(model.decision_function(features))

    def cues(self) -> list[dict[str, Any]]:
        """Of the features that this reader is the first to see, those that say most about the label."""
        options, bag = self._options, self._newest
        spread = np.sqrt(bag.matrix.T @ (options.chance * (1 - options.chance)) + 1)
        bags = [(bag, bag.matrix.T @ (options.right - options.chance) / spread)]
        bags += [self._pairs(context, np.ones_like(options.right)) for context in self._around[-1:]]
        # A word goes before the phrases that hold it and say no more.
        ranked = sorted(
            (-round(abs(z[index]), 3), len(features.names[index]), features.names[index], source, index)
            for source, (features, z) in enumerate(bags)
            for index in np.flatnonzero(abs(z) >= _CUE_Z)
        )
        cues: list[dict[str, Any]] = []
        covered: list[Mask] = []
        for *_, name, source, index in ranked[: 10 * _MOST_CUES]:
            has = bags[source][0].matrix[:, index].toarray().ravel() > 0
            if len(cues) < _MOST_CUES and all((has & other).sum() < 0.8 * has.sum() for other in covered):
                covered.append(has)
                shares = {"right": float(options.right[has].mean()), "chance": float(options.chance[has].mean())}
                cues.append({"cue": _in_words(name), "n": int(has.sum()), **shares})
        return cues

    def _pairs(self, context: Context, trained: Mask) -> tuple[Bag, Floats]:
        """Features of the form "the option has this and the story has that", with their z-scores on `trained`."""
        options, keys, around = self._options, self._keys[trained], context.bag.matrix
        surprise = (options.right - options.chance)[trained]
        # Less what the option's feature says alone, or every common word would seem to matter.
        alone = keys.T @ surprise / np.maximum(keys.getnnz(axis=0), 1)
        residuals = sparse.diags(surprise) @ keys - keys @ sparse.diags(alone)
        # Added up by row of the context, since many questions about one story are one piece of evidence about it.
        rows = context.rows[options.question]
        gather = sparse.csr_matrix(
            (np.ones(len(surprise)), (rows[trained], np.arange(len(surprise)))), (around.shape[0], len(surprise))
        )
        totals = (gather @ residuals).astype(np.float32).toarray()
        z = around.T @ totals / np.sqrt(around.T @ totals**2 + 1)
        word, key = np.nonzero(abs(z) >= _PAIR_Z)
        best = np.argsort(-abs(z[word, key]), kind="stable")[:_MOST_PAIRS]
        word, key = word[best], key[best]
        names = [
            f"{self._key_names[own]}\n{context.name}\n{context.bag.names[other]}"
            for own, other in zip(key, word, strict=True)
        ]
        return Bag(self._keys[:, key].multiply(around[:, word][rows]).tocsr(), names), z[word, key]


def _in_words(name: str) -> str:
    feature, *context = name.split("\n")
    for prefix, wording in ((HAS, "has “{}”"), (BESIDE, "is named beside “{}”")):
        if feature.startswith(prefix):
            feature = wording.format(feature.removeprefix(prefix))
    return f"the option {feature}" + (", and the {} has “{}”".format(*context) if context else "")
