import random

import pytest

from timehc_trl.data.loading import load_examples
from timehc_trl.errors import InputError

ROW = {"story": "Noor hid it. Ivo left.", "question": "Where?", "answer": "coat"}


def read(**cells):
    return load_examples([ROW | cells])[0]


@pytest.mark.parametrize(
    "choices",
    [
        ["bowl", "coat"],
        ("bowl", "coat", None),
        " bowl | coat |",
        "bowl\ncoat",
        "A. bowl|B. coat",
        "(a) bowl\n(b) coat",
        "A.bowl|B.coat",
        "A、bowl|B：coat",
        "（A）bowl|（B）coat",
        "1. bowl|2. coat",
        "A. bowl, B. coat",
        "A) bowl; B) coat",
        "(a) bowl (b) coat",
        "A.bowl，B.coat",
        '["bowl", "coat"]',
        "['bowl', 'coat']",
        "['bowl'\n 'coat']",
        {"B": "coat", "A": "bowl"},
        {"text": ["bowl", "coat"], "label": ["A", "B"]},
    ],
)
@pytest.mark.parametrize("answer", ["Coat", "(b)", "B. coat"])
def test_choices_and_answers_as_people_write_them(choices, answer):
    assert read(choices=choices, answer=answer) == read(choices=["bowl", "coat"])


@pytest.mark.parametrize(
    ("typed", "answer", "choices", "meant"),
    [
        ("A.是|B.否", "B", ["是", "否"], "否"),
        ("A.是 B.否", "A.是", ["是", "否"], "是"),
        ("A. Yes, he does, B. No, never", "B", ["Yes, he does", "No, never"], "No, never"),
        ("A. Ask Mr. B. Oke, B. Leave", "A", ["Ask Mr. B. Oke", "Leave"], "Ask Mr. B. Oke"),
        ("A. bowl, B. coat\nC. desk, D. tin", "B", ["bowl", "coat", "desk", "tin"], "coat"),
        ("B. coat|A. bowl", "A", ["coat", "bowl"], "bowl"),
        ("1) bowl|2) coat", "2", ["bowl", "coat"], "coat"),
        ("1) 2|2) 1", "2", ["2", "1"], "2"),
        ("A.J.|B.J.", "B.J.", ["A.J.", "B.J."], "B.J."),
        ("J. Oke|K. Lind", "B", ["J. Oke", "K. Lind"], "K. Lind"),
        ("1.5|2.5", "A", ["1.5", "2.5"], "1.5"),
        ("1. Mai|2. Mai", "2. Mai", ["1. Mai", "2. Mai"], "2. Mai"),
    ],
)
def test_choices_with_labels_of_their_own(typed, answer, choices, meant):
    example = read(choices=typed, answer=answer)
    assert (example.choices, example.answer) == (choices, meant)


@pytest.mark.parametrize("seed", range(5))
def test_lettered_choices_read_back_whatever_their_style(seed):
    draw = random.Random(seed)
    words = ["a", "A", "box", "B", "tin,", "and;", "3.5", "是", "Mr.", "(old)"]
    for _ in range(200):
        choices = [f"{' '.join(draw.choices(words, k=draw.randint(1, 4)))} n{at}" for at in range(draw.randint(2, 9))]
        style = draw.choice(["{}. {}", "{}) {}", "({}) {}", "{}: {}", "{}、{}", "[{}] {}"])
        letters = draw.choice([str.upper, str.lower])("abcdefghi")
        typed = draw.choice(["|", "\n", ", ", "; ", " ", "，"]).join(map(style.format, letters, choices))
        example = read(choices=typed, answer=letters[len(choices) - 1])
        assert (example.choices, example.answer) == (choices, choices[-1]), typed


@pytest.mark.parametrize("name", ["{}", "({})", "Option {}", "OPTION-{}", "answer{}", "choice_{}"])
@pytest.mark.parametrize("answer", ["B", "coat, red"])
def test_lettered_columns_are_choices(name, answer):
    cells = {name.format(letter): text for letter, text in zip("BAC", ["coat, red", "bowl", ""], strict=True)}
    assert read(**cells, answer=answer) == read(choices=["bowl", "coat, red"], answer="B")


def test_lettered_columns_can_be_kept_as_ones_own():
    (example,) = load_examples([ROW | {"A": "Noor", "B": "Ivo"}], columns={"choices": ""})
    assert (example.choices, example.extra) == ([], {"A": "Noor", "B": "Ivo"})


def test_text_comes_before_letters():
    assert read(choices="B|A", answer="A").answer == "A"
    assert read(choices="A coat|A bowl").choices == ["A coat", "A bowl"]
    assert read(story="Noor hid it in box B.", answer="B").answer == "B"
    assert read(choices=[0, 1], answer=0).answer == "0"


def test_kind_follows_the_story_unless_given():
    turns = [{"speaker": "Ann", "text": "Hi. Bye."}, {"role": "Bo", "content": "Oh."}]
    assert (read(story=turns).story, read(story=turns).kind) == (["Ann: Hi. Bye.", "Bo: Oh."], "conversation")
    assert read(story=turns, kind=" Events").kind == read().kind == "events"
    assert read(story=["One. Two.", "", "Three."]).story == ["One. Two.", "Three."]


def test_other_cells():
    assert {read(depth=missing).depth for missing in ("", "NA", "n/a", "NaN")} == {None}
    example = read(id=7, depth="2.0", order_pair="TRUE", candidates="bowl|coat", weight=0.5)
    assert (example.id, example.depth, example.order_pair) == ("7", 2, True)
    assert (example.candidates, example.extra) == (["bowl", "coat"], {"weight": 0.5})


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"choices": "bowl, coat"}, "separate choices with |"),
        ({"choices": "A. plan B. now B. coat"}, "unclear where choice B begins"),
        ({"choices": "A. coat, B. vitamin C. only"}, "unclear where choice C begins"),
        ({"choices": "bowl||coat"}, "item 2 of the choices is empty"),
        ({"choices": "bowl|desk"}, "'coat' is none of the choices"),
        ({"choices": "bowl|desk", "answer": "C"}, "'C' is none of the choices"),
        ({"choices": "bowl|desk", "answer": 1}, "from 0 or from 1"),
        ({"choices": [str(number) for number in range(27)]}, "the limit is 26"),
        ({"answer": "B"}, "the letter B, but there are no choices"),
        ({"answer": [["coat"]]}, "must be text, not a list"),
        ({"answer": float("nan")}, "the answer is empty"),
        ({"story": " \n"}, "the story is empty"),
        ({"story": [{"who": "Ann"}]}, "a turn of the story"),
        ({"kind": "tale"}, "events, conversation, situation"),
        ({"depth": -1}, "whole number"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(cells, cause):
    with pytest.raises(InputError, match="row 2: ") as caught:
        load_examples([ROW, ROW | cells])
    assert cause in str(caught.value)


def test_any_cells_give_an_example_or_a_message():
    generator = random.Random(0)
    values = [
        None,
        "",
        "A",
        "a|b",
        "[",
        "[1, [2]]",
        "['\\x']",
        0,
        2.5,
        True,
        [],
        ["a", "b"],
        [None],
        {},
        {"text": 1},
        b"x",
    ]
    fields = ["id", "source", "story_id", "kind", "story", "question", "choices", "answer", "depth", "candidates"]
    whole, accepted = read(choices="a|coat").to_dict(), 0
    for _ in range(3000):
        cells = {field: generator.choice(values) for field in generator.sample(fields, 2)}
        try:
            (example,) = load_examples([generator.choice([ROW, whole]) | cells])
        except InputError:
            continue
        accepted += 1
        assert load_examples([example.to_dict()]) == [example]
    assert accepted > 300


TURNS = [{"speaker": "Ann", "text": "It's here."}, {"speaker": "Bo", "text": "No."}]


@pytest.mark.parametrize("cell", [str(TURNS), f"[{TURNS[0]}\n {TURNS[1]}]"], ids=["pandas", "datasets"])
def test_turns_that_were_printed_into_a_cell(cell):
    assert read(story=cell) == read(story=TURNS)


@pytest.mark.parametrize(
    "cell",
    [
        '{"A": "bowl", "B": "coat"}',
        "{'B': 'coat', 'A': 'bowl'}",
        "{'text': ['bowl', 'coat'], 'label': ['A', 'B']}",
        "{'text': array(['bowl',\n       'coat'], dtype=object), 'label': array(['A', 'B'],\n      dtype=object)}",
    ],
)
def test_labelled_choices_that_were_printed_into_a_cell(cell):
    assert read(choices=cell).choices == ["bowl", "coat"]
