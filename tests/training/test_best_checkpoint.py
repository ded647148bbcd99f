"""`load_best_model_at_end` gives the weights of the best validation, whole."""

import os
import signal
from pathlib import Path

import pytest
import torch
from peft import LoraConfig
from transformers import TrainerCallback

from tests.tiny import save_tiny_model
from tests.training.commands import record_of, tales, weights_of
from timehc_trl import TimeHCSFTConfig, TimeHCSFTTrainer

pytestmark = pytest.mark.usefixtures("workspace")

BEST_STEP = 3


class PeakingTrainer(TimeHCSFTTrainer):
    """Its validation is best at `BEST_STEP`, whatever it has learnt."""

    def evaluate(self, *args, **kwargs):
        metrics = {"eval_loss": abs(self.state.global_step - BEST_STEP) + 0.5}
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics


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


@pytest.mark.parametrize("step", [BEST_STEP, BEST_STEP + 1])
def test_sigterm_costs_neither_the_best_checkpoint_nor_the_last(step):
    class Terminate(TrainerCallback):
        def on_optimizer_step(self, args, state, control, **kwargs):
            if state.global_step + 1 == step:
                os.kill(os.getpid(), signal.SIGTERM)

    assert finished("run", options={"callbacks": [Terminate()]}).terminated
    assert {path.name for path in Path("run").glob("checkpoint-*")} == {f"checkpoint-{BEST_STEP}", f"checkpoint-{step}"}
    finished("run", resume_from_checkpoint=True)
    finished("unbroken")
    torch.testing.assert_close(weights_of("run"), weights_of("unbroken"), rtol=0, atol=0)


def test_an_overwriting_run_and_a_moved_one_find_their_best():
    finished("run", max_steps=1)
    finished("run", overwrite_output_dir=True, save_total_limit=2)
    best = weights_of("run")
    Path("run").rename("moved")
    finished("moved", resume_from_checkpoint=True, save_total_limit=2)
    assert record_of("moved")["step"] == BEST_STEP
    torch.testing.assert_close(weights_of("moved"), best, rtol=0, atol=0)
