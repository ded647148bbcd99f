import random

import pytest

from timehc_trl.task.judging import judge
from timehc_trl.task.modes import MODES
from timehc_trl.task.paradigms import PARADIGMS
from timehc_trl.task.replies import parse_reply, prefilled_tag
from timehc_trl.task.rewards import accuracy_reward

SOCIAL = "social context understanding"


@pytest.mark.parametrize(
    ("text", "mode", "answer", "problem"),
    [
        (" <answer> box </answer>\n", "intuitive", "box", None),
        ("<think>a\nb</think>\n<answer>box</answer>", "deliberate", "box", None),
        (f"<{SOCIAL}>a</{SOCIAL}><answer>box</answer>", "surface", "box", None),
        ("box", None, None, "no_answer"),
        ("<think>a</think>", None, None, "no_answer"),
        ("<answer>box", None, "box", "unclosed_tag"),
        ("<think>a</think><answer> box </answer", None, "box", "unclosed_tag"),
        ("<answer>box</answer> goes in <answer> tags", None, "box", "repeated_tag"),
        ("<answer>box</answer><answer>jar</answer><answer>box", None, None, "repeated_tag"),
        ("<answer>", None, None, "unclosed_tag"),
        ("a</think><answer>box</answer>", None, "box", "unclosed_tag"),
        ("<answer>box</answer><answer>box</answer>", None, "box", "repeated_tag"),
        ("<answer>box</answer><answer>jar</answer>", None, None, "repeated_tag"),
        ("<think><answer>jar</answer></think><answer>box</answer>", None, "box", "repeated_tag"),
        (f"<think>a</think><{SOCIAL}>b</{SOCIAL}><answer>box</answer>", None, "box", "repeated_tag"),
        ("<answer>box</answer><think>a</think>", None, "box", "wrong_order"),
        ("<answer>box</answer>.", None, "box", "stray_text"),
        ("<think> </think><answer>box</answer>", None, "box", "empty_block"),
        ("<answer></answer>", None, None, "empty_block"),
    ],
)
def test_mode_answer_and_problem(text, mode, answer, problem):
    reply = parse_reply(text, cut_off=False)
    assert (reply.mode, reply.answer, reply.problem) == (mode, answer, problem)


@pytest.mark.parametrize("seed", range(10))
def test_a_reply_is_well_formed_exactly_when_it_is_what_we_would_write(seed):
    draw, modes = random.Random(seed), list(MODES.values())
    pieces = ["<answer>", "</answer>", "<think>", "</think>", f"<{SOCIAL}>", f"</{SOCIAL}>", "x", " ", "\n"]
    for _ in range(500):
        parts = draw.choice(modes).write("|x|", "|x|").replace(">", ">|").replace("<", "|<").split("|")
        for _ in range(draw.randrange(3)):
            parts[draw.randrange(len(parts))] = draw.choice(pieces)
        text = "".join(parts)
        reply = parse_reply(text)
        rewritten = [mode.write(reply.answer, reply.reasoning) for mode in modes if reply.answer]
        same = [each for each in rewritten if "".join(each.split()) == "".join(text.split())]
        has_content = text.count("<") == 2 or bool(reply.reasoning)
        assert (reply.mode is not None) == (bool(same) and has_content), text
        assert (reply.mode is None) != (reply.problem is None)


@pytest.mark.parametrize("unit", ["<think>", "<answer>", "</answer>", "<", " ", "<answer>a</answer><think>"])
def test_a_hostile_megabyte_is_just_malformed(unit):
    assert parse_reply(unit * (1_000_000 // len(unit))).mode is None


def test_only_a_tag_that_ends_the_prompt_is_a_prefill():
    assert prefilled_tag("Use <think> tags.<|assistant|><think>\n") == "<think>\n"
    assert prefilled_tag("Use <think> tags.<|assistant|>") == ""


@pytest.mark.parametrize("paradigm", PARADIGMS.values(), ids=PARADIGMS)
def test_every_paradigm_reads_back_what_it_teaches(paradigm):
    assert judge(paradigm.target("box", "It moved."), "box", paradigm=paradigm).correct


def test_a_bare_answer_follows_a_block_that_the_template_opened():
    assert judge("<think>\n</think>\nbox", "box", paradigm=PARADIGMS["direct_sft"]).correct


@pytest.mark.parametrize(
    ("reply", "choices", "outcome"),
    [
        ("<answer>box", None, "cut_off"),
        ("B. box", ["jar", "box"], "cut_off"),
        ("B. box\n\nIda put it there hers", ["jar", "box"], "correct"),
        ("B. box\n\nBut then ag", ["jar", "box"], "cut_off"),
        ("Let us see.\n\nThe answer is B", ["jar", "box"], "cut_off"),
        ("Let us see.\n\nIda put it in the box", None, "cut_off"),
    ],
)
def test_a_reply_that_was_cut_off_counts_only_if_its_answer_is_whole(reply, choices, outcome):
    assert judge(reply, "box", choices, PARADIGMS["direct_sft"], finish_reason="length").outcome == outcome


def test_an_open_block_is_paid_only_if_the_reply_is_known_to_have_ended():
    replies, labels = ["<answer>box"] * 2, ["box"] * 2
    assert accuracy_reward(replies, labels, timehc_finish_reason=["stop", "length"]) == [2.0, -1.5]
    assert accuracy_reward(replies, labels) == [-1.5, -1.5]
    assert parse_reply(replies[0]).answer is None


def test_a_prompt_that_asks_for_tags_pays_no_answer_without_them():
    assert judge("B. box", "box", ["jar", "box"], PARADIGMS["system1"]).outcome == "unparsed"
