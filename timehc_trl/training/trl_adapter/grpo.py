"""`GRPOTrainer` with public hooks in place of the private methods that we override or call."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import gather_object
from trl import GRPOTrainer
from trl.trainer.utils import redact_secrets

Batch = dict[str, torch.Tensor]
Messages = list[dict[str, str]]


@dataclass(frozen=True)
class RewardOutputs:
    """What the reward functions gave, gathered from all processes."""

    values: torch.Tensor
    """By reply and function. NaN where a function returned None."""
    columns: dict[str, list[Any]]
    """What they passed to `log_extra`, by reply."""
    metrics: dict[str, float]
    """The means of what they passed to `log_metric`."""


class GRPOAdapter(GRPOTrainer):
    """A subclass makes each micro-batch and may score its tokens its own way. The loss and the loop stay TRL's."""

    _passes_of_loss: list[torch.Tensor]
    """The log-probabilities of the pass that TRL's loss has just made, until `trl_loss` takes them."""

    def next_micro_batch(self, rows: list[Any]) -> Batch:
        """What the loss is computed on, given this process's rows from the data loader."""
        raise NotImplementedError

    def score_completions(
        self, model: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, completion_length: int
    ) -> tuple[torch.Tensor, torch.Tensor | None] | None:
        """The log-probabilities and entropies of the last columns, or None to leave them to TRL."""
        return None

    def trl_log_probs(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        completion_length: int,
        sampling_mask: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """As stock TRL scores the last columns, a micro-batch at a time."""
        batch_size = self.args.per_device_train_batch_size
        return super()._get_per_token_logps_and_entropies(
            model, input_ids, attention_mask, completion_length, batch_size, sampling_mask=sampling_mask
        )[0]

    def trl_loss(self, model: Any, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """TRL's loss, and the log-probabilities of its pass, so that a further loss needs no second one."""
        loss = super().compute_loss(model, batch)
        return loss, self._passes_of_loss.pop()

    def run_reward_funcs(
        self,
        columns: list[dict[str, Any]],
        prompts: list[Messages],
        completions: list[Messages],
        completion_ids: list[list[int]],
    ) -> RewardOutputs:
        """Calls functions, coroutines and reward models as TRL does. Each process passes equally many replies."""
        values = self._calculate_rewards(columns, prompts, completions, completion_ids).cpu()
        logged = gather_object([(dict(self._pending_extra_logs), dict(self._pending_metrics))])
        self._pending_extra_logs.clear()
        self._pending_metrics.clear()
        extra_columns = {
            name: [value for own, _ in logged for value in own.get(name, [None] * len(prompts))]
            for name in sorted({name for own, _ in logged for name in own})
        }
        metrics: dict[str, list[float]] = defaultdict(list)
        for _, own in logged:
            for name, figures in own.items():
                metrics[name] += figures
        return RewardOutputs(values, extra_columns, {name: fmean(figures) for name, figures in metrics.items()})

    def fill_completions_table(
        self,
        prompts: Sequence[Messages],
        completions: Sequence[Messages],
        rewards: Mapping[str, Sequence[float]],
        advantages: Sequence[float],
        columns: Mapping[str, list[Any]],
    ) -> None:
        """The rows that `log_completions` prints and saves. The table holds one generation's."""
        table = self._logs
        table["prompt"].extend(redact_secrets(prompts))
        table["completion"].extend(redact_secrets(completions))
        table["advantages"].extend(advantages)
        for name, values in rewards.items():
            table["rewards"][name].extend(values)
        for name, cells in columns.items():
            table["extra"][name].extend(redact_secrets(cells))

    def _prepare_inputs(self, generation_batch: list[Any]) -> Batch:
        # TRL's `rollout_func` cannot serve. It drops the candidate sets that vLLM's correction needs under `top_k`.
        # After it, TRL still decodes the replies without their special tokens for the rewards, trains on advantages
        # of its own, in which twins have no part, and deals a group's replies into different micro-batches.
        return self.next_micro_batch(generation_batch)

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, logits_to_keep: int, **options: Any
    ) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None]:
        if scores := self.score_completions(model, input_ids, attention_mask, logits_to_keep):
            log_probs, entropies, aux_loss = *scores, None
        else:
            log_probs, entropies, aux_loss = super()._get_per_token_logps_and_entropies(
                model, input_ids, attention_mask, logits_to_keep, **options
            )
        self._passes_of_loss = [log_probs]
        return log_probs, entropies, aux_loss
