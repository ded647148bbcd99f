import random
from dataclasses import replace

import pytest

from timehc_trl import Example
from timehc_trl.task.paradigms import PARADIGMS
from timehc_trl.task.replies import parse_reply
from timehc_trl.traces.endings import conclusion, read_trace

CHOICE = Example(
    id="1", story=["Ida hid the key."], question="Where?", choices=["bowl", "coat", "blue_box"], answer="coat"
)
LISTED = replace(CHOICE, choices=[], candidates=["red_tin", "blue_box"], answer="red_tin")
OPEN = replace(LISTED, candidates=[])
YES_NO = replace(LISTED, candidates=["yes", "no"], answer="no")
KNOWS = replace(LISTED, candidates=["knows about it", "does not know about it"], answer="knows about it")
JUDGE = replace(CHOICE, choices=["Reasonable", "Not reasonable"], answer="Reasonable")
FEELS = replace(CHOICE, choices=["She is proud, because she won.", "She is not sure."], answer="She is not sure.")
WHO = replace(OPEN, answer=["Ana", "Bo"])
TITLED = replace(CHOICE, choices=["Mr. Li goes.", "Mr. Li stays. He is tired."], answer="Mr. Li goes.")

ENDINGS = [
    (CHOICE, "<answer>coat</answer>", "coat"),
    (CHOICE, "<answer> B </answer>", "coat"),
    (CHOICE, "<Answer>\nB. coat\n</Answer>", "coat"),
    (CHOICE, "**Answer:** B. coat", "coat"),
    (CHOICE, "**Answer: B**", "coat"),
    (CHOICE, "**Answer**: (b)", "coat"),
    (CHOICE, "### Final Answer\n\nB) coat", "coat"),
    (CHOICE, "The correct answer is:\n\n**B. coat**\n\nShe never saw the bowl.", "coat"),
    (CHOICE, "The answer is B, because she put it there.", "coat"),
    (CHOICE, "Answer: B. coat. She never saw it go to the bowl.", "coat"),
    (CHOICE, "Answer: Option B", "coat"),
    (CHOICE, "The answer is **B**. She never saw the bowl.", "coat"),
    (CHOICE, r"\boxed{B}", "coat"),
    (CHOICE, "**Final Answer**\n\\[\n\\boxed{\\text{blue\\_box}}\n\\]", "blue_box"),
    (CHOICE, r"The final answer is $\boxed{A}$.", "bowl"),
    (CHOICE, "**Answer:** coat\n\n<answer>B</answer>", "coat"),
    (CHOICE, "Answer: <answer>B</answer>", "coat"),
    (CHOICE, "<answer>B", "coat"),
    (CHOICE, "B", "coat"),
    (CHOICE, "B. coat\n\nShe put it there herself.", "coat"),
    (CHOICE, "Ida will look in the **coat** (option B).", "coat"),
    (CHOICE, "The answer is clear. Ida saw nothing.\n\n**Answer:** B", "coat"),
    (CHOICE, "Answer: B. bowl", None),
    (CHOICE, "B. bowl", None),
    (CHOICE, "Answer: A or B", None),
    (CHOICE, "Answer: coat/bowl", None),
    (CHOICE, "Answer: coat. Or perhaps the bowl.", None),
    (CHOICE, "Answer: not the coat", None),
    (CHOICE, "Answer: D", None),
    (CHOICE, "Answer: A\nAnswer: B", None),
    (CHOICE, "<answer>coat</answer> \\boxed{A}", None),
    (CHOICE, "It is in the raincoat.", None),
    (CHOICE, "It might be in the coat.", None),
    (CHOICE, "A. bowl\nB. coat\nC. blue_box", None),
    (CHOICE, "<answer></answer>", None),
    (CHOICE, "", None),
    (LISTED, "Ida will look for the key in the **red tin**.", "red tin"),
    (LISTED, "Ida will look in the blue_box.", "blue box"),
    (LISTED, "<answer>She will look in the red_tin.</answer>", "red tin"),
    (LISTED, "Ida will look in the red tin, because she did not see it go to the blue box.", "red tin"),
    (LISTED, "Since she didn't see it go to the blue box, Ida will look in the red tin.", "red tin"),
    (LISTED, "Ida looks in the red tin, not the blue box.", None),
    (LISTED, "Ida refuses to look in the red tin.", None),
    (LISTED, "Ida wont look in the red tin.", None),
    (LISTED, "Answer: red tin. Ida will look in the blue one.", None),
    (CHOICE, "B. coat\n\nIda will look in the blue one.", None),
    (CHOICE, "It is false that the answer is B.", None),
    (CHOICE, r"It cannot be \boxed{B}.", None),
    (CHOICE, "Ida rarely looks in the coat.", None),
    (WHO, "**Answer:** Bo and Ana\n\nCy had left.", "ana, bo"),
    (YES_NO, "Answer: No, she does know that it is open.", None),
    (LISTED, "1. It was in the red tin.\n2. It went to the blue box.\n\nTherefore, it is in the blue box.", "blue box"),
    (LISTED, "Answer: the garden", "garden"),
    (LISTED, "Ida will look in the red tin. The key is in the blue box.", None),
    (LISTED, "Answer: The key is in the red tin. The key is in the blue box.", None),
    (LISTED, "Nobody thinks that it is in the red tin.", None),
    (LISTED, "Ida won't look in the red tin.", None),
    (LISTED, "The key was taken from the red tin.", None),
    (LISTED, "It is in the red tin or the blue box.", None),
    (LISTED, "Is it in the red tin?", None),
    (OPEN, "**Answer:** The red tin.", "red tin"),
    (OPEN, "Ida will look in the **green jar**.", "green jar"),
    (OPEN, "Ida will look in the red tin first of all.", None),
    (OPEN, "Answer: not **red tin**", "not red tin"),
    (YES_NO, "**Answer:** No, Ida does not know.", "no"),
    (YES_NO, "Yes. Ida knows about it.", "yes"),
    (YES_NO, "Ida has no idea.", None),
    (YES_NO, "Answer: yes and no", "yes and no"),
    (YES_NO, "Answer: Yes, or maybe no", None),
    (YES_NO, "Answer: yes, no", "yes, no"),
    (TITLED, "Answer: B. Mr. Li stays. He is tired. It fits best.", "Mr. Li stays. He is tired."),
    (TITLED, "B. Mr. Li stays. He is tired.\n\nIt fits best.", "Mr. Li stays. He is tired."),
    (TITLED, "Answer: A. Mr. Li stays. He is tired.", None),
    (KNOWS, "Ida thinks that Bo **does not know about it**.", "does not know about it"),
    (KNOWS, "Ida does not think that Bo knows about it.", None),
    (JUDGE, "Her behaviour is not reasonable.", "Not reasonable"),
    (JUDGE, "Her behaviour is unreasonable.", None),
    (FEELS, "Answer: A. She is proud, because she won.", "She is proud, because she won."),
    (FEELS, "Answer: She is not sure.", "She is not sure."),
]


@pytest.mark.parametrize(("example", "ending", "answer"), ENDINGS, ids=[repr(case[1]) for case in ENDINGS])
@pytest.mark.parametrize("opening", ["", "<think>\n"], ids=["prefilled", "opened"])
def test_the_answer_is_what_follows_the_reasoning(example, opening, ending, answer):
    trace = read_trace(f"{opening}Maybe the answer is bowl.\n</think>\n\n{ending}", example)
    assert (trace.reasoning, trace.answer) == ("Maybe the answer is bowl.", answer)


@pytest.mark.parametrize(("example", "ending", "answer"), [case for case in ENDINGS if case[0] in (CHOICE, LISTED)])
def test_the_label_has_no_say_in_what_is_found(example, ending, answer):
    assert read_trace(f"Hm.</think>{ending}", replace(example, answer="blue_box")).answer == answer


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("<think>\nShe saw it. <answer>coat</answer>", "She saw it.", "coat"),
        ("She saw it.\n\n**Answer:**\n\nB. coat", "She saw it.", "coat"),
        ("She saw it. So she looks in the coat.\n", "She saw it.", "coat"),
        ("The answer is A.\n\nWait.\n\nShe saw it.\n\nAnswer: B", "The answer is A.\n\nWait.\n\nShe saw it.", "coat"),
        ("She saw the coat. I give up on this.", "She saw the coat.", None),
        ("coat", "", "coat"),
        ("", "", None),
    ],
)
def test_a_teacher_that_never_closes_its_reasoning(text, reasoning, answer):
    trace = read_trace(text, CHOICE)
    assert (trace.reasoning, trace.answer) == (reasoning, answer)


@pytest.mark.parametrize(
    ("example", "reasoning", "concluded"),
    [
        (CHOICE, "She saw it. So the answer is A.", "bowl"),
        (CHOICE, "So she looks in the bowl. That settles it.", "bowl"),
        (replace(CHOICE, question="Where will Ida look for the key?"), "Ida will look in the bowl.", "bowl"),
        (replace(CHOICE, question="Where was the melon at the beginning?"), "Bo moved the melon to the bowl.", None),
        (CHOICE, "So the answer is A. Wait, no. So the answer is B.", "coat"),
        (CHOICE, "So she looks in the bowl. But it could be the coat.", None),
        (CHOICE, "It is now in the bowl. She missed that.", None),
        (CHOICE, "The answer is clear.", None),
        (LISTED, "The answer is clear.", None),
        (OPEN, "The answer is clear.", None),
        (OPEN, "So the answer is **green jar**.", "green jar"),
        (YES_NO, "So the answer is yes.", "yes"),
        (YES_NO, "So the answer is no. Yes, that seems right.", "no"),
    ],
)
def test_what_the_reasoning_concludes(example, reasoning, concluded):
    assert conclusion(reasoning, example) == concluded


def test_any_reasoning_makes_a_well_formed_target():
    pieces = ["<think>", "</think>", "<answer>", "</answer>", "<ans", "wer>", "<social context understanding>"]
    pieces += ["coat", "B.", " ", "\n", "\n\n", "Answer:", "**", "\\boxed{", "}", "So ", "or", "."]
    generator = random.Random(0)
    for _ in range(2000):
        text = "".join(generator.choices(pieces, k=generator.randrange(20)))
        trace = read_trace(text, CHOICE)
        assert trace.answer in (None, *CHOICE.choices), text
        if trace.reasoning:
            reply = parse_reply(PARADIGMS["long_thought_sft"].target("coat", trace.reasoning))
            assert (reply.mode, reply.reasoning, reply.answer) == ("deliberate", trace.reasoning, "coat"), text
