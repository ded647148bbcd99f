import random

import pytest
import yaml

from timehc_trl import InputError, TimeHCConfig, TimeHCSFTConfig
from timehc_trl.store.recipes import RECIPES


def derived(monkeypatch, processes, **settings):
    """The batch arithmetic alone, since a whole config would wait for the other processes."""
    monkeypatch.setenv("WORLD_SIZE", str(processes))
    args = object.__new__(TimeHCConfig)
    vars(args).update(settings)
    args._derive_batch()
    return args.prompts_per_step, args.per_device_train_batch_size, args.gradient_accumulation_steps


def test_the_defaults_are_the_papers():
    args = TimeHCConfig()
    paper = {"prompts_per_step": 8, "num_generations": 8, "max_prompt_length": 1536, "max_completion_length": 2048}
    paper |= {"learning_rate": 3e-7, "beta": 0.001, "temperature": 1.0, "eval_steps": 25, "save_steps": 500}
    paper |= {"temporal_alpha": 0.4, "temporal_mu": 0.9, "loss_type": "grpo", "scale_rewards": "group"}
    assert {name: getattr(args, name) for name in paper} == paper
    assert (args.report_to, args.push_to_hub, args.twins, args.temporal_mode) == ([], False, "always", "reward")


@pytest.mark.parametrize("name", ["system1", "system2", "hc", "timehc", "direct_sft", "long_thought_sft"])
def test_the_papers_recipes_state_the_defaults(name):
    recipe = yaml.safe_load((RECIPES / "paper" / f"{name}.yaml").read_bytes())
    args = (TimeHCSFTConfig if "sft" in name else TimeHCConfig)(paradigm=name)
    different = {field for field, value in recipe.items() if getattr(args, field, value) != value}
    assert different <= {"output_dir", "use_vllm", "logging_steps", "save_total_limit"}
    assert not recipe.get("format_warmup_steps")


@pytest.mark.parametrize(
    ("processes", "settings", "expected"),
    [
        (1, {}, (8, 8, 8)),
        (8, {}, (8, 8, 1)),
        (16, {}, (8, 4, 1)),
        (2, {"prompts_per_step": 3}, (3, 6, 2)),
        (2, {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}, (2, 4, 2)),
        (1, {"prompts_per_step": 4, "gradient_accumulation_steps": 2}, (4, 16, 2)),
    ],
)
def test_accumulation_is_derived(monkeypatch, processes, settings, expected):
    assert derived(monkeypatch, processes, **settings) == expected


def test_any_batch_is_either_exact_or_refused(monkeypatch):
    draw, accepted = random.Random(0), 0
    for _ in range(500):
        processes, group = draw.choice([1, 2, 3, 8]), draw.choice([2, 4, 8])
        names = ("prompts_per_step", "per_device_train_batch_size", "gradient_accumulation_steps")
        given = {name: draw.choice([None, None, 1, 2, 3, 4, 6, 8]) for name in names}
        try:
            result = derived(monkeypatch, processes, num_generations=group, **given)
        except InputError:
            continue
        accepted += 1
        assert result[0] * group == result[1] * result[2] * processes
        assert all(given[name] in (None, value) for name, value in zip(names, result, strict=True))
    assert accepted > 100


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"per_device_train_batch_size": 5}, "it can be 1, 2, 4, 8, 16, 32, 64"),
        ({"prompts_per_step": 0}, "prompts_per_step is 0"),
        ({"prompts_per_step": 8, "per_device_train_batch_size": 8, "gradient_accumulation_steps": 2}, "8, not 2"),
        ({"paradigm": "direct_sft"}, "system1, system2, hc, timehc"),
        ({"twins": "never"}, "always, when_needed"),
        ({"temporal_mu": float("nan")}, "temporal_mu is nan"),
        ({"temperature": 0.0}, "must be above 0"),
        ({"loss_type": "ppo"}, "loss_type is 'ppo'"),
        ({"use_vllm": True, "vllm_max_model_length": 2048}, "is 3584"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        TimeHCConfig(**settings)


def test_vllm_always_gets_a_length_and_a_token_level_correction():
    args = TimeHCConfig(use_vllm=True)
    assert (args.vllm_max_model_length, args.vllm_importance_sampling_mode) == (3584, "token_truncate")
