"""Every field that `SFTConfig` adds to `TrainingArguments` is tested, known not to touch our code, or refused."""

from dataclasses import fields

import pytest
from transformers import TrainingArguments
from trl import SFTConfig

from tests.tiny import save_tiny_model
from tests.training.test_sft import sft
from tests.training.test_sft_batches import BOTH_MODES, EXAMPLES, assert_same_gradient, gradient, stock_like
from timehc_trl import InputError, TimeHCSFTConfig

SAME_GRADIENT = {
    "packing": True,
    "packing_strategy": "wrapped",
    "eval_packing": True,
    "padding_free": True,
    "pad_to_multiple_of": 32,
    "shuffle_dataset": True,
    "dataset_kwargs": {"skip_prepare_dataset": True},
    "dataset_text_field": "question",
    "dataset_num_proc": 2,
    "truncation_mode": "keep_start",
}
"""They describe how TRL cuts and joins text. Our rows are never cut or joined."""
REFUSED = {"assistant_only_loss": True, "completion_only_loss": False, "chat_template_path": "a", "eos_token": "a"}
TESTED_ELSEWHERE = {"max_length", "loss_type", "model_init_kwargs", "trust_remote_code"}
LEFT_TO_TRL = {"router_aux_loss_coef", "activation_offloading", "pad_token"}


def test_every_field_is_placed():
    own = {field.name for field in fields(SFTConfig)} - {field.name for field in fields(TrainingArguments)}
    assert own == {*SAME_GRADIENT, *REFUSED, *TESTED_ELSEWHERE, *LEFT_TO_TRL}


@pytest.mark.parametrize(("name", "value"), REFUSED.items())
def test_a_field_that_cannot_be_honoured_is_refused(tmp_path, name, value):
    with pytest.raises(InputError, match=name):
        TimeHCSFTConfig(str(tmp_path), **{name: value})


@pytest.mark.parametrize("share_prompt", [True, False])
def test_the_fields_about_text_leave_the_gradient_as_it_is(tiny_model, tmp_path, share_prompt):
    ours = sft(tiny_model, tmp_path, EXAMPLES, share_prompt=share_prompt, **SAME_GRADIENT, **BOTH_MODES)
    assert (assert_same_gradient(ours, stock_like(ours, tiny_model, tmp_path)) < 1) == share_prompt


@pytest.mark.parametrize("strategy", ["bfd", "bfd_split", "wrapped"])
@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("mamba", {"state_size": 2}),
        ("qwen3_5_text", {"layer_types": ["linear_attention", "full_attention"], "head_dim": 32}),
    ],
)
def test_packing_gives_a_recurrent_model_the_unpacked_gradient(tmp_path, model_type, config, strategy):
    small = {"linear_num_key_heads": 1, "linear_num_value_heads": 1, "linear_key_head_dim": 8}
    model = save_tiny_model(tmp_path / "model", model_type, **config, **small)
    ours = sft(model, tmp_path / "run", EXAMPLES, packing=True, packing_strategy=strategy, max_length=400)
    assert 1 < len(ours.train_dataset) < len(EXAMPLES)
    assert_same_gradient(ours, stock_like(ours, model, tmp_path))


def test_a_pack_fits_max_length_even_as_padded_rows(tiny_model, tmp_path):
    trainer = sft(tiny_model, tmp_path, EXAMPLES, packing=True, max_length=400, share_prompt=False)
    assert 200 < max(gradient(trainer, [pack])[2] for pack in trainer.train_dataset) <= 400


@pytest.mark.filterwarnings("ignore:`label_smoothing_factor` is deprecated")
def test_label_smoothing_gets_the_logits_of_every_row(tiny_model, tmp_path):
    settings = {"label_smoothing_factor": 0.2, **BOTH_MODES}
    shared, apart = (sft(tiny_model, tmp_path, EXAMPLES, share_prompt=on, **settings) for on in (True, False))
    assert_same_gradient(shared, apart)
