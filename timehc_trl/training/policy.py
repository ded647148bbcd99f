"""The model to train: what can be known of it before its weights load, and loading it ready for training."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from accelerate.utils import is_peft_model
from peft import get_peft_model
from transformers import FineGrainedFP8Config, Mxfp4Config
from transformers.integrations.deepspeed import deepspeed_config, set_hf_deepspeed_config, unset_hf_deepspeed_config

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.sampling.checkpoint import (
    ADAPTER_CONFIG,
    Checkpoint,
    find_file,
    keep_quantized_layout,
    load_tokenizer,
    require_bitsandbytes,
)

_HALF_PRECISION = (torch.bfloat16, torch.float16)
# Weights in these serving formats take no gradient.
_DEQUANTIZERS = {"mxfp4": Mxfp4Config, "fp8": FineGrainedFP8Config}


def is_name(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def model_name(model: Any) -> str:
    """A Hub id or a folder, from that or from a loaded model."""
    return os.path.expanduser(model) if is_name(model) else model.config.name_or_path  # noqa: PTH111


def policy_checkpoint(model: Any, args: Any) -> Checkpoint:
    return Checkpoint.find(model_name(model), args.model_revision, args.trust_remote_code)


def policy_tokenizer(model: Any, args: Any) -> Any:
    if not model_name(model):
        raise InputError("the model was not loaded from a folder or the Hub, so pass its tokenizer as processing_class")
    source = policy_checkpoint(model, args).tokenizer if is_name(model) else (model_name(model), args.model_revision)
    return load_tokenizer(*source, trust_remote_code=args.trust_remote_code, padding_side="left")


def model_files(model: Any, args: Any) -> list[str]:
    """The model's folder and its config, which for an adapter is its base's."""
    return [model_name(model), *([str(policy_checkpoint(model, args).config_file)] if is_name(model) else [])]


def policy_quantization(model: Any, args: Any) -> dict[str, Any] | None:
    """The settings of bitsandbytes under which the frozen base is held, or None if it is not quantized by them."""
    if is_name(model):
        config = (args.model_init_kwargs or {}).get("quantization_config") or policy_checkpoint(
            model, args
        ).quantization
    else:
        config = getattr(model.config, "quantization_config", None)
    settings = config.to_dict() if config is not None and not isinstance(config, dict) else config
    return settings if settings and settings.get("quant_method") == "bitsandbytes" else None


def check_policy(model: Any, args: Any, peft_config: Any) -> None:
    """Refuse a model or an adapter that training would leave as it is."""
    is_adapter = _names_an_adapter(model, args) if is_name(model) else is_peft_model(model)
    if policy_quantization(model, args):
        if peft_config is None and not is_adapter:
            raise InputError("a model in 4 or 8 bits is frozen, so it needs an adapter to train: add use_peft")
        require_bitsandbytes()
    if peft_config is None:
        if not is_name(model) and not any(parameter.requires_grad for parameter in model.parameters()):
            hint = "; load it with PeftModel.from_pretrained(..., is_trainable=True)" if is_adapter else ""
            raise InputError(f"every weight of the model is frozen{hint}")
        return
    if is_adapter:
        raise InputError("the model is an adapter already; leave out use_peft, and training continues that adapter")
    if getattr(peft_config, "inference_mode", False):
        raise InputError("peft_config has inference_mode set, which freezes the adapter")
    if getattr(peft_config, "peft_type", None) == "LORA":
        check_ranges(lora_r=peft_config.r, lora_alpha=peft_config.lora_alpha, lora_dropout=peft_config.lora_dropout)


def policy_skeleton(model: str, args: Any, peft_config: Any) -> Any:
    """The model as it will be trained, with no weights in it."""
    with _without_zero3(args):
        skeleton = policy_checkpoint(model, args).skeleton(is_trainable=True)
    if peft_config is None:
        return skeleton
    try:
        with torch.device("meta"):
            return get_peft_model(skeleton, deepcopy(peft_config))
    except ValueError as error:
        raise InputError(f"the adapter does not fit {model}; see lora_target_modules: {error}") from error


def policy_dtype(model: Any, args: Any, peft_config: Any) -> str:
    """What the model's own weights will be held in: float32, unless `dtype` says otherwise or they are frozen."""
    asked = (args.model_init_kwargs or {}).get("dtype", "float32")
    # DeepSpeed keeps its own float32 copy of what it trains.
    stays = not is_name(model) and (peft_config is not None or is_peft_model(model) or args.deepspeed_plugin)
    if not is_name(model) and (stays or model.dtype not in _HALF_PRECISION or asked not in ("float32", torch.float32)):
        asked = model.dtype
    return str(asked).removeprefix("torch.")


def load_policy(model: Any, args: Any, peft_config: Any) -> Any:
    """The model that TRL is handed. One that is loaded already is widened in place, to train as it would by name."""
    if not is_name(model):
        keep_quantized_layout(model)
        widens = model.dtype in _HALF_PRECISION and policy_dtype(model, args, peft_config) == "float32"
        return model.float() if widens else model
    options = {"dtype": "float32", **args.model_init_kwargs}
    checkpoint = policy_checkpoint(model, args)
    stored_as = checkpoint.load_config().to_dict().get("quantization_config", {}).get("quant_method")
    if stored_as in _DEQUANTIZERS:
        options.setdefault("quantization_config", _DEQUANTIZERS[stored_as](dequantize=True))
    if policy_quantization(model, args):
        # Quantized weights are made on their device, and cannot be moved there afterwards.
        options["device_map"] = options["device_map"] or {"": args.device}
    return checkpoint.load_model(options, is_trainable=True, autocast_adapter_dtype=not _is_zero3(args))


def adapter_weights(model: Any) -> dict[str, torch.Tensor]:
    """For `widen_adapter`, before TRL has the model."""
    named = model.named_parameters() if is_peft_model(model) else ()
    return {name: parameter.data for name, parameter in named if parameter.requires_grad}


def widen_adapter(model: Any, args: Any, exact: Mapping[str, torch.Tensor]) -> None:
    """TRL casts a QLoRA adapter to bf16, and a user's may be in 16 bits too. Small updates would round away."""
    if not is_peft_model(model) or args.deepspeed_plugin is not None:
        return
    for name, parameter in model.named_parameters():
        if parameter.dtype in _HALF_PRECISION and (parameter.requires_grad or ".ref." in name):
            parameter.data = exact.get(name, parameter.data).to(parameter.device, torch.float32)


def precision_warning(model: Any, args: Any, has_master_weights: bool) -> str | None:
    """For a run that was told to hold its weights in 16 bits."""
    halves = {parameter.dtype for parameter in model.parameters() if parameter.requires_grad} & set(_HALF_PRECISION)
    if has_master_weights or not halves:
        return None
    return (
        f"The trained weights are {halves.pop()} with no fp32 master copy, so updates at learning rate "
        f"{args.learning_rate:g} may round away. Use dtype float32 with bf16 true."
    )


@contextmanager
def _without_zero3(args: Any) -> Iterator[None]:
    """Under ZeRO-3, transformers would give every new model real, sharded weights."""
    holders = (getattr(args, "hf_deepspeed_config", None), getattr(args.deepspeed_plugin, "dschf", None))
    active = next((holder for holder in holders if holder and holder.config is deepspeed_config()), None)
    if active:
        unset_hf_deepspeed_config()
    try:
        yield
    finally:
        if active:
            set_hf_deepspeed_config(active)


def _is_zero3(args: Any) -> bool:
    """ZeRO-3 cannot gather an fp32 adapter together with a bf16 base."""
    return args.deepspeed_plugin is not None and args.deepspeed_plugin.zero_stage == 3


def _names_an_adapter(model: Any, args: Any) -> bool:
    return bool(find_file(model_name(model), ADAPTER_CONFIG, args.model_revision))
