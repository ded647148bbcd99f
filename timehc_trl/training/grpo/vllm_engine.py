"""What TRL's settings cannot say about its vLLM engine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from accelerate.utils import is_peft_model
from trl.generation import vllm_generation
from trl.trainer import grpo_trainer

from timehc_trl.errors import InputError
from timehc_trl.replacing import replacing
from timehc_trl.sampling.model_view import without_dual_chunk_attention
from timehc_trl.sampling.shared_prompt.decoding import Watcher


def require_vllm(args: Any) -> None:
    """Not part of the plan, so that a dry run works on a machine without it."""
    if args.use_vllm and not find_spec("vllm"):
        raise InputError('use_vllm needs vLLM: install the extra with `pip install ".[vllm]"`, or set use_vllm false')


def fitted_vllm(args: Any, record: dict[str, Any], rows_per_reply: int) -> AbstractContextManager[None]:
    """Around `GRPOTrainer.__init__`, which builds the engine and offers no hook for it."""

    def build(*, model: Any, max_num_seqs: int, **options: Any) -> Any:
        plain = model.get_base_model() if is_peft_model(model) else model
        name = plain.name_or_path
        revision = model.active_peft_config.revision if is_peft_model(model) else args.model_revision
        # The dtype that the trainer computes in. Left alone, vLLM takes 16 bits whatever that is.
        dtype = torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else plain.dtype
        if options["mode"] == "colocate":
            record["settings"]["vllm_dtype"] = str(dtype).removeprefix("torch.")
            # vLLM opens the model by this name. Only vLLM gets the view, so that what is saved keeps the whole config.
            name = without_dual_chunk_attention(name, revision)
        engine = partial(vllm_generation.LLM, dtype=dtype, revision=revision, tokenizer_revision=revision)
        with replacing(plain, name_or_path=name), replacing(vllm_generation, LLM=engine):
            # TRL allows as many sequences as there are replies, which would queue the twins behind them.
            return FaithfulGeneration(dtype, model=model, max_num_seqs=max_num_seqs * rows_per_reply, **options)

    return replacing(grpo_trainer, VLLMGeneration=build)


def aborting(generation: Any, watcher: Watcher | None) -> AbstractContextManager[None]:
    """Around one `generate` of a colocated engine. The rows that `watcher` names are aborted, and come back empty."""
    # Processes that share an engine would have to abort in step.
    if watcher is None or generation.tensor_parallel_size > 1:
        return nullcontext()
    from vllm.outputs import CompletionOutput, RequestOutput, SamplingMask

    engine = generation.llm.llm_engine
    # Requests are numbered in the order of their prompts.
    step, first = engine.step, next(generation.llm.request_counter) + 1
    nothing = CompletionOutput(0, "", [], None, [], finish_reason="abort", sampling_mask=SamplingMask([]))

    def watched_step() -> list[Any]:
        outputs = step()
        ended = {int(each.request_id) - first: list(each.outputs[0].token_ids) for each in outputs if each.finished}
        if unwanted := ended and [str(first + row) for row in sorted(watcher(ended))]:
            engine.abort_request(unwanted)
            outputs += [RequestOutput(each, None, [], None, [nothing], finished=True) for each in unwanted]
        return outputs

    return replacing(engine, step=watched_step)


class FaithfulGeneration(vllm_generation.VLLMGeneration):
    """TRL hands vLLM an adapter merged into 16-bit weights, and rounding to the nearest drops a young one whole."""

    def __init__(self, dtype: torch.dtype, **options: Any) -> None:
        self.dtype = dtype
        super().__init__(**options)

    def _iter_named_params(self) -> Iterator[tuple[str, torch.Tensor]]:
        merge, merged = vllm_generation._merge_lora, []
        # The same draws on every process and at every step, and none from the run's own stream.
        draws = torch.Generator(self.accelerator.device).manual_seed(0)

        def merge_in_float32(layer: Any, weight: torch.Tensor) -> torch.Tensor:
            merged.append(layer)
            with torch.no_grad():
                return merge(layer, weight.to(self.dtype).float())

        with replacing(vllm_generation, _merge_lora=merge_in_float32):
            for name, weight in super()._iter_named_params():
                yield name, round_at_random(weight, self.dtype, draws) if merged else weight
                merged.clear()


def round_at_random(values: torch.Tensor, dtype: torch.dtype, draws: torch.Generator) -> torch.Tensor:
    """To one of each value's two neighbours in `dtype`, with the odds that keep its mean."""
    near = values.to(dtype)
    if dtype == values.dtype:
        return near
    error = values - near.float()
    far = near.nextafter(torch.where(error < 0, -torch.inf, torch.inf).to(dtype))
    chance = error / (far.float() - near.float())
    return torch.where(torch.rand(values.shape, generator=draws, device=values.device) < chance, far, near)
