from dataclasses import replace
from itertools import combinations_with_replacement

import pytest
import torch

from tests.training.scripting import RIGHT, SLOPPY_RIGHT, SLOPPY_WRONG, WRONG, config, group, story
from timehc_trl import Step, accuracy_reward, format_reward
from timehc_trl.task.judging import judge
from timehc_trl.training.grpo.advantages import BONUS, paper_advantages, with_bonus
from timehc_trl.training.grpo.metrics import step_metrics
from timehc_trl.training.grpo.options.deferred_twins import twins_that_matter

MAKE_UPS = [list(each) for each in combinations_with_replacement([RIGHT, SLOPPY_RIGHT, WRONG, SLOPPY_WRONG], 8)]
REPLIES = [[judge(reply, "box", tokens=1) for reply in replies] for replies in MAKE_UPS]
REWARDS = {
    "format_reward": torch.tensor([format_reward(replies) for replies in MAKE_UPS]),
    "accuracy_reward": torch.tensor([accuracy_reward(replies, ["box"] * 8) for replies in MAKE_UPS]),
}


def step(folder, twin_right, **settings):
    """The advantages and the log of one step with all 165 make-ups of a group."""
    args, examples = config(folder, **settings), [story("Ann")] * len(MAKE_UPS)
    bonus = (
        {BONUS: torch.zeros(len(MAKE_UPS), 8)} if (args.paradigm, args.temporal_mode) == ("timehc", "reward") else {}
    )
    made = Step(examples, REPLIES, REWARDS | bonus, examples, [[]] * len(MAKE_UPS))
    asked = twins_that_matter(made, args) if args.twins == "deferred" else examples
    twin = [judge(reply, "box") for reply in group(twin_right)]
    made = replace(made, twin_replies=[twin if ask else [] for ask in asked])
    advantages = paper_advantages(made, args)
    return advantages, step_metrics(with_bonus(made, args), advantages, args)


@pytest.mark.parametrize(
    ("settings", "twins_needed"),
    [
        ({}, 119),
        ({"scale_rewards": "none"}, 147),
        ({"scale_rewards": "batch"}, 147),
        ({"scale_rewards": "batch", "temporal_mu": 1.0}, 156),
        ({"multi_objective_aggregation": "normalize_then_sum"}, 147),
    ],
    ids=str,
)
def test_deferred_gives_the_advantages_of_always_for_all_165_make_ups(tmp_path, settings, twins_needed):
    assert len(MAKE_UPS) == 165
    scale = {name: value for name, value in settings.items() if not name.startswith("temporal")}
    unpaid, _ = step(tmp_path, 0, paradigm="hc", **scale)
    # A twin that is always wrong opens every gate that can open, and one that is always right shuts what can shut.
    for twin_right in (0, 8):
        always, logged = step(tmp_path, twin_right, **settings)
        needed, needed_log = step(tmp_path, twin_right, twins="deferred", **settings)
        torch.testing.assert_close(needed, always, atol=1e-3, rtol=0)
        assert needed_log["temporal/twins_skipped"] == pytest.approx(1 - twins_needed / 165)
        assert logged["temporal/advantage_shift"] == pytest.approx((always - unpaid).abs().max().item(), abs=1e-3)
