"""The counts and quirks of the published files."""

import csv
import re
from collections import Counter

import pytest

from timehc_trl.data.benchmarks.reading import BENCHMARKS
from timehc_trl.task.answers import is_correct, resolve_answer
from timehc_trl.task.example import LETTERS


@pytest.fixture(scope="module")
def rows(releases):
    return {name: release.rows.all() for name, release in releases.items()}


def percent(flags):
    flags = list(flags)
    return round(100 * sum(flags) / len(flags), 1)


@pytest.mark.parametrize(
    ("name", "pools", "stories"),
    [
        ("tomi", {"train": 5994, "validation": 5994, "test": 5994}, 2997),
        ("hitom", {"train": 360, "test": 240}, 120),
        ("exploretom", {"train": 13309}, 619),
        ("tombench", {"train": 2860}, 1381),
        ("socialiqa", {"train": 33410, "test": 1954}, 34930),
        ("simpletom", {"test": 3441}, 1147),
        ("opentom", {"test": 13708}, 596),
        ("bigtom", {"test": 1200}, 800),
        ("emobench", {"test": 1200}, 677),
    ],
)
def test_counts(name, pools, stories, releases, rows):
    assert {pool: len(examples) for pool, examples in releases[name].rows.pools.items()} == pools
    assert len({tuple(example.story) for example in rows[name]}) == stories
    assert releases[name].warnings == []


@pytest.mark.parametrize("name", BENCHMARKS)
def test_every_label_matches_itself_and_no_other_wording(name, rows):
    def wording(text):
        return " ".join(text.casefold().split()).rstrip(".")

    for answer, choices, candidates in {(e.answer, tuple(e.choices), tuple(e.candidates)) for e in rows[name]}:
        assert answer in (choices or candidates)
        label = resolve_answer(answer, choices)
        assert label is not None
        for option in choices or candidates:
            assert (resolve_answer(option, choices) == label) == (wording(option) == wording(answer)), (answer, option)
        if choices:
            assert is_correct(LETTERS[choices.index(answer)], answer, choices)


def test_tomi(releases):
    test = releases["tomi"].rows.pools["test"]
    assert Counter(example.depth for example in test) == {0: 1998, 1: 1998, 2: 1998}
    assert {len(example.candidates) for example in test} == {2}
    assert len({example.story_id for example in test if len(set(example.story)) < len(example.story)}) == 332
    assert round(percent(not line.endswith(".") for example in test for line in example.story)) == 13
    assert percent(e.answer == e.candidates[0 if "beginning" in e.question else -1] for e in test) == 84.1


def test_emobench(rows):
    english = [example for example in rows["emobench"] if not example.task.endswith("_zh")]
    for kinds, longest in ((("action", "response"), 31), (("emotion",), 19), (("cause",), 51)):
        asked = [example for example in english if example.question_type in kinds]
        assert (len(asked), percent(e.answer == max(e.choices, key=len) for e in asked)) == (
            200,
            pytest.approx(longest, abs=0.5),
        )


def test_hitom(releases, rows):
    assert Counter(example.depth for example in rows["hitom"]) == dict.fromkeys(range(5), 120)
    assert {len(example.choices) for example in rows["hitom"]} == {15}
    assert all(re.fullmatch(r"[A-Z][^*]+\.", line) for example in rows["hitom"] for line in example.story)
    assert [len(ids) for ids in releases["hitom"].rows.dropped.values()] == [600]

    def first_place(example):
        thing = re.search(r"the (\w+) (?:is|really)", example.question)[1]
        return re.search(rf"The {thing} is in the (\w+)", " ".join(example.story))[1]

    # Under the VP labels this would be 100 at depth 4.
    assert [percent(e.answer == first_place(e) for e in rows["hitom"] if e.depth == d) for d in (3, 4)] == [51.7, 54.2]


def test_exploretom(rows, benchmark_files):
    examples = rows["exploretom"]
    with (benchmark_files / "exploretom/ExploreToM-data-sample.csv").open(encoding="utf-8") as stream:
        assert [row["story_structure"].strip() for row in csv.DictReader(stream)] == [
            " ".join(e.story) for e in examples
        ]
    assert sum(any("While this action" in unit for unit in example.story) for example in examples) == 5578
    units = {unit for example in examples for unit in example.story}
    assert not any(unit.startswith("While") or re.search(r". \w+ (?:entered|moved) the", unit) for unit in units)
    assert Counter(example.depth for example in examples) == {0: 847, 1: 3278, 2: 9184}
    assert sum(len(example.candidates) == 1 for example in examples) == 2660


def test_tombench(rows):
    examples = rows["tombench"]
    assert Counter(len(example.choices) for example in examples) == {4: 2377, 2: 483}
    options = [option for example in examples for option in example.choices]
    assert not any(re.match(r"[A-D]\. ", option) for option in options)
    assert sum(option.startswith("A ") for option in options) == 109
    assert sum(len(set(example.choices)) < len(example.choices) for example in examples) == 2
    assert len({example.story_id for example in examples}) == 1277
    assert len({example.task for example in examples}) == 20
    assert percent(example.answer == example.choices[1] for example in examples) == 33.8


def test_socialiqa(rows):
    # In one of these the two options differ only in letter case.
    assert sum(len(set(example.choices)) < 3 for example in rows["socialiqa"]) == 39


def test_simpletom(rows):
    labels = {(example.task, example.answer) for example in rows["simpletom"] if example.task != "behavior"}
    assert labels == {("mental_state", "No"), ("judgment", "Reasonable")}


def test_opentom(rows):
    assert Counter(example.task for example in rows["opentom"]) == {"attitude": 596, "location": 5960, "multihop": 7152}
    fine = [example for example in rows["opentom"] if example.question_type == "location_fine"]
    assert all(len(set(example.choices)) == 2 for example in fine)
    at_first = [example for example in fine if "beginning" in example.question]
    assert 45 < percent(example.answer == example.choices[0] for example in at_first) < 55


def test_tomato(releases, rows):
    assert releases["tomato"].warnings == []
    assert all(re.match(r'[^:"]+: ', turn) for example in rows["tomato"] for turn in example.story)
    assert {(example.kind, len(example.choices)) for example in rows["tomato"]} == {("conversation", 4)}
