import logging

import pytest
import torch
from peft import LoraConfig

from tests.tiny import save_tiny_model
from tests.training.scripting import RIGHT, SLOPPY_WRONG, WRONG, Gradients, Script, config, relative_error, story
from timehc_trl import TimeHCTrainer
from timehc_trl.sampling.shared_prompt import attention

# Large weights make attention sharp, so that a wrong mask or position would show.
SHARP = {"initializer_range": 0.15, "num_attention_heads": 4, "num_key_value_heads": 2}
LONG = "<think>" + "It may be in the jar, or not. " * 20 + "</think>" + RIGHT
SCRIPT = [
    (story("Ann"), [RIGHT, RIGHT, WRONG, LONG], [WRONG]),
    (story("Bartholomew"), [SLOPPY_WRONG, RIGHT + " and more", RIGHT, ""], [RIGHT]),
    (story("Cy", story=["Cy had a pear."]), [WRONG, "<think>Hm.</think>" + RIGHT, WRONG, WRONG], None),
    (story("Dee"), [RIGHT, WRONG, SLOPPY_WRONG, LONG[:90]], [WRONG]),
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    saved = {}

    def get(model_type):
        if model_type not in saved:
            plain = {"sliding_window": None} if model_type == "mistral" else {}
            saved[model_type] = save_tiny_model(tmp_path_factory.mktemp(model_type), model_type, **SHARP, **plain)
        return saved[model_type]

    return get


def run(model, folder, lora=False, **settings):
    gradients = Gradients()
    # Plain SGD and a strong KL term, so that the second step tests the reference pass too.
    defaults = {"prompts_per_step": 4, "num_generations": 4, "max_steps": 2, "optim": "sgd", "learning_rate": 0.02}
    args = config(folder, beta=0.5, max_grad_norm=0, **defaults | settings)
    adapter = LoraConfig(target_modules="all-linear", init_lora_weights=False) if lora else None
    script = Script(SCRIPT)
    trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples, peft_config=adapter, callbacks=[gradients])
    with script.playing():
        trainer.train()
    return trainer, gradients.steps


def assert_same_update(model, folder, **settings):
    ours, our_gradients = run(model, folder / "on", **settings)
    stock, stock_gradients = run(model, folder / "off", share_prompt=False, **settings)
    assert ours.shares_prompt
    assert not stock.shares_prompt
    assert len(our_gradients) == ours.args.max_steps
    for step, pair in enumerate(zip(our_gradients, stock_gradients, strict=True)):
        assert relative_error(*pair) <= 1e-4
        assert ours.state.log_history[step]["loss"] == pytest.approx(
            stock.state.log_history[step]["loss"], rel=1e-4, abs=1e-6
        )


@pytest.mark.parametrize("model_type", attention.MODEL_TYPES)
def test_every_trusted_architecture_gets_the_stock_update(models, tmp_path, model_type):
    assert_same_update(models(model_type), tmp_path, per_device_train_batch_size=8, max_steps=1)


@pytest.mark.parametrize("model_type", ["llama", "qwen2"])
@pytest.mark.parametrize(
    "settings",
    [
        {"per_device_train_batch_size": 16, "lora": True},
        {"per_device_train_batch_size": 2, "gradient_checkpointing": True},
        {"num_iterations": 2, "temperature": 0.7},
    ],
    ids=["lora, several groups", "checkpointing, split groups", "two iterations"],
)
def test_loss_and_gradients_equal_the_stock_paths(models, tmp_path, model_type, settings):
    assert_same_update(models(model_type), tmp_path, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"use_reentrant": True}, "lora": True},
        {"prompts_per_step": 2, "steps_per_generation": 4},
        {"loss_type": "bnpo", "entropy_coef": 0.1},
        {"loss_type": "dapo", "pad_to_multiple_of": 16, "importance_sampling_level": "token"},
    ],
    ids=["reentrant", "two steps a generation", "per micro-batch loss", "padded"],
)
def test_other_trl_options_keep_the_update(models, tmp_path, settings):
    assert_same_update(models("qwen2"), tmp_path, **settings)


def test_mixed_precision_keeps_the_update_within_its_rounding(tiny_model, tmp_path):
    ours, stock = (run(tiny_model, tmp_path / str(on), bf16=True, share_prompt=on, max_steps=1) for on in (True, False))
    assert relative_error(ours[1][0], stock[1][0]) < 0.02


def test_an_adapter_decodes_in_the_precision_that_it_trains_in(tiny_model, tmp_path):
    args, adapter = config(tmp_path, prompts_per_step=1, bf16=True), LoraConfig(target_modules="all-linear")
    trainer = TimeHCTrainer(tiny_model, args=args, train_dataset=[story("Ann")], peft_config=adapter)
    computed_in = set()

    def note(module, _inputs, output):
        if isinstance(module, torch.nn.Linear):
            computed_in.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        trainer.train()
    assert computed_in == {torch.bfloat16}


def test_micro_batches_hold_whole_groups(models, tmp_path):
    trainer, _ = run(models("qwen2"), tmp_path, max_steps=1)
    assert [len(trainer.micro_batches.take()["prompt_ids"].unique(dim=0)) for _ in range(4)] == [1, 1, 1, 1]


def test_a_batch_whose_replies_are_all_masked_still_runs_backward(tiny_model, tmp_path):
    gradients = Gradients()
    args = config(tmp_path, prompts_per_step=1, max_completion_length=2, mask_truncated_completions=True)
    TimeHCTrainer(tiny_model, args=args, train_dataset=[story("Ann")], callbacks=[gradients]).train()
    assert gradients.steps[0].count_nonzero() == 0


@pytest.mark.parametrize(
    ("model_type", "model_config", "loading", "reason"),
    [
        ("mistral", {"sliding_window": 16}, {}, "sliding-window"),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 1}, {}, "sliding-window"),
        ("gpt_neox", {}, {}, "tested only on"),
        ("qwen2", {}, {"attn_implementation": "eager"}, "eager, not sdpa"),
    ],
)
def test_other_models_take_the_stock_path_and_say_so_once(tmp_path, caplog, model_type, model_config, loading, reason):
    model = save_tiny_model(tmp_path / "model", model_type, **model_config)
    with caplog.at_level(logging.WARNING):
        trainer, gradients = run(model, tmp_path / "run", model_init_kwargs=loading, max_steps=1)
    assert not trainer.shares_prompt
    assert caplog.text.count("share_prompt is off") == 1
    assert reason in caplog.text
    assert gradients[0].norm() > 0
