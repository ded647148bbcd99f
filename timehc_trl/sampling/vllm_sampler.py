"""Sampling with vLLM, in process. Results stream out while the engine's queue stays full."""

import gc
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, get_args

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec, Prompt
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, Checkpoint
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.model_view import without_dual_chunk_attention
from timehc_trl.sampling.sampler import Request, Result, SamplingSettings
from timehc_trl.sampling.vllm_environment import prepare_vllm_environment
from timehc_trl.store.records import read_json

# Several times what the engine runs at once, yet the first rows reach the disk before the last prompt is queued.
_QUEUED_REQUESTS = 4096


class VllmSampler:
    can_continue = True

    def __init__(self, model: ModelSettings) -> None:
        self._settings = model
        self._checkpoint = Checkpoint.find(model.model_name_or_path, model.model_revision, model.trust_remote_code)
        self._codec = ChatCodec.of(self._checkpoint)
        self._lora_rank = _lora_rank(self._checkpoint, self._checkpoint.adapter) if self._checkpoint.adapter else None
        self._request_ids = count()
        self.llm: Any = None

    def prepare(self, requests: Sequence[Request], settings: SamplingSettings) -> None:
        self._codec.prepare(requests, settings)
        if self.llm and self.llm.model_config.max_model_len < self._codec.window:
            self._stop_engine()
        self.llm = self.llm or self._start_engine()

    def sample(self, requests: Sequence[Request], settings: SamplingSettings) -> Iterator[tuple[int, Result]]:
        if not self.llm:
            self.prepare(requests, settings)
        prompts = self._codec.encode(requests, settings)
        queued: dict[str, int] = {}
        try:
            for index, (request, prompt) in enumerate(zip(requests, prompts, strict=True)):
                if prompt.limit:
                    queued[self._enqueue(request, prompt, settings)] = index
                else:
                    yield index, [self._codec.decode(prompt, [])] * request.n
                while len(queued) >= _QUEUED_REQUESTS:
                    yield from self._step(queued, requests, prompts)
            while queued:
                yield from self._step(queued, requests, prompts)
        except GeneratorExit:
            if self.llm:
                self.llm.llm_engine.abort_request(list(queued))
            raise

    def describe(self) -> dict[str, Any]:
        if not self.llm:
            return {}
        from vllm import __version__

        config = self.llm.model_config
        dtype = str(config.dtype).removeprefix("torch.")
        return {"vllm": __version__, "dtype": dtype, "max_model_len": config.max_model_len}

    def close(self) -> None:
        if self.llm:
            self._stop_engine()

    def _start_engine(self) -> Any:
        prepare_vllm_environment()
        from vllm import LLM
        from vllm.config.lora import MaxLoRARanks
        from vllm.platforms import current_platform

        model, checkpoint, on_cpu = self._settings, self._checkpoint, current_platform.is_cpu()
        lora: dict[str, Any] = {}
        if self._lora_rank:
            ranks = [rank for rank in get_args(MaxLoRARanks) if rank >= self._lora_rank]
            if not ranks:
                raise InputError(f"vLLM takes no LoRA of rank {self._lora_rank}; use --backend transformers")
            lora = {"enable_lora": True, "max_lora_rank": min(ranks)}
        tokenizer, tokenizer_revision = checkpoint.tokenizer
        return LLM(
            without_dual_chunk_attention(checkpoint.weights, checkpoint.revision),
            revision=checkpoint.revision,
            tokenizer=tokenizer,
            tokenizer_revision=tokenizer_revision,
            trust_remote_code=model.trust_remote_code,
            dtype=engine_dtype(model.dtype, checkpoint, on_cpu),
            # Left alone, vLLM sizes its cache for the model's whole context, which may be a million tokens.
            max_model_len=self._codec.window,
            tensor_parallel_size=model.tensor_parallel_size,
            gpu_memory_utilization=model.gpu_memory_utilization,
            generation_config="vllm",
            enable_prefix_caching=True,
            enforce_eager=on_cpu,
            **lora,
        )

    def _stop_engine(self) -> None:
        self.llm.llm_engine.engine_core.shutdown()
        self.llm = None
        gc.collect()

    def _enqueue(self, request: Request, prompt: Prompt, settings: SamplingSettings) -> str:
        from vllm import SamplingParams
        from vllm.inputs import tokens_input
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind

        greedy = settings.temperature == 0
        parameters = SamplingParams(
            n=1 if greedy else request.n,
            max_tokens=prompt.limit,
            temperature=settings.temperature,
            top_p=settings.top_p,
            top_k=settings.top_k,
            seed=None if greedy else settings.seed_for(request.id, request.prefix),
            stop=list(prompt.stop),
            stop_token_ids=sorted(self._codec.end_ids),
            # The codec decodes. vLLM needs text only to find a stop string.
            detokenize=bool(prompt.stop),
            skip_special_tokens=False,
            spaces_between_special_tokens=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        adapter = self._checkpoint.adapter
        lora = LoRARequest("adapter", 1, str(adapter.resolve())) if adapter else None
        request_id = f"timehc-{next(self._request_ids)}"
        self.llm.llm_engine.add_request(request_id, tokens_input(list(prompt.ids)), parameters, lora_request=lora)
        return request_id

    def _step(
        self, queued: dict[str, int], requests: Sequence[Request], prompts: list[Prompt]
    ) -> Iterator[tuple[int, Result]]:
        for output in self.llm.llm_engine.step():
            if output.finished and (index := queued.pop(output.request_id, None)) is not None:
                samples = sorted(output.outputs, key=lambda sample: sample.index)
                if failed := {sample.finish_reason for sample in samples} - {"stop", "length"}:
                    raise RuntimeError(f"vLLM ended {requests[index].id!r} with {failed.pop()!r}")
                completions = [self._codec.decode(prompts[index], sample.token_ids) for sample in samples]
                yield index, completions * (requests[index].n // len(completions))


def engine_dtype(asked: str, checkpoint: Checkpoint, on_cpu: bool) -> str:
    """vLLM's own `auto` is the checkpoint's dtype, except that it rounds float32 to 16 bits."""
    in_float32 = on_cpu or str(checkpoint.load_config().dtype).endswith("float32")
    dtype = "float32" if asked == "auto" and in_float32 else asked
    if dtype == "float32" and checkpoint.adapter and not on_cpu:
        raise InputError(
            "on a GPU, vLLM runs an adapter only in 16 bits; use --dtype bfloat16 or --backend transformers"
        )
    return dtype


def _lora_rank(checkpoint: Checkpoint, adapter: Path) -> int:
    if checkpoint.quantization:
        raise InputError(f"{adapter} belongs on a quantised base; use --backend transformers, or run `timehc merge`")
    config = read_json(adapter / ADAPTER_CONFIG)
    beyond_vllm = [
        name for name in ("use_dora", "modules_to_save", "rank_pattern", "alpha_pattern") if config.get(name)
    ]
    if config.get("peft_type") != "LORA" or beyond_vllm:
        what = ", ".join(beyond_vllm) or config.get("peft_type")
        raise InputError(f"vLLM runs only plain LoRA adapters, and {adapter} uses {what}; use --backend transformers")
    # vLLM passes over weights for layers that it does not find.
    if checkpoint.adapts_text_model_alone():
        raise InputError(f"{adapter} names the layers of the text model alone, unlike vLLM; use --backend transformers")
    checkpoint.skeleton()
    return config["r"]
