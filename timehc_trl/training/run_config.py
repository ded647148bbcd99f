"""Settings that the GRPO and SFT trainers share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.task.modes import Mode, find_modes
from timehc_trl.task.prompts import Prompter

# As a flag a plug-in is text, and the parser of flags reads these annotations.
if TYPE_CHECKING:
    ModesSetting = Sequence[str | Mode]
else:
    ModesSetting = list[str]


def new_default(config_class: Any, name: str, value: Any) -> Any:
    """A field of `config_class` with another default and the same help."""
    return field(default=value, metadata=config_class.__dataclass_fields__[name].metadata)


def check_training_ranges(settings: Mapping[str, Any]) -> None:
    """The table's ranges, where another setting does not change what a value means."""
    settings = {**settings, "training_seed": settings.get("seed")}
    if settings.get("use_vllm") and settings.get("top_k") == -1:
        del settings["top_k"]
    if settings.get("max_steps") != -1:
        settings.pop("num_train_epochs", None)
    check_ranges(**settings)


def launched_processes() -> int:
    """Known before the devices are set up, which is too late to derive a batch."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def launched_engine(args: Any) -> str:
    if plugin := args.deepspeed_plugin:
        offloads = plugin.get_value("zero_optimization.offload_optimizer.device", "none") != "none"
        return "zero2" if plugin.zero_stage < 3 else "zero3_offload" if offloads else "zero3"
    return "fsdp2" if args.fsdp or os.environ.get("ACCELERATE_USE_FSDP") == "true" else "ddp"


@dataclass
class RunConfig:
    """Listed before a TRL config among a class's bases."""

    system_prompt: str | None = field(
        default=None, metadata={"help": "Replaces the paradigm's system prompt. An empty string sends none."}
    )
    overwrite_output_dir: bool = field(
        default=False, metadata={"help": "Delete the model and checkpoints of a run that output_dir already holds."}
    )
    modes: ModesSetting | None = field(
        default=None,
        kw_only=True,
        metadata={"help": "What hc and timehc choose among: intuitive, surface, deliberate, or yours as module:name."},
    )

    @property
    def prompter(self: Any) -> Prompter:
        modes = find_modes(self.modes)
        switches = getattr(self, "chat_template_kwargs", None) or {}
        return replace(Prompter.named(self.paradigm, self.system_prompt, modes), chat_template_kwargs=switches)

    @property
    def model_revision(self: Any) -> str | None:
        return (self.model_init_kwargs or {}).get("revision")

    def stored_plug_ins(self) -> dict[str, Any]:
        """The settings that may hold a user's objects, as data that opens without the user's code."""
        return {"modes": self.prompter.stored_modes or None}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self.stored_plug_ins()  # type: ignore[misc]

    def check_ranges(self: Any) -> None:
        check_training_ranges(vars(self))

    def __post_init__(self: Any) -> None:
        self.check_ranges()
        self.paradigm = self.prompter.paradigm.name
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
        if not isinstance(self.prompter.chat_template_kwargs, dict):
            raise InputError("chat_template_kwargs must be a JSON object, such as '{\"enable_thinking\": false}'")
        # Trainer would wrap the model in DataParallel, which TRL refuses.
        self._n_gpu: int = min(self.n_gpu, 1)
        if self.world_size != launched_processes():
            raise InputError(
                f"{launched_processes()} processes were launched, but they form a group of {self.world_size}. "
                "Several processes without GPUs need use_cpu."
            )
