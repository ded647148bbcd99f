"""Evaluation reads the answer of a reply that has no tags. Rewards do not."""

import pytest

from timehc_trl import accuracy_reward
from timehc_trl.task.judging import judge

CHOICES = ["bowl", "coat"]


@pytest.mark.parametrize("choices", [None, CHOICES])
@pytest.mark.parametrize(
    "reply",
    [
        "coat",
        "Ida will look in the coat.",
        "<think>The bowl? No.</think>\nThe coat",
        "<social context understanding>Ida left.</social context understanding> coat",
        "Bo moved it. Ida did not see that. So Ida will look in the coat.",
        "Bo moved it to the bowl.\n\n**Answer:** coat\n\nIda did not see that.",
        "coat\n\nExplanation: Ida did not see the move.",
        "<Answer>coat</Answer>",
        r"Ida did not see the move. $\boxed{coat}$",
    ],
)
def test_an_answer_without_tags_is_right_and_malformed_and_unpaid(reply, choices):
    judgement = judge(reply, "coat", choices, tags_optional=True)
    assert (judgement.outcome, judgement.mode) == ("correct", None)
    assert accuracy_reward([reply], ["coat"], [choices]) == [-1.5]


@pytest.mark.parametrize("choices", [None, CHOICES])
@pytest.mark.parametrize(
    ("reply", "finish_reason"),
    [
        ("<think>Ida will look in the coat.", "stop"),
        ("Ida will look in the coat", "length"),
        ("<answer>coat", "length"),
        ("<answer>coat</answer><answer>bowl</answer>", "stop"),
        ("<answer>bowl</answer> Answer: coat", "stop"),
        ("coat. Ida will look in the blue one.", "stop"),
        ("Answer: coat\nWait, that is not it.", "stop"),
        ("Ida hid it in the coat. Bo took it.", "stop"),
    ],
)
def test_a_draft_a_stump_or_a_hedge_without_tags_is_not(reply, finish_reason, choices):
    assert not judge(reply, "coat", choices, finish_reason=finish_reason, tags_optional=True).correct


def test_text_with_no_answer_in_it_abstains():
    assert judge("Bo left. Ida came in.", "coat", tags_optional=True).answer is None
