"""Settings that the GRPO and SFT trainers share."""

import os
from dataclasses import dataclass, field
from typing import Any

import torch

from timehc_trl.errors import InputError


def new_default(config_class: Any, name: str, value: Any) -> Any:
    """A field of `config_class` with another default and the same help."""
    return field(default=value, metadata=config_class.__dataclass_fields__[name].metadata)


def launched_processes() -> int:
    """Known before the devices are set up, which is too late to derive a batch."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def require_whole(config: Any, *names: str, least: int = 1) -> None:
    """Refuse any of these fields that is set to something other than a whole number from `least` up."""
    for name in names:
        value = getattr(config, name)
        if value is not None and (type(value) is not int or value < least):
            raise InputError(f"{name} is {value!r}; it must be a whole number, at least {least}")


def require_one_of(config: Any, name: str, *allowed: str) -> None:
    """Take a keyword in any letter case, and refuse any other value."""
    value = getattr(config, name)
    if str(value).lower() not in allowed:
        raise InputError(f"{name} is {value!r}; it must be one of {', '.join(allowed)}")
    setattr(config, name, str(value).lower())


@dataclass
class RunConfig:
    """Listed before a TRL config among a class's bases."""

    system_prompt: str | None = field(
        default=None, metadata={"help": "Replaces the paradigm's system prompt. An empty string sends none."}
    )
    overwrite_output_dir: bool = field(
        default=False, metadata={"help": "Delete the model and checkpoints of a run that output_dir already holds."}
    )

    def __post_init__(self: Any) -> None:
        if not isinstance(self.system_prompt, str | None):
            raise InputError("system_prompt must be text; in YAML, put it in quotes")
        # As a flag it is text, in which "true" would name a folder.
        resume = self.resume_from_checkpoint
        self.resume_from_checkpoint = {"true": True, "false": None, "none": None}.get(str(resume).lower(), resume)
        on_cuda = torch.cuda.is_available() and not self.use_cpu
        # TRL asks for bf16 everywhere, and is refused on a CPU or an older GPU.
        if self.bf16 is None:
            self.bf16 = on_cuda and not self.fp16 and torch.cuda.is_bf16_supported(including_emulation=False)
        self.dataloader_pin_memory = self.dataloader_pin_memory and on_cuda
        super().__post_init__()  # type: ignore[misc]
        if self.world_size != launched_processes():
            raise InputError(
                f"{launched_processes()} processes were launched, but they form a group of {self.world_size}. "
                "Several processes without GPUs need use_cpu."
            )
