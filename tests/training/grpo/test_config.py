"""What a `TimeHCConfig` makes a run do."""

import random
from collections import Counter
from unittest.mock import patch

import pytest

from tests.training.scripting import Script, config, group, steps_seen, story
from timehc_trl import InputError, TimeHCConfig, TimeHCSFTConfig, TimeHCTrainer
from timehc_trl.store.recipes import RECIPES, read_recipe
from timehc_trl.training.config import derive_batch


@pytest.mark.parametrize(
    ("settings", "prompts", "passes"),
    [
        ({}, 8, [8] * 8),
        ({"prompts_per_step": 3, "per_device_train_batch_size": 6}, 3, [6] * 4),
        ({"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4}, 2, [4] * 4),
        ({"prompts_per_step": 4, "gradient_accumulation_steps": 2}, 4, [16] * 2),
    ],
    ids=str,
)
def test_a_step_takes_its_prompts_in_passes_of_the_size_asked_for(tiny_model, tmp_path, settings, prompts, passes):
    script = Script([(story(f"N{number}"), group(4), group(4)) for number in range(9)])
    trainer = TimeHCTrainer(tiny_model, args=config(tmp_path, **settings), train_dataset=script.examples)
    with script.playing(), steps_seen() as steps, patch.object(trainer, "trl_loss", wraps=trainer.trl_loss) as loss:
        trainer.train()
    assert [[len(replies) for replies in step.replies] for step in steps] == [[8] * prompts]
    assert [len(call.args[1]["advantages"]) for call in loss.call_args_list] == passes


def test_an_epoch_meets_each_example_once_in_an_order_of_its_own(tiny_model, tmp_path):
    script = Script([(story(f"N{number}"), group(1, 2), group(1, 2)) for number in range(6)])
    settings = {"max_steps": -1, "num_train_epochs": 2, "shuffle_dataset": True, "num_generations": 2}
    with script.playing(), steps_seen() as steps:
        TimeHCTrainer(tiny_model, None, config(tmp_path, prompts_per_step=3, **settings), script.examples).train()
    met = [example.id for step in steps for example in step.examples]
    assert Counter(met[:6]) == Counter(met[6:]) == Counter(example.id for example in script.examples)
    assert met[:6] != met[6:]


def test_over_any_number_of_processes_a_step_is_dealt_exactly_or_refused():
    draw, accepted = random.Random(0), 0
    for _ in range(500):
        processes, size = draw.choice([1, 2, 3, 8]), draw.choice([2, 4, 8])
        given = [draw.choice([None, None, 1, 2, 3, 4, 6, 8]) for _ in range(3)]
        try:
            prompts, per_device, passes = derived = derive_batch(given[0], size, *given[1:], processes)
        except InputError:
            continue
        accepted += 1
        assert prompts * size == per_device * passes * processes
        assert all(asked in (None, value) for asked, value in zip(given, derived, strict=True))
    assert accepted > 100


@pytest.mark.parametrize("name", ["system1", "system2", "hc", "timehc", "direct_sft", "long_thought_sft"])
def test_a_config_without_settings_trains_as_the_papers_recipe_does(name):
    recipe = read_recipe(RECIPES / "paper" / f"{name}.yaml")
    args = (TimeHCSFTConfig if "sft" in name else TimeHCConfig)(paradigm=name)
    different = {field for field, value in recipe.items() if getattr(args, field, value) != value}
    assert different <= {"output_dir", "use_vllm", "logging_steps", "save_total_limit", "train_on_test_sets"}
    assert not recipe.get("format_warmup_steps")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"per_device_train_batch_size": 5}, "it can be 1, 2, 4, 8, 16, 32, 64"),
        ({"prompts_per_step": 0}, "prompts_per_step is 0"),
        ({"prompts_per_step": 8, "per_device_train_batch_size": 8, "gradient_accumulation_steps": 2}, "8, not 2"),
        ({"paradigm": "direct_sft"}, "system1, system2, hc, timehc"),
        ({"twins": "when_needed"}, "always, deferred"),
        ({"temporal_mode": "advantage"}, "reward or discount or disagree"),
        ({"temporal_mu": float("nan")}, "temporal_mu is nan"),
        ({"temperature": 0.0}, "must be above 0"),
        ({"loss_type": "ppo"}, "loss_type is 'ppo'"),
        ({"use_vllm": True, "vllm_max_model_length": 2048}, "is 3584"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        TimeHCConfig(**settings)
