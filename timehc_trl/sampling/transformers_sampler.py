"""Sampling with transformers.

The loop is ours since `generate` keeps computing finished rows, draws a whole batch from one random stream, and fills
unset values from the model's generation config.
"""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, TopKLogitsWarper, TopPLogitsWarper

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec, Prompt
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.sampling.lean_steps import has_plain_attention, roomy_cache, step_attention
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Completion, Request, Result, SamplingSettings

# Padding costs as much as text, so a batch ends where the prompts get this much shorter than its first.
_SHORTEST_IN_BATCH = 0.6


@dataclass
class _Row:
    """One reply being written."""

    request: int
    sample: int
    prompt: Prompt
    draws: random.Random
    new_ids: list[int] = field(default_factory=list)


class TransformersSampler:
    """Samples from a loaded model, on the device where it lies, and leaves it as it was."""

    can_continue = True

    def __init__(self, model: Any, tokenizer: Any, batch_size: int = 16) -> None:
        self._model = model
        self._codec = ChatCodec(tokenizer, model.config, model.generation_config.eos_token_id)
        self._batch_size = batch_size

    def prepare(self, requests: Sequence[Request], settings: SamplingSettings) -> None:
        self._codec.prepare(requests, settings)

    def sample(self, requests: Sequence[Request], settings: SamplingSettings) -> Iterator[tuple[int, Result]]:
        if not self._codec.window:
            self.prepare(requests, settings)
        prompts = self._codec.encode(requests, settings)
        finished: dict[int, dict[int, Completion]] = defaultdict(dict)
        was_training = self._model.training
        self._model.eval()
        try:
            for batch in self._batches(requests, prompts, settings):
                for row in self._generate(batch, settings):
                    done = finished[row.request]
                    done[row.sample] = self._codec.decode(row.prompt, row.new_ids)
                    if len(done) == requests[row.request].n:
                        yield row.request, [done[sample] for sample in range(len(finished.pop(row.request)))]
        finally:
            self._model.train(was_training)

    def describe(self) -> dict[str, Any]:
        return {
            "transformers": transformers.__version__,
            "torch": str(torch.__version__),
            "dtype": str(self._model.dtype).removeprefix("torch."),
            "device": self._model.device.type,
        }

    def close(self) -> None:
        """The model belongs to the caller."""

    def _batches(
        self, requests: Sequence[Request], prompts: list[Prompt], settings: SamplingSettings
    ) -> Iterator[list[_Row]]:
        """Longest first, so that running out of memory happens at once or never."""
        batch: list[_Row] = []
        for index in sorted(range(len(prompts)), key=lambda at: -len(prompts[at].ids)):
            request, prompt = requests[index], prompts[index]
            for sample in range(request.n):
                too_short = batch and len(prompt.ids) < _SHORTEST_IN_BATCH * len(batch[0].prompt.ids)
                if too_short or len(batch) == self._batch_size:
                    yield batch
                    batch = []
                draws = random.Random(settings.seed_for(request.id, request.prefix, sample))
                batch.append(_Row(index, sample, prompt, draws))
        if batch:
            yield batch

    @torch.no_grad()
    def _generate(self, batch: list[_Row], settings: SamplingSettings) -> Iterator[_Row]:
        yield from (row for row in batch if not row.prompt.limit)
        rows = [row for row in batch if row.prompt.limit]
        if not rows:
            return
        # The votes on one question read its prompt once.
        distinct = {row.request: row.prompt.ids for row in rows}
        plain = has_plain_attention(self._model)
        logits, cache, mask = self._read_prompts(list(distinct.values()), plain)
        keep = [list(distinct).index(row.request) for row in rows]
        logits = logits[keep]
        while True:
            for row, token in zip(rows, _choose(logits, rows, settings), strict=True):
                row.new_ids.append(token)
            ended = [self._codec.is_finished(row.prompt, row.new_ids) for row in rows]
            yield from (row for row, end in zip(rows, ended, strict=True) if end)
            keep = [at for at, end in zip(keep, ended, strict=True) if not end]
            rows = [row for row, end in zip(rows, ended, strict=True) if not end]
            if not rows:
                return
            if keep != list(range(len(mask))):
                cache.reorder_cache(torch.tensor(keep, device=mask.device))
                mask, keep = mask[keep], list(range(len(rows)))
            mask = torch.cat([mask, mask.new_ones(len(rows), 1)], dim=1)
            with step_attention(self._model) if plain else nullcontext():
                logits, cache = self._forward([row.new_ids[-1:] for row in rows], mask, cache)

    def _read_prompts(self, prompts: list[Sequence[int]], plain: bool) -> tuple[torch.Tensor, Any, torch.Tensor]:
        """The first logits, the cache and the mask. What all the prompts begin with is computed once."""
        device = self._model.device
        cache: Any = roomy_cache(self._model) if plain else None
        lists = [list(ids) for ids in prompts]
        # The padding then follows the shared part, where it would use up a sliding window or disturb a recurrent state.
        shared = _shared_length(lists) if len(lists) > 1 and plain else 0
        if shared:
            self._forward([lists[0][:shared]], torch.ones(1, shared, dtype=torch.long, device=device), cache)
            cache.reorder_cache(torch.zeros(len(lists), dtype=torch.long, device=device))
        width = max(map(len, lists))
        mask = [[1] * shared + [0] * (width - len(ids)) + [1] * (len(ids) - shared) for ids in lists]
        padded = [[0] * (width - len(ids)) + ids[shared:] for ids in lists]
        attended = torch.tensor(mask, device=device)
        return *self._forward(padded, attended, cache), attended

    def _forward(self, ids: list[list[int]], mask: torch.Tensor, cache: Any) -> tuple[torch.Tensor, Any]:
        output = self._model(
            input_ids=torch.tensor(ids, device=mask.device),
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0)[:, -len(ids[0]) :],
            past_key_values=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        return output.logits[:, -1].float(), output.past_key_values


class CheckpointSampler(TransformersSampler):
    """Loads a checkpoint or an adapter, once its prompts are known to fit."""

    def __init__(self, model: ModelSettings) -> None:
        self._settings = model
        self._checkpoint = Checkpoint.find(model.model_name_or_path, model.model_revision)
        self._codec = ChatCodec.of(self._checkpoint, model.trust_remote_code)
        self._batch_size = model.batch_size
        self._model = None

    def prepare(self, requests: Sequence[Request], settings: SamplingSettings) -> None:
        super().prepare(requests, settings)
        if self._model is None:
            self._model = self._load()

    def describe(self) -> dict[str, Any]:
        return {} if self._model is None else super().describe()

    def close(self) -> None:
        self._model = None
        self._codec.window = 0
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

    def _load(self) -> Any:
        on_cpu = not torch.accelerator.is_available()
        try:
            model = AutoModelForCausalLM.from_pretrained(
                self._checkpoint.weights,
                revision=self._checkpoint.revision,
                dtype="float32" if on_cpu and self._settings.dtype == "auto" else self._settings.dtype,
                device_map=None if on_cpu else "auto",
                trust_remote_code=self._settings.trust_remote_code,
            )
        except (OSError, SafetensorError) as error:
            raise InputError(f"cannot load {self._checkpoint.weights}: {error}") from error
        if not self._checkpoint.adapter:
            return model
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, str(self._checkpoint.adapter))
        # Merging is faster, but in 16 bits it would round a small update away.
        return model.merge_and_unload() if model.dtype == torch.float32 else model


def weights_fingerprint(model: Any) -> str:
    """Changes when a loaded model is trained. It reads about 64 values of each tensor."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        if not parameter.is_meta:
            values = parameter.detach().flatten()[:: parameter.numel() // 64 + 1]
            digest.update(values.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _shared_length(prompts: list[list[int]]) -> int:
    """How many tokens all the prompts begin with. Each keeps at least one of its own, to give its first logits."""
    most = min(map(len, prompts)) - 1
    return next((at for at in range(most) if len({ids[at] for ids in prompts}) > 1), most)


def _choose(logits: torch.Tensor, rows: list[_Row], settings: SamplingSettings) -> list[int]:
    """Each row draws from its own stream, so its reply does not depend on the rest of the batch."""
    if settings.temperature == 0:
        return logits.argmax(dim=-1).tolist()
    logits = logits / settings.temperature
    if settings.top_k:
        logits = TopKLogitsWarper(settings.top_k)(None, logits)
    if settings.top_p < 1:
        logits = TopPLogitsWarper(settings.top_p)(None, logits)
    cumulative = logits.softmax(dim=-1).cumsum(dim=-1)
    shares = torch.tensor([[1 - row.draws.random()] for row in rows], device=logits.device)
    return torch.searchsorted(cumulative, shares * cumulative[:, -1:]).squeeze(1).tolist()
