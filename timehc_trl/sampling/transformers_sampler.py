"""Sampling with transformers' `generate`, in which we choose each token, so that every row has its own draws."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from accelerate.utils import is_peft_model
from transformers import GenerationConfig, LogitsProcessorList, TopKLogitsWarper, TopPLogitsWarper

from timehc_trl.replacing import replacing
from timehc_trl.sampling.chat_codec import ChatCodec, Prompt
from timehc_trl.sampling.checkpoint import Checkpoint, generation_config
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Completion, Request, Result, SamplingSettings
from timehc_trl.sampling.shared_prompt.attention import ATTENTION, rope_depends_on_length, why_unsupported
from timehc_trl.sampling.shared_prompt.decoding import shared_decoding

# Padding costs as much as text, so a batch ends where the prompts get this much shorter than its first.
_SHORTEST_IN_BATCH = 0.6


@dataclass
class _Row:
    """One reply being written."""

    request: int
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
        finished: dict[int, list[Completion]] = defaultdict(list)
        for batch in self._batches(requests, prompts, settings):
            if rows := [row for row in batch if row.prompt.limit]:
                self._generate(rows, settings)
            for row in batch:
                done = finished[row.request]
                done.append(self._codec.decode(row.prompt, row.new_ids))
                if len(done) == requests[row.request].n:
                    yield row.request, finished.pop(row.request)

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
        # Padding would enter a recurrent state, or move the length at which the positions' encoding changes.
        unpadded = self._model._is_stateful or rope_depends_on_length(self._model.config.get_text_config())
        shortest = 1 if unpadded else _SHORTEST_IN_BATCH
        batch: list[_Row] = []
        for index in sorted(range(len(prompts)), key=lambda at: -len(prompts[at].ids)):
            request, prompt = requests[index], prompts[index]
            for sample in range(request.n):
                too_short = batch and len(prompt.ids) < shortest * len(batch[0].prompt.ids)
                if too_short or len(batch) == self._batch_size:
                    yield batch
                    batch = []
                draws = random.Random(settings.seed_for(request.id, request.prefix, sample))
                batch.append(_Row(index, prompt, draws))
        if batch:
            yield batch

    def _generate(self, rows: list[_Row], settings: SamplingSettings) -> None:
        end, width = min(self._codec.end_ids), len(rows[0].prompt.ids)

        def choose(_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            """Leaves each row one token, which is `end` once the codec says that it is finished."""
            chosen = torch.full_like(logits, -torch.inf)
            for at, (row, token) in enumerate(zip(rows, _choose(logits, rows, settings), strict=True)):
                if not (row.new_ids and self._codec.is_finished(row.prompt, row.new_ids)):
                    row.new_ids.append(token)
                chosen[at, end if self._codec.is_finished(row.prompt, row.new_ids) else token] = 0
            return chosen

        ids = torch.tensor([[-1] * (width - len(row.prompt.ids)) + list(row.prompt.ids) for row in rows])
        ids, limit = ids.to(self._model.device), max(row.prompt.limit for row in rows)
        config = GenerationConfig(max_new_tokens=limit, eos_token_id=end, pad_token_id=end, use_cache=True)
        plain = self._model.get_base_model() if is_peft_model(self._model) else self._model
        with ExitStack() as stack:
            stack.callback(self._model.train, self._model.training)
            stack.enter_context(generation_config(plain.eval(), config))
            if not why_unsupported(plain):
                stack.enter_context(replacing(plain.config, _attn_implementation_internal=ATTENTION))
                stack.enter_context(shared_decoding(plain))
            inputs = {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
            self._model.generate(**inputs, logits_processor=LogitsProcessorList([choose]))


class CheckpointSampler(TransformersSampler):
    """Loads a checkpoint or an adapter, once its prompts are known to fit."""

    def __init__(self, model: ModelSettings) -> None:
        self._settings = model
        self._checkpoint = Checkpoint.find(model.model_name_or_path, model.model_revision, model.trust_remote_code)
        self._codec = ChatCodec.of(self._checkpoint)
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
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        dtype = "float32" if device.type == "cpu" and self._settings.dtype == "auto" else self._settings.dtype
        # On Apple silicon, a device map crashes while it casts weights.
        spread = device.type not in ("cpu", "mps")
        model = self._checkpoint.load_model({"dtype": dtype, "device_map": "auto" if spread else None})
        model = model if spread else model.to(device)
        # Merging is faster, but in 16 bits it would round a small update away.
        return model.merge_and_unload() if self._checkpoint.adapter and model.dtype == torch.float32 else model


def weights_fingerprint(model: Any) -> str:
    """Changes when a loaded model is trained. It reads about 64 values of each tensor."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        if not parameter.is_meta:
            values = parameter.detach().flatten()[:: parameter.numel() // 64 + 1]
            digest.update(values.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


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
