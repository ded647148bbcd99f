"""What the shipped recipes resolve to, and how a recipe names its base."""

from pathlib import Path

import pytest

from timehc_trl import InputError
from timehc_trl.commands.train_flags import parse_flags
from timehc_trl.store.recipes import find_recipe, read_recipe, read_settings, recipe_names

# Appendix A.3 of the paper.
PAPERS_RL = {"prompts_per_step": 8, "num_generations": 8, "max_prompt_length": 1536, "max_completion_length": 2048}
PAPERS_RL |= {"learning_rate": 3e-7, "beta": 0.001, "temperature": 1.0, "eval_steps": 25, "save_steps": 500}
PAPERS_RL |= {"temporal_mode": "reward", "temporal_alpha": 0.4, "temporal_mu": 0.9, "mode_choice": "sampled"}
PAPERS_SFT = {"num_train_epochs": 3, "learning_rate": 5e-5, "per_device_train_batch_size": 1, "max_length": 16384}
ONE_CARD = [name for name in recipe_names() if name.endswith("gb") and "/" not in name]


@pytest.mark.parametrize("paradigm", ["timehc", "hc", "system1", "system2", "direct_sft", "long_thought_sft"])
def test_the_papers_recipes_have_the_papers_settings(paradigm):
    trainer, printed = ("sft", PAPERS_SFT) if "sft" in paradigm else ("grpo", PAPERS_RL)
    flags = parse_flags(trainer, ["--config", f"paper/{paradigm}"])
    wanted = printed | {"paradigm": paradigm, "train_on_test_sets": True, "load_best_model_at_end": False}
    assert {name: getattr(flags.args, name) for name in wanted} == wanted
    assert flags.model.model_name_or_path == "Qwen/Qwen2.5-7B-Instruct-1M"
    assert (flags.args.validation_share, flags.warmup.format_warmup_steps) == (0, 0)


@pytest.mark.parametrize("name", [name for name in recipe_names() if not name.startswith("paper/")])
def test_our_recipes_train_on_no_test_set(name):
    assert not read_recipe(name).get("train_on_test_sets")


@pytest.mark.parametrize("name", [*ONE_CARD, "quickstart", "timehc_recommended", "order_pairs"])
def test_our_recipes_do_not_pay_the_bonus_that_cancels(name):
    assert read_recipe(name)["temporal_mode"] == "disagree"


@pytest.mark.parametrize("name", ONE_CARD)
def test_a_recipe_for_one_card_validates_and_keeps_its_best(name):
    args = parse_flags("grpo", ["--config", name, "--use_cpu"]).args
    assert args.load_best_model_at_end and args.validation_share and args.eval_strategy == "steps"


@pytest.mark.parametrize("name", recipe_names())
def test_a_recipe_states_only_what_differs_from_its_base(name):
    own = read_settings(find_recipe(name))
    inherited = read_recipe(own["base"]) if "base" in own else {}
    assert [key for key, value in own.items() if key in inherited and inherited[key] == value] == []
    assert "output_dir" in own


def test_a_base_is_found_beside_the_recipe_and_a_flag_beats_both(tmp_path):
    (tmp_path / "lab.yaml").write_text("base: paper/hc\nbeta: 0.5\nseed: 1\nenv: {A: 1, B: 2}")
    (tmp_path / "mine.yaml").write_text("base: lab.yaml\nseed: 2\nmax_steps: 9\nenv: {B: 3}")
    args = parse_flags("grpo", ["--config", str(tmp_path / "mine.yaml"), "--max_steps", "4"]).args
    assert (args.paradigm, args.beta, args.seed, args.max_steps) == ("hc", 0.5, 2, 4)
    assert read_recipe(tmp_path / "mine.yaml")["env"] == {"A": 1, "B": 3}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("base: mine.yaml", "its own base"),
        ("base: paper/timhc", "did you mean paper/timehc"),
        ("base: [paper/hc, small_24gb]", "one recipe"),
        ("base:", "one recipe"),
    ],
)
def test_a_bad_base_is_refused(tmp_path, text, cause):
    Path(tmp_path, "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_recipe(tmp_path / "mine.yaml")
