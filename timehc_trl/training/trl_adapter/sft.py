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

    def count_tokens_from(self, count: int) -> None:
        """TRL keeps `num_tokens` outside the trainer's state, so a resumed run would count from 0 again."""
        self._total_train_tokens = count

    def training_step(self, *args: Any, **kwargs: Any) -> Any:
        loss = super().training_step(*args, **kwargs)
        if self.args.include_num_input_tokens_seen == "no":  # Otherwise transformers keeps this count.
            self.state.num_input_tokens_seen = self._total_train_tokens
        return loss
