"""Each private part of TRL and transformers that the trainers override or read. An upgrade starts here."""

import inspect

import pytest
from transformers import Trainer
from trl import GRPOTrainer

from tests.training.scripting import config, story
from timehc_trl import TimeHCTrainer

OVERRIDDEN = {
    "_compute_loss": "model inputs",
    "_generate_and_score_completions": "inputs",
    "_get_per_token_logps_and_entropies": "model input_ids attention_mask logits_to_keep batch_size compute_entropy",
    "_get_output_dir": "trial",
    "_load_from_checkpoint": "resume_from_checkpoint model",
    "_get_train_sampler": "dataset",
    "_prepare_inputs": "generation_batch",
    "_set_signature_columns_if_needed": "",
    "_push_from_checkpoint": "checkpoint_folder",
    "_run_epoch": "model epoch",
    "_save_checkpoint": "model trial",
}
# Called to make a step, and then answered from it while TRL builds the loss's batch.
CALLED = {
    "_calculate_rewards": "inputs prompts completions completion_ids_list",
    "_generate_single_turn": "prompt_ids images multimodal_fields num_generations",
    "_tokenize_prompts": "prompts",
}
READ = (
    "_buffered_inputs",
    "_entropy_bonus_enabled",
    "_log_completion_extra",
    "_logs",
    "_metrics",
    "_pending_extra_logs",
    "_step",
)


def test_the_list_of_overrides_is_whole():
    ours = [each for each in TimeHCTrainer.__mro__ if each.__module__.startswith("timehc_trl")]
    private = {name for each in ours for name in vars(each) if name.startswith("_") and not name.startswith("__")}
    assert {name for name in private if hasattr(GRPOTrainer, name)} == set(OVERRIDDEN)


@pytest.mark.parametrize("name", OVERRIDDEN | CALLED)
def test_a_private_method_takes_what_we_pass(name):
    expected = (OVERRIDDEN | CALLED)[name].split()
    assert list(inspect.signature(getattr(GRPOTrainer, name)).parameters)[1 : len(expected) + 1] == expected


def test_the_state_that_we_read_exists(tiny_model, tmp_path):
    trainer = TimeHCTrainer(tiny_model, args=config(tmp_path, prompts_per_step=1), train_dataset=[story("Ann")])
    assert [name for name in READ if not hasattr(trainer, name)] == []
    assert "_internal_call" in inspect.signature(Trainer.save_model).parameters


def test_trl_builds_its_engine_through_the_name_that_we_replace():
    assert "VLLMGeneration" in GRPOTrainer.__init__.__code__.co_names
