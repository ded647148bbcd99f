"""Every field of transformers' `TrainingArguments` has a place. An upgrade that brings a new one fails here."""

from dataclasses import fields

import pytest
import torch
from transformers import TrainingArguments

from tests.training.commands import refusal, train, weights_of
from timehc_trl import InputError, TimeHCConfig, TimeHCSFTConfig
from timehc_trl.training.run_config import REFUSED_SETTINGS
from timehc_trl.training.runs.resuming import UPDATE_SETTINGS

# Our code acts on these, and the named tests cover them.
OURS = {
    "test_checkpoints.py": "save_strategy save_steps save_total_limit push_to_hub hub_token",
    "test_resuming.py": "output_dir resume_from_checkpoint max_steps use_cpu bf16 optim",
    "test_best_checkpoint.py": "load_best_model_at_end metric_for_best_model greater_is_better eval_steps",
    "test_data_sets.py": "eval_strategy",
    "test_run_log.py": "logging_steps disable_tqdm",
    "test_shared_fields.py": "hub_strategy accelerator_config dataloader_in_order save_only_model",
    "../hub": "hub_private_repo hub_model_id hub_revision",
    "../distributed": "fsdp fsdp_config deepspeed",
}
# These reach a trainer's own batches, passes or validation, so each trainer's table places them.
EACH_TRAINERS = """
    per_device_train_batch_size gradient_accumulation_steps per_device_eval_batch_size average_tokens_across_devices
    label_smoothing_factor neftune_noise_alpha gradient_checkpointing gradient_checkpointing_kwargs use_cache
    torch_compile torch_compile_backend torch_compile_mode use_liger_kernel liger_kernel_config train_sampling_strategy
    length_column_name dataloader_drop_last remove_unused_columns label_names prediction_loss_only
"""
# transformers applies these by itself, to the optimizer, the devices, the loaders or the trackers.
TRANSFORMERS_OWN = """
    num_train_epochs learning_rate lr_scheduler_type lr_scheduler_kwargs warmup_steps optim_args weight_decay adam_beta1
    adam_beta2 adam_epsilon optim_target_modules max_grad_norm fp16 tf32 seed data_seed ignore_data_skip
    full_determinism report_to project trackio_space_id trackio_bucket_id trackio_static_space_id log_level debug
    log_level_replica dataloader_num_workers dataloader_pin_memory dataloader_persistent_workers local_rank
    dataloader_prefetch_factor dataloader_multiprocessing_context ddp_find_unused_parameters ddp_bucket_cap_mb
    ddp_broadcast_buffers ddp_static_graph ddp_backend ddp_timeout include_for_metrics batch_eval_metrics
"""
# With each at another value than its default, a run must end in the same weights.
CHANGE_NO_WEIGHT = {
    "torch_empty_cache_steps": 1,
    "logging_strategy": "epoch",
    "logging_first_step": True,
    "log_on_each_node": False,
    "logging_nan_inf_filter": False,
    "include_num_input_tokens_seen": True,
    "run_name": "mine",
    "eval_delay": 1,
    "eval_on_start": True,
    "eval_do_concat_batches": False,
    "eval_use_gather_object": True,
    "eval_accumulation_steps": 1,
    "save_on_each_node": True,
    "hub_always_push": True,
    "restore_callback_states_from_checkpoint": True,
    "skip_memory_metrics": False,
    "do_train": True,
    "do_eval": True,
    "do_predict": True,
}


def test_every_field_has_exactly_one_place():
    named = " ".join([*OURS.values(), EACH_TRAINERS, TRANSFORMERS_OWN]).split()
    placed = [*named, *CHANGE_NO_WEIGHT, *REFUSED_SETTINGS]
    assert sorted(placed) == sorted(setting.name for setting in fields(TrainingArguments) if setting.init)
    assert not UPDATE_SETTINGS - set(named)


@pytest.mark.parametrize("config_class", [TimeHCConfig, TimeHCSFTConfig])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, True) for name in REFUSED_SETTINGS),
        ("hub_strategy", "checkpoint"),
        ("accelerator_config", {"split_batches": True}),
        ("dataloader_in_order", False),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, config_class, name, value):
    with pytest.raises(InputError, match=name):
        config_class(str(tmp_path), use_cpu=True, **{name: value})


@pytest.mark.parametrize(
    ("trainer", "own"), [("sft", ""), ("grpo", "--reward_funcs tests.training.scripting:varied_reward")]
)
def test_the_settings_of_logging_and_validation_change_no_weight(workspace, trainer, own):
    usual = f"{own} --validation_share 0.2 --eval_strategy steps --eval_steps 1"
    train(trainer, f"{usual} --output_dir plain --eval_steps 2")
    train(trainer, " ".join([usual, *(f"--{name} {value}" for name, value in CHANGE_NO_WEIGHT.items())]))
    torch.testing.assert_close(weights_of(), weights_of("plain"), rtol=0, atol=0)


def test_a_checkpoint_of_weights_alone_is_not_resumed(workspace, capsys):
    train("sft", "--save_only_model")
    assert "optimizer.pt is missing" in refusal(capsys, train, "sft", "--resume_from_checkpoint true")
