import itertools
import json
import random
from pathlib import Path

import pytest

from timehc_trl import is_correct
from timehc_trl.task.answers import resolve_answer
from timehc_trl.task.example import LETTERS

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "cases" / "answers.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: repr(case["reply"])[:40])
def test_known_cases(case):
    assert is_correct(case["reply"], case["answer"], case.get("choices")) == case["correct"]


@pytest.mark.parametrize("seed", range(30))
def test_each_way_to_name_an_option_names_it_and_no_other(seed):
    draw = random.Random(seed)
    words = ["red", "green", "box", "pantry", "not", "no", "piano", "big"]
    choices = draw.sample([f"{first} {second}" for first in words for second in words] + words, draw.randint(2, 15))
    for letter, choice in zip(LETTERS, choices, strict=False):
        spellings = [letter, f"({letter.lower()})", f"{letter}. {choice}", f'"The {choice}."', f"**{choice.upper()}**"]
        for reply in [*spellings, choice.replace(" ", "_")]:
            assert resolve_answer(reply, choices) == choice


def test_a_letter_that_contradicts_its_text_is_a_hedge():
    assert resolve_answer("A. coat", ["bowl", "coat"]) is None


@pytest.mark.parametrize(
    "unit",
    [
        "*",
        "a ",
        "(",
        ". ",
        "'a",
        "_",
        "A. ",
        "$",
        r"\boxed{",
        "in ",
        "no, ",
        " (a",
        "x",
        "x thinks ",
        "\n",
        "in the a, ",
    ],
)
def test_a_long_hostile_answer_is_just_wrong(unit):
    assert not is_correct(unit * (300_000 // len(unit)) + "x", "coat", ["bowl", "coat"])


PLACES = ["red_crate", "basket"]
RIGHT = {
    "red_crate": ["in the red crate", "Inside the red_crate.", "It's in the red crate", r"\boxed{red\_crate}"],
    "basket": [r"\boxed{\text{basket}}", r"$\boxed{basket}$", r"\[ \boxed{\textbf{Basket}} \]", "Answer: the basket!"],
    "shelf": ["on the shelf", "shelf۔", "The vase is on the shelf."],
    "tin_pail": [
        "Ida will look for the toy train in the tin_pail.",
        "The marbles are really in the tin pail",
        "At the beginning, the key was in the tin pail.",
        "The key was in the tin pail at the beginning.",
        "The key was at the beginning in the tin pail.",
        "Based on the story, Ida thinks that Bo believes Cy searches for the key in the tin pail.",
        "The key is actually in the tin pail. This is because Bo did not move it.",
        "Bo will search for it in the tin pail, which is also located in the shed.",
    ],
    "knows about it": ["(knows about it)", "Ida knows about Bo's plans for the trip."],
    "does not know about it": ["Ida thinks that Bo does not know about it."],
    "on the shelf": ["shelf", "On a shelf"],
    "yes": [
        "Yes, she does.",
        "Yes she does",
        "**Yes** — Ann saw it.",
        "Yes, because she never left",
        "The answer is yes.",
        "1. Bo did not leave.\n2. Ida spoke.\n\nAnswer: Yes",
    ],
    "no": ["No, she doesn’t.", "No. Ann has no idea.", "No, because she left."],
}
WRONG = {
    "red_crate": ["not in the red crate", "under the red crate", "in the crate", "in the red crate or the basket"],
    "basket": ["the crate or the basket", r"\boxed{crate} \boxed{basket}", r"\boxed{\text{not basket}}"],
    "in the box": ["on the box", "It is on a box", "outside the box", "The key is on the box"],
    "tin_pail": [
        "The key is not in the tin pail.",
        "The key isn't in the tin pail.",
        "Ida won't look in the tin pail.",
        "Ida will never look in the tin pail.",
        "Ida does not think the key is in the tin pail.",
        "Nobody thinks that the key is in the tin pail.",
        "Nothing is in the tin pail.",
        "I doubt it is in the tin pail.",
        "It is false that the key is in the tin pail.",
        "Maybe the key is in the tin pail.",
        "The key might be in the tin pail.",
        "The key is in the tin pail or the coat.",
        "The key is in the coat and the pen is in the tin pail.",
        "The key is in the tin pail because Bo left, or maybe not.",
        "The key is in the coat, which is located in the tin pail.",
        "Is the key in the tin pail?",
        "Answer: coat\nAnswer: tin pail",
    ],
    "knows about it": ["Ida does not know about it.", "Nobody knows about it", "Ida knows about it or not"],
    "The key is in the jar": ["The pen is in the jar"],
    "in the jar at the beginning": ["in the jar now"],
    "yes": ["Yes or no", "Yes, no", "Yes/no", "Yes, she does not.", "Yes, or maybe not", "Yes, is she?", "yesterday"],
    "no": ["Yes or no", "No, yes", "No, she does.", "No one", "No idea", "No. 5", "No, wait, she saw it", "no-one"],
    "Yes, in the crate": ["Yes, in the basket"],
}


def pairs(table):
    return [(reply, label) for label, replies in table.items() for reply in replies]


@pytest.mark.parametrize(("reply", "label"), pairs(RIGHT))
def test_a_right_answer_in_other_words_counts_and_votes_with_the_label(reply, label):
    assert is_correct(reply, label)
    assert resolve_answer(reply) == resolve_answer(label)
    assert resolve_answer(reply, ["coat", label]) == label


@pytest.mark.parametrize(("reply", "label"), pairs(WRONG))
def test_hedges_denials_and_other_places_stay_wrong(reply, label):
    assert not is_correct(reply, label)
    assert not is_correct(reply, label, ["coat", label])


@pytest.mark.parametrize(
    "reply",
    [
        "Option B",
        "choice (b)",
        "B (basket)",
        "B, basket",
        "basket (B)",
        r"\boxed{B}",
        "The correct option is B.",
        "$B$",
    ],
)
def test_ways_to_give_a_letter(reply):
    assert resolve_answer(reply, PLACES) == "basket"


@pytest.mark.parametrize(
    "reply",
    [
        "B (red crate)",
        "Option A: basket",
        "basket (A)",
        "Option A or B",
        "A, B",
        "A (B)",
        "Option C",
        "not option B",
        "a big basket",
    ],
)
def test_a_letter_with_another_options_text_or_letter_names_none(reply):
    assert resolve_answer(reply, PLACES) is None


def test_words_that_may_go_unsaid_still_tell_options_apart():
    places = ["in the box", "on the box", "Fine.", "Fine!"]
    replies = ["inside a box", "on a box", "box", "fine", "D"]
    assert [resolve_answer(reply, places) for reply in replies] == [*places[:2], None, *places[2:]]
    verdicts = ["Yes, she saw it", "Yes, he told her", "No, she left"]
    assert [resolve_answer(reply, verdicts) for reply in ("Yes", "No", "B")] == [None, verdicts[2], verdicts[1]]
    assert resolve_answer("Option A", ["Option B", "Option A"]) == "Option A"


@pytest.mark.parametrize("seed", range(30))
def test_no_wording_names_another_option_or_lets_a_hedge_pass(seed):
    draw = random.Random(seed)
    names = [f"{colour} {thing}".strip() for colour in ("", "red", "big") for thing in ("box", "inn", "piano", "tin")]
    choices = draw.sample(names, draw.randint(2, 8))
    wrappers = ["{}", r"\boxed{{{}}}", r"$\boxed{{\text{{{}}}}}$", "**{}**.", "Final answer: {}"]
    for (letter, choice), (_, other) in itertools.permutations(zip(LETTERS, choices, strict=False), 2):
        wrap = draw.choice(wrappers).format
        for form in ("in the {1}", "Option {0}", "{0} ({1})", "{1} ({0})", "Option {0}: in the {1}"):
            assert resolve_answer(wrap(form.format(letter, choice)), choices) == choice
        for form in ("not in the {1}", "in the {1} or the {2}", "{0} ({2})", "{2} ({0})", "{1}, {2}"):
            hedge = wrap(form.format(letter, choice, other))
            assert resolve_answer(hedge, choices) is None
            assert not is_correct(hedge, choice)


DEEDS = ["ring the bell", "ask if Bo is home", "wait outside"]


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("Ida's aunt likely will ring the bell.", "A"),
        ("Ida is likely to ask if Bo is home. This is because she did not see him.", "B"),
        ("Ida will want to C. wait outside.", "C"),
        ("Before she goes in, she needs to ring the bell.", "A"),
        ("B. ask if Bo is home\n\nIda should ask if Bo is home, as a guest does.", "B"),
        ("C, because it is polite", "C"),
        ("The door is shut. Therefore, the correct answer is A. ring the bell.", "A"),
        ("A. ring the bell\n\nAnswer: A", "A"),
        ("She would not wait outside, as C has it.\n\n**Answer:** A", "A"),
        ("Ida will not ring the bell.", None),
        ("Ida is unlikely to ring the bell.", None),
        ("Ida might ring the bell.", None),
        ("The wrong option is A", None),
        ("Ida will ring the bell or wait outside.", None),
        ("Ida will ring the bell. Then she will wait outside.", None),
        ("Ida will wait outside. Ida will ring the bell.", None),
        ("Ida will B. ring the bell", None),
        ("A\nB", None),
        ("B\nwait outside", None),
        ("A. ring the bell\nB. ask if Bo is home", None),
        ("A. ring the bell\n\nAnswer: C", None),
        ("A. ring the bell\n\nThat is not it.", None),
        ("Ring the bell. Or perhaps knock.", None),
        ("The answer is A. No, wait.\nAnswer: C", None),
        ("The door is shut. The answer is A or C.", None),
    ],
)
def test_an_option_in_a_sentence_or_beside_its_grounds(reply, letter):
    assert resolve_answer(reply, DEEDS) == (letter and DEEDS[LETTERS.index(letter)])
