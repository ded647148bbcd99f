"""Short seeded runs through the public names alone, so that any release can make them: `seeded_runs.py FOLDER ACTION`.

`record` trains each variant. `compare` trains it again, and also resumes the recorded run from its middle.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from peft import LoraConfig

from tests.tiny import save_tiny_model
from timehc_trl import Example, TimeHCConfig, TimeHCSFTConfig, TimeHCSFTTrainer, TimeHCTrainer

EXAMPLES = [
    Example(
        id=name,
        story=[f"{name} came.", "It is in the jar.", "It is in the box."],
        kind="situation" if name == "Flo" else "events",
        question="Where?",
        choices=["jar", "box"],
        answer="box",
        reasoning="It moved.",
    )
    for name in ("Ann", "Bo", "Cy", "Dee", "Ed", "Flo")
]
QUIET = {"disable_tqdm": True, "use_cpu": True, "gradient_checkpointing": False, "system_prompt": "Pick."}
GRPO = {
    **{name: {"paradigm": name} for name in ("system1", "system2", "hc")},
    **{
        f"{mode}-{twins}": {"temporal_mode": mode, "twins": twins}
        for mode in ("reward", "advantage")
        for twins in ("always", "when_needed")
    },
    "batch": {"scale_rewards": "batch", "twins": "when_needed"},
    "unscaled": {"scale_rewards": "none", "reward_weights": [0.5, 1.0, 2.0]},
    "per_reward": {"multi_objective_aggregation": "normalize_then_sum"},
    "unshared": {"share_prompt": False},
    "reused": {"num_iterations": 2, "per_device_train_batch_size": 4},
    "lora": {},
}
SFT = {
    "direct_sft": {},
    "long_thought_sft": {"paradigm": "long_thought_sft"},
    "format_only": {"paradigm": "hc", "format_only": True},
}


def make_start(folder):
    """A model that writes the tags most of the time and guesses, so that every reward varies."""
    settings = {"paradigm": "hc", "format_only": True, "max_steps": 110, "learning_rate": 6e-3, "save_strategy": "no"}
    args = TimeHCSFTConfig(str(folder / "start"), per_device_train_batch_size=6, **QUIET, **settings)
    copies = [replace(each, id=f"{each.id}{number}") for each in EXAMPLES for number in range(110)]
    trainer = TimeHCSFTTrainer(save_tiny_model(folder / "random"), args, train_dataset=copies)
    trainer.train()
    trainer.save_model()


def train(start, name, output, resume=None, **changes):
    usual = {"output_dir": str(output), "max_steps": 4, "save_steps": 2, "logging_steps": 1, "learning_rate": 1e-4}
    if name in SFT:
        trainer = TimeHCSFTTrainer(start, TimeHCSFTConfig(**QUIET, **usual, **SFT[name]), train_dataset=EXAMPLES)
    else:
        args = TimeHCConfig(prompts_per_step=2, max_completion_length=36, **QUIET, **usual, **GRPO[name] | changes)
        adapter = LoraConfig(target_modules="all-linear") if name == "lora" else None
        trainer = TimeHCTrainer(start, args=args, train_dataset=EXAMPLES, peft_config=adapter)
    trainer.train(resume_from_checkpoint=resume)
    trainer.save_model()


if __name__ == "__main__":
    folder, action = Path(sys.argv[1]), sys.argv[2]
    if action == "record":
        make_start(folder)
    else:
        # The first release paid for a draft inside reasoning that was cut off. That was a fault, and is not compared.
        patch("timehc_trl.task.replies._inside_reasoning", lambda tags: [False] * len(tags)).start()
    for name in GRPO | SFT:
        # The first release's `when_needed` is now called `deferred`. Today's draws other random numbers.
        renamed = action == "compare" and GRPO.get(name, {}).get("twins") == "when_needed"
        changes = {"twins": "deferred"} if renamed else {}
        train(str(folder / "start"), name, folder / action / name, **changes)
        if action == "compare":
            shutil.copytree(folder / "record" / name / "checkpoint-2", folder / "resumed" / name / "checkpoint-2")
            train(str(folder / "start"), name, folder / "resumed" / name, resume=True, **changes)
    if action == "compare":
        train(str(folder / "start"), "reward-when_needed", folder / "stopping")
        shutil.copytree(folder / "stopping/checkpoint-2", folder / "stopping_resumed/checkpoint-2")
        train(str(folder / "start"), "reward-when_needed", folder / "stopping_resumed", resume=True)
