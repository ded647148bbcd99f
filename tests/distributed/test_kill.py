import multiprocessing
import os
import signal
from unittest.mock import patch

import pytest
from transformers import Trainer

from tests.training.test_checkpoints import same_weights, trainer_in

pytestmark = pytest.mark.slow

SETTINGS = {"max_steps": 6, "save_steps": 2, "save_total_limit": 1}


def train_until_killed(folder, model, method, step):
    original = getattr(Trainer, method)

    def fatal(trainer, *args, **kwargs):
        result = original(trainer, *args, **kwargs)
        if trainer.state.global_step == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    with patch.object(Trainer, method, fatal):
        trainer_in(folder, model, **SETTINGS).train(resume_from_checkpoint=True)


def test_a_run_killed_again_and_again_ends_with_the_unbroken_runs_weights(tiny_model, tmp_path):
    unbroken = trainer_in(tmp_path / "unbroken", tiny_model, **SETTINGS)
    unbroken.train()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["timehc_trl.training.grpo.trainer"])
    kills = [
        ("training_step", 1, []),
        ("training_step", 3, ["checkpoint-2"]),
        ("_save", 4, ["checkpoint-2", "checkpoint-4"]),  # The weights are written, and the optimizer is not.
        ("_save_checkpoint", 6, ["checkpoint-4", "checkpoint-6"]),  # Every file is there, but nothing says so.
    ]
    for method, step, left in kills:
        process = context.Process(target=train_until_killed, args=(tmp_path / "run", tiny_model, method, step))
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert sorted(path.name for path in (tmp_path / "run").glob("checkpoint-*")) == left
    resumed = trainer_in(tmp_path / "run", tiny_model, **SETTINGS)
    resumed.train(resume_from_checkpoint=True)
    assert same_weights(resumed.model, unbroken.model)
