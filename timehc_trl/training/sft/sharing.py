"""A pass that reads once what a batch's rows share, and computes logits only where there is a label."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import is_peft_model
from peft import PeftModel
from transformers import PreTrainedModel

from timehc_trl.sampling.checkpoint import plain_model
from timehc_trl.sampling.shared_prompt.attention import why_unsupported
from timehc_trl.sampling.shared_prompt.scoring import NO_LABEL, score_rows
from timehc_trl.training.sft.config import TimeHCSFTConfig


def why_rows_stay_apart(
    model: PreTrainedModel | PeftModel, args: TimeHCSFTConfig, accelerator: Accelerator
) -> str | None:
    """The reason that a shared pass would not give TRL's own update, if there is one."""
    parallelism = accelerator.parallelism_config
    if parallelism and (parallelism.cp_enabled or parallelism.sp_enabled):
        return "the rows are split over processes"
    if is_peft_model(model) and model.active_peft_config.peft_type != "LORA":
        return "the adapter is not a LoRA"
    if args.neftune_noise_alpha:
        return "NEFTune's noise depends on the width of the batch"
    if args.torch_compile:
        return "torch_compile would compile anew for each batch"
    return why_unsupported(plain_model(model))


@dataclass(frozen=True)
class SharedPass:
    """Stands for the model in TRL's `compute_loss`, which only sums the fused head's outputs."""

    model: Callable[..., Any]

    def __call__(self, *, fused_lm_head: bool = False, **inputs: torch.Tensor) -> Any:
        if not fused_lm_head:  # Label smoothing and `compute_metrics` want the logits of every row.
            return self.model(**inputs)
        scored = inputs["labels"] != NO_LABEL
        return score_rows(self.model, inputs["input_ids"], inputs["attention_mask"], scored, merge_equal=False)[0]
