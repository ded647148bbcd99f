import json
import os
import resource
import signal

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, TrainerCallback

from tests.hub.conftest import hub  # noqa: F401
from tests.training.scripting import config, story, varied_reward
from timehc_trl import InputError, TimeHCTrainer
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.store.run_samples import SAMPLES_FILE
from timehc_trl.training.runs.checkpoint_files import INCOMPLETE_FILE
from timehc_trl.training.runs.log import METRICS_FILE

EXAMPLES = [story(name) for name in ("Ann", "Bo", "Cy")]


def trainer_in(folder, model, examples=EXAMPLES, callbacks=None, **settings):
    usual = {"prompts_per_step": 1, "num_generations": 2, "max_completion_length": 3, "learning_rate": 1e-3}
    saving = {"save_strategy": "steps", "save_steps": 1, "max_steps": 2, "shuffle_dataset": True}
    return TimeHCTrainer(
        model, varied_reward, config(folder, **usual | saving | settings), examples, callbacks=callbacks
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def same_weights(first, second):
    return all(torch.equal(*pair) for pair in zip(first.parameters(), second.parameters(), strict=True))


class After(TrainerCallback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_optimizer_step(self, args, state, control, **kwargs):
        if state.global_step + 1 == self.step:
            self.action()


@pytest.fixture(scope="module")
def finished(tiny_model, tmp_path_factory):
    """Six steps: two epochs."""
    folder = tmp_path_factory.mktemp("finished")
    trainer = trainer_in(folder, tiny_model, max_steps=6, save_steps=6, hub_token="hf_secret")
    trainer.train()
    trainer.save_model()
    return folder, trainer


def test_the_model_loads_in_plain_transformers_beside_its_record(finished):
    folder, trainer = finished
    reloaded = AutoModelForCausalLM.from_pretrained(folder)
    assert same_weights(reloaded, trainer.model)
    assert reloaded.config._attn_implementation == "sdpa"
    record = json.loads((folder / RUN_FILE).read_bytes())
    assert (record["settings"]["learning_rate"], record["data"]["rows"]) == (1e-3, 3)
    assert record["versions"]["torch"].startswith(torch.__version__[:4])
    assert not any(b"hf_secret" in data for data in contents(folder).values())


@pytest.mark.parametrize("step", [2, 3, 4])
def test_sigterm_saves_and_the_resumed_run_equals_an_unbroken_one(tiny_model, tmp_path, finished, step):
    before = signal.getsignal(signal.SIGTERM)
    terminate = After(step, lambda: os.kill(os.getpid(), signal.SIGTERM))
    first = trainer_in(tmp_path, tiny_model, callbacks=[terminate], max_steps=6, save_steps=6)
    first.train()
    assert first.terminated
    assert [path.name for path in tmp_path.glob("checkpoint-*")] == [f"checkpoint-{step}"]
    assert signal.getsignal(signal.SIGTERM) == before
    second = trainer_in(tmp_path, tiny_model, max_steps=6, save_steps=6)
    second.train(resume_from_checkpoint=True)
    assert same_weights(second.model, finished[1].model)


def test_resuming_a_finished_run_takes_no_step(tiny_model, tmp_path):
    first, second = trainer_in(tmp_path, tiny_model), trainer_in(tmp_path, tiny_model)
    first.train(resume_from_checkpoint=True)
    second.train(resume_from_checkpoint=True)
    assert second.state.global_step == 2
    assert same_weights(first.model, second.model)


@pytest.mark.parametrize(
    ("changes", "resume", "cause"),
    [
        ({}, None, "already holds a run"),
        ({"temporal_mu": 1.0, "seed": 1}, True, "(?s)seed: was 42, now 1.*temporal_mu: was 0.9, now 1.0"),
        ({"examples": EXAMPLES[::-1]}, True, "data: was '3 rows with hash"),
        ({"prompts_per_step": 2}, True, "prompts_per_step: was 1, now 2"),
        ({"overwrite_output_dir": True}, True, "contradict"),
        ({}, "nowhere", "not a complete checkpoint"),
    ],
)
def test_a_run_is_neither_overwritten_nor_continued_as_another(tiny_model, finished, changes, resume, cause):
    before = contents(finished[0])
    with pytest.raises(InputError, match=cause):
        trainer_in(finished[0], tiny_model, **changes).train(resume)
    assert contents(finished[0]) == before


def test_a_run_never_deletes_the_model_that_it_starts_from(finished):
    with pytest.raises(InputError, match="would delete the model"):
        trainer_in(finished[0], finished[0] / "checkpoint-6", overwrite_output_dir=True).train()


def test_files_that_no_run_wrote_are_never_overwritten(tiny_model, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match=r"holds README\.md"):
        trainer_in(tmp_path, tiny_model, overwrite_output_dir=True).train()


def test_overwriting_leaves_no_old_checkpoint_and_keeps_other_files(tiny_model, tmp_path):
    trainer_in(tmp_path, tiny_model).train()
    (tmp_path / "notes.txt").write_text("mine")
    trainer_in(tmp_path, tiny_model, max_steps=1, overwrite_output_dir=True).train()
    assert {path.name for path in tmp_path.glob("[!.]*")} - {SAMPLES_FILE} == {
        "checkpoint-1",
        "notes.txt",
        RUN_FILE,
        METRICS_FILE,
    }


@pytest.mark.parametrize("share", [0.5, 1.5], ids=["in the weights", "in the optimizer"])
def test_a_failed_write_is_explained_and_costs_no_earlier_checkpoint(tiny_model, tmp_path, share):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = int(share * os.path.getsize(f"{tiny_model}/model.safetensors"))  # noqa: PTH202
    fill_disk = After(2, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1])))
    try:
        with pytest.raises(InputError, match=r"could not write .*checkpoint-2"):
            trainer_in(tmp_path, tiny_model, callbacks=[fill_disk], save_total_limit=1).train()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "checkpoint-2" / INCOMPLETE_FILE).exists()
    trainer_in(tmp_path, tiny_model, save_total_limit=1, share_prompt=False, logging_steps=5).train(True)
    assert [path.name for path in tmp_path.glob("checkpoint-*")] == ["checkpoint-2"]
    assert load_file(tmp_path / "checkpoint-2" / "model.safetensors")


def test_push_to_hub_uploads_the_final_model_and_nothing_else(tiny_model, tmp_path, hub):  # noqa: F811
    trainer = trainer_in(
        tmp_path / "social", tiny_model, push_to_hub=True, log_completions=True, num_completions_to_print=0
    )
    trainer.train()
    assert "model.safetensors" not in hub.repos["model", "ada/social"].files
    trainer.save_model()
    files = hub.repos["model", "ada/social"].files
    assert {"model.safetensors", "README.md", "timehc_prompt.json"} <= set(files)
    assert not any("/" in name or name.endswith(".bin") for name in files)


def test_a_missing_token_fails_before_training(tiny_model, tmp_path, hub, monkeypatch):  # noqa: F811
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match="token"):
        trainer_in(tmp_path / "social", tiny_model, push_to_hub=True)
