"""An order of prompts that a resumed run repeats."""

from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import Sampler

# A prime far above any seed in use, so that one seed's second epoch is no other seed's first.
_EPOCH_STRIDE = 1_000_000_007


class EpochSampler(Sampler[int]):
    """TRL's sampler, seeded anew for each epoch. Left alone, it gives a resumed run the first epoch's order."""

    def __init__(self, sampler: Any, current_epoch: Callable[[], int]) -> None:
        self._sampler, self._current_epoch = sampler, current_epoch

    def __iter__(self) -> Iterator[int]:
        if self._sampler.shuffle:
            self._sampler.generator.manual_seed(self._sampler.seed + _EPOCH_STRIDE * self._current_epoch())
        return iter(self._sampler)

    def __len__(self) -> int:
        return len(self._sampler)
