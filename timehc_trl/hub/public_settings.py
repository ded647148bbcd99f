"""The settings that may be published. Whatever is not allowed here stays on the user's machine."""

import re
from collections.abc import Mapping
from typing import Any

from timehc_trl.data.identity import fingerprint

# Numbers and switches may always go, since they can be no path, address or key. Text goes only under these names.
_WORDS = frozenset(
    {
        *("paradigm", "twins", "loss_type", "scale_rewards", "importance_sampling_level", "mode_choice"),
        *("multi_objective_aggregation", "optim", "lr_scheduler_type", "train_sampling_strategy", "packing_strategy"),
        *("eval_strategy", "save_strategy", "metric_for_best_model", "vllm_mode", "vllm_importance_sampling_mode"),
        *("dtype", "attn_implementation", "peft_type", "task_type", "bias", "target_modules", "modules_to_save"),
        *("quant_method", "bnb_4bit_quant_type", "bnb_4bit_compute_dtype", "bnb_4bit_quant_storage"),
        *("llm_int8_skip_modules", "backend", "revision", "model_revision", "taught_modes", "format_modes"),
    }
)
_PLUG_INS = frozenset({"twin", "make_twin", "temporal_mode", "reward_funcs"})
_PROSE = frozenset({"system_prompt", "instruction"})
_GROUPS = frozenset(
    {"adapter", "quantization", "model_init_kwargs", "generation_kwargs", "lr_scheduler_kwargs", "teacher", "filters"}
)
_WORD = re.compile(r"[\w.-]+")
_PATH_OR_ADDRESS = re.compile(r"[/\\@]|\.[A-Za-z]\w{1,4}$")
_UNNAMED = "custom"


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    public: dict[str, Any] = {}
    for name, value in settings.items():
        if name in _GROUPS and isinstance(value, Mapping):
            public[name] = public_settings(value)
        elif name in _PLUG_INS and value is not None:
            public[name] = list(map(plug_in_name, value)) if isinstance(value, list) else plug_in_name(value)
        elif name in _PROSE or _is_public(name, value):
            public[name] = value
    return public


def _is_public(name: str, value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(_is_public(name, item) for item in value)
    if isinstance(value, str):
        return name in _WORDS and _WORD.fullmatch(value) is not None
    return isinstance(value, int | float)


def public_source(source: str) -> str:
    """A user's `source` column often says which file, page or sender a row came from. A hash keeps those apart."""
    return f"{_UNNAMED}-{fingerprint(source)[:8]}" if _PATH_OR_ADDRESS.search(source) else source


def plug_in_name(plug_in: Any) -> str:
    """Without the file or module that it came from. A reward model's path has no such name."""
    name = str(plug_in).rpartition(":")[2]
    return name if name.isidentifier() else _UNNAMED
