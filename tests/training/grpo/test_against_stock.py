"""We make the batches that TRL's loss reads. Under TRL's settings, `hc` must train and log as a stock trainer does."""

import pytest
from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from tests.tiny import save_tiny_model
from tests.training.scripting import Gradients, config, relative_error, story, varied_reward
from timehc_trl import Prompter, TimeHCTrainer, accuracy_reward, format_reward

EXAMPLES = [story(name) for name in ("Ann", "Bartholomew", "Cy", "Dee")]
PAPER = {"beta": 0.5, "loss_type": "grpo", "use_bias_correction_kl": False, "lr_scheduler_type": "constant"}
SMALL = {"num_generations": 4, "per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "max_steps": 3}
UPDATE = {"optim": "sgd", "learning_rate": 0.2, "max_grad_norm": 0.0, "shuffle_dataset": True, "max_steps": 2}
# Each of these is a case of the test below, and `test_settings.py` counts its fields as tested.
SETTINGS = [
    {},
    {"lora": True, "temperature": 0.8, "top_k": 200, "top_p": 0.95, "min_p": 0.001, "repetition_penalty": 1.2},
    {"num_iterations": 2, "epsilon": 0.01, "epsilon_high": 0.02, "delta": 1.05, "off_policy_mask_threshold": 1e-3},
    {"steps_per_generation": 4, "loss_type": "dapo", "importance_sampling_level": "sequence", "beta": 0.0},
    {"generation_batch_size": 4, "loss_type": "dr_grpo", "mask_truncated_completions": True},
    {"loss_type": "bnpo", "top_entropy_quantile": 0.5, "entropy_coef": 0.1, "pad_to_multiple_of": 16},
    {"use_adaptive_entropy": True, "entropy_target": 9.0, "entropy_coef_delta": 0.1, "entropy_coef_max": 0.05}
    | {"entropy_coef_min": 0.01, "use_bias_correction_kl": True, "cast_lm_head_to_fp32": True},
    {"num_iterations": 2, "loss_type": "sapo", "sapo_temperature_neg": 2.0, "sapo_temperature_pos": 0.5},
    {"num_iterations": 2, "loss_type": "vespo", "vespo_k_pos": 1.0, "vespo_lambda_pos": 2.0, "vespo_k_neg": 2.0}
    | {"vespo_lambda_neg": 1.0, "reward_weights": [0.5, 1.0, 3.0], "scale_rewards": "batch"},
    {"sync_ref_model": True, "ref_model_sync_steps": 1, "ref_model_mixup_alpha": 0.5, "share_prompt": False}
    | {"multi_objective_aggregation": "normalize_then_sum", "cache_implementation": "dynamic"},
    {"num_iterations": 2, "loss_type": "cispo", "epsilon_high": 1.0},
    {"experts": True, "router_aux_loss_coef": 0.5},
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One token in ten ends a reply, so that lengths differ and some replies are cut off."""
    ends = {"eos_token_id": [2, *range(100, 150)]}
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    return {
        False: save_tiny_model(tmp_path_factory.mktemp("dense"), "llama", **ends),
        True: save_tiny_model(tmp_path_factory.mktemp("experts"), "qwen3_moe", **ends, **experts),
    }


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: ",".join(list(settings)[:2]))
def test_hc_takes_the_gradients_of_a_stock_trainer_and_logs_its_figures(models, tmp_path, settings):
    settings = PAPER | SMALL | UPDATE | settings
    model, lora = models[settings.pop("experts", False)], settings.pop("lora", False)
    own_settings = {"paradigm": "hc", "share_prompt": settings.pop("share_prompt", True)}

    def train(trainer_class, *arguments):
        gradients = Gradients()
        adapter = LoraConfig(target_modules="all-linear", init_lora_weights=False) if lora else None
        trainer = trainer_class(model, *arguments, callbacks=[gradients], peft_config=adapter)
        trainer.train()
        return gradients.steps, trainer.state.log_history[:2]

    args = config(tmp_path / "ours", **own_settings, **settings)
    gradients, logs = train(TimeHCTrainer, varied_reward, args, EXAMPLES)
    prompter = Prompter.named("hc", args.system_prompt)
    rows = Dataset.from_list([{"prompt": prompter.messages(example), "answer": "box"} for example in EXAMPLES])
    rewards = [format_reward, accuracy_reward, varied_reward]
    stock_gradients, stock_logs = train(GRPOTrainer, rewards, config(tmp_path / "stock", GRPOConfig, **settings), rows)

    assert len(gradients) == len(stock_gradients) == 2
    assert max(map(relative_error, gradients, stock_gradients)) < 1e-3
    for ours, theirs in zip(logs, stock_logs, strict=True):
        # The loss averages these over micro-batches, which hold other rows here.
        by_micro_batch = ("kl", "entropy", "clip_ratio", "cispo", "vespo", "step_time")
        same = {name: value for name, value in theirs.items() if not name.startswith(by_micro_batch)}
        assert {name: ours[name] for name in same} == pytest.approx(same, rel=1e-3, abs=1e-5)
        assert ours.keys() >= theirs.keys()
