"""The model to train: its tokenizer and config before its weights, and adapters of earlier runs."""

import os
from typing import Any

import torch
from accelerate.utils import is_peft_model
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from timehc_trl.errors import InputError
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, find_file, read_config


def model_name(model: Any) -> str:
    """A Hub id or a folder, from that or from a loaded model."""
    return os.fspath(model) if isinstance(model, str | os.PathLike) else model.config.name_or_path


def load_tokenizer(model: Any, args: Any) -> Any:
    if not model_name(model):
        raise InputError("the model was not loaded from a folder or the Hub, so pass its tokenizer as processing_class")
    return _from_pretrained(AutoTokenizer, model_name(model), args, padding_side="left")


def load_config(model: str, args: Any) -> Any:
    """The architecture, which for an adapter is its base's."""
    return _from_pretrained(AutoConfig, _adapter_base(model, args) or model, args)


def check_adapters(model: Any, args: Any, peft_config: Any) -> None:
    if peft_config is not None and isinstance(model, str | os.PathLike) and _adapter_base(model_name(model), args):
        raise InputError(f"{model} is an adapter already; leave out use_peft, and training continues that adapter")


def model_for_trl(model: Any, args: Any) -> Any:
    """TRL loads a full model by name. An adapter, such as an SFT run's, is loaded here."""
    if not isinstance(model, str | os.PathLike):
        return model
    if not (base := _adapter_base(model_name(model), args)):
        return model_name(model)
    options = {"dtype": "float32", "trust_remote_code": args.trust_remote_code, **(args.model_init_kwargs or {})}
    revision = options.pop("revision", None)
    # ZeRO-3 cannot gather an fp32 adapter together with a bf16 base.
    sharded = args.deepspeed_plugin is not None and args.deepspeed_plugin.zero_stage == 3
    return PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(base, **options),
        model_name(model),
        is_trainable=True,
        autocast_adapter_dtype=not sharded,
        revision=revision,
    )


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


def _adapter_base(model: str, args: Any) -> str | None:
    file = find_file(model, ADAPTER_CONFIG, (args.model_init_kwargs or {}).get("revision"))
    return read_config(file)["base_model_name_or_path"] if file else None


def _from_pretrained(loader: Any, name: str, args: Any, **options: Any) -> Any:
    revision = (args.model_init_kwargs or {}).get("revision")
    try:
        return loader.from_pretrained(name, revision=revision, trust_remote_code=args.trust_remote_code, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {name}: {str(error).splitlines()[0]}") from error
