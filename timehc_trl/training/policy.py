"""The model to train: its tokenizer and config before its weights, and adapters of earlier runs."""

import os
from typing import Any

import torch
from accelerate.utils import is_peft_model

from timehc_trl.errors import InputError
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, Checkpoint, find_file, load_tokenizer


def model_name(model: Any) -> str:
    """A Hub id or a folder, from that or from a loaded model."""
    return os.fspath(model) if isinstance(model, str | os.PathLike) else model.config.name_or_path


def policy_tokenizer(model: Any, args: Any) -> Any:
    if not model_name(model):
        raise InputError("the model was not loaded from a folder or the Hub, so pass its tokenizer as processing_class")
    trust = args.trust_remote_code
    return load_tokenizer(model_name(model), args.model_revision, trust_remote_code=trust, padding_side="left")


def check_adapters(model: Any, args: Any, peft_config: Any) -> None:
    if peft_config is not None and _names_an_adapter(model, args):
        raise InputError(f"{model} is an adapter already; leave out use_peft, and training continues that adapter")


def model_for_trl(model: Any, args: Any) -> Any:
    """TRL loads a full model by name. An adapter, such as an SFT run's, is loaded here."""
    if not _names_an_adapter(model, args):
        return os.fspath(model) if isinstance(model, os.PathLike) else model
    checkpoint = Checkpoint.find(model_name(model), args.model_revision, args.trust_remote_code)
    # ZeRO-3 cannot gather an fp32 adapter together with a bf16 base.
    sharded = args.deepspeed_plugin is not None and args.deepspeed_plugin.zero_stage == 3
    options = {"dtype": "float32", **(args.model_init_kwargs or {})}
    return checkpoint.load_model(options, is_trainable=True, autocast_adapter_dtype=not sharded)


def precision_warning(trainer: Any) -> str | None:
    """DeepSpeed keeps fp32 master weights, and so does FSDP under mixed precision. Otherwise the model must."""
    model, args = trainer.model, trainer.args
    if trainer.is_deepspeed_enabled or (trainer.is_fsdp_enabled and (args.bf16 or args.fp16)):
        return None
    halves = {each.dtype for each in model.parameters() if each.requires_grad} & {torch.bfloat16, torch.float16}
    if not halves:
        return None
    return (
        f"The trained {'adapter' if is_peft_model(model) else 'weights'} are {halves.pop()} with no fp32 master copy, "
        f"so updates at learning rate {args.learning_rate:g} may round away. Use dtype float32 with bf16 true."
    )


def _names_an_adapter(model: Any, args: Any) -> bool:
    return isinstance(model, str | os.PathLike) and bool(
        find_file(os.fspath(model), ADAPTER_CONFIG, args.model_revision)
    )
