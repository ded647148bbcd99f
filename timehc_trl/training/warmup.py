"""A few SFT steps before GRPO, for a model that never writes the tags and so would get no gradient."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accelerate.utils import release_memory

from timehc_trl.task.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.run_folder import RUN_FILE, holds_model
from timehc_trl.training.sft import TimeHCSFTConfig, TimeHCSFTTrainer

_INHERITED = ("paradigm", "system_prompt", "seed", "bf16", "fp16", "use_cpu", "trust_remote_code", "disable_tqdm")


def warmup_folder(args: TimeHCConfig) -> Path:
    return Path(args.output_dir) / "warmup"


def check_warmup(steps: int, args: TimeHCConfig) -> None:
    if steps < 0:
        raise InputError(f"format_warmup_steps is {steps}; it must be at least 0")
    if args.deepspeed_plugin is not None or args.fsdp or os.environ.get("ACCELERATE_USE_FSDP") == "true":
        raise InputError(
            "format_warmup_steps cannot run under DeepSpeed or FSDP, which serve one trainer a process. Run "
            f"`timehc train sft --format_only --paradigm {args.paradigm} --max_steps {steps}` first, "
            "and start from its folder"
        )


def warm_up_format(
    model: str, examples: Sequence[Example], args: TimeHCConfig, steps: int, learning_rate: float, **options: Any
) -> Path | None:
    """The folder of the warmed-up model, which is also GRPO's reference. None if SIGTERM came first."""
    folder = warmup_folder(args)
    # GRPO writes its record once the warm-up is whole. Until then, what lies here is a leftover.
    if args.resume_from_checkpoint and (folder.parent / RUN_FILE).is_file() and holds_model(folder):
        return folder
    config = TimeHCSFTConfig(
        output_dir=str(folder),
        overwrite_output_dir=True,
        format_only=True,
        max_steps=steps,
        learning_rate=learning_rate,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        gradient_checkpointing=args.gradient_checkpointing,
        model_init_kwargs=args.model_init_kwargs,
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
