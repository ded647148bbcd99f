"""Sampling with transformers' `generate`, in which we choose each token, so that every row has its own draws."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from accelerate.utils import is_peft_model
from transformers import GenerationConfig, TopKLogitsWarper, TopPLogitsWarper

from timehc_trl.sampling.chat_codec import ChatCodec, Prompt
from timehc_trl.sampling.checkpoint import Checkpoint, plain_model
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.precision import cpu_dtype
from timehc_trl.sampling.sampler import Completion, Request, SamplingSettings
from timehc_trl.sampling.shared_prompt.attention import rope_depends_on_length, why_unsupported
from timehc_trl.sampling.shared_prompt.decoding import generate, tokens_at
from timehc_trl.sampling.shared_prompt.transformers_adapter import is_stateful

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

    def __init__(
        self, model: Any, tokenizer: Any, batch_size: int = 16, mixed_precision: torch.dtype | None = None
    ) -> None:
        self._model = model
        self._codec = ChatCodec(tokenizer, model.config, model.generation_config.eos_token_id)
        self._batch_size, self._mixed_precision = batch_size, mixed_precision

    @property
    def context(self) -> int | None:
        """The most tokens that a prompt and its reply may have together."""
        return self._codec.context

    def prepare(self, requests: Sequence[Request], settings: SamplingSettings) -> None:
        self._codec.prepare(requests, settings)

    def sample(self, requests: Sequence[Request], settings: SamplingSettings) -> Iterator[tuple[int, list[Completion]]]:
        if not self._codec.window:
            self.prepare(requests, settings)
        prompts = self._codec.encode(requests, settings)
        finished: dict[int, dict[int, Completion]] = defaultdict(dict)
        for batch in self._batches(requests, prompts, settings):
            if rows := [row for row in batch if row.prompt.limit]:
                self._generate(rows, settings)
            for row in batch:
                done = finished[row.request]
                done[row.sample] = self._codec.decode(row.prompt, row.new_ids)
                if len(done) == requests[row.request].n:
                    yield row.request, [reply for _, reply in sorted(finished.pop(row.request).items())]

    def describe(self) -> dict[str, Any]:
        return {
            "transformers": transformers.__version__,
            "torch": str(torch.__version__),
            "dtype": str(self._model.dtype).removeprefix("torch."),
            "device": self._model.device.type,
        }

    def close(self) -> None:
        """The model belongs to the caller."""

    @property
    def _shares_prompts(self) -> bool:
        if is_peft_model(self._model) and self._model.active_peft_config.is_prompt_learning:
            return False
        return not why_unsupported(plain_model(self._model))

    def _batches(
        self, requests: Sequence[Request], prompts: list[Prompt], settings: SamplingSettings
    ) -> list[list[_Row]]:
        """The longest first, so that running out of memory happens at once or never."""
        rows = [
            _Row(index, sample, prompt, random.Random(settings.seed_for(request.id, request.prefix, sample)))
            for index, (request, prompt) in enumerate(zip(requests, prompts, strict=True))
            for sample in range(request.n)
        ]
        batches = self._by_story(rows) if self._shares_prompts else self._by_length(rows)
        return sorted(batches, key=lambda batch: -max(len(row.prompt.ids) for row in batch))

    def _by_story(self, rows: list[_Row]) -> list[list[_Row]]:
        """Prompts that mostly agree stay together, so that their story is read once."""
        stories: list[list[_Row]] = []
        for row in sorted(rows, key=lambda row: row.prompt.ids):  # type: ignore[arg-type, return-value]
            half = len(row.prompt.ids) // 2
            if not stories or row.prompt.ids[:half] != stories[-1][0].prompt.ids[:half]:
                stories.append([])
            stories[-1].append(row)
        rows = [row for story in sorted(stories, key=lambda story: -len(story[0].prompt.ids)) for row in story]
        return [rows[first : first + self._batch_size] for first in range(0, len(rows), self._batch_size)]

    def _by_length(self, rows: list[_Row]) -> list[list[_Row]]:
        # Padding would enter a recurrent state, or move the length at which the positions' encoding changes.
        unpadded = is_stateful(self._model) or rope_depends_on_length(self._model.config.get_text_config())
        shortest = 1 if unpadded else _SHORTEST_IN_BATCH
        batches: list[list[_Row]] = []
        for row in sorted(rows, key=lambda row: -len(row.prompt.ids)):
            has_room = batches and len(batches[-1]) < self._batch_size
            if not has_room or len(row.prompt.ids) < shortest * len(batches[-1][0].prompt.ids):
                batches.append([])
            batches[-1].append(row)
        return batches

    def _generate(self, rows: list[_Row], settings: SamplingSettings) -> None:
        end, live = min(self._codec.end_ids), dict(enumerate(rows))

        def choose(_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            """Leaves each row one token, which is `end` once the codec says that it is finished."""
            tokens = [end] * len(rows)
            for place, token in zip(list(live), _choose(logits[list(live)], live.values(), settings), strict=True):
                row = live[place]
                row.new_ids.append(token)
                if self._codec.is_finished(row.prompt, row.new_ids):
                    del live[place]
                else:
                    tokens[place] = token
            chosen = torch.full_like(logits, -torch.inf)
            chosen[list(range(len(rows))), tokens] = 0
            return chosen

        limit = max(row.prompt.limit for row in rows)
        config = GenerationConfig(max_new_tokens=limit, eos_token_id=end, pad_token_id=end)
        prompts = [row.prompt.ids for row in rows]
        shared, dtype = self._shares_prompts, self._mixed_precision
        generate(self._model, prompts, config, shared=shared, dtype=dtype, logits_processor=choose)


class CheckpointSampler(TransformersSampler):
    """Loads a checkpoint or an adapter, once its prompts are known to fit."""

    def __init__(self, model: ModelSettings) -> None:
        self._settings = model
        self._checkpoint = Checkpoint.find(model.model_name_or_path, model.model_revision, model.trust_remote_code)
        self._codec = ChatCodec.of(self._checkpoint)
        self._batch_size, self._mixed_precision = model.batch_size, None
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
        dtype = self._settings.dtype
        if dtype == "auto" and not torch.accelerator.is_available():
            dtype = cpu_dtype(self._checkpoint.load_config())
        return self._checkpoint.load_for_sampling(dtype)


def weights_fingerprint(model: Any) -> str:
    """Changes when a loaded model is trained. It reads about 64 values of each tensor."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        if not parameter.is_meta:
            values = parameter.detach().flatten()[:: parameter.numel() // 64 + 1]
            digest.update(values.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _choose(logits: torch.Tensor, rows: Iterable[_Row], settings: SamplingSettings) -> list[int]:
    """Each row draws from its own stream, so its reply does not depend on the rest of the batch."""
    if settings.temperature == 0:
        return logits.argmax(dim=-1).tolist()
    logits = logits / settings.temperature
    if settings.top_k:
        logits = TopKLogitsWarper(settings.top_k)(None, logits)
    if settings.top_p < 1:
        logits = TopPLogitsWarper(settings.top_p)(None, logits)
    return tokens_at(logits, torch.tensor([1 - row.draws.random() for row in rows], device=logits.device)).tolist()
