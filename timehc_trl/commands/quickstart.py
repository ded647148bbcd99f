"""The default run: a small model, easy generated stories, and held-out accuracy before and after GRPO."""

import warnings
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.evaluation.comparisons import paired_difference
from timehc_trl.evaluation.run import evaluate_model
from timehc_trl.evaluation.run_folder import Evaluation
from timehc_trl.evaluation.shortcuts import best_shortcut
from timehc_trl.task.example import Example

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
TRAIN_SIZE, TEST_SIZE = 400, 120
OUTPUT_DIR = "outputs/quickstart"
NOTICE = """\
This is the quickstart: a small model on easy generated stories, in minutes on a CPU. It is not the paper's experiment,
which is:  timehc data prepare --output_dir data/paper
           accelerate launch --config_file accelerate_configs/zero3.yaml recipes/timehc_grpo.py --config paper/timehc"""


@dataclass(frozen=True)
class Quickstart:
    train: list[Example]
    test: list[Example]
    """Other stories, with names, objects and wordings that training never shows."""

    @classmethod
    def generate(cls, seed: int) -> "Quickstart":
        # The generator warns that a shortcut solves these stories, which the closing table shows.
        with warnings.catch_warnings(action="ignore"):
            return cls(
                train=list(generate_examples(TRAIN_SIZE, STORIES, seed=seed, split="train")),
                test=list(generate_examples(TEST_SIZE, STORIES, seed=seed, split="test")),
            )

    def score(self, trainer: Any) -> Evaluation:
        return evaluate_model(
            trainer.model,
            self.test,
            tokenizer=trainer.processing_class,
            paradigm=trainer.args.paradigm,
            system_prompt=trainer.args.system_prompt,
            modes=trainer.args.modes,
            chat_template_kwargs=trainer.args.chat_template_kwargs,
            max_new_tokens=trainer.args.max_completion_length,
            batch_size=25,
            progress=trainer.is_world_process_zero(),
        )

    def table(self, before: Evaluation, after: Evaluation) -> str:
        gain, rule = paired_difference(after.predictions, before.predictions), best_shortcut(self.test)
        lines = ["", f"Accuracy on {len(self.test)} held-out stories, with 95% intervals"]
        for name, evaluation in (("Before GRPO", before), ("After GRPO", after)):
            scores = evaluation.summary["overall"]
            (low, high), well_formed = scores["interval"], 1 - scores["modes"]["malformed"]
            lines.append(
                f"{name:<14}{scores['accuracy']:>7.1%}   {low:.1%} to {high:.1%}; {well_formed:.0%} well formed"
            )
        lines += [
            f"{'Paired gain':<14}{gain.difference:>+7.1%}   {gain.interval[0]:+.1%} to {gain.interval[1]:+.1%}",
            f"{'Chance':<14}{scores['chance']:>7.1%}",
            f"{'Best shortcut':<14}{rule.accuracy:>7.1%}   the rule {rule.rule!r}",
        ]
        return "\n".join(lines)


def free_output_dir(args: Any) -> str:
    """A second quickstart gets a folder of its own, unless it is told what to do with the first."""
    if args.output_dir != OUTPUT_DIR or args.resume_from_checkpoint or args.overwrite_output_dir:
        return args.output_dir
    names = (OUTPUT_DIR if number == 1 else f"{OUTPUT_DIR}-{number}" for number in count(1))
    return next(name for name in names if not Path(name).exists())
