"""The values that a setting may take, by its name. Every command and config checks its settings here."""

from collections.abc import Collection, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any

from timehc_trl.errors import InputError

# Each row: the type, the test, the words for it, and the settings that it holds for.
_RANGES = (
    (Integral, lambda n: n >= 0, "a whole number, at least 0", "top_k max_retries replies format_warmup_steps"),
    (
        Integral,
        lambda n: n >= 1,
        "a whole number, at least 1",
        "prompts_per_step per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps"
        " max_prompt_length max_completion_length max_length max_new_tokens answer_tokens batch_size limit count"
        " tensor_parallel_size concurrency tries min_reasoning_words jobs sampling_rounds",
    ),
    (Integral, lambda n: n >= 2, "a whole number, at least 2", "num_generations"),
    (Integral, lambda n: 1 <= n <= 1024, "a whole number from 1 to 1024", "votes"),
    (Integral, lambda n: 0 <= n <= 1024, "a whole number from 0 to 1024", "waits"),
    (Real, lambda x: 0 <= x < inf, "a number, at least 0", "temperature temporal_alpha temporal_mu learning_rate beta"),
    (Real, lambda x: 0 <= x < inf, "a number, at least 0", "token_price choice_weight"),
    (Real, lambda x: x > 0, "a number above 0", "timeout"),
    (Real, lambda x: 0 < x <= 1, "above 0 and at most 1", "top_p gpu_memory_utilization"),
)


def check_ranges(**settings: Any) -> None:
    """A setting that is None, or that the table does not list, passes."""
    for kind, holds, words, names in _RANGES:
        for name in names.split():
            value = settings.get(name)
            if value is not None and (isinstance(value, bool) or not (isinstance(value, kind) and holds(value))):
                raise InputError(f"{name} is {value!r}; it must be {words}")


def one_of(name: str, value: Any, allowed: Collection[str]) -> str:
    """A keyword, given in any letter case."""
    if str(value).lower() not in allowed:
        raise InputError(f"{name} is {value!r}; it must be one of {', '.join(allowed)}")
    return str(value).lower()


def check_keywords(config: Any, allowed: Mapping[str, str]) -> None:
    for name, keywords in allowed.items():
        object.__setattr__(config, name, one_of(name, getattr(config, name), keywords.split()))
