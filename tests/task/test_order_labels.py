"""A twin shows no label that gives the order away, and all that is part of an event."""

import calendar
import random

import pytest

from tests.task.test_line_numbers import shown
from timehc_trl import load_examples, shuffled_twin

EVENTS = [
    "Ann came.",
    "Bo put 3 keys in box 2.",
    "The bell rang at 7 pm.",
    "May left.",
    "Cy said: it is Monday.",
    "Di scored 3:1.",
]
ROMAN = ["I", "II", "III", "IV", "V", "VI"]
MOMENTS = [
    *(f"{word} {{n}}".format for word in ("Day", "Scene", "Step", "Event", "CHAPTER", "week", "Round", "Turn #")),
    *(
        pattern.format
        for pattern in ("{n} pm", "{n}AM", "{n}:30 p.m.", "09:0{n}", "00:0{n}:15", "{n} o'clock", "t={n}")
    ),
    *(pattern.format for pattern in ("199{n}", "{n} May", "{n} Jun", "March {n}th, 2020", "2024-05-0{n}", "{n}/5/24")),
    *(pattern.format for pattern in ("Day {n}, 7 pm", "2024-05-01 0{n}:00", "Act 1 Scene {n}", "第{n}天")),
    lambda n: calendar.day_name[n],
    lambda n: f"{calendar.day_abbr[n]} 9:05",
    lambda n: f"{calendar.day_name[n]} morning",
    lambda n: f"Part {ROMAN[n - 1]}",
    lambda n: ["First", "Second", "Third", "Fourth", "Fifth", "Finally"][n - 1],
]
STYLES = ["{}: {}", "[{}] {}", "({}) {}", "{} - {}", "**{}:** {}", "- {}: {}", "{} | {}", "{}, {}", "{}\t{}"]


@pytest.mark.parametrize("seed", range(5))
def test_a_labelled_story_has_the_twin_of_the_bare_one(seed):
    draw = random.Random(seed)
    for _ in range(300):
        events = draw.sample(EVENTS, draw.randint(2, 6))
        moment, style = draw.choice(MOMENTS), draw.choice(STYLES)
        story = [style.format(moment(n=number), event) for number, event in enumerate(events, 1)]
        assert shown(story) == story
        assert shown(story, twin=True) == shown(events, twin=True), story


@pytest.mark.parametrize(
    "labels",
    [
        ("At 7 pm, ", "At 8 pm, "),
        ("On Monday ", "On Friday "),
        ("7:30 ", "8:30 "),
        ("Day 1. ", "Day 2. "),
        ("Day 1: 7 pm: ", "Day 2: [09:05] "),
        ("Day 1:\n", "## Day 2\n"),
        ("", "Day 2: "),
        ("", "Two days later: "),
        ("(a) ", "(b) "),
        ("A. ", "B. "),
        ("I. ", "II. "),
        ("①", "②"),
        ("March: ", "April: "),
        ("Jour 1: ", "Jour 2: "),
        ("1. Monday: ", "2. Tuesday: "),
    ],
)
def test_other_labels(labels):
    assert shown([f"{labels[0]}Ann came.", f"{labels[1]}Bo left."], twin=True) == ["Bo left.", "Ann came."]


@pytest.mark.parametrize(
    "story",
    [
        "Player 1: I pass.|Player 2: I fold.",
        "April: Hello.|May: Hi.",
        "A: Hello.|B: Hi.",
        "Room 1: Ann sleeps.|Room 2: Bo reads.",
        "Monday was rainy.|Tuesday is Ann's birthday.",
        "1500 Danes came.|1600 Poles left.",
        "7 pm came and went.|3:1 was the score.",
        "Night fell.|Dawn came.",
        "Dawn: Hello.|Sun: Hi.",
        "J. Oke came.|K. Lind left.",
    ],
)
def test_names_and_numbers_of_the_events_stay(story):
    assert shown(story.split("|"), twin=True) == story.split("|")[::-1]


@pytest.mark.parametrize(
    ("story", "kind", "units"),
    [
        ("Week 1: Ann came.\nWeek 2: Bo left.", "events", ["Ann came.", "Bo left."]),
        ("Day 1\nAnn: Hi.\nDay 2\nBo: Bye.", "conversation", ["Ann: Hi.", "Bo: Bye."]),
        ("Ann (09:05): Hi.\nBo (09:06): Bye.", "conversation", ["Ann: Hi.", "Bo: Bye."]),
        ("Day 1. Ann came. Day 2. Bo left.", "events", ["Ann came.", "Bo left."]),
    ],
)
def test_from_a_file_to_its_twin(story, kind, units):
    (example,) = load_examples([{"story": story, "question": "Who?", "answer": "Ann"}])
    assert (example.kind, shuffled_twin(example, 0).story) == (kind, units[::-1])
