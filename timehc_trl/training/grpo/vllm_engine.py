"""What TRL's settings cannot say about its vLLM engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from accelerate.utils import is_peft_model
from trl.trainer import grpo_trainer

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_view import without_dual_chunk_attention


def require_vllm(args: Any) -> None:
    """Not part of the plan, so that a dry run works on a machine without it."""
    if args.use_vllm and not find_spec("vllm"):
        raise InputError('use_vllm needs vLLM: install the extra with `pip install ".[vllm]"`, or set use_vllm false')


@contextmanager
def fitted_vllm(revision: str | None, rows_per_reply: int) -> Iterator[None]:
    """Around `GRPOTrainer.__init__`, which builds the engine and offers no hook for it."""
    original = grpo_trainer.VLLMGeneration

    def build(*, model: Any, max_num_seqs: int, **options: Any) -> Any:
        plain = model.get_base_model() if is_peft_model(model) else model
        name = plain.name_or_path
        # vLLM opens the model by this name. Only vLLM gets the view, so that what is saved keeps the whole config.
        if options["mode"] == "colocate":
            plain.name_or_path = without_dual_chunk_attention(name, revision)
        try:
            # TRL allows as many sequences as there are replies, which would queue the twins behind them.
            return original(model=model, max_num_seqs=max_num_seqs * rows_per_reply, **options)
        finally:
            plain.name_or_path = name

    grpo_trainer.VLLMGeneration = build
    try:
        yield
    finally:
        grpo_trainer.VLLMGeneration = original
