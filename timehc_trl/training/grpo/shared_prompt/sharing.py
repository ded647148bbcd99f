"""Whether a run can read each prompt once, and the three places in a step where it then does."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from math import gcd
from typing import Any

import torch
from accelerate.utils import is_peft_model
from trl.trainer.utils import pad

from timehc_trl.sampling.shared_prompt import attention
from timehc_trl.sampling.shared_prompt.decoding import GENERATION_KWARGS, Watcher, shared_decoding
from timehc_trl.training.grpo.shared_prompt.scoring import score_replies

Batch = dict[str, torch.Tensor]

ROW = "timehc_row"
"""The column of a batch that holds each row's place before TRL dealt the rows out."""
# A pass without gradients keeps one layer's activations, so it takes more rows and reads their system prompt once.
_BATCHES_WITHOUT_GRADIENTS = 2


class SharedPrompt:
    """Follows `args.share_prompt`. Every choice between paths rests on settings, so all ranks make the same one."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, args = trainer, trainer.args
        self._plain = cache(self._unwrapped)
        reason = args.share_prompt and self._why_not()
        if reason:
            trainer.warn(f"share_prompt is off, since {reason}. The update is the same, and takes longer.")
        self.is_on = args.share_prompt and not reason
        # These three normalise within a micro-batch, so regrouping or masking rows would change the update.
        per_micro_batch = args.loss_type == "bnpo" or args.top_entropy_quantile < 1 or trainer._entropy_bonus_enabled
        self.regroups = self.is_on and not per_micro_batch
        self.skips_idle_rows = self.regroups and args.beta == 0
        for model in (trainer.model, trainer.ref_model):
            if self.is_on and model is not None:
                # It stays switched, since gradient checkpointing runs the layers again long after the forward pass.
                self._plain(model).config._attn_implementation = attention.ATTENTION

    def decoding(self, watcher: Watcher | None) -> AbstractContextManager[None]:
        args = self._trainer.args
        plain_calls = not args.cache_implementation and set(args.generation_kwargs or {}) <= GENERATION_KWARGS
        if self.is_on and plain_calls and not args.use_transformers_continuous_batching:
            return shared_decoding(self._plain(self._trainer.model), watcher)
        return nullcontext()

    def score(
        self,
        model: Any,
        ids: torch.Tensor,
        mask: torch.Tensor,
        reply_width: int,
        *,
        size: int | None,
        with_entropy: bool,
    ) -> tuple[torch.Tensor, torch.Tensor | None, None]:
        size = (size or len(ids)) * (1 if torch.is_grad_enabled() else _BATCHES_WITHOUT_GRADIENTS)
        with self._trainer.accelerator.autocast():
            batches = zip(ids.split(size), mask.split(size), strict=True)
            scores = [score_replies(model, self._plain(model).base_model, *batch, reply_width) for batch in batches]
        log_probs, entropies = zip(*scores, strict=True)
        return torch.cat(log_probs), torch.cat(entropies) if with_entropy else None, None

    def regroup(self, dealt: list[Batch]) -> list[Batch]:
        """Put the groups that TRL dealt out at random back together, within each optimizer step only."""
        args, places = self._trainer.args, torch.stack([batch.pop(ROW) for batch in dealt])
        together = gcd(args.steps_per_generation, args.gradient_accumulation_steps)
        order = places.flatten().argsort()[places.view(-1, together * places.size(1)).sort().values.view_as(places)]
        whole = {name: pad([batch[name] for batch in dealt]).flatten(0, 1) for name in dealt[0] if dealt[0][name].ndim}
        return [dealt[0] | {name: column[rows] for name, column in whole.items()} for rows in order]

    def _why_not(self) -> str | None:
        trainer = self._trainer
        if is_peft_model(trainer.model) and trainer.model.active_peft_config.peft_type != "LORA":
            return "the adapter is not a LoRA"
        if trainer.use_vllm and trainer.vllm_generation.return_sampling_mask:
            return "vLLM's importance correction with top_k, top_p or min_p scores each row over its own candidates"
        return attention.why_unsupported(self._plain(trainer.model))

    def _unwrapped(self, model: Any) -> Any:
        """The transformers model inside an engine's and PEFT's wrappers, which accelerate is slow to find."""
        model = self._trainer.accelerator.unwrap_model(model, keep_torch_compile=False)
        return model.get_base_model() if is_peft_model(model) else model
