"""The model that a run starts from: what it holds, and how it was trained if this package trained it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import is_peft_model

from timehc_trl.errors import InputError
from timehc_trl.sampling.checkpoint import Checkpoint, HubUnreachable
from timehc_trl.sampling.teaching import noted_teaching, stored_teaching
from timehc_trl.sampling.transformers_sampler import weights_fingerprint
from timehc_trl.store.names import hub_id, hub_ids
from timehc_trl.task.prompts import Prompter
from timehc_trl.training.policy import is_name, model_name, policy_checkpoint, policy_dtype


@dataclass(frozen=True)
class Origin:
    model: Any
    name: str
    record: dict[str, Any] = field(default_factory=dict)
    """Of the run that made it. Empty for a model of anyone else's."""
    prompter: Prompter | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: Any, args: Any) -> "Origin":
        name = model_name(model)
        try:
            teaching = None if is_name(model) else noted_teaching(model)
            # A loaded model's folder may be gone.
            if teaching is None and name and (is_name(model) or Path(name).is_dir() or hub_id(name)):
                teaching = stored_teaching(name, args.model_revision)
            return cls(model, name, dict(teaching.record or {}), teaching.prompter) if teaching else cls(model, name)
        except HubUnreachable as error:
            warning = f"If this package trained the model before, that run's modes and terms are not known: {error}."
            return cls(model, name, warnings=(warning,))

    def pass_on_prompt(self, args: Any) -> list[str]:
        """Give `args` what was special about the model's prompt, unless it says otherwise. Returns what to announce."""
        taught = self.prompter
        kept: dict[str, Any] = {}
        if taught is None:
            return []
        if taught.stored_modes and args.modes is None and len(args.prompter.paradigm.modes) > 1:
            args.modes = kept["modes"] = list(taught.paradigm.reply_modes)
        # A system prompt describes the formats, so it fits only a run that asks for the same ones.
        has_same_formats = args.prompter.paradigm.reply_modes == taught.paradigm.reply_modes
        if has_same_formats and args.system_prompt is None and taught.system_prompt != taught.paradigm.system_prompt:
            args.system_prompt = kept["system_prompt"] = taught.system_prompt
        if taught.chat_template_kwargs and args.chat_template_kwargs is None:
            args.chat_template_kwargs = kept["chat_template_kwargs"] = dict(taught.chat_template_kwargs)
        if taught.number_lines and args.number_lines is None:
            args.number_lines = kept["number_lines"] = True
        return [f"Keeping the {' and '.join(kept)} that the model was trained with."] if kept else []

    def describe_in(self, record: dict[str, Any], args: Any, peft_config: Any) -> None:
        """Add the model's content to a new run's record, for a resume and for whoever loads the adapter."""
        has_adapter = peft_config is not None or (not is_name(self.model) and is_peft_model(self.model))
        record["effective"]["dtype"] = policy_dtype(self.model, args, peft_config)
        if is_name(self.model):
            checkpoint: Checkpoint | None = policy_checkpoint(self.model, args)
            record["inputs"] = {"model": policy_checkpoint(self.model, args).fingerprint()}
        else:
            checkpoint = self._source_of_loaded(args) if has_adapter else None
            # Otherwise a resume takes every weight from its checkpoint, and what the object holds does not matter.
            matters = has_adapter or getattr(args, "beta", 0)
            record["inputs"] = {"loaded_model": weights_fingerprint(_without_adapters(self.model))} if matters else {}
        if checkpoint and (has_adapter or checkpoint.adapter):
            record["adapter_base"] = checkpoint.base_identity()
            record["hub_ids"] |= hub_ids(checkpoint.weights)

    def _source_of_loaded(self, args: Any) -> Checkpoint | None:
        if not (self.name and Path(self.name).is_dir()):
            return None  # Which commit of a repository it came from is not known.
        try:
            return policy_checkpoint(self.name, args)
        except InputError:
            return None


def _without_adapters(model: Any) -> torch.nn.Module:
    named = model.named_parameters()
    return torch.nn.ParameterList(weight for name, weight in named if not {"default", "ref"} & set(name.split(".")))
