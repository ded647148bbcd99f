"""A resumed run ends on the weights of an unbroken one, or is refused."""

import shutil
from pathlib import Path

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from tests.training.scripting import config, story, varied_reward
from timehc_trl import InputError, TimeHCTrainer
from timehc_trl.training.config import refuse_removed_settings
from timehc_trl.training.grpo.batches import MicroBatches

EXAMPLES = [story(name) for name in ("Ann", "Bo", "Cy")]
REUSED = {"num_iterations": 3}


def train(model, folder, resume=None, **settings):
    usual = {"prompts_per_step": 1, "num_generations": 4, "per_device_train_batch_size": 2, "learning_rate": 1e-2}
    usual |= {"max_steps": 5, "save_strategy": "steps", "save_steps": 2, "shuffle_dataset": True}
    trainer = TimeHCTrainer(model, varied_reward, config(folder, **usual | settings), EXAMPLES)
    trainer.train(resume_from_checkpoint=resume)
    return parameters_to_vector(trainer.model.parameters())


def stopped_at(step, source, folder):
    return shutil.copytree(source / f"checkpoint-{step}", folder / f"checkpoint-{step}")


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        (REUSED, 2),
        ({"steps_per_generation": 6, "mode_choice": "trained", "modes": ["intuitive", "deliberate"]}, 4),
        # An epoch of three steps, whose last is short.
        ({"prompts_per_step": 2, "steps_per_generation": 2, "num_iterations": 5}, 4),
    ],
    ids=str,
)
def test_a_checkpoint_holds_the_replies_that_are_still_being_reused(tiny_model, tmp_path, settings, step):
    unbroken = train(tiny_model, tmp_path / "unbroken", **settings)
    stopped_at(step, tmp_path / "unbroken", tmp_path / "resumed")
    assert torch.equal(train(tiny_model, tmp_path / "resumed", True, **settings), unbroken)


def test_without_those_replies_or_in_other_micro_batches_a_resume_is_refused(tiny_model, tmp_path):
    train(tiny_model, tmp_path, max_steps=2, **REUSED)
    with pytest.raises(InputError, match="per_device_train_batch_size"):
        train(tiny_model, tmp_path, True, per_device_train_batch_size=4, **REUSED)
    (tmp_path / "checkpoint-2/timehc_rollouts_0.safetensors").unlink()
    with pytest.raises(InputError, match="still being reused"):
        train(tiny_model, tmp_path, True, **REUSED)


def test_stored_replies_are_handed_out_for_the_uses_that_they_have_left(tmp_path):
    args = config(tmp_path, prompts_per_step=1, num_generations=4, per_device_train_batch_size=2, **REUSED)
    micro_batches = MicroBatches(args, keeps_groups_together=True)
    micro_batches.restart(Path(__file__).parents[2] / "stored/rollouts_v1", global_step=2, examples=3)
    advantages = torch.cat([micro_batches.take()["advantages"] for _ in range(2)])
    assert micro_batches.is_used_up
    assert (advantages.mean().item(), advantages.std().item()) == pytest.approx((0, 1), abs=1e-3)


def test_a_run_whose_reference_has_moved_is_not_resumed(tiny_model, tmp_path):
    settings = {"sync_ref_model": True, "ref_model_sync_steps": 2}
    train(tiny_model, tmp_path, max_steps=2, **settings)
    assert not list(tmp_path.glob("*/timehc_rollouts*"))
    with pytest.raises(InputError, match="sync_ref_model has moved"):
        train(tiny_model, tmp_path, True, **settings)


@pytest.mark.parametrize("stored", [{"sampling_rounds": 4}, {"temporal_mode": "advantage"}], ids=str)
def test_a_run_that_used_a_removed_option_is_told_how_to_go_on(stored):
    usual = {"paradigm": "timehc", "sampling_rounds": 1, "temporal_mode": "reward", "twins": "when_needed"}
    refuse_removed_settings(usual)
    with pytest.raises(InputError, match=f"{next(iter(stored))}.*removed.*model_name_or_path"):
        refuse_removed_settings(usual | stored)
