"""The model to train: its tokenizer and config before its weights, and adapters of earlier runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from accelerate.utils import is_peft_model
from peft import get_peft_model
from safetensors import SafetensorError
from trl.trainer import grpo_trainer, sft_trainer
from trl.trainer.utils import create_model_from_path

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.replacing import replacing
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, Checkpoint, find_file, load_tokenizer, refuse_missing_weights


def model_name(model: Any) -> str:
    """A Hub id or a folder, from that or from a loaded model."""
    return os.fspath(model) if isinstance(model, str | os.PathLike) else model.config.name_or_path


def policy_tokenizer(model: Any, args: Any) -> Any:
    if not model_name(model):
        raise InputError("the model was not loaded from a folder or the Hub, so pass its tokenizer as processing_class")
    source = _checkpoint(model, args).tokenizer if _is_name(model) else (model_name(model), args.model_revision)
    return load_tokenizer(*source, trust_remote_code=args.trust_remote_code, padding_side="left")


def model_files(model: Any, args: Any) -> list[str]:
    """The model's folder and its config, which for an adapter is its base's."""
    return [model_name(model), *([str(_checkpoint(model, args).config_file)] if _is_name(model) else [])]


def check_policy(model: Any, args: Any, peft_config: Any) -> None:
    """Refuse a model or an adapter that training would leave as it is."""
    if peft_config is None:
        if not _is_name(model) and not any(each.requires_grad for each in model.parameters()):
            hint = "; load it with PeftModel.from_pretrained(..., is_trainable=True)" * is_peft_model(model)
            raise InputError(f"every weight of the model is frozen{hint}")
        return
    if _names_an_adapter(model, args):
        raise InputError(f"{model} is an adapter already; leave out use_peft, and training continues that adapter")
    if getattr(peft_config, "inference_mode", False):
        raise InputError("peft_config has inference_mode set, which freezes the adapter")
    if getattr(peft_config, "peft_type", None) == "LORA":
        check_ranges(lora_r=peft_config.r, lora_alpha=peft_config.lora_alpha, lora_dropout=peft_config.lora_dropout)


def policy_skeleton(model: str, args: Any, peft_config: Any) -> Any:
    """The model as it will be trained, with no weights in it."""
    checkpoint = _checkpoint(model, args)
    skeleton = checkpoint.skeleton(is_trainable=True)
    if peft_config is None:
        return skeleton
    try:
        with torch.device("meta"):
            return get_peft_model(skeleton, deepcopy(peft_config))
    except ValueError as error:
        raise InputError(f"the adapter does not fit {model}; see lora_target_modules: {error}") from error


@contextmanager
def strict_loading() -> Iterator[None]:
    """Around a TRL trainer's `__init__`, which loads the policy and the reference by name."""

    def load(name: str, **options: Any) -> Any:
        # TRL's default spreads a model over all visible GPUs, which FSDP2, vLLM and the shared prompt cannot follow.
        options = {"device_map": None, **options, "output_loading_info": True}
        try:
            model, found = create_model_from_path(name, **options)
        except (OSError, ValueError, ImportError, SafetensorError) as error:
            raise InputError(f"cannot load the model {name}: {str(error).splitlines()[0]}") from error
        refuse_missing_weights(name, found["missing_keys"])
        return model

    with replacing(grpo_trainer, create_model_from_path=load), replacing(sft_trainer, create_model_from_path=load):
        yield


def model_for_trl(model: Any, args: Any) -> Any:
    """TRL loads a full model by name. An adapter, such as an SFT run's, is loaded here."""
    if not _names_an_adapter(model, args):
        return os.fspath(model) if isinstance(model, os.PathLike) else model
    # ZeRO-3 cannot gather an fp32 adapter together with a bf16 base.
    sharded = args.deepspeed_plugin is not None and args.deepspeed_plugin.zero_stage == 3
    options = {"dtype": "float32", **(args.model_init_kwargs or {})}
    return _checkpoint(model, args).load_model(options, is_trainable=True, autocast_adapter_dtype=not sharded)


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


def _is_name(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def _checkpoint(model: Any, args: Any) -> Checkpoint:
    return Checkpoint.find(model_name(model), args.model_revision, args.trust_remote_code)


def _names_an_adapter(model: Any, args: Any) -> bool:
    return _is_name(model) and bool(find_file(os.fspath(model), ADAPTER_CONFIG, args.model_revision))
