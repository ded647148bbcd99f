import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.training.commands import record_of, weights_of
from tests.training.scripting import config, story, varied_reward
from timehc_trl import TimeHCConfig, TimeHCSFTConfig, TimeHCTrainer, evaluate_model
from timehc_trl.cli import main
from timehc_trl.sampling.checkpoint import trained_prompter
from timehc_trl.store.run_record import RUN_FILE, knows_all_stories, taught_reply_tokens, trained_stories

STORED = Path(__file__).parents[1] / "stored" / "training_v1"
EXAMPLES = [story("Ann"), story("Bo")]


def trainer_for(folder, steps):
    settings = {"prompts_per_step": 1, "num_generations": 2, "save_strategy": "steps", "max_steps": steps}
    return TimeHCTrainer(folder / "model", varied_reward, config(folder / "run", **settings), EXAMPLES)


def place_model(checkpoint, model):
    """A run records where its model lay, and the samples hold no machine's path."""
    paths = dict.fromkeys(("base_model", "started_from"), str(model.resolve()))
    (checkpoint / RUN_FILE).write_text(json.dumps(record_of(checkpoint) | paths))


def test_a_first_format_checkpoint_is_evaluated_and_resumed(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    checkpoint = tmp_path / "run" / "checkpoint-1"
    place_model(checkpoint, tmp_path / "model")

    evaluation = evaluate_model(str(checkpoint), EXAMPLES, backend="transformers", max_new_tokens=2, progress=False)
    assert (evaluation.settings.paradigm, evaluation.settings.system_prompt) == ("timehc", "Pick one of three modes.")

    trainer = trainer_for(tmp_path, steps=2)
    trainer.train(resume_from_checkpoint=True)
    assert [log["step"] for log in trainer.state.log_history if "loss" in log] == [1, 2]
    assert {int(state["step"]) for state in trainer.optimizer.state.values()} == {2}


@pytest.fixture
def with_options(tmp_path, monkeypatch):
    """Two more runs in the first format, as `timehc train` wrote them, with their pickled settings."""
    shutil.copytree(STORED.with_name("training_v1_options"), tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "model", tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    for checkpoint in tmp_path.glob("*/checkpoint-1"):
        place_model(checkpoint, tmp_path / "model")


def resume(trainer, flags):
    usual = "--model_name_or_path model --dataset_name data.jsonl --use_cpu --max_steps 2 --resume_from_checkpoint true"
    main(["train", trainer, *f"{usual} {flags}".split()])


def test_a_stored_muon_state_takes_the_step_that_it_took_then(with_options):
    resume("sft", "--output_dir muon --muon_learning_rate 0.02 --learning_rate 0.01 --warmup_steps 0")
    wanted = load_file("muon_after_step_2.safetensors")
    # Another CPU rounds in another way. The step itself moves weights by about 0.005.
    torch.testing.assert_close(weights_of("muon"), wanted, rtol=0, atol=2e-4)


def test_a_stored_adapter_resumes_and_its_record_says_what_could_not_be_compared(with_options):
    flags = "--output_dir lora --use_peft --lora_r 2 --lora_target_modules q_proj --prompts_per_step 1"
    flags += " --num_generations 2 --max_completion_length 4 --modes intuitive deliberate --twin reversed"
    assert not knows_all_stories(record_of("lora/checkpoint-1"))
    resume("grpo", f"{flags} --system_prompt Pick.")
    assert record_of("lora")["step"] == 2
    assert {"judge", "model"} <= set(record_of("lora")["unverified"])
    main(["merge", "--model_name_or_path", "lora/checkpoint-1", "--output_dir", "merged"])
    assert trained_prompter("merged").paradigm.modes == ("intuitive", "deliberate")


@pytest.mark.parametrize(("run", "config_class"), [("muon", TimeHCSFTConfig), ("lora", TimeHCConfig)])
def test_pickled_settings_open_as_todays_classes(with_options, run, config_class):
    args = torch.load(f"{run}/checkpoint-1/training_args.bin", weights_only=False)
    assert type(args) is config_class
    assert args.prompter == trained_prompter(f"{run}/checkpoint-1")
    assert (args.to_dict()["max_steps"], args.validation_share) == (2, 0)


def test_a_second_format_adapter_resumes_with_everything_compared(tmp_path, monkeypatch):
    shutil.copytree(STORED.with_name("training_v2"), tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "model", tmp_path / "model")
    shutil.copy(STORED.with_name("training_v1_options") / "data.jsonl", tmp_path)
    monkeypatch.chdir(tmp_path)
    stored = record_of("run/checkpoint-1")
    assert (len(trained_stories(stored)), taught_reply_tokens(stored)) == (2, stored["reply_tokens"])
    flags = "--use_peft --lora_r 2 --lora_target_modules q_proj --validation_share 0.3 --load_best_model_at_end"
    resume("sft", f"--output_dir run --eval_strategy steps --eval_steps 1 {flags}")
    assert record_of()["best_checkpoint"]["step"] == 1
    assert not {"model", "data", "dtype", "validation"} & set(record_of().get("unverified", ()))


def test_init_knows_a_model_that_it_stored(tmp_path):
    shutil.copytree(STORED.with_name("training_v2") / "blank", tmp_path, dirs_exist_ok=True)
    data = STORED.with_name("training_v1_options") / "data.jsonl"
    main(["init", "--dataset_name", str(data), "--output_dir", str(tmp_path), "--overwrite"])
    assert json.loads((tmp_path / "config.json").read_bytes())["hidden_size"] == 64
