"""Every field of `GRPOConfig` is honoured, named as idle or refused. Its base class has a test of its own."""

import logging
import re
from dataclasses import fields

import pytest
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainingArguments
from trl import GRPOConfig

from tests.tiny import save_tiny_model
from tests.training.grpo.test_against_stock import SETTINGS as AS_IN_STOCK
from tests.training.scripting import (
    RIGHT,
    WRONG,
    Gradients,
    Script,
    config,
    relative_error,
    steps_seen,
    story,
    varied_reward,
)
from timehc_trl import InputError, TimeHCTrainer
from timehc_trl.store.recipes import RECIPES, read_recipe
from timehc_trl.task.modes import DELIBERATE
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.planning import plan_grpo
from timehc_trl.training.grpo.settings import idle_settings

REFUSED = [
    {"use_transformers_continuous_batching": True},
    {"use_transformers_paged": True},
    {"neftune_noise_alpha": 5.0},
    {"accelerator_config": {"split_batches": True}},
    {"generation_kwargs": {"temperature": 0.5}},
    {"generation_kwargs": {"do_sample": False}},
    {"generation_kwargs": {"max_new_tokens": 4}},
]
IDLE = [
    {"token_price": 0.1, "choice_weight": 0.5},
    {"temporal_mode": "disagree", "paradigm": "hc"},
    {"twin": "reversed", "paradigm": "system1"},
    {"temporal_alpha": 1.0, "temporal_mode": "discount"},
    {"importance_sampling_level": "sequence"},
    {"loss_type": "cispo"},
    {"epsilon_high": 0.28},
    {"num_generations_eval": 2},
    {"max_tool_calling_iterations": 2},
    {"transformers_continuous_batching_config": {"max_memory_percent": 0.3}},
    {"vllm_structured_outputs_regex": ".*"},
    {"label_smoothing_factor": 0.1},
    {"data_seed": 1},
]
TESTED_APART = {
    "test_settings.py": "disable_dropout generation_kwargs log_completions_hub_repo",
    "test_config.py": "num_generations max_completion_length vllm_max_model_length",
    "test_trainer.py": "log_completions num_completions_to_print",
    "test_same_draws.py": "chat_template_kwargs",
    "test_shared_prompt.py": "model_init_kwargs",
    "test_vllm_server.py": "vllm_mode",
    "test_colocated_vllm.py": "use_vllm vllm_importance_sampling_correction vllm_importance_sampling_mode",
    "test_engines.py": "ds3_gather_for_generation",
}
# TRL or the loader reads these, and no code of a step does.
PASSED_ON = """
    trust_remote_code log_multimodal log_unique_prompts vllm_model_impl vllm_enable_sleep_mode vllm_server_base_url
    vllm_server_host vllm_server_port vllm_server_timeout vllm_group_port vllm_gpu_memory_utilization
    vllm_tensor_parallel_size vllm_importance_sampling_clip_max vllm_importance_sampling_clip_min
    vllm_importance_sampling_cap
"""


def test_every_field_of_grpo_config_has_its_place():
    """A field that an upgrade brings must be read in TRL's source, and then tested, named as idle or refused."""
    own = {field.name for field in fields(GRPOConfig)} - {field.name for field in fields(TrainingArguments)}
    listed = {*" ".join([*TESTED_APART.values(), PASSED_ON]).split()}
    assert own - listed - {"shuffle_dataset"}.union(*AS_IN_STOCK, *REFUSED, *IDLE) == set()
    assert listed <= own


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("settings", REFUSED, ids=str)
def test_a_setting_that_cannot_be_honoured_is_refused_by_the_plan(tiny_model, tmp_path, settings):
    with pytest.raises(InputError, match=next(iter(settings)).removesuffix("_paged")):
        plan_grpo(tiny_model, config(tmp_path, prompts_per_step=1, **settings), [story("Ann")])


@pytest.mark.parametrize("settings", IDLE, ids=str)
def test_a_setting_that_does_nothing_is_named(tmp_path, settings):
    (sentence,) = idle_settings(config(tmp_path, **settings))
    assert sentence.startswith(next(iter(settings)))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"mode_choice": "trained", "token_price": 0.1, "temporal_mode": "disagree"},
        {"num_iterations": 2, "importance_sampling_level": "sequence", "loss_type": "cispo"},
    ],
    ids=str,
)
def test_a_setting_that_does_something_is_not(tmp_path, settings):
    assert idle_settings(config(tmp_path, **settings)) == []


@pytest.mark.parametrize("name", ["system1", "system2", "hc", "timehc"])
def test_the_papers_recipes_have_no_idle_setting(name):
    recipe = read_recipe(RECIPES / "paper" / f"{name}.yaml")
    known = {field.name for field in fields(TimeHCConfig)}
    assert idle_settings(TimeHCConfig(**{key: recipe[key] for key in recipe.keys() & known})) == []


def test_an_idle_setting_is_said_once_in_a_run(tiny_model, tmp_path, caplog):
    args = config(tmp_path, prompts_per_step=1, max_steps=2, paradigm="hc", temporal_mode="disagree")
    with caplog.at_level(logging.WARNING):
        TimeHCTrainer(tiny_model, args=args, train_dataset=[story("Ann")]).train()
    assert len(re.findall("temporal_mode has no effect: hc has no twins", caplog.text)) == 1


@pytest.mark.parametrize(
    ("model_type", "model_config", "lora_dropout"),
    [("qwen2", {"attention_dropout": 0.5}, None), ("gpt2", {"n_inner": 32}, None), ("qwen2", {}, 0.5)],
)
def test_dropout_leaves_the_first_kl_at_zero(tmp_path, model_type, model_config, lora_dropout):
    model = save_tiny_model(tmp_path / "model", model_type, initializer_range=0.3, **model_config)
    if lora_dropout:
        adapter = LoraConfig(target_modules="all-linear", init_lora_weights=False, lora_dropout=lora_dropout)
        start = TimeHCTrainer(
            model, None, config(tmp_path / "adapter", prompts_per_step=1), [story("Ann")], peft_config=adapter
        )
        start.save_model()
        model = start.args.output_dir
    trainer = TimeHCTrainer(model, varied_reward, config(tmp_path / "run", prompts_per_step=1), [story("Ann")])
    trainer.train()
    assert trainer.state.log_history[0]["kl"] == pytest.approx(0, abs=1e-6)
    assert model_config.items() <= trainer.model.config.to_dict().items()


def test_a_loss_that_is_said_to_train_as_another_does(tiny_model, tmp_path):
    def gradient(loss_type):
        recorder, args = Gradients(), config(tmp_path / loss_type, prompts_per_step=1, loss_type=loss_type)
        TimeHCTrainer(tiny_model, varied_reward, args, [story("Ann")], callbacks=[recorder]).train()
        return recorder.steps[0]

    for loss_type, other in (("cispo", "dapo"), ("sapo", "grpo")):
        assert f"trains as {other} does" in idle_settings(config(tmp_path, loss_type=loss_type))[0]
        assert relative_error(gradient(loss_type), gradient(other)) < 1e-5


@pytest.fixture(scope="module")
def tagged_model(tmp_path_factory):
    """`</answer>` is one token."""
    folder = save_tiny_model(tmp_path_factory.mktemp("tagged"), vocab_size=520)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["</answer>"])
    tokenizer.save_pretrained(folder)
    return folder, tokenizer.convert_tokens_to_ids("</answer>")


@pytest.mark.parametrize("share_prompt", [True, False])
@pytest.mark.parametrize("way", ["eos_token_id", "stop_token_ids", "stop_strings", "the model's own"])
def test_a_reply_that_stops_at_its_closing_tag_is_well_formed(tagged_model, tmp_path, way, share_prompt):
    folder, tag = tagged_model
    model = AutoModelForCausalLM.from_pretrained(folder)
    stops = {way: ["</answer>"] if way == "stop_strings" else [tag]}
    if way == "the model's own":
        stops, model.generation_config.eos_token_id = {}, [2, tag]
    replies = [RIGHT, WRONG, DELIBERATE.write("box", "So it moved."), DELIBERATE.write("jar", "So.")]
    settings = {"num_generations": 4, "max_completion_length": 48, "mask_truncated_completions": True}
    args = config(tmp_path, prompts_per_step=1, generation_kwargs=stops, share_prompt=share_prompt, **settings)
    trainer = TimeHCTrainer(model, args=args, train_dataset=[story("Ann")])
    with (
        Script([(story("Ann"), *[[f"{reply} And so on." for reply in replies]] * 2)]).decoding(),
        steps_seen() as steps,
    ):
        trainer.train()
    log = trainer.state.log_history[0]
    assert [reply.reply for reply in steps[0].replies[0]] == replies
    assert (log["format_rate"], log["accuracy"], log["completions/clipped_ratio"]) == (1, 0.5, 0)
    assert log["completions/min_length"] == min(len(trainer.processing_class.encode(reply)) for reply in replies)
    assert log["grad_norm"] > 0


def test_a_table_of_completions_on_the_hub_is_private_unless_asked_otherwise(tmp_path):
    settings = {"log_completions": True, "log_completions_hub_repo": "me/replies"}
    assert config(tmp_path, **settings).hub_private_repo is True
    assert config(tmp_path, **settings, hub_private_repo=False).hub_private_repo is False
