from dataclasses import replace

import pytest

from timehc_trl import Example
from timehc_trl.traces.endings import read_trace
from timehc_trl.traces.filters import REASONS, Attempt, Limits, reason_to_drop

STORY = ["Ida put the key in the coat.", "Ida left the hall.", "Bo moved the key to the bowl."]
EXAMPLE = Example(id="1", story=STORY, question="Where will Ida look?", choices=["bowl", "coat"], answer="coat")
SOUND = "Ida was away when Bo moved the key, and nobody told her about it afterwards."
LONG = " ".join(f"Step {number} changes what person {number + 1} believes." for number in range(200))
LOOP = "Wait, let me check that once more. "


def verdict(reasoning, ending="**Answer:** B. coat", *, example=EXAMPLE, finished=True, tokens=100, limits=None):
    trace = read_trace(f"{reasoning}\n</think>\n\n{ending}", example)
    return reason_to_drop(Attempt(example, trace, finished, lambda: tokens), limits or Limits())


# For each rule: a trace that it drops, and a near one that it keeps.
CASES = [
    ("cut_off", {"finished": False}, {}),
    ("no_answer", {"ending": "Answer: A or B"}, {"ending": r"\boxed{B}"}),
    ("wrong_answer", {"ending": "Answer: A"}, {"ending": "She will look in the coat."}),
    ("trivial_reasoning", {"reasoning": ""}, {}),
    ("trivial_reasoning", {"reasoning": "", "limits": Limits(1)}, {"reasoning": "Easy.", "limits": Limits(1)}),
    ("trivial_reasoning", {"reasoning": "Let me think. It is easy."}, {}),
    ("trivial_reasoning", {"reasoning": " ".join(STORY)}, {"reasoning": " ".join([*STORY, SOUND])}),
    ("trivial_reasoning", {"reasoning": "\n".join(f"Step {at}: {line}" for at, line in enumerate(STORY))}, {}),
    ("repetition", {"reasoning": f"{LONG} {LOOP * 5}"}, {"reasoning": f"{LONG} {LOOP * 2}"}),
    ("repetition", {"reasoning": f"{LONG} Hm. {LONG} Well then. {LONG}"}, {"reasoning": f"{SOUND} {LONG} {SOUND}"}),
    ("repetition", {"reasoning": SOUND + "!" * 200}, {"reasoning": f"{'-' * 40}\n{SOUND}"}),
    ("mixed_language", {"reasoning": f"{SOUND} 所以 she is unaware."}, {"reasoning": f"{SOUND} Zoë → naïve, Δ ✅"}),
    ("contradiction", {"reasoning": f"{SOUND} So the answer is A."}, {"reasoning": f"{SOUND} So the answer is B."}),
    ("too_long", {"tokens": 16385}, {"tokens": 16384}),
]


@pytest.mark.parametrize(("reason", "dropped", "kept"), CASES, ids=[case[0] for case in CASES])
def test_each_rule_drops_and_keeps(reason, dropped, kept):
    assert verdict(**{"reasoning": SOUND} | dropped) == reason
    assert verdict(**{"reasoning": SOUND} | kept) is None


def test_every_rule_has_a_case():
    assert {case[0] for case in CASES} == set(REASONS)


def test_reasoning_in_the_language_of_the_story_is_kept():
    chinese = replace(EXAMPLE, story=["小红把钥匙放进外套。", "小红走了。"])
    assert verdict("小红离开以后没有看到钥匙被移动，所以她还会去原来的地方找。", example=chinese) is None


def test_the_first_rule_that_applies_is_the_reason():
    assert verdict("", "Answer: A", finished=False) == "cut_off"
    assert verdict("", "Answer: A") == "wrong_answer"
