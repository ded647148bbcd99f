import itertools
import json
import random
from pathlib import Path

import pytest

from timehc_trl import is_correct
from timehc_trl.task.answers import resolve_answer, resolve_label
from timehc_trl.task.example import LETTERS, label_text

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
        "Based on the story, it seems that Ida searches for the key in the tin pail.",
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
    "happy": ["Ann feels happy.", "Emily would most likely feel happy, because she won."],
    "2.0": ["2", "2.00"],
    "3000": ["3,000", "3,000.0"],
    "0.5 kg": [".50 kg"],
    "5'": ["5’", '"5\'"', "**5'**"],
    "on the shelf": ["shelf", "On a shelf"],
    "yes": [
        "Yes, she does.",
        "Yes she does",
        "Yes, she knows that it is open.",
        "Yes, the melon is in its initial location.",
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
        "Ida wont look in the tin pail",
        "Ida refuses to look in the tin pail",
        "Ida Fails To Look In The Tin Pail",
        "Ida seldom looks in the tin pail",
        "Rarely looks in the tin pail",
        "Never look in the tin pail",
        "The girl denies keys are in the tin pail",
        "The key no longer is in the tin pail",
        "Ida will look for the key everywhere except in the tin pail",
        "Suppose Ida will look in the tin pail",
        "According to a liar, the key is in the tin pail",
        "tin pail. Ida will look in the blue one.",
        "tin pail\nJust kidding",
        "tin pail because no",
        "tin pail, since Ida will look in the blue one",
        "tin pail because Bo left; she looks in the other one",
    ],
    "happy": ["Ann rarely feels happy", "Ann is hardly happy", "Ann is far from happy", "The opposite is happy"],
    "2": ["20", "2.01", "0.2", "02", "2,0"],
    "3000": ["3.000", "30,00", "3,0000"],
    "5'": ['5"', "5"],
    "knows about it": ["Ida does not know about it.", "Nobody knows about it", "Ida knows about it or not"],
    "The key is in the jar": ["The pen is in the jar"],
    "in the jar at the beginning": ["in the jar now"],
    "yes": [
        "Yes or no",
        "Yes, no",
        "Yes/no",
        "Yes, she does not.",
        "Yes, or maybe not",
        "Yes, is she?",
        "yesterday",
        "Yes, she is unaware of it",
        "Yes, she fails to know",
        "Yes, she thinks otherwise",
        "Yes, she is in the dark",
        "Yes, she knows nothing about it",
    ],
    "no": [
        "Yes or no",
        "No, yes",
        "No, she does.",
        "No one",
        "No idea",
        "No. 5",
        "No, wait, she saw it",
        "no-one",
        "No, she does know that it is open.",
        "No. She saw it.",
        "No, she is not unaware",
        "No, because she knows it",
    ],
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
        ("B. ask if Bo is home\n\nIda picks the last one.", None),
        ("Ida declines to ring the bell.", None),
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


@pytest.mark.parametrize("seed", range(5))
def test_a_word_that_no_frame_knows_spoils_the_frame(seed):
    draw = random.Random(seed)
    frames = ["Ida {} look in the crate", "Ida {} looks in the crate", "Ida will {} look in the crate"]
    frames += ["Ida will look {} in the crate", "It is {} in the crate", "Ida {} thinks that it is in the crate"]
    frames += ["{} Ida will look in the crate", "In the crate {}", "The crate. {}", "Ann {} feels crate"]
    frames += ["Ann is {} crate", "Ida will look in the crate. Ida {} it."]
    for _ in range(300):
        words = ["".join(draw.choices("bcdfgklmnpaeiou", k=draw.randint(6, 9))) for _ in range(draw.randint(1, 3))]
        reply = draw.choice(frames).format(" ".join(words))
        assert not is_correct(reply, "crate"), reply
        assert not is_correct(reply, "crate", ["crate", "box"]), reply


@pytest.mark.parametrize("choices", [["5'", '5"'], ["Polish", "polish"], ["Z*", "Z"], ["2", "2.0"], ["go.", "go"]])
def test_choices_that_differ_only_in_spelling_stay_apart(choices):
    for letter, choice in zip("AB", choices, strict=True):
        assert resolve_answer(f"Option {letter}", choices) == resolve_answer(choice, choices) == choice
        assert resolve_answer(f"{letter}) {choice}", choices) == choice
        assert [is_correct(f"({letter})", label, choices) for label in choices] == [letter == "A", letter == "B"]


PEOPLE = ["Ana", "Bo", "Cy", "Smith, John", "salt and pepper"]


@pytest.mark.parametrize("choices", [None, PEOPLE])
@pytest.mark.parametrize(
    ("reply", "label", "right"),
    [
        ("Bo, Ana", ["Ana", "Bo"], True),
        ("**Ana** and **Bo**.", ["Ana", "Bo"], True),
        ("Cy, Bo, and Ana", ["Ana", "Bo", "Cy"], True),
        ("- Ana\n- Bo", ["Ana", "Bo"], True),
        ("['Bo', 'Ana']", ["Ana", "Bo"], True),
        ("The answer is: Ana; Bo; Ana", ["Ana", "Bo"], True),
        ("salt and pepper and Smith, John", ["Smith, John", "salt and pepper"], True),
        ("Ana", ["Ana"], True),
        ("Nobody.", [], True),
        ("Ana", ["Ana", "Bo"], False),
        ("Ana, Bo", ["Ana"], False),
        ("Ana, Bo, Cy", ["Ana", "Bo"], False),
        ("Ana, Bo, Di", ["Ana", "Bo"], False),
        ("Ana or Bo", ["Ana", "Bo"], False),
        ("Ana, not Bo", ["Ana", "Bo"], False),
        ("not Ana and Bo", ["Ana", "Bo"], False),
        ("none", ["Ana"], False),
        ("Ana", [], False),
        (",", [], False),
    ],
)
def test_a_set_is_named_in_full_and_alone(reply, label, right, choices):
    assert is_correct(reply, label, choices) == right


@pytest.mark.parametrize("reply", ["A, C", "CA", "A C", "(C) and (A)", "A. Ana\nC. Cy", "Ana & C"])
def test_a_set_of_choices_may_be_given_by_letters(reply):
    assert resolve_answer(reply, PEOPLE, ["Bo"]) == "Ana, Cy"


@pytest.mark.parametrize("seed", range(5))
def test_a_set_resolves_alike_in_any_order_and_apart_from_every_other(seed):
    draw = random.Random(seed)
    members = [*PEOPLE, "3,000", "12", "Show-Empathy", "red_box"]
    for _ in range(100):
        label, said = (draw.sample(members, draw.randint(1, 3)) for _ in range(2))
        choices, separator = draw.choice([None, members]), draw.choice([", ", "; ", " and ", "\n", " | "])
        assert is_correct(separator.join(said), label, choices) == (set(said) == set(label))
        assert resolve_answer(separator.join(label[::-1]), choices, label) == resolve_label(label, choices)
        assert is_correct(label_text(label), label, choices)
