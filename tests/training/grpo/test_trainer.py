import logging
from statistics import fmean, stdev

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoTokenizer

from tests.tiny import CHATML_TEMPLATE, PREFILLING_TEMPLATE, tiny_tokenizer
from tests.training.scripting import (
    RIGHT,
    SLOPPY_RIGHT,
    SLOPPY_WRONG,
    WRONG,
    Gradients,
    Script,
    config,
    group,
    relative_error,
    steps_seen,
    story,
    trained_advantages,
)
from timehc_trl import InputError, TimeHCTrainer, accuracy_reward, evaluate_model

THOUGHT = "<think>It was moved.</think><answer>box</answer>"
SURFACE = "<social context understanding>Alone.</social context understanding><answer>jar</answer>"
MIXED = [RIGHT] * 3 + [SLOPPY_RIGHT] + [WRONG] * 3 + [SLOPPY_WRONG]
MIXED_UNPAID = [3, 3, 3, 1, -0.5, -0.5, -0.5, -2.5]
MIXED_PAID = [3.4, 3.4, 3.4, 1.4, -0.5, -0.5, -0.5, -2.5]

# Each case: the example, its ordered replies, its twin's replies, and the rewards worked out by hand.
WORKED = [
    (story("Zero"), group(0), group(0), [-0.5] * 8),
    (story("Tie"), MIXED, group(4), MIXED_PAID),
    (story("Below"), MIXED, group(5), MIXED_UNPAID),
    (story("Above"), MIXED, group(3), MIXED_PAID),
    (story("Seven"), group(7), group(8), [3] * 7 + [-0.5]),
    (story("Eight"), group(8), group(8), [3.4] * 8),
    (story("Situation", kind="situation"), MIXED, None, MIXED_UNPAID),
    (story("Single", story=["Single put a pear in the box."] * 2), MIXED, None, MIXED_UNPAID),
]


def standardised(rewards):
    return [(reward - fmean(rewards)) / (stdev(rewards) + 1e-4) for reward in rewards]


def total_rewards(trainer):
    return sum(trainer.last_step.rewards.values()).flatten().tolist()


def scripted(model, folder, cases, trainer_options=None, **settings):
    script = Script([case[:3] for case in cases])
    args = config(folder, **{"prompts_per_step": len(cases)} | settings)
    trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples, **trainer_options or {})
    with script.playing(), steps_seen() as steps:
        advantages = trained_advantages(trainer)
    trainer.last_step = steps[-1]
    return trainer, script, advantages


@pytest.fixture(scope="module")
def worked(tiny_model, tmp_path_factory):
    return scripted(
        tiny_model, tmp_path_factory.mktemp("worked"), WORKED, log_completions=True, num_completions_to_print=0
    )


def test_worked_groups_get_exact_rewards_and_advantages(worked):
    trainer, _, advantages = worked
    assert total_rewards(trainer) == pytest.approx([reward for case in WORKED for reward in case[3]])
    assert advantages == pytest.approx([value for case in WORKED for value in standardised(case[3])], abs=1e-5)
    assert trainer.state.log_history[0]["frac_reward_zero_std"] == 2 / 8


def test_the_sampler_receives_one_other_order_of_the_same_units(worked):
    _, script, _ = worked
    (prompts,) = script.calls
    ordered, twins = prompts[:64], prompts[64:]
    assert len(twins) == 6 * 8
    for original, twin in zip(ordered, twins, strict=False):
        assert twin != original
        assert sorted(twin.splitlines()) == sorted(original.splitlines())
        assert twin.partition("Question:")[2] == original.partition("Question:")[2]
    assert len(set(twins)) == 6


def test_the_log_holds_the_worked_figures(worked):
    log = worked[0].state.log_history[0]
    shift = max(abs(a - b) for a, b in zip(standardised(MIXED_PAID), standardised(MIXED_UNPAID), strict=True))
    expected = {
        "accuracy": 35 / 64,
        "format_rate": 54 / 64,
        "modes/intuitive/share": 54 / 64,
        "malformed/stray_text": 5 / 64,
        "malformed/no_answer": 5 / 64,
        "temporal/ordered_accuracy": 27 / 48,
        "temporal/twin_accuracy": 28 / 48,
        "temporal/gate_rate": 3 / 6,
        "temporal/bonus": 16 * 0.4 / 64,
        "temporal/advantage_shift": shift,
        "temporal/twins_skipped": 0,
    }
    assert {name: log[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_sample_replies_are_saved_beside_their_twins(worked):
    table = Dataset.from_parquet(f"{worked[0].args.output_dir}/completions/completions_00001.parquet")
    assert list(table["twin_completion"])[8:16] == group(4)
    assert sorted(table[8]["twin_story"].splitlines()) == sorted(WORKED[1][0].story)
    assert table[63]["twin_story"] == ""


def test_twins_reach_neither_the_loss_nor_the_lengths(tiny_model, tmp_path):
    runs = []
    for name, twin in {"short": [WRONG], "long": ["<think>" + "hm " * 50 + "</think>" + WRONG]}.items():
        gradients = Gradients()
        cases = [(story("Ann"), [THOUGHT, SURFACE, RIGHT, SLOPPY_WRONG], twin)]
        trainer, _, _ = scripted(tiny_model, tmp_path / name, cases, {"callbacks": [gradients]})
        log = trainer.state.log_history[0]
        runs.append((gradients.steps[0], {key: value for key, value in log.items() if "length" in key}))
    assert torch.equal(runs[0][0], runs[1][0])
    assert runs[0][1] == runs[1][1]
    assert runs[0][1]["modes/deliberate/mean_length"] == len(tiny_tokenizer().encode(THOUGHT)) + 1


@pytest.mark.parametrize(
    ("paradigm", "rewards"),
    [("system1", [2, 2, -1.5, 2]), ("system2", [1, 3, -2.5, 1]), ("hc", [3, 3, -0.5, 1])],
)
def test_each_baseline_pays_its_own_rewards_and_makes_no_twin(tiny_model, tmp_path, paradigm, rewards):
    cases = [(story("Ann"), [RIGHT, THOUGHT, SURFACE, SLOPPY_RIGHT], None)]
    trainer, script, _ = scripted(tiny_model, tmp_path, cases, paradigm=paradigm, num_generations=4)
    assert total_rewards(trainer) == rewards
    assert [len(call) for call in script.calls] == [4]


def test_a_prefilled_tag_counts_as_part_of_the_reply(tiny_model, tmp_path):
    cases = [(story("Ann"), [THOUGHT.removeprefix("<think>"), RIGHT], None)]
    options = {"processing_class": tiny_tokenizer(PREFILLING_TEMPLATE)}
    trainer, script, _ = scripted(tiny_model, tmp_path, cases, options, paradigm="system2", num_generations=2)
    assert total_rewards(trainer) == [3, 1]
    assert script.calls[0][0].count("<|bos|>") == 1


def test_special_tags_and_a_response_template_leave_the_reply_whole(tmp_path):
    from trl.chat_template_utils import qwen3_template

    from tests.tiny import save_tiny_model

    model = save_tiny_model(tmp_path / "model", vocab_size=520)
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<think>", "</think>", "<answer>", "</answer>"]})
    tokenizer.response_template = qwen3_template
    cases = [(story("Ann"), [THOUGHT, "<think>unclosed " + RIGHT], None)]
    options = {"processing_class": tokenizer}
    trainer, _, _ = scripted(model, tmp_path / "run", cases, options, paradigm="hc", num_generations=2)
    assert total_rewards(trainer) == [3, 1]


def test_a_users_reward_gets_whole_replies_and_their_own_columns(tiny_model, tmp_path):
    def weighted(completions, weight, depth, **columns):
        assert depth == [None] * 4
        return [(each or 0) * (reply[0]["content"] == RIGHT) for reply, each in zip(completions, weight, strict=True)]

    first = story("Ann", extra={"weight": 10, "prompt": "mine", "image": "a.png", "completions": 1})
    cases = [(first, [RIGHT, WRONG], [WRONG]), (story("Bo"), [RIGHT, WRONG], [WRONG])]
    options = {"reward_funcs": [weighted], "peft_config": LoraConfig(target_modules=["q_proj"])}
    trainer, _, _ = scripted(tiny_model, tmp_path, cases, options, num_generations=2)
    assert total_rewards(trainer) == pytest.approx([13.4, -0.5, 3.4, -0.5])


def test_twins_reach_the_gradient_of_a_well_formed_group_only_under_another_rule(tiny_model, tmp_path):
    runs = {"hc": {"paradigm": "hc"}, "reward": {}, "discount": {"temporal_mode": "discount"}}
    gradient, advantages = {}, {}
    for name, settings in runs.items():
        recorder = Gradients()
        cases = [(story("Ann"), group(6), group(2)), (story("Tie"), group(4), group(4))]
        options = {"callbacks": [recorder]}
        _, _, advantages[name] = scripted(tiny_model, tmp_path / name, cases, options, max_grad_norm=0, **settings)
        gradient[name] = recorder.steps[0]
    assert relative_error(gradient["reward"], gradient["hc"]) < 1e-4
    assert relative_error(gradient["discount"], gradient["hc"]) > 0.05
    shares = [ours / plain for ours, plain in zip(advantages["discount"], advantages["hc"], strict=True)]
    assert shares == pytest.approx([0.75] * 8 + [0.5] * 8)


def test_deferred_generates_only_twins_that_matter(tiny_model, tmp_path, worked):
    trainer, script, advantages = scripted(tiny_model, tmp_path, WORKED, twins="deferred")
    assert advantages == pytest.approx(worked[2], abs=1e-3)
    assert [prompt.split("pear, ")[1].split("?")[0] for prompt in script.calls[1][::8]] == ["Tie", "Below", "Above"]
    log = trainer.state.log_history[0]
    assert log["temporal/twins_skipped"] == 0.5
    assert (log["temporal/ordered_accuracy"], log["temporal/twin_accuracy"]) == (12 / 24, 12 / 24)


def test_a_rewards_own_figures_and_columns_reach_the_log(tiny_model, tmp_path):
    async def noting(completions, log_metric, log_extra, **columns):
        log_metric("mine", 0.25)
        log_extra("place", list(range(len(completions))))
        return [None] * len(completions)

    settings = {"log_completions": True, "num_completions_to_print": 0}
    trainer, _, _ = scripted(tiny_model, tmp_path, WORKED[1:2], {"reward_funcs": [noting]}, **settings)
    table = Dataset.from_parquet(f"{tmp_path}/completions/completions_00001.parquet")
    assert (trainer.state.log_history[0]["mine"], list(table["place"])) == (0.25, list(range(8)))
    assert list(table["advantage"]) == pytest.approx(standardised(MIXED_PAID), abs=1e-5)


def test_long_prompts_are_dropped_and_counted(tiny_model, tmp_path):
    examples = [story("Ann"), story("Long", story=["Something happened."] * 200, source="epic")]
    args = config(tmp_path, prompts_per_step=1, max_prompt_length=400)
    trainer = TimeHCTrainer(
        tiny_model, args=args, train_dataset=Dataset.from_list([each.to_dict() for each in examples])
    )
    assert len(trainer.train_dataset) == 1
    assert trainer.plan.record["data"]["dropped"] == {"epic over max_prompt_length": 1}


@pytest.mark.parametrize(
    ("replies", "said"),
    [([SLOPPY_WRONG], "does not write the tags (mostly no_answer)"), ([RIGHT, WRONG], "moved no advantage")],
)
def test_a_run_that_stalls_is_told_once(tiny_model, tmp_path, caplog, replies, said):
    cases = [(story("Ann"), replies, replies)]
    with caplog.at_level(logging.WARNING):
        scripted(tiny_model, tmp_path, cases, num_generations=2, max_steps=12, beta=0.0)
    assert caplog.text.count(said) == 1
    assert caplog.text.count("For 10 steps") == 1


def test_a_tracker_gets_the_methods_figures(tiny_model, tmp_path):
    scripted(tiny_model, tmp_path, WORKED[1:2], report_to="tensorboard")
    (events,) = tmp_path.rglob("events.out.*")
    assert b"train/temporal/gate_rate" in events.read_bytes()


@pytest.mark.parametrize(
    ("options", "settings", "cause"),
    [
        ({"train_dataset": []}, {}, "holds no examples"),
        ({"train_dataset": None}, {}, "train_dataset is missing"),
        ({}, {"prompts_per_step": 2}, "only 1 examples"),
        ({}, {"max_prompt_length": 5}, "longer than max_prompt_length"),
        ({"reward_funcs": [accuracy_reward]}, {}, "pays accuracy_reward already"),
        ({}, {"reward_weights": [1.0]}, "format_reward, accuracy_reward, temporal_reward"),
        ({"tools": [print]}, {}, "tools is not supported"),
    ],
)
def test_bad_input_is_refused_before_weights_load(tmp_path, options, settings, cause):
    tiny_tokenizer().save_pretrained(tmp_path / "no-weights")
    (tmp_path / "no-weights/config.json").write_text('{"model_type": "qwen2"}')
    args = config(tmp_path / "run", **{"prompts_per_step": 1} | settings)
    with pytest.raises(InputError, match=cause):
        TimeHCTrainer(str(tmp_path / "no-weights"), args=args, **{"train_dataset": [story("Ann")]} | options)


def test_a_templates_switches_reach_evaluation_and_the_card(tiny_model, tmp_path):
    tokenizer = tiny_tokenizer(CHATML_TEMPLATE + "{% if thinking %}<think>{% endif %}")
    args = config(tmp_path, prompts_per_step=1, chat_template_kwargs={"thinking": True})
    TimeHCTrainer(tiny_model, args=args, train_dataset=[story("Ann")], processing_class=tokenizer).save_model()
    for options in ({}, {"paradigm": "system2"}):
        run = evaluate_model(tmp_path, [story("Bo")], backend="transformers", max_new_tokens=1, **options)
        assert run.predictions[0].reply.startswith("<think>")
        assert run.settings.chat_template_kwargs == {"thinking": True}
    assert "**{'thinking': True}" in (tmp_path / "README.md").read_text()
