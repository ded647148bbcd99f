import random
from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from tests.training.scripting import config, story
from timehc_trl import Step, group_advantages
from timehc_trl.task.judging import judge
from timehc_trl.training.grpo.advantages import has_no_signal
from timehc_trl.training.grpo.options.temporal_rules import advantage_rule

GROUPS, SIZE = 12, 4
REPLY = judge("<answer>box</answer>", "box")


@pytest.mark.parametrize("weights", [None, [0.5, 2.0]])
@pytest.mark.parametrize("aggregation", ["sum_then_normalize", "normalize_then_sum"])
@pytest.mark.parametrize("scaling", ["group", "batch", "none"])
def test_advantages_are_trls_under_every_scaling(tiny_model, tmp_path, scaling, aggregation, weights):
    draw = random.Random(0)
    first = [draw.choice([-1.0, 1.0]) for _ in range(GROUPS * SIZE)]
    second = [draw.choice([-1.5, 2.0, draw.random(), None]) for _ in first]
    first[:SIZE], second[:SIZE] = [1.0] * SIZE, [2.0] * SIZE
    settings = {"scale_rewards": scaling, "multi_objective_aggregation": aggregation, "reward_weights": weights}
    settings |= {"num_generations": SIZE, "per_device_train_batch_size": len(first), "max_completion_length": 1}
    rows = [{"prompt": "Where?"}] * len(first)
    rewards = [lambda **_: first, lambda **_: second]
    stock = GRPOTrainer(tiny_model, rewards, config(tmp_path, GRPOConfig, **settings), Dataset.from_list(rows))
    stock.model.train()
    theirs = stock._generate_and_score_completions(rows)["advantages"]

    values = torch.tensor([first, [torch.nan if each is None else each for each in second]]).view(2, GROUPS, SIZE)
    examples, nothing = [story("Ann")] * GROUPS, [[]] * GROUPS
    step = Step(examples, [[REPLY] * SIZE] * GROUPS, dict(zip("ab", values, strict=True)), [None] * GROUPS, nothing)
    ours = group_advantages(step, config(tmp_path, paradigm="hc", prompts_per_step=GROUPS, **settings))
    assert ours[1:].abs().amax(dim=1).min() > 0
    torch.testing.assert_close(ours.flatten(), theirs, atol=1e-5, rtol=0)


def one_group(answers, twin_answers):
    replies, twin_replies = (
        [judge(f"<answer>{each}</answer>", "box") for each in part] for part in (answers, twin_answers)
    )
    rewards = {"accuracy": torch.tensor([[2.0 if reply.correct else -1.5 for reply in replies]])}
    return Step([story("Ann")], [replies], rewards, [story("Ann") if twin_answers else None], [twin_replies])


@pytest.mark.parametrize(
    ("rule", "answers", "twin_answers", "expected"),
    [
        ("discount", "box jar", "box box box jar", [0.707 / 4, -0.707 / 4]),
        ("discount", "box jar", "", [0.707, -0.707]),
        ("discount", "jar tin", "jar jar", [0, 0]),
        ("disagree", "jar tin", "jar jar", [-1, 1]),
        ("disagree", "box jar", "box jar jar jar", [0.75 * (0.707 + 0.5), -0.75 * (0.707 + 0.5)]),
        ("disagree", "box jar", "box box", [0, 0]),
        ("disagree", "box jar", "", [0.707, -0.707]),
    ],
)
def test_worked_groups_under_the_rules_without_a_bonus(tmp_path, rule, answers, twin_answers, expected):
    step = one_group(answers.split(), twin_answers.split())
    args = config(tmp_path, temporal_mode=rule)
    assert advantage_rule(args)(step, args)[0].tolist() == pytest.approx(expected, abs=1e-3)


def test_disagree_pays_nothing_for_giving_no_answer(tmp_path):
    step = one_group(["jar", "jar", "box"], ["jar"] * 4)
    step.replies[0][1] = judge("<think>It was moved, and", "box", finish_reason="length")
    args = config(tmp_path, temporal_mode="disagree")
    wrong, cut_off, right = advantage_rule(args)(step, args)[0].tolist()
    assert cut_off == wrong < 0 < right


@pytest.mark.parametrize(
    ("answers", "expected"), [("jar jar box box", [0, 0, 0, 0]), ("jar tin box box", [-1, 1, 0, 0])]
)
def test_disagree_compares_a_reply_with_those_that_were_started_in_its_mode(tmp_path, answers, expected):
    modes = ["intuitive", "intuitive", "deliberate", "deliberate"]
    step = replace(one_group(answers.split(), ["jar"] * 4), forced_modes=modes)
    args = config(tmp_path, temporal_mode="disagree")
    assert advantage_rule(args)(step, args)[0].tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("weights", "aggregation", "has_signal"),
    [
        ([1, 0, 0], "sum_then_normalize", False),
        ([1, 0, 0], "normalize_then_sum", False),
        ([1, 1, 1], "sum_then_normalize", False),
        ([1, 1, 0], "sum_then_normalize", True),
    ],
)
def test_only_what_the_weights_leave_counts_as_a_signal(tmp_path, weights, aggregation, has_signal):
    varying = torch.tensor([[0.0, 1.0] * 4])
    rewards = {"constant": torch.full((1, 8), 3.4), "varying": varying, "opposite": -varying}
    step = Step([story("Ann")], [[REPLY] * 8], rewards, [None], [[]])
    args = config(tmp_path, reward_weights=weights, multi_objective_aggregation=aggregation)
    assert has_no_signal(step, args).tolist() == [not has_signal]
    assert group_advantages(step, args).any() == has_signal
