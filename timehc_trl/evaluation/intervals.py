"""95% intervals for questions that share stories.

Each is a score interval, which behaves at 0%, at 100% and on a handful of questions, taken at an effective sample
size: the number of independent questions that would carry as much evidence.
"""

from collections.abc import Hashable, Iterable, Sequence
from math import hypot, sqrt
from statistics import fmean, stdev

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri, stdtrit

from timehc_trl.data.identity import story_fingerprint
from timehc_trl.task.example import Example

Interval = tuple[float, float]
Codes = NDArray[np.intp]

_UPPER_QUANTILE = 0.975
_Z = float(ndtri(_UPPER_QUANTILE))
_LUMPY_MARGIN = 1.5


def codes_of(keys: Iterable[Hashable]) -> Codes:
    """One small integer for each distinct key, such as a story."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=np.intp)


def story_codes(examples: Sequence[Example]) -> Codes:
    """One small integer for each story. Examples that share a `story_id` or a story's text, in any source, are one."""
    if not examples:
        return codes_of(())
    by_id = codes_of(example.story_id for example in examples)
    by_text = codes_of(
        story_fingerprint(example.story) if example.story else index for index, example in enumerate(examples)
    )
    ids = by_id.max() + 1
    links = coo_array((np.ones(len(examples)), (by_id, ids + by_text)), shape=(ids + by_text.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][by_id].astype(np.intp)


def accuracy_interval(correct: ArrayLike, stories: Codes) -> Interval:
    """Wilson's interval at the effective sample size. With one question a story it is exactly Wilson's."""
    values = np.asarray(correct, dtype=float)
    return _wilson(float(values.mean()), _effective_size(values, stories))


def difference_interval(differences: ArrayLike, stories: Codes) -> Interval:
    """Tango's interval for a paired difference, at the effective sample size. Each question gives -1, 0 or 1."""
    values = np.asarray(differences, dtype=float)
    return _tango(float(np.mean(values > 0)), float(np.mean(values < 0)), _effective_size(values, stories))


def average_interval(columns: Sequence[tuple[ArrayLike, Codes]], *, paired: bool = False) -> Interval:
    """The interval of an unweighted average of accuracies or, if `paired`, of differences.

    Columns may share stories, as Hi-ToM's depths do, so their errors add with the correlation seen across stories.
    """
    samples = [(np.asarray(values, dtype=float), stories) for values, stories in columns]
    story_count = max(int(stories.max()) for _, stories in samples) + 1
    residuals, present = np.zeros((2, len(samples), story_count))
    for row, (values, stories) in enumerate(samples):
        residuals[row] = np.bincount(stories, values - values.mean(), story_count)
        present[row, stories] = 1
    # A constant column shows no correlation, so it is taken to move with every column whose stories it shares.
    varies = np.abs(residuals).max(axis=1) > 1e-9
    correlation = np.where(np.outer(varies, varies), _cosines(residuals), _cosines(present)).clip(0, 1)

    sizes = np.array([_effective_size(*sample) for sample in samples])
    # With one imagined coin toss each, so that a small column at 100% is not taken to be certain.
    variances = (sizes * [values.var() for values, _ in samples] + 0.25) / (sizes + 1)
    errors = np.sqrt(variances / sizes) / len(samples)
    between_columns = np.var([values.mean() for values, _ in samples])
    n = float((variances.mean() + between_columns) / (errors @ correlation @ errors))
    gained, lost = (fmean(np.mean(values == sign) for values, _ in samples) for sign in (1, -1))
    return _tango(gained, lost, n) if paired else _wilson(gained, n)


def seed_interval(values: Sequence[float], intervals: Sequence[Sequence[float]], lowest: float) -> Interval:
    """The interval of the mean of runs that differ in their training seed, from each run's figure and interval.

    The runs share their questions, so that error does not shrink with more seeds. Student's interval over the seeds
    is added to it in quadrature. It is about seeds that do not collapse: a few seeds often include no collapsed one
    even where that is common, so no useful interval covers the mean of both kinds. Count collapses apart.
    """
    mean, seeds = fmean(values), len(values)
    between = float(stdtrit(seeds - 1, _UPPER_QUANTILE)) * stdev(values) / sqrt(seeds)
    low, high = (fmean(ends) for ends in zip(*intervals, strict=True))
    return max(mean - hypot(mean - low, between), lowest), min(mean + hypot(high - mean, between), 1.0)


def _wilson(share: float, n: float) -> Interval:
    centre = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half = _Z * sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return 0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half


def _tango(gained_share: float, lost_share: float, n: float) -> Interval:
    gained, lost = n * gained_share, n * lost_share
    return -_tango_upper_end(lost, gained, n), _tango_upper_end(gained, lost, n)


def _effective_size(values: NDArray[np.float64], stories: Codes) -> float:
    """The number of questions if they are independent, and about that of stories if a story's questions agree."""
    _, stories = np.unique(stories, return_inverse=True)
    sizes = np.bincount(stories)
    typical_size = float(sizes @ sizes) / len(values)
    if len(sizes) == 1:
        return 1.0
    residuals = values - values.mean()
    # A large story pulls the mean toward itself, which hides its own error (Bell and McCaffrey's correction).
    totals = np.bincount(stories, residuals) / np.sqrt(1 - sizes / len(values))
    # One imagined story that goes wholly the other way: with few misses, the data cannot show that misses are
    # independent, and the estimate falls back to counting stories instead of to 0/0.
    design_effect = (totals @ totals + typical_size**2) / (residuals @ residuals + typical_size)
    # The largest stories carry most of that estimate, so it has the degrees of freedom of those few.
    weights = sizes.astype(float) ** 2
    freedom = max(weights.sum() ** 2 / (weights @ weights) - 1, 1)
    few_stories = (stdtrit(freedom, _UPPER_QUANTILE) / _Z) ** 2
    # Stories whose questions all agree have a design effect of `typical_size`. The margin is for a sample that a few
    # large stories make lumpy.
    most = min(_LUMPY_MARGIN * typical_size, sizes.max())
    return len(values) / float(np.clip(design_effect * few_stories, 1, most))


def _tango_upper_end(gained: float, lost: float, n: float) -> float:
    """The largest difference that the score test accepts. The statistic is 0/0 at the ends, hence the bisection."""
    accepted, rejected = (gained - lost) / n, 1.0
    for _ in range(50):
        delta = (accepted + rejected) / 2
        linear = (2 * n - gained + lost) * delta - gained - lost
        lost_share = (sqrt(max(linear**2 + 8 * n * lost * delta * (1 - delta), 0)) - linear) / (4 * n)
        if (gained - lost - n * delta) ** 2 <= _Z**2 * n * (2 * lost_share + delta * (1 - delta)):
            accepted = delta
        else:
            rejected = delta
    return accepted


def _cosines(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
    return units @ units.T
