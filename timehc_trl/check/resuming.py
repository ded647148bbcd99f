"""A save and a resume, under the run's engine and precision, on its disk. The model is tiny, so this takes seconds."""

from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from peft import LoraConfig
from transformers import TrainerCallback

from timehc_trl.check.results import Result, judged
from timehc_trl.check.tiny_model import short_stories, varied_reward
from timehc_trl.replacing import replacing
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.trainer import TimeHCTrainer
from timehc_trl.training.runs.divergence import own_shard

NAME = "save and resume"
_INHERITED = ("bf16", "fp16", "use_cpu", "optim", "gradient_checkpointing", "deepspeed", "fsdp", "fsdp_config")
# A GPU adds gradients up in no fixed order, so two runs are not equal bit for bit.
_TOLERANCE = 0.02


def check_resuming(model: Path, folder: Path, args: Any, with_adapter: bool) -> Result:
    """The second step of an unbroken run, against that step after resuming from the first."""
    unbroken = _train(model, folder / "unbroken", args, with_adapter, None)
    resumed = _train(model, folder / "resumed", args, with_adapter, folder / "unbroken" / "checkpoint-1")
    squares = [(each - unbroken[2]).square().sum().item() for each in (resumed[2], unbroken[1])]
    apart, step = (sum(each) ** 0.5 for each in zip(*gather_object([squares]), strict=True))
    error = apart / step if step else float("inf")
    remedy = "Report this with --output_file. Until then, a resumed run is not the run that was stopped."
    detail = f"a resumed step is {error:.1e} of its size from the unbroken one (limit {_TOLERANCE:g})"
    return judged(NAME, error <= _TOLERANCE, detail, remedy, relative_error=error)


def _train(model: Path, folder: Path, args: Any, with_adapter: bool, resume: Path | None) -> dict[int, torch.Tensor]:
    """This process's part of the trained weights, after each step."""
    weights = {}

    class Keep(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **kwargs: Any) -> None:
            shards = [own_shard(each).flatten().float().cpu() for each in model.parameters() if each.requires_grad]
            weights[state.global_step] = torch.cat(shards)

    config = TimeHCConfig(
        output_dir=str(folder),
        system_prompt="",
        prompts_per_step=args.world_size,
        num_generations=4,
        max_completion_length=4,
        max_steps=2,
        save_steps=1,
        learning_rate=1e-2,
        adam_epsilon=1e-5,  # Or Adam would magnify the rounding in a gradient that is nearly zero.
        logging_strategy="no",
        disable_tqdm=True,
        model_init_kwargs={"dtype": args.model_init_kwargs.get("dtype", "float32")},
        **{name: getattr(args, name) for name in _INHERITED},
    )
    adapter = LoraConfig(target_modules="all-linear") if with_adapter else None
    examples = short_stories(2 * args.world_size)
    trainer = TimeHCTrainer(model, varied_reward, config, examples, peft_config=adapter, callbacks=[Keep()])
    if scaler := trainer.accelerator.scaler:
        # From its usual start, fp16's scaler skips the first steps.
        scaler.load_state_dict(scaler.state_dict() | {"scale": 16.0})
    with replacing(trainer, warn=lambda _: None):
        trainer.train(resume and str(resume))
    trainer.accelerator.free_memory()
    return weights
