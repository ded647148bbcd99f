"""Stories that are largely one text: an excerpt and its whole, or a story and its copy with small edits."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_RUN_WORDS = 8
LEAST_OVERLAP = 2 / 3
# A run of words that half of the stories have, within these bounds, is a template or a preamble. It is no sign that
# two of them are one.
_STORIES_WITH_A_TEMPLATE = 5, 50
_STORIES_AT_ONCE = 2000
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def overlapping_pairs(texts: Sequence[str]) -> NDArray[np.intp]:
    """Two rows of indices, for each two texts of which one has most of its runs of eight words in the other."""
    runs = list(map(_runs, texts))
    sizes = np.array(list(map(len, runs)))
    story = np.repeat(np.arange(len(texts)), sizes)
    _, run, stories_with = np.unique(np.concatenate(runs), return_inverse=True, return_counts=True)
    is_rare = stories_with[run] <= np.clip(len(texts) // 2, *_STORIES_WITH_A_TEMPLATE)
    # In a story that is nearly all template, the few other runs would match by chance.
    needed = LEAST_OVERLAP * np.maximum(np.bincount(story[is_rare], minlength=len(texts)), sizes / 3)
    kept = is_rare & (stories_with[run] > 1)
    has = sparse.csr_matrix((np.ones(kept.sum(), np.int32), (story[kept], run[kept])), (len(texts), len(stories_with)))
    found_in, pairs = has.T.tocsr(), []
    for start in range(0, len(texts), _STORIES_AT_ONCE):
        shared = (has[start : start + _STORIES_AT_ONCE] @ found_in).tocoo()
        part, whole = shared.row + start, shared.col
        pairs.append(np.stack([part, whole])[:, (shared.data >= needed[part]) & (part != whole)])
    return np.concatenate(pairs, axis=1).astype(np.intp)


def beginnings(texts: Sequence[str], others: Sequence[str]) -> dict[int, range]:
    """For each text that some of the sorted `others` begin with, however short it is, the indices of those."""
    found = {
        index: range(bisect_left(others, text), bisect_left(others, text + "\U0010ffff"))
        for index, text in enumerate(texts)
        if text.strip()
    }
    return {index: longer for index, longer in found.items() if longer}


def _runs(text: str) -> NDArray[np.uint64]:
    """A hash of each distinct run of words. A shorter text has none."""
    hashes = np.array(list(map(hash, text.split())), dtype=np.int64).view(np.uint64)
    count = max(len(hashes) - _RUN_WORDS + 1, 0)
    runs = np.zeros(count, dtype=np.uint64)
    for offset in range(_RUN_WORDS):
        runs = runs * _MULTIPLIER + hashes[offset : offset + count]
    return np.unique(runs)
