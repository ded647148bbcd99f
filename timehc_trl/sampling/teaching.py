"""What a model of ours was taught, as its folder records it or, while it is still in memory, as its trainer knows."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from timehc_trl.sampling.checkpoint import HubUnreachable, find_record, plain_model, trained_prompter
from timehc_trl.store.run_record import RunRecord
from timehc_trl.task.prompts import Prompter


@dataclass(frozen=True)
class Teaching:
    prompter: Prompter
    record: RunRecord | None = None


# A trainer's model still bears the name of the folder that it started from, whose record is another run's.
_IN_MEMORY: WeakKeyDictionary[Any, Teaching] = WeakKeyDictionary()


def stored_teaching(model_name_or_path: str, revision: str | None = None) -> Teaching | None:
    """None for a model that was not trained here."""
    if not (prompter := trained_prompter(model_name_or_path, revision)):
        return None
    try:
        return Teaching(prompter, find_record(model_name_or_path, revision))
    except HubUnreachable:  # The cache holds the prompt alone.
        return Teaching(prompter)


def note_teaching(model: Any, prompter: Prompter, record: RunRecord) -> None:
    """A trainer calls this, so that `trainer.model` is evaluated as its saved copy would be."""
    _IN_MEMORY[plain_model(model)] = Teaching(prompter, record)


def noted_teaching(model: Any) -> Teaching | None:
    return _IN_MEMORY.get(plain_model(model))
