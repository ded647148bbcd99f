"""Rollouts as the tensors that TRL's loss reads, and the micro-batches that they are dealt into."""

from collections.abc import Sequence
from math import ceil, gcd, nan
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from trl.trainer.utils import pad

from timehc_trl.errors import InputError
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.rollouts import Rollout
from timehc_trl.training.trl_adapter.grpo import Batch

ROLLOUTS_FILE = "timehc_rollouts_{process}.safetensors"
FORMAT_VERSION = "1"

_ALONG_THE_COMPLETION = frozenset(
    {"completion_ids", "completion_mask", "tool_mask", "sampling_mask"}
    | {"sampling_per_token_logps", "old_per_token_logps", "ref_per_token_logps"}
)


def pad_rollouts(rollouts: Sequence[Rollout], pad_token_id: int, args: TimeHCConfig) -> Batch:
    def padded(rows: Sequence[Any], value: float = 0, side: str = "right") -> torch.Tensor:
        return pad([torch.as_tensor(row) for row in rows], value, side, args.pad_to_multiple_of)

    prompts, completions = [row.prompt_ids for row in rollouts], [row.completion for row in rollouts]
    batch = {
        "prompt_ids": padded(prompts, pad_token_id, "left"),
        "prompt_mask": padded([[1] * len(ids) for ids in prompts], side="left"),
        "completion_ids": padded([completion.ids for completion in completions], pad_token_id),
        "completion_mask": padded([[1] * len(completion.ids) for completion in completions]),
    }
    if args.mask_truncated_completions:
        batch["completion_mask"] *= torch.tensor([[row.judgement.finish_reason != "length"] for row in rollouts])
    if any(row.forced_tokens for row in rollouts):
        forced_tokens = torch.tensor([[row.forced_tokens] for row in rollouts])
        batch["tool_mask"] = (torch.arange(batch["completion_ids"].size(1)) >= forced_tokens).long()
    if completions[0].log_probs is not None:
        # vLLM gives None for a NaN, which TRL's loss leaves uncorrected.
        log_probs = [[nan if value is None else value for value in row.log_probs or ()] for row in completions]
        batch["sampling_per_token_logps"] = padded(log_probs)
    if completions[0].candidates is not None:
        candidates = [pad([*map(torch.tensor, row.candidates or ())], -1) for row in completions]
        batch["sampling_mask"] = padded(candidates, -1)
    return batch


def sampled_tokens(batch: Batch) -> torch.Tensor:
    """The mask of the tokens that GRPO's loss is over: those that the policy drew, and no forced one."""
    return batch["completion_mask"] * batch.get("tool_mask", 1)


def whole_rows(batch: Batch) -> tuple[torch.Tensor, torch.Tensor, int]:
    """A model's input ids and attention mask, and how many of their columns are the completion's."""
    input_ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1)
    attention_mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], dim=1)
    return input_ids, attention_mask, batch["completion_ids"].size(1)


class MicroBatches:
    """One generation's replies on this process, handed out `num_iterations` times in `steps_per_generation` parts."""

    def __init__(self, args: TimeHCConfig, keeps_groups_together: bool) -> None:
        self._args, self._keeps_groups_together = args, keeps_groups_together
        self._batch: Batch = {}
        self._handed_out = 0
        self._uses = args.steps_per_generation * args.num_iterations

    @property
    def is_used_up(self) -> bool:
        return self._handed_out == 0

    def deal(self, batch: Batch) -> None:
        """As in TRL, chance decides which optimizer step a reply trains in. Within a step the order is free."""
        args = self._args
        rows_in_one_step = gcd(args.steps_per_generation, args.gradient_accumulation_steps)
        rows_in_one_step *= args.per_device_train_batch_size
        rows = torch.randperm(len(batch["advantages"])).view(-1, rows_in_one_step)
        # Sorted by length, a micro-batch has the least padding. Sorted by group, it has the fewest prompts.
        keys = rows if self._keeps_groups_together else batch["completion_mask"].sum(dim=1).cpu()[rows]
        order = rows.gather(1, keys.argsort(dim=1, stable=True)).flatten()
        self._batch = {name: column[order] if column.ndim else column for name, column in batch.items()}

    def take(self) -> Batch:
        size, multiple = self._args.per_device_train_batch_size, self._args.pad_to_multiple_of or 1
        start = self._handed_out % self._args.steps_per_generation * size
        self._handed_out = (self._handed_out + 1) % self._uses
        batch = {name: column[start : start + size] if column.ndim else column for name, column in self._batch.items()}
        longest = max(int(batch["completion_mask"].sum(dim=1).max()), 1)
        width = -(-longest // multiple) * multiple
        return {name: column[:, :width] if name in _ALONG_THE_COMPLETION else column for name, column in batch.items()}

    def save(self, checkpoint: Path) -> None:
        """Replies that are still to be trained on came from earlier weights, so a resume cannot draw them again."""
        if not self.is_used_up:
            columns = {name: column.cpu().contiguous() for name, column in self._batch.items()}
            save_file(columns, self._file(checkpoint), self._layout)

    def restart(self, checkpoint: Path | None, global_step: int, examples: int) -> None:
        """At the place that an unbroken run over so many `examples` has after `global_step`."""
        args, accumulation = self._args, self._args.gradient_accumulation_steps
        generations_per_epoch = examples // (args.generation_batch_size // args.num_generations)
        steps_into_epoch = global_step % ceil(generations_per_epoch * self._uses / accumulation)
        self._batch, self._handed_out = {}, 0 if args.ignore_data_skip else steps_into_epoch * accumulation % self._uses
        if checkpoint is None or self.is_used_up:
            return
        cannot = f"{checkpoint} was saved while its replies were still being reused"
        try:
            with safe_open(self._file(checkpoint), "pt") as file:
                layout = file.metadata()
                self._batch = {name: file.get_tensor(name).to(self._args.device) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"{cannot}, and does not hold them for this process. Resume from one that was saved between two "
                "generations, or start a new run with this one as model_name_or_path"
            ) from error
        if layout != self._layout:
            raise InputError(f"{cannot}, so it resumes only as it was written: {layout}, not {self._layout}")

    @property
    def _layout(self) -> dict[str, str]:
        names = ("world_size", "per_device_train_batch_size")
        return {"format_version": FORMAT_VERSION} | {name: str(getattr(self._args, name)) for name in names}

    def _file(self, checkpoint: Path) -> Path:
        return checkpoint / ROLLOUTS_FILE.format(process=self._args.process_index)
