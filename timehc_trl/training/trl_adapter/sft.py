"""What SFT needs of TRL's private names."""

from typing import Any

from datasets import Dataset
from trl import SFTTrainer


class PreparedSFTTrainer(SFTTrainer):
    """Takes data that is tokenised and grouped already, which TRL would cut to `max_length` and pack again.

    TRL's own switch for this is a setting, and a changed setting would stop earlier runs from resuming.
    """

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset
