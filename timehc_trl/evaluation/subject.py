"""The model under evaluation: a name, a loaded model or a sampler, with the prompt that it was trained on."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.sampling.backends import load_sampler
from timehc_trl.sampling.checkpoint import Checkpoint, HubUnreachable, trained_prompter
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Sampler
from timehc_trl.store.names import is_hub_id
from timehc_trl.task.modes import Mode
from timehc_trl.task.prompts import Prompter

logger = logging.getLogger(__name__)

DEFAULT_PARADIGM = "timehc"


@dataclass(frozen=True)
class Subject:
    identity: dict[str, Any]
    """The fields of `RunSettings` that say which model this is."""
    open_sampler: Callable[[], Sampler]
    """Called only if there is something left to generate."""
    owns_sampler: bool
    can_continue: bool
    source: tuple[str, str | None] | None = None
    """The name and revision under which to look for the prompt that it was trained with."""

    @classmethod
    def of(cls, model: Any, tokenizer: Any, options: Mapping[str, Any]) -> "Subject":
        if unknown := options.keys() - {each.name for each in fields(ModelSettings)[1:]}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if isinstance(model, str | os.PathLike):
            if tokenizer is not None:
                raise InputError("tokenizer goes with a loaded model; a checkpoint brings its own")
            return cls._named(ModelSettings(os.path.expanduser(model), **options).with_backend())  # noqa: PTH111
        is_sampler = hasattr(model, "can_continue")
        if unusable := options.keys() - (set() if is_sampler else {"batch_size"}):
            raise InputError(f"{min(unusable)} applies only to a model that is given by name")
        if is_sampler:
            identity = {"model_name_or_path": type(model).__name__, "backend": "custom"}
            return cls(identity, lambda: model, False, model.can_continue)
        return cls._loaded(model, tokenizer, ModelSettings("loaded", **options).batch_size)

    @classmethod
    def _named(cls, model: ModelSettings) -> "Subject":
        name, identity = model.model_name_or_path, model.identity()
        if model.backend == "openai":
            # A service's name for a model is not looked up on the Hub, but `vllm serve FOLDER` uses the folder's.
            source = (name, None) if os.path.isdir(name) else None  # noqa: PTH112
            return cls(identity, lambda: load_sampler(model), True, False, source)
        identity["model_fingerprint"] = Checkpoint.find(name, model.model_revision).fingerprint()
        return cls(identity, lambda: load_sampler(model), True, True, (name, model.model_revision))

    @classmethod
    def _loaded(cls, model: Any, tokenizer: Any, batch_size: int) -> "Subject":
        from timehc_trl.sampling.transformers_sampler import TransformersSampler, weights_fingerprint

        if not hasattr(model, "generation_config"):
            raise InputError(f"model must be a name, a loaded language model or a Sampler, not {type(model).__name__}")
        if tokenizer is None:
            raise InputError("a loaded model needs its tokenizer: pass tokenizer=")
        identity = {
            "model_name_or_path": model.name_or_path or type(model).__name__,
            "backend": "transformers",
            "dtype": str(model.dtype).removeprefix("torch."),
            "model_fingerprint": weights_fingerprint(model),
        }
        name = model.name_or_path
        # The folder that it came from may be gone.
        source = (name, None) if os.path.isdir(name) or is_hub_id(name) else None  # noqa: PTH112
        return cls(identity, lambda: TransformersSampler(model, tokenizer, batch_size), True, True, source)

    def prompter(self, paradigm: str | None, system_prompt: str | None, modes: Sequence[Mode]) -> Prompter:
        """What was asked for; failing that, what the checkpoint was trained with; failing that, the default."""
        try:
            own = trained_prompter(*self.source) if self.source else None
        except HubUnreachable as error:
            if paradigm is None:
                raise InputError(f"{error}. Try again, or say how to prompt it with --paradigm") from error
            logger.warning("Prompting as %s, since %s.", paradigm, error)
            own = None
        if own is None:
            return Prompter.named(paradigm or DEFAULT_PARADIGM, system_prompt, modes)
        if paradigm in (None, own.paradigm.name) and not modes:
            chosen = own if system_prompt is None else replace(own, system_prompt=system_prompt)
        else:
            chosen = Prompter.named(paradigm or own.paradigm.name, system_prompt, modes)
        if chosen.system_prompt != own.system_prompt:
            logger.warning("The model was trained with another prompt (%s) than it is given now.", own.paradigm.name)
        return replace(chosen, chat_template_kwargs=own.chat_template_kwargs)
