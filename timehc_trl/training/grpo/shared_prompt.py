"""`share_prompt`: whether a run can read each prompt once, and the passes that then do. The update is the same."""

from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import is_peft_model

from timehc_trl.sampling.checkpoint import plain_model
from timehc_trl.sampling.shared_prompt.attention import enable_shared_prompts, why_unsupported
from timehc_trl.sampling.shared_prompt.scoring import score_rows
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.trl_adapter.grpo import Batch

# A pass without gradients keeps one layer's activations, so it takes more rows and reads their system prompt once.
_BATCHES_WITHOUT_GRADIENTS = 2


class SharedPrompt:
    """Every choice between paths rests on settings, so all processes make the same one."""

    def __init__(
        self, args: TimeHCConfig, accelerator: Accelerator, models: Sequence[Any], scores_candidates: bool
    ) -> None:
        """`models` are the policy and then any reference. `scores_candidates` is vLLM's `return_sampling_mask`."""
        self._accelerator, self._batch_size = accelerator, args.per_device_train_batch_size
        self.obstacle = self._obstacle(models[0], scores_candidates) if args.share_prompt else None
        self.is_on = args.share_prompt and not self.obstacle
        # These normalise within a micro-batch, so regrouping or masking rows would change the update.
        entropy_bonus = args.entropy_coef != 0 or args.use_adaptive_entropy
        per_micro_batch = args.loss_type == "bnpo" or args.top_entropy_quantile < 1 or entropy_bonus
        self.keeps_groups_together = self.is_on and not per_micro_batch
        self.skips_idle_rows = self.keeps_groups_together and args.beta == 0
        if self.is_on:
            for model in models:
                enable_shared_prompts(self._plain(model))

    def score(
        self, model: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, completion_length: int
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Log-probabilities and entropies of the last columns, zero where the mask is. A reference gives no entropy."""
        size = self._batch_size * (1 if torch.is_grad_enabled() else _BATCHES_WITHOUT_GRADIENTS)
        log_probs, entropies = [], []
        for ids, mask in zip(input_ids.split(size), attention_mask.split(size), strict=True):
            scored = mask.bool() & (torch.arange(mask.size(1), device=mask.device) >= mask.size(1) - completion_length)
            with self._accelerator.autocast():
                outputs, index = score_rows(model, ids, mask, scored)
            index = index[:, -completion_length:]
            log_probs.append(outputs.log_probs[0][index])
            if outputs.entropy is not None:
                entropies.append(outputs.entropy[0][index])
        return torch.cat(log_probs), torch.cat(entropies) if entropies else None

    def without_idle_rows(self, batch: Batch) -> Batch:
        """Without a KL term, a reply whose advantage is zero has no gradient, and is left out of the pass.

        Its tokens are masked and its row stays, so the loss is divided as before. Forced tokens have their own loss.
        """
        if not self.skips_idle_rows:
            return batch
        mask, has_gradient = batch["completion_mask"], batch["advantages"] != 0
        # TRL averages some figures over processes, so each needs a reply. It would wait for the others anyway.
        if self._accelerator.num_processes > 1 and not has_gradient.any():
            has_gradient[mask.sum(dim=1).argmin()] = True
        is_forced = batch.get("tool_mask", torch.ones_like(mask)) == 0
        return batch | {"completion_mask": mask * (has_gradient[:, None] | is_forced)}

    def _obstacle(self, policy: Any, scores_candidates: bool) -> str | None:
        if is_peft_model(policy) and policy.active_peft_config.peft_type != "LORA":
            return "the adapter is not a LoRA"
        if scores_candidates:
            return "vLLM's importance correction with top_k, top_p or min_p scores each row over its own candidates"
        return why_unsupported(self._plain(policy))

    def _plain(self, model: Any) -> Any:
        """The transformers model inside an engine's and PEFT's wrappers."""
        return plain_model(self._accelerator.unwrap_model(model, keep_torch_compile=False))
