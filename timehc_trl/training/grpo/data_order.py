"""The order in which a run meets its examples, which a resumed run repeats."""

from collections.abc import Callable, Iterator

from torch.utils.data import DataLoader
from trl.trainer.utils import RepeatSampler

from timehc_trl.training.config import TimeHCConfig

# A prime far above any seed in use, so that one seed's second epoch is no other seed's first.
_EPOCH_STRIDE = 1_000_000_007


def index_loader(examples: int, args: TimeHCConfig, current_epoch: Callable[[], int]) -> DataLoader[int]:
    """Examples' indices in TRL's order: each once for every reply, and a generation's again for every micro-batch."""
    sampler = _EpochSampler(
        current_epoch,
        data_source=range(examples),
        mini_repeat_count=args.num_generations,
        batch_size=args.generation_batch_size // args.num_generations,
        repeat_count=args.num_iterations * args.steps_per_generation,
        shuffle=args.shuffle_dataset,
        seed=args.seed,
    )
    rows_per_process = args.per_device_train_batch_size * args.steps_per_generation
    return DataLoader(range(examples), rows_per_process, sampler=sampler, collate_fn=list)  # type: ignore[arg-type]


class _EpochSampler(RepeatSampler):
    """Seeded anew for each epoch. Left alone, TRL's sampler gives a resumed run the first epoch's order."""

    def __init__(self, current_epoch: Callable[[], int], **options: object) -> None:
        super().__init__(**options)
        self._current_epoch = current_epoch

    def __iter__(self) -> Iterator[int]:
        if self.shuffle:
            self.generator.manual_seed(self.seed + _EPOCH_STRIDE * self._current_epoch())
        return super().__iter__()
