"""A `GRPOTrainer` that reads each prompt once."""

import logging
from math import gcd
from typing import Any

import torch
from accelerate.utils import is_peft_model
from trl import GRPOTrainer

from timehc_trl.training.grpo.shared_prompt import attention
from timehc_trl.training.grpo.shared_prompt.decoding import GENERATION_KWARGS, shared_decoding
from timehc_trl.training.grpo.shared_prompt.scoring import score_replies

logger = logging.getLogger(__name__)

_ROW = "timehc_row"
# A pass without gradients keeps one layer's activations, so it takes more rows and reads their system prompt once.
_BATCHES_WITHOUT_GRADIENTS = 2


class SharedPromptTrainer(GRPOTrainer):
    """Follows `args.share_prompt`. Every choice between paths rests on settings, so all ranks make the same one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.shares_prompt = self.args.share_prompt
        if self.shares_prompt and (reason := self._why_not_share()):
            self.shares_prompt = False
            if self.is_world_process_zero():
                logger.warning(f"share_prompt is off, since {reason}. The update is the same, and takes longer.")
        if self.shares_prompt:
            for model in (self.model, self.ref_model):
                if model is not None:
                    attention.install(self._plain(model))
        self._generated: dict[str, torch.Tensor] | None = None

    def _why_not_share(self) -> str | None:
        if is_peft_model(self.model) and self.model.active_peft_config.peft_type != "LORA":
            return "the adapter is not a LoRA"
        if self.use_vllm and self.vllm_generation.return_sampling_mask:
            return "vLLM's importance correction with top_k, top_p or min_p scores each row over its own candidates"
        if len(set(getattr(self._plain(self.model), "hf_device_map", {}).values())) > 1:
            return "the model's layers are spread over several GPUs (launch a process for each, or make one visible)"
        return attention.why_unsupported(self._plain(self.model))

    def _plain(self, model: Any) -> Any:
        """The transformers model inside an engine's and PEFT's wrappers."""
        model = self.accelerator.unwrap_model(model, keep_torch_compile=False)
        return model.get_base_model() if is_peft_model(model) else model

    def _generate_single_turn(self, *args: Any, **kwargs: Any) -> Any:
        settings = self.args
        plain_generate = not (settings.use_vllm or settings.use_transformers_continuous_batching)
        plain_calls = not settings.cache_implementation and set(settings.generation_kwargs or {}) <= GENERATION_KWARGS
        if not (self.shares_prompt and plain_generate and plain_calls):
            return super()._generate_single_turn(*args, **kwargs)
        with shared_decoding(self._plain(self.model), self.eos_token_ids):
            return super()._generate_single_turn(*args, **kwargs)

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        compute_entropy: bool = False,
        **kwargs: Any,
    ) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None]:
        if not self.shares_prompt:
            return super()._get_per_token_logps_and_entropies(
                model, input_ids, attention_mask, logits_to_keep, batch_size, compute_entropy, **kwargs
            )
        size, backbone = batch_size or len(input_ids), self._plain(model).base_model
        size *= 1 if torch.is_grad_enabled() else _BATCHES_WITHOUT_GRADIENTS
        with self.accelerator.autocast():
            batches = zip(input_ids.split(size), attention_mask.split(size), strict=True)
            scores = [score_replies(model, backbone, ids, mask, logits_to_keep) for ids, mask in batches]
        log_probs, entropies = zip(*scores, strict=True)
        return torch.cat(log_probs), torch.cat(entropies) if compute_entropy else None, None

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        batch = super()._generate_and_score_completions(inputs)
        # These three normalise within a micro-batch, so regrouping the rows would change the update.
        per_micro_batch = self.loss_type == "bnpo" or self.top_entropy_quantile < 1 or self._entropy_bonus_enabled
        if self.shares_prompt and self.model.training and not per_micro_batch:
            self._generated = batch
            return batch | {_ROW: torch.arange(len(inputs))}
        return batch

    def _prepare_inputs(self, generation_batch: Any) -> dict[str, torch.Tensor]:
        inputs = super()._prepare_inputs(generation_batch)
        if self._generated is None:
            return inputs
        # TRL has just dealt the rows out at random. Put groups back together, within each optimizer step only.
        dealt = torch.stack([batch[_ROW] for batch in self._buffered_inputs])
        together = gcd(self.args.steps_per_generation, self.args.gradient_accumulation_steps)
        regrouped = dealt.view(-1, together * dealt.size(1)).sort().values.view_as(dealt)
        self._buffered_inputs: list[dict[str, torch.Tensor]] = [
            {name: column[rows] if column.ndim else column for name, column in self._generated.items()}
            for rows in regrouped
        ]
        self._generated = None
        return self._buffered_inputs[self._step % self.args.steps_per_generation]
