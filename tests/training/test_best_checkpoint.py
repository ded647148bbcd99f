"""`load_best_model_at_end` gives the weights of the best validation, whole."""

import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from peft import LoraConfig
from transformers import TrainerCallback

from tests.tiny import save_tiny_model
from tests.training.commands import record_of, tales, weights_of
from timehc_trl import InputError, TimeHCSFTConfig, TimeHCSFTTrainer

pytestmark = pytest.mark.usefixtures("workspace")

BEST_STEP = 3


class PeakingTrainer(TimeHCSFTTrainer):
    """Its validation is best at `BEST_STEP`, whatever it has learnt."""

    def evaluate(self, *args, **kwargs):
        metrics = {"eval_loss": abs(self.state.global_step - BEST_STEP) + 0.5}
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics


class Terminate(TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_optimizer_step(self, args, state, control, **kwargs):
        if state.global_step + 1 == self.step:
            os.kill(os.getpid(), signal.SIGTERM)


def finished(folder, model="model", options=None, **settings):
    usual = {"max_steps": 5, "learning_rate": 1e-2, "lr_scheduler_type": "constant", "warmup_steps": 0}
    usual |= {"eval_strategy": "steps", "eval_steps": 1, "load_best_model_at_end": True, "save_total_limit": 1}
    usual |= {"metric_for_best_model": "loss"}
    args = TimeHCSFTConfig(folder, use_cpu=True, gradient_checkpointing=False, **usual | settings)
    trainer = PeakingTrainer(model, args, train_dataset=tales(6), eval_dataset=tales(1, "V"), **options or {})
    trainer.train()
    if not trainer.terminated:
        trainer.save_model()
    return trainer


@pytest.mark.parametrize(
    ("kind", "saving"),
    [
        ("experts", {"save_steps": 1}),
        ("adapter", {"save_steps": 2}),
        ("plain", {"save_steps": 2, "eval_steps": 3}),
        ("plain", {"save_strategy": "no"}),
    ],
)
def test_the_model_is_that_of_the_best_step(kind, saving):
    experts = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
    model = save_tiny_model("experts", "qwen3_moe", **experts) if kind == "experts" else "model"
    options = {"peft_config": LoraConfig(r=2)} if kind == "adapter" else {}
    finished("run", model, options, **saving)
    finished("stopped_there", model, options, max_steps=BEST_STEP, load_best_model_at_end=False)
    torch.testing.assert_close(weights_of("run"), weights_of("stopped_there"), rtol=0, atol=0)
    assert record_of()["step"] == BEST_STEP
    assert record_of()["best_checkpoint"] == {"step": BEST_STEP, "metric": "eval_loss", "value": 0.5}
    assert "best_checkpoint" not in record_of("stopped_there")


def checkpoint_steps(folder):
    return {int(path.name.partition("-")[2]) for path in Path(folder).glob("checkpoint-*")}


@pytest.mark.parametrize("save_strategy", ["steps", "best"])
@pytest.mark.parametrize("step", [BEST_STEP, BEST_STEP + 1])
def test_sigterm_costs_neither_the_best_checkpoint_nor_the_last(step, save_strategy):
    stopped = finished("run", options={"callbacks": [Terminate(step)]}, save_strategy=save_strategy)
    assert stopped.terminated
    assert stopped.best_checkpoint is None
    assert checkpoint_steps("run") == {BEST_STEP, step}
    finished("run", resume_from_checkpoint=True, save_strategy=save_strategy)
    finished("unbroken", save_strategy=save_strategy)
    torch.testing.assert_close(weights_of("run"), weights_of("unbroken"), rtol=0, atol=0)


@pytest.mark.parametrize(("step", "kept"), [(2, {2}), (BEST_STEP, {BEST_STEP}), (6, {BEST_STEP, 6})])
def test_sigterm_validates_an_epoch_only_if_it_is_whole(step, kept):
    epochs_of_three_steps = {"per_device_train_batch_size": 2, "eval_strategy": "epoch", "max_steps": 9}
    stopped = finished("run", options={"callbacks": [Terminate(step)]}, **epochs_of_three_steps)
    assert checkpoint_steps("run") == kept
    assert stopped.state.best_global_step == (BEST_STEP if BEST_STEP in kept else None)


@pytest.mark.parametrize("keeps_best", [True, False])
def test_a_finished_run_keeps_its_last_checkpoint_beside_the_best(keeps_best):
    finished("run", save_steps=1, load_best_model_at_end=keeps_best)
    assert checkpoint_steps("run") == {BEST_STEP, 5}


def test_the_validation_that_sigterm_skips_changes_no_dropout_mask():
    def train(folder, *callbacks):
        settings = {"max_steps": 3, "eval_strategy": "steps", "eval_steps": 1, "eval_accuracy": False}
        args = TimeHCSFTConfig(folder, use_cpu=True, learning_rate=1e-2, warmup_steps=0, **settings)
        options = {"peft_config": LoraConfig(r=2, lora_dropout=0.5), "callbacks": list(callbacks)}
        torch.manual_seed(0)
        trainer = TimeHCSFTTrainer("model", args, train_dataset=tales(6), eval_dataset=tales(1, "V"), **options)
        trainer.train(resume_from_checkpoint=True)

    train("unbroken")
    train("run", Terminate(1))
    train("run")
    torch.testing.assert_close(weights_of("run/checkpoint-3"), weights_of("unbroken/checkpoint-3"), rtol=0, atol=0)


def test_an_overwriting_run_and_a_moved_one_find_their_best():
    finished("run", max_steps=1)
    finished("run", overwrite_output_dir=True, save_total_limit=2)
    best = weights_of("run")
    Path("run").rename("moved")
    finished("moved", resume_from_checkpoint=True, save_total_limit=2)
    assert record_of("moved")["step"] == BEST_STEP
    torch.testing.assert_close(weights_of("moved"), best, rtol=0, atol=0)


def test_a_resume_into_another_folder_finds_the_best_beside_its_checkpoint():
    finished("run", max_steps=4)
    Path("run").rename("moved")
    finished("branch", resume_from_checkpoint="moved/checkpoint-4")
    torch.testing.assert_close(weights_of("branch"), weights_of("moved"), rtol=0, atol=0)


@pytest.mark.parametrize("was_saved", [True, False])
def test_a_resume_that_could_not_go_back_to_the_best_step_is_refused(was_saved):
    finished("run", max_steps=4, save_steps=2, save_total_limit=None, load_best_model_at_end=was_saved)
    if was_saved:
        shutil.rmtree(f"run/checkpoint-{BEST_STEP}")
    with pytest.raises(InputError, match=f"best at step {BEST_STEP}"):
        finished("run", resume_from_checkpoint=True)
    finished("run", resume_from_checkpoint=True, load_best_model_at_end=False)
    assert record_of()["step"] == 5
