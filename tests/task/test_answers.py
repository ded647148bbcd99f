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


@pytest.mark.parametrize("unit", ["*", "a ", "(", ". ", "'a", "_", "A. ", "$", r"\boxed{", "in ", "no, ", " (a"])
def test_a_long_hostile_answer_is_just_wrong(unit):
    assert not is_correct(unit * (300_000 // len(unit)) + "x", "coat", ["bowl", "coat"])


PLACES = ["red_crate", "basket"]
RIGHT = {
    "red_crate": ["in the red crate", "Inside the red_crate.", "It's in the red crate", r"\boxed{red\_crate}"],
    "basket": [r"\boxed{\text{basket}}", r"$\boxed{basket}$", r"\[ \boxed{\textbf{Basket}} \]", "Answer: the basket!"],
    "shelf": ["on the shelf", "shelf۔"],
    "on the shelf": ["shelf", "On a shelf"],
    "yes": [
        "Yes, she does.",
        "Yes she does",
        "**Yes** — Ann saw it.",
        "Yes, because she never left",
        "The answer is yes.",
    ],
    "no": ["No, she doesn’t.", "No. Ann has no idea.", "No, because she left."],
}
WRONG = {
    "red_crate": ["not in the red crate", "under the red crate", "in the crate", "in the red crate or the basket"],
    "basket": ["the crate or the basket", r"\boxed{crate} \boxed{basket}", r"\boxed{\text{not basket}}"],
    "in the box": ["on the box", "It is on a box", "outside the box"],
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
