"""TimeHC-RL, its baselines and its evaluation, on TRL."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `timehc --help` and the data commands start without torch.
_MODULE_OF = {
    "AnswerAccuracy": "evaluation.metric",
    "Example": "task.example",
    "InputError": "errors",
    "Prompter": "task.prompts",
    "Report": "evaluation.report",
    "StorySettings": "data.stories",
    "TimeHCConfig": "training.config",
    "TimeHCSFTConfig": "training.sft",
    "TimeHCSFTTrainer": "training.sft",
    "TimeHCTrainer": "training.grpo.trainer",
    "accuracy_reward": "task.rewards",
    "evaluate_model": "evaluation.run",
    "format_reward": "task.rewards",
    "generate_examples": "data.stories",
    "is_correct": "task.answers",
    "load_examples": "data.loading",
    "parse_reply": "task.replies",
    "push_dataset": "hub",
    "push_model": "hub",
    "rescore": "evaluation.rescoring",
    "shuffled_twin": "task.twins",
    "temporal_reward": "task.rewards",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
