"""What TRL's settings cannot say about its vLLM engine."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Any

from accelerate.utils import is_peft_model
from trl.trainer import grpo_trainer

from timehc_trl.errors import InputError
from timehc_trl.replacing import replacing
from timehc_trl.sampling.model_view import without_dual_chunk_attention


def require_vllm(args: Any) -> None:
    """Not part of the plan, so that a dry run works on a machine without it."""
    if args.use_vllm and not find_spec("vllm"):
        raise InputError('use_vllm needs vLLM: install the extra with `pip install ".[vllm]"`, or set use_vllm false')


def fitted_vllm(revision: str | None, rows_per_reply: int) -> AbstractContextManager[None]:
    """Around `GRPOTrainer.__init__`, which builds the engine and offers no hook for it."""
    original = grpo_trainer.VLLMGeneration

    def build(*, model: Any, max_num_seqs: int, **options: Any) -> Any:
        plain = model.get_base_model() if is_peft_model(model) else model
        name = plain.name_or_path
        # vLLM opens the model by this name. Only vLLM gets the view, so that what is saved keeps the whole config.
        view = without_dual_chunk_attention(name, revision) if options["mode"] == "colocate" else name
        with replacing(plain, name_or_path=view):
            # TRL allows as many sequences as there are replies, which would queue the twins behind them.
            return original(model=model, max_num_seqs=max_num_seqs * rows_per_reply, **options)

    return replacing(grpo_trainer, VLLMGeneration=build)
