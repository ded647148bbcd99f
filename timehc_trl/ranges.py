"""The values that a setting may take, by its name. Every command and config checks its settings here."""

from collections.abc import Collection, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any

from timehc_trl.errors import InputError

# Each row: the type, the test, the words for it, and the settings that it holds for.
_RANGES = (
    (
        Integral,
        lambda n: n >= 0,
        "a whole number, at least 0",
        "top_k max_retries replies format_warmup_steps dataloader_num_workers dataset_num_proc gpus",
    ),
    (
        Integral,
        lambda n: n >= 1,
        "a whole number, at least 1",
        "prompts_per_step per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps"
        " max_prompt_length max_completion_length max_length max_new_tokens answer_tokens batch_size limit count"
        " tensor_parallel_size concurrency tries min_reasoning_words jobs lora_r num_iterations steps_per_generation"
        " generation_batch_size num_generations_eval ref_model_sync_steps vllm_tensor_parallel_size"
        " vllm_max_model_length hidden_size intermediate_size num_hidden_layers num_attention_heads",
    ),
    (Integral, lambda n: n >= 2, "a whole number, at least 2", "num_generations"),
    (Integral, lambda n: n >= 1 or n == -1, "a whole number, at least 1, or -1 to count in epochs", "max_steps"),
    (Integral, lambda n: 1 <= n <= 1024, "a whole number from 1 to 1024", "votes"),
    (Integral, lambda n: 0 <= n <= 1024, "a whole number from 0 to 1024", "waits"),
    (Integral, lambda n: 1 <= n < 2**16, "a port from 1 to 65535", "vllm_server_port vllm_group_port"),
    (Integral, lambda n: 0 <= n < 2**32, "a whole number from 0 to 4294967295", "training_seed data_seed"),
    (Real, lambda x: -inf < x < inf, "a finite number", "reward_weights entropy_coef"),
    (Real, lambda x: x > -inf, "a number", "max_grad_norm"),
    (
        Real,
        lambda x: 0 <= x < inf,
        "a number, at least 0",
        "temperature temporal_alpha temporal_mu learning_rate beta weight_decay warmup_steps logging_steps eval_steps"
        " save_steps neftune_noise_alpha token_price choice_weight",
    ),
    (Real, lambda x: x >= 0, "a number, at least 0", "epsilon epsilon_high vllm_importance_sampling_clip_min"),
    (Real, lambda x: x > 0, "a number above 0", "timeout vllm_server_timeout delta vllm_importance_sampling_clip_max"),
    (
        Real,
        lambda x: 0 < x < inf,
        "a number above 0",
        "num_train_epochs lora_alpha adam_epsilon repetition_penalty format_warmup_learning_rate sapo_temperature_neg"
        " sapo_temperature_pos gpu_memory host_memory disk_space muon_learning_rate",
    ),
    (
        Real,
        lambda x: 0 < x <= 1,
        "above 0 and at most 1",
        "top_p gpu_memory_utilization vllm_gpu_memory_utilization top_entropy_quantile",
    ),
    (Real, lambda x: 0 <= x <= 1, "from 0 to 1", "min_p ref_model_mixup_alpha"),
    (Real, lambda x: 0 <= x < 1, "at least 0 and below 1", "lora_dropout adam_beta1 adam_beta2 label_smoothing_factor"),
)
_LISTS = ("reward_weights",)


def check_ranges(**settings: Any) -> None:
    """A setting that is None, or that the table does not list, passes."""
    for kind, holds, words, names in _RANGES:
        for name in names.split():
            given = settings.get(name)
            for value in (given or ()) if name in _LISTS else [given]:
                if value is not None and (isinstance(value, bool) or not (isinstance(value, kind) and holds(value))):
                    raise InputError(f"{name.removeprefix('training_')} is {given!r}; it must be {words}")


def one_of(name: str, value: Any, allowed: Collection[str]) -> str:
    """A keyword, given in any letter case."""
    if str(value).lower() not in allowed:
        raise InputError(f"{name} is {value!r}; it must be one of {', '.join(allowed)}")
    return str(value).lower()


def check_keywords(config: Any, allowed: Mapping[str, str]) -> None:
    for name, keywords in allowed.items():
        object.__setattr__(config, name, one_of(name, getattr(config, name), keywords.split()))
