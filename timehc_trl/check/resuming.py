"""A save and a resume, under the run's engine and precision, on its disk. The model is tiny, so this takes seconds."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from peft import LoraConfig
from transformers import Trainer, TrainerCallback

from timehc_trl.check.results import Result, judged
from timehc_trl.check.sizing import Settings
from timehc_trl.check.tiny_model import short_stories, varied_reward
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.trainer import TimeHCTrainer
from timehc_trl.training.runs.divergence import own_shard
from timehc_trl.training.sft import TimeHCSFTConfig, TimeHCSFTTrainer

NAME = "save and resume"
# The settings that decide what a checkpoint must hold.
_INHERITED = (
    *("bf16", "fp16", "use_cpu", "optim", "gradient_checkpointing", "deepspeed", "fsdp", "fsdp_config"),
    *("lr_scheduler_type", "lr_scheduler_kwargs", "save_only_model", "ignore_data_skip", "share_prompt"),
)
_INHERITED_BY_GRPO = ("num_iterations", "beta", "loss_type", "entropy_coef", "use_adaptive_entropy", "shuffle_dataset")
_INHERITED_BY_SFT = ("muon_learning_rate",)
# A GPU adds gradients up in no fixed order, so there two runs are not equal bit for bit.
_LIMIT_ON_A_CPU, _LIMIT_ON_A_GPU = 1e-6, 0.02
_TIMES_THE_NOISE = 3
_SAVED_STEP = 1


def check_resuming(model: Path, folder: Path, args: Settings, with_adapter: bool) -> Result:
    """The last weights of an unbroken run, against those of one that resumed after its first step."""
    trial = _Trial(model, args, with_adapter)
    saved, *_, unbroken = trial.train(folder / "unbroken")
    resumed = trial.train(folder / "resumed", folder / "unbroken" / f"checkpoint-{_SAVED_STEP}")[-1]
    moved = _distance(unbroken, saved) or math.nan
    error = _distance(resumed, unbroken) / moved
    limit = _LIMIT_ON_A_CPU if args.device.type == "cpu" else _LIMIT_ON_A_GPU
    if error > limit:  # What a second unbroken run differs by is no fault of the resume.
        limit = max(limit, _TIMES_THE_NOISE * _distance(trial.train(folder / "again")[-1], unbroken) / moved)
    detail = f"a resumed run ends {error:.1e} of its update away from an unbroken one (limit {limit:.2g})"
    if getattr(args, "use_vllm", False):
        detail += ", without vLLM"
    remedy = "Report this with --output_file. Until then, a resumed run is not the run that was stopped."
    return judged(NAME, error <= limit, detail, remedy, relative_error=None if math.isnan(error) else error)


@dataclass(frozen=True)
class _Trial:
    model: Path
    args: Settings
    with_adapter: bool

    def train(self, folder: Path, checkpoint: Path | None = None) -> list[torch.Tensor]:
        """This process's part of the trained weights, after each step."""
        keeper = _WeightKeeper()
        trainer = self._trainer(folder, keeper)
        if scaler := trainer.accelerator.scaler:
            # From its usual start, fp16's scaler skips the first steps.
            scaler.load_state_dict(scaler.state_dict() | {"scale": 16.0})
        with _without_warnings():
            trainer.train(checkpoint and str(checkpoint))
        trainer.accelerator.free_memory()
        return keeper.weights

    def _trainer(self, folder: Path, keeper: TrainerCallback) -> Trainer:
        args, loading = self.args, self.args.model_init_kwargs or {}
        settings: dict[str, Any] = self._inherited(_INHERITED) | {
            "output_dir": str(folder),
            "system_prompt": "",
            "save_steps": _SAVED_STEP,
            "learning_rate": 1e-2,
            "warmup_steps": 0,
            "adam_epsilon": 1e-5,  # Or Adam would magnify the rounding in a gradient that is nearly zero.
            "logging_strategy": "no",
            "disable_tqdm": True,
            "model_init_kwargs": {name: loading[name] for name in ("dtype", "quantization_config") if name in loading},
        }
        adapter = LoraConfig(target_modules="all-linear") if self.with_adapter else None
        options: dict[str, Any] = {"peft_config": adapter, "callbacks": [keeper]}
        if not isinstance(args, TimeHCConfig):
            sft_config = TimeHCSFTConfig(max_steps=2, **settings, **self._inherited(_INHERITED_BY_SFT))
            return TimeHCSFTTrainer(self.model, sft_config, train_dataset=short_stories(2 * args.world_size), **options)
        # Where replies serve several steps, the save falls among those, and the run goes on to the next replies.
        steps_per_generation = math.ceil(args.steps_per_generation / args.gradient_accumulation_steps)
        config = TimeHCConfig(
            prompts_per_step=args.world_size,
            num_generations=4,
            max_completion_length=4,
            steps_per_generation=steps_per_generation,
            max_steps=steps_per_generation * args.num_iterations + 1,
            **settings,
            **self._inherited(_INHERITED_BY_GRPO),
        )
        examples = short_stories(2 * steps_per_generation * args.world_size)
        return TimeHCTrainer(self.model, varied_reward, config, examples, **options)

    def _inherited(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: getattr(self.args, name) for name in names}


class _WeightKeeper(TrainerCallback):
    def __init__(self) -> None:
        self.weights: list[torch.Tensor] = []

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **kwargs: Any) -> None:
        trained = (parameter for parameter in model.parameters() if parameter.requires_grad)
        self.weights.append(torch.cat([own_shard(parameter).flatten().float().cpu() for parameter in trained]))


def _distance(first: torch.Tensor, second: torch.Tensor) -> float:
    """Over the parts of all processes."""
    return math.sqrt(sum(gather_object([(first - second).square().sum().item()])))


@contextmanager
def _without_warnings() -> Iterator[None]:
    """They would be about the tiny model, which is not the user's."""
    logger = logging.getLogger("timehc_trl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
