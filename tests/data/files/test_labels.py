"""A label keeps its meaning on loading: the reply that a person would call right is right, and no other."""

import csv
import random

import numpy
import pandas
import pytest

from timehc_trl import InputError, is_correct, load_examples

ROW = {"story": "Ana met Bo. Cy left. Di slept.", "question": "Who knows?", "answer": "Ana"}


def answers(*labels, **cells):
    return [example.answer for example in load_examples([ROW | cells | {"answer": label} for label in labels])]


@pytest.mark.parametrize("choices", ["5'|5\"", "Polish|polish", "2|2.0"])
def test_a_letter_keeps_its_choice_among_choices_that_look_alike(choices):
    (example,) = load_examples([ROW | {"choices": choices, "answer": "B"}])
    assert example.answer == choices.split("|")[1]
    assert [is_correct(letter, example.answer, example.choices) for letter in "AB"] == [False, True]


@pytest.mark.parametrize("answer", ["B) To help Nell", "B", "(b)", "To help Nell"])
@pytest.mark.parametrize(
    "question",
    [
        "Why?\nA) To hide\nB) To help Nell\nC) To rest",
        "Why?\r\n\r\nOptions:\r\nA. To hide\r\nB. To help Nell\r\nC. To rest",
        "Why? (a) To hide (b) To help Nell (c) To rest",
    ],
)
def test_choices_inside_the_question_are_its_choices(question, answer):
    (example,) = load_examples([ROW | {"question": question, "answer": answer}])
    assert (example.question, example.choices) == ("Why?", ["To hide", "To help Nell", "To rest"])
    assert [is_correct(letter, example.answer, example.choices) for letter in "ABC"] == [False, True, False]


@pytest.mark.parametrize(
    "question", ["Read these.\nA) Bo left\nB) Cy left\nHow many are true?", "Who: A. Li or B. Oke?"]
)
def test_other_letters_stay_in_the_question(question):
    (example,) = load_examples([ROW | {"question": question, "answer": "1"}])
    assert (example.question, example.choices) == (question, [])


@pytest.mark.parametrize(
    "cells",
    [
        {"options": ["Ana", "Bo", "Cy"]},
        {"Options": "['Ana', 'Bo', 'Cy']"},
        {"endings": "Ana|Bo|Cy"},
        {"option_1": "Ana", "option_2": "Bo", "option_3": "Cy"},
        {"choice0": "Ana", "choice1": "Bo", "choice2": "Cy"},
        {"question": "Who?\nA) Ana\nB) Bo\nC) Cy"},
    ],
)
def test_positions_are_read_where_the_file_shows_where_they_start(cells):
    assert answers(0, **cells) == ["Ana"]
    assert answers(1, "0", 2.0, **cells) == ["Bo", "Ana", "Cy"]
    assert answers(1, 3, **cells) == ["Ana", "Cy"]
    assert answers([0, 2], "1", **cells) == [["Ana", "Cy"], ["Bo"]]
    for unclear in ((1, 2), (0, 3)):
        with pytest.raises(InputError, match="from 0 or from 1"):
            answers(*unclear, **cells)


def test_numbers_that_are_the_choices_are_no_positions():
    assert answers(2, 1, choices="2|1|5") == ["2", "1"]
    with pytest.raises(InputError, match="row 2: the answer '0' is none"):
        answers(2, 0, choices="2|1|5")


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        ({"mc": ["Ana", "Bo"]}, "mc"),
        ({"candidates": "Ana|Bo"}, "candidates"),
        ({"a0": "Ana", "a1": "Bo"}, "a0,a1"),
        ({"answer1": "Ana", "answer2": "Bo"}, "answer1,answer2"),
    ],
)
def test_choices_that_no_column_name_shows_are_asked_for(cells, column):
    rows = [ROW | cells | {"answer": 0}]
    with pytest.raises(InputError, match=f"--columns choices={column} or"):
        load_examples(rows)
    assert load_examples(rows, columns={"choices": column})[0].answer == "Ana"
    assert load_examples(rows, columns={"choices": ""})[0].answer == "0"


@pytest.mark.parametrize("last", ["choice 3 (optional)", "Choice_4"])
def test_a_choice_whose_column_breaks_the_run_is_not_lost(last):
    rows = [ROW | {"choice 1": "Ana", "choice 2": "Bo", "choice 2 notes": "", last: "Cy", "answer": "Ana"}]
    with pytest.raises(InputError, match="looks like one more choice after 'choice 2'"):
        load_examples(rows)
    assert load_examples(rows, columns={"choices": f"choice 1,choice 2,{last}"})[0].choices == ["Ana", "Bo", "Cy"]


def test_a_lettered_label_without_choices_is_refused():
    with pytest.raises(InputError, match="the letter B, but there are no choices"):
        answers("B) To help Nell")


TYPED_SETS = [["Ana", "Bo"], ("Ana", "Bo"), {"Ana", "Bo"}, "['Ana', 'Bo']", '["Ana", "Bo"]', "['Ana' 'Bo']"]
TYPED_SETS += ["{'Ana', 'Bo'}", "[Ana, Bo]", "Ana|Bo", "Ana; Bo", "Ana, Bo", "Ana,Bo", "Ana\r\nBo", "Ana and Bo"]


@pytest.mark.parametrize("choices", ["", "Ana|Bo|Cy"])
@pytest.mark.parametrize("typed", TYPED_SETS)
def test_a_set_as_people_type_it(typed, choices):
    assert answers(typed, "Cy", "nobody", "[]", choices=choices) == [["Ana", "Bo"], ["Cy"], [], []]


@pytest.mark.parametrize("typed", ["A,C", "A, C", "AC", "a; c", "['A', 'C']", "A. Ana, C. Cy"])
def test_a_set_of_letters(typed):
    assert answers(typed, choices="Ana|Bo|Cy") == [["Ana", "Cy"]]


def test_a_list_of_one_as_pandas_saves_it_is_a_set(tmp_path):
    pandas.DataFrame([ROW | {"answer": ["Ana"]}]).to_csv(tmp_path / "own.csv")
    (example,) = load_examples(tmp_path / "own.csv")
    assert example.answer == ["Ana"]
    assert is_correct("Ana", example.answer)


def test_other_rows_show_that_commas_separate_members():
    labels = ("Build-Rapport, No-Need", "Build-Rapport", "No-Need", "No-Need, Show-Empathy")
    assert answers(*labels, question="What are the intents?") == [label.split(", ") for label in labels]


@pytest.mark.parametrize(
    ("question", "label"),
    [
        ("Does Bo know?", "Yes, he does"),
        ("How many?", "3,000"),
        ("How much?", "1,5"),
        ("Where?", "Paris, France"),
        ("What is missing?", "salt and pepper"),
        ("Who left, in order?", "Bo, Ana"),
        ("Why?", "Because Cy had left the room before; Bo had not"),
    ],
)
def test_a_comma_alone_makes_no_set(question, label):
    assert answers(label, question=question) == [label]


@pytest.mark.parametrize("label", ["St. Louis,MO", "St. Louis; MO", "St. Louis\nMO"])
@pytest.mark.parametrize(("strays", "others"), [(1, 1), (2, 30)])
def test_a_stray_separator_does_not_make_its_kind_of_question_a_set(label, strays, others):
    places = [f"town {number}" for number in range(others)]
    with pytest.raises(InputError, match=r"write 'St. Louis\|MO' for a set, or 'St. Louis, MO' for one answer"):
        answers(*[label] * strays, *places, question="Where is Cy?")
    assert answers("St. Louis, MO", *places, question="Where is Cy?") == ["St. Louis, MO", *places]


def test_a_separator_that_several_labels_have_makes_sets():
    read = answers("pen; cup", "hat,key", "box", question="What is missing?")
    assert read == [["pen", "cup"], ["hat", "key"], ["box"]]


@pytest.mark.parametrize("seed", range(5))
def test_a_printed_list_keeps_texts_that_look_like_its_own_syntax(seed):
    draw = random.Random(seed)
    pieces = ["'", '"', "\\", "} {'", "array([", "], dtype=object)", "' '", ",", "x"]
    story = [f"a{''.join(draw.choices(pieces, k=4))}z" for _ in range(4)]
    turns = [{"speaker": "Ana", "text": text} for text in story]
    printed = [repr(story), str(numpy.array(story)), repr(turns), str(numpy.array(turns))]
    read = [load_examples([ROW | {"story": cell}])[0].story for cell in printed]
    assert read == [story] * 2 + [[f"Ana: {text}" for text in story]] * 2


def test_only_questions_of_the_same_kind_become_sets():
    rows = [ROW | {"answer": "Ana|Bo"}, ROW, ROW | {"question": "Does Bo know?", "answer": "yes"}]
    assert [example.answer for example in load_examples(rows)] == [["Ana", "Bo"], ["Ana"], "yes"]


def test_a_member_that_is_no_choice_is_refused():
    with pytest.raises(InputError, match="'Di' is none of the choices"):
        answers(["Ana", "Di"], choices="Ana|Bo")


@pytest.mark.parametrize("seed", range(5))
def test_sets_read_back_from_a_spreadsheets_file(seed, tmp_path):
    draw = random.Random(seed)
    sets = [["Ana", "Bo"], *(draw.sample(["Ana", "Bo", "Cy", "Di"], draw.randint(1, 4)) for _ in range(30))]
    write = draw.choice([", ".join, "; ".join, "|".join, "\n".join, repr])
    with (tmp_path / "own.csv").open("w", newline="", encoding="utf-8-sig") as file:
        rows = ([ROW["story"], ROW["question"], write(members)] for members in sets)
        csv.writer(file, delimiter=draw.choice(",;\t")).writerows([list(ROW), *rows])
    examples = load_examples(tmp_path / "own.csv")
    assert [example.answer for example in examples] == sets
    assert load_examples([example.to_dict() for example in examples]) == examples
