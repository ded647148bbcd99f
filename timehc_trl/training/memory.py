"""A rough estimate of a run's memory per GPU, from the model's config alone."""

from copy import deepcopy
from typing import Any

import torch
from peft import get_peft_model
from transformers import AutoModelForCausalLM

from timehc_trl.sampling.checkpoint import Checkpoint

_GB = 1e9


def describe_memory(model: str, args: Any, peft_config: Any, row_tokens: int) -> str:
    config = Checkpoint.find(model, args.model_revision, args.trust_remote_code).load_config()
    with torch.device("meta"):
        skeleton = AutoModelForCausalLM.from_config(config, trust_remote_code=args.trust_remote_code)
        weights = trained = skeleton.num_parameters()
        if peft_config is not None:
            trained, weights = get_peft_model(skeleton, deepcopy(peft_config)).get_nb_trainable_parameters()
    counts = [args.world_size] if args.world_size > 1 else [1, 8]
    activations = _activation_bytes(config.get_text_config(), args, row_tokens)
    by_engine = [state_bytes(weights, trained, gpus, args) for gpus in counts]
    lines = [
        f"An estimate, not a measurement, in GB per GPU. Parameters: {weights:,}, of which {trained:,} trained.",
        f"{'GPUs':<22}" + "".join(f"{gpus:>8}" for gpus in counts),
        *(
            f"{engine:<22}" + "".join(f"{(each[engine] + activations) / _GB:>8.0f}" for each in by_engine)
            for engine in by_engine[0]
        ),
        f"Each includes {activations / _GB:.1f} GB of activations, for the longest row: {row_tokens:,} tokens.",
    ]
    if getattr(args, "use_vllm", False) and args.vllm_mode == "colocate":
        lines.append(f"vLLM takes {args.vllm_gpu_memory_utilization:.0%} of each card on top.")
    return "\n".join(lines)


def state_bytes(weights: int, trained: int, gpus: int, args: Any) -> dict[str, float]:
    """Weights, reference weights, gradients and Adam's state on one GPU, under each engine with bf16 compute."""
    has_reference = trained == weights and getattr(args, "beta", 0) > 0
    held = weights * (2 if has_reference else 1)
    loaded = 2 if str((args.model_init_kwargs or {}).get("dtype", "float32")).endswith("16") else 4
    # A trained parameter has an fp32 gradient and two moments. DeepSpeed adds an fp32 master to its bf16 weights.
    return {
        "no sharding": loaded * held + 12 * trained,
        "ZeRO-2": 2 * held + 16 * trained / gpus,
        "ZeRO-3": (2 * held + 16 * trained) / gpus,
        "ZeRO-3 with offload": (2 * held + 2 * trained) / gpus,
        "FSDP2": (loaded * held + 12 * trained) / gpus,
    }


def _activation_bytes(config: Any, args: Any, row_tokens: int) -> float:
    hidden, layers = config.hidden_size, config.num_hidden_layers
    one_layer = 2 * (10 * hidden + 3 * getattr(config, "intermediate_size", 4 * hidden))
    per_token = 2 * hidden * layers + 2 * one_layer if args.gradient_checkpointing else layers * one_layer
    # The fused head keeps an fp32 gradient for its weights.
    return args.per_device_train_batch_size * row_tokens * per_token + 4 * hidden * config.vocab_size
