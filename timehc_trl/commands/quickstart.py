"""The default run: a small model, easy generated stories, and held-out accuracy before and after GRPO."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from timehc_trl.commands.train_ending import free_folder, show_ending
from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.evaluation.run import evaluate_model
from timehc_trl.evaluation.run_folder import Evaluation
from timehc_trl.task.example import Example
from timehc_trl.training.trl_adapter.trainer import DurableTrainer

DATASET = "quickstart"
"""The `dataset_name` that stands for these stories."""
# One object, put somewhere and moved twice: all there is to learn is that the last event counts.
STORIES = StorySettings(
    people=2,
    rooms=1,
    objects=1,
    containers=3,
    choices=3,
    min_events=3,
    max_events=3,
    max_depth=0,
    event_kinds=["moves"],
    order_pairs=0,
)
SIZES = {"train": 400, "test": 120}
OUTPUT_DIR = "outputs/quickstart"
NOTICE = """\
This is the quickstart: a small model on easy generated stories, in minutes on a CPU. It is not the paper's experiment,
which is:  timehc data prepare --output_dir data/paper
           accelerate launch --config_file accelerate_configs/zero3.yaml recipes/timehc_grpo.py --config paper/timehc"""


def is_asked_for(trainer: str, dataset_names: Sequence[str] | None) -> bool:
    return trainer == "grpo" and dataset_names == [DATASET]


def stories(split: Literal["train", "test"], seed: int) -> list[Example]:
    """The test's have names, objects and wordings that training never shows."""
    # The generator warns that a shortcut solves these stories, which the closing table shows.
    with warnings.catch_warnings(action="ignore"):
        return list(generate_examples(SIZES[split], STORIES, seed=seed, split=split))


def free_output_dir(args: Any) -> str:
    """A second quickstart gets a folder of its own, unless it is told what to do with the first."""
    if args.output_dir != OUTPUT_DIR or args.resume_from_checkpoint or args.overwrite_output_dir:
        return args.output_dir
    return str(free_folder(OUTPUT_DIR))


def score(trainer: DurableTrainer) -> Evaluation:
    return evaluate_model(
        trainer.model,
        stories("test", trainer.args.seed),
        tokenizer=trainer.processing_class,
        max_new_tokens=trainer.args.max_completion_length,
        batch_size=25,
        progress=trainer.is_world_process_zero(),
    )


def finish(trainer: DurableTrainer, before: Evaluation) -> None:
    after = score(trainer)
    if trainer.is_world_process_zero():
        show_ending(Path(trainer.args.output_dir), before, after)
