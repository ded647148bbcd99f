import pytest

from timehc_trl import accuracy_reward, format_reward, temporal_reward
from timehc_trl.task.paradigms import PARADIGMS


def test_format_and_accuracy_are_judged_apart():
    replies = ["<answer>B</answer>", "So <answer>coat</answer>", "<answer>bowl</answer>", "coat"]
    assert format_reward(completions=replies) == [1, -1, 1, -1]
    assert accuracy_reward(completions=replies, answer=["coat"] * 4, choices=[["bowl", "coat"]] * 4) == [
        2,
        2,
        -1.5,
        -1.5,
    ]


def test_trls_messages_are_read_with_reasoning_that_it_moved_out():
    moved = [{"role": "assistant", "content": "<answer>a</answer>", "reasoning_content": "hm"}]
    plain = [{"role": "assistant", "content": "<answer>a</answer>"}]
    assert format_reward([moved, plain], timehc_paradigm=PARADIGMS["system2"]) == [1, -1]


def test_a_tag_in_a_text_prompt_counts():
    assert format_reward(["hm</think><answer>a</answer>"] * 2, prompts=["Q<think>\n", "Q"]) == [1, -1]


@pytest.mark.parametrize(
    ("right", "twin_right", "paid"), [(0, 0, False), (5, 5, True), (9, 10, False), (10, 10, True), (8, 9, False)]
)
def test_the_gate_is_strict(right, twin_right, paid):
    correct, twin = ([at < count for at in range(10)] for count in (right, twin_right))
    assert temporal_reward(correct, twin) == [0.4 * (paid and each) for each in correct]


def test_no_twin_no_bonus():
    assert temporal_reward([True, False], None) == [0, 0]
