"""TimeHC-RL, its baselines and its evaluation, on TRL."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `timehc --help` and the data commands start without torch.
_MODULE_OF = {
    "Example": "task.example",
    "InputError": "task.errors",
    "accuracy_reward": "task.rewards",
    "format_reward": "task.rewards",
    "is_correct": "task.answers",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
