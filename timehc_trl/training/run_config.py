"""Settings that the GRPO and SFT trainers share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
from transformers.trainer_utils import HubStrategy, SaveStrategy

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.sampling.precision import has_native_bf16
from timehc_trl.task.modes import Mode, find_modes
from timehc_trl.task.prompts import Prompter

# As a flag a plug-in is text, and the parser of flags reads these annotations.
if TYPE_CHECKING:
    ModesSetting = Sequence[str | Mode]
else:
    ModesSetting = list[str]

REFUSED_SETTINGS = {
    "auto_find_batch_size": "it would change the examples in a step; lower per_device_train_batch_size",
    "bf16_full_eval": "validation would round the weights that are being trained; use bf16",
    "fp16_full_eval": "validation would round the weights that are being trained; use fp16",
    "enable_jit_checkpoint": "SIGTERM saves a checkpoint already",
    "parallelism_config": "the trainers run under data parallelism alone: DDP, DeepSpeed ZeRO or FSDP",
}
"""Fields of `TrainingArguments` that neither trainer can honour, each with the reason."""


def resume_setting(given: Any) -> Any:
    """`resume_from_checkpoint` as True, None or a path. As a flag it is text, in which "true" would name a folder."""
    return {"true": True, "false": None, "none": None}.get(str(given).lower(), given)


def new_default(config_class: Any, name: str, value: Any) -> Any:
    """A field of `config_class` with another default and the same help."""
    return field(default=value, metadata=config_class.__dataclass_fields__[name].metadata)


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
    number_lines: bool | None = field(
        default=None,
        metadata={"help": "Number a story's lines in the prompt. By default as the model was taught, and else not."},
    )
    overwrite_output_dir: bool = field(
        default=False, metadata={"help": "Delete the model and checkpoints of a run that output_dir already holds."}
    )
    modes: ModesSetting | None = field(
        default=None,
        metadata={"help": "What hc and timehc choose among: intuitive, surface, deliberate, or yours as module:name."},
    )
    eval_strategy: str | None = field(
        default=None,
        metadata={"help": "no, steps or epoch. By default epoch if another setting asks for validation, and else no."},
    )
    validation_share: float = field(
        default=0.0,
        metadata={"help": "Of data without a validation split, hold out this share to validate on, in whole stories."},
    )
    max_validation_examples: int = field(default=500, metadata={"help": "The most that validation_share holds out."})
    train_on_test_sets: bool = field(
        default=False,
        metadata={"help": "Also train on rows of ToMBench, as the paper does, and of other sets meant for testing."},
    )

    @property
    def prompter(self: Any) -> Prompter:
        modes = find_modes(self.modes)
        switches = getattr(self, "chat_template_kwargs", None) or {}
        prompter = Prompter.named(self.paradigm, self.system_prompt, modes)
        return replace(prompter, chat_template_kwargs=switches, number_lines=bool(self.number_lines))

    @property
    def model_revision(self: Any) -> str | None:
        return (self.model_init_kwargs or {}).get("revision")

    @property
    def n_gpu(self) -> int:
        """With more, Trainer would wrap the model in DataParallel, which TRL refuses."""
        return min(super().n_gpu, 1)  # type: ignore[misc]

    def stored_plug_ins(self) -> dict[str, Any]:
        """The settings that may hold a user's objects, as data that opens without the user's code."""
        return {"modes": self.prompter.stored_modes or None}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self.stored_plug_ins()  # type: ignore[misc]

    def check_ranges(self: Any) -> None:
        """The table's ranges, where another setting does not change what a value means."""
        settings = {**vars(self), "training_seed": self.seed}
        if settings.get("use_vllm") and self.top_k == -1:
            del settings["top_k"]
        if self.max_steps != -1:
            del settings["num_train_epochs"]
        check_ranges(**settings)

    def __post_init__(self: Any) -> None:
        self.check_ranges()
        self.paradigm = self.prompter.paradigm.name
        if not isinstance(self.system_prompt, str | None):
            raise InputError("system_prompt must be text; in YAML, put it in quotes")
        for name, reason in REFUSED_SETTINGS.items():
            if getattr(self, name):
                raise InputError(f"{name} is not supported: {reason}")
        self._settle_files()
        self._settle_precision()
        self._settle_validation()
        # transformers wants a checkpoint at each validation to choose among. `KeepBest` saves one at each new best.
        keeps_best = self.load_best_model_at_end
        self.load_best_model_at_end: bool = False
        super().__post_init__()  # type: ignore[misc]
        self.load_best_model_at_end = keeps_best
        if self.accelerator_config.split_batches or self.accelerator_config.dispatch_batches:
            raise InputError("accelerator_config cannot split or dispatch batches: each process reads its own")
        if not self.dataloader_in_order:
            raise InputError("dataloader_in_order must stay true, or a resumed run would skip other examples")
        if not isinstance(self.prompter.chat_template_kwargs, dict):
            raise InputError("chat_template_kwargs must be a JSON object, such as '{\"enable_thinking\": false}'")
        if self.world_size != launched_processes():
            raise InputError(
                f"{launched_processes()} processes were launched, but they form a group of {self.world_size}. "
                "Several processes without GPUs need use_cpu."
            )

    def _settle_files(self: Any) -> None:
        # transformers expands `~` in it, and would take an empty name for the working folder.
        if self.output_dir is not None and not os.fspath(self.output_dir).strip():
            raise InputError("output_dir is empty")
        self.resume_from_checkpoint = resume_setting(self.resume_from_checkpoint)
        if HubStrategy(self.hub_strategy) in (HubStrategy.CHECKPOINT, HubStrategy.ALL_CHECKPOINTS):
            raise InputError("hub_strategy cannot send checkpoints: only the final model is pushed")
        self.hub_strategy = HubStrategy.END

    def _settle_precision(self: Any) -> None:
        on_cuda = torch.cuda.is_available() and not self.use_cpu
        # TRL asks for bf16 everywhere, and is refused on a CPU or an older GPU.
        if self.bf16 is None:
            self.bf16 = on_cuda and not self.fp16 and has_native_bf16("cuda")
        self.dataloader_pin_memory = self.dataloader_pin_memory and on_cuda

    def _settle_validation(self: Any) -> None:
        if not 0 <= self.validation_share < 1:
            raise InputError(f"validation_share is {self.validation_share}; it must be at least 0 and below 1")
        if self.max_validation_examples < 1:
            raise InputError(f"max_validation_examples is {self.max_validation_examples}; it must be at least 1")
        if self.eval_strategy is None:
            self.eval_strategy = "epoch" if self.validation_share or self.load_best_model_at_end else "no"
        if self.load_best_model_at_end:
            self.metric_for_best_model = self.metric_for_best_model or "loss"
            if self.save_strategy == "no" and self.eval_strategy != "no":
                self.save_strategy = SaveStrategy.BEST
