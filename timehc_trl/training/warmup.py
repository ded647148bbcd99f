"""A few SFT steps before GRPO, for a model that never writes the tags and so would get no gradient."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accelerate.utils import release_memory

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.task.example import Example
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.run_config import launched_engine
from timehc_trl.training.runs.folder import first_folder, holds_model
from timehc_trl.training.sft import TimeHCSFTConfig, TimeHCSFTTrainer
from timehc_trl.training.targets import named_modes

_INHERITED = (
    *("paradigm", "system_prompt", "modes", "chat_template_kwargs", "number_lines", "train_on_test_sets", "seed"),
    *("bf16", "fp16", "use_cpu", "gradient_checkpointing", "model_init_kwargs", "trust_remote_code", "disable_tqdm"),
)


@dataclass
class WarmupSettings:
    format_warmup_steps: int = field(
        default=0, metadata={"help": "SFT steps before GRPO that teach the tags, with answers drawn at random."}
    )
    format_warmup_learning_rate: float = field(default=5e-5, metadata={"help": "The warm-up's learning rate."})
    format_warmup_modes: list[str] | None = field(
        default=None, metadata={"help": "The modes that the warm-up teaches. By default all of the paradigm's."}
    )


def warmup_folder(args: TimeHCConfig) -> Path:
    return Path(args.output_dir) / "warmup"


def check_warmup(settings: WarmupSettings, args: TimeHCConfig) -> None:
    check_ranges(**vars(settings))
    named_modes(settings.format_warmup_modes or (), args.prompter.paradigm)
    if launched_engine(args) != "ddp":
        raise InputError(
            "format_warmup_steps cannot run under DeepSpeed or FSDP. Run `timehc train sft --format_only --paradigm "
            f"{args.paradigm} --max_steps {settings.format_warmup_steps}` first, and start from its folder"
        )


def warm_up_format(
    model: str, examples: Sequence[Example], args: TimeHCConfig, settings: WarmupSettings, **options: Any
) -> Path | None:
    """The folder of the warmed-up model, which is also GRPO's reference. None if SIGTERM came first."""
    folder = warmup_folder(args)
    # GRPO writes its record once the warm-up is whole. Until then, what lies here is a leftover.
    if args.resume_from_checkpoint and (folder.parent / RUN_FILE).is_file() and holds_model(folder):
        return folder
    folder = first_folder(args) / folder.name
    config = TimeHCSFTConfig(
        output_dir=str(folder),
        overwrite_output_dir=True,
        format_only=True,
        format_modes=settings.format_warmup_modes,
        max_steps=settings.format_warmup_steps,
        learning_rate=settings.format_warmup_learning_rate,
        per_device_train_batch_size=2,
        save_strategy="no",
        **{name: getattr(args, name) for name in _INHERITED},
    )
    trainer = TimeHCSFTTrainer(model, config, train_dataset=examples, **options)
    trainer.train()
    if trainer.terminated:
        return None
    trainer.save_model()
    del trainer
    release_memory()
    return folder
