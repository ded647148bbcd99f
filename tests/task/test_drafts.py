"""Only what a model finally says is its answer."""

import pytest

from tests.scripted import ScriptedSampler
from tests.training.scripting import story
from timehc_trl import accuracy_reward, evaluate_model
from timehc_trl.traces.endings import read_trace

BOX, JAR = "<answer>box</answer>", "<answer>jar</answer>"
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"


def scored(reply, **options):
    return evaluate_model(ScriptedSampler({"Ann": reply}), [story("Ann")], progress=False, **options).predictions[0]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (f"<think>Perhaps {BOX}, although", None),
        (f"<social context understanding>Perhaps {BOX}, although", None),
        (f"<think>Perhaps {BOX}, but no.</think><answer>ja", None),
        (f"<think>Perhaps {BOX}</think><answer>", None),
        (f"Perhaps {BOX}, but no.</think>", None),
        (f"<think>a</think>{BOX}<think>Or {JAR}, if", "box"),
        (f"{ANALYSIS}Perhaps {BOX}", None),
        (f"{ANALYSIS}Perhaps {BOX}{FINAL}I cannot tell.", None),
        (f"{ANALYSIS}Perhaps {JAR}{FINAL}{BOX}", "box"),
        (f"analysisPerhaps {JAR}, no.assistantfinal{BOX}", "box"),
        (f"<|channel>thought\nPerhaps {JAR}\n<channel|>{BOX}", "box"),
        (f"[THINK]Perhaps {BOX}", None),
    ],
)
def test_a_draft_is_no_answer_in_scores_or_rewards(reply, answer):
    assert scored(reply).answer == answer
    assert accuracy_reward([reply], ["box"]) == [2.0 if answer else -1.5]


def test_an_answer_that_ends_unclosed_reasoning_counts_unless_the_reply_was_cut_off():
    reply = f"<think>So {BOX}"
    assert scored(reply).outcome == "correct"
    assert scored(reply, max_new_tokens=5).outcome == "cut_off"
    assert accuracy_reward([reply] * 2, ["box"] * 2, timehc_finish_reason=["stop", "length"]) == [2.0, -1.5]


def test_the_final_channel_is_the_reply_for_modes_bare_answers_and_traces():
    assert scored(f"{ANALYSIS}Hm.{FINAL}{BOX}").mode == "intuitive"
    assert scored(f"{ANALYSIS}The jar?{FINAL}box", paradigm="direct_sft").outcome == "correct"
    trace = read_trace(f"{ANALYSIS}Answer: jar. No, it moved.{FINAL}Answer: box", story("Ann"))
    assert (trace.reasoning, trace.answer) == ("Answer: jar. No, it moved.", "box")
