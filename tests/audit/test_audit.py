import json
import random
from dataclasses import replace

import pytest

from timehc_trl.audit import audit, print_audit
from timehc_trl.cli import main
from timehc_trl.data.stories import generate_examples
from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError

PLACES = ["jar", "tin", "bag", "box", "pot", "urn", "mug", "cup"]
NAMES = [f"{first}{last}" for first in ("An", "Bo", "Ci", "Du", "El", "Fa") for last in ("ra", "mi", "lo", "ke", "su")]
READERS = ["options", "question", "story"]


def rows(count=300, seed=0, plant=lambda row, draw: None):
    """Labels drawn by lot, so that nothing gives them away until `plant` has changed the row."""
    draw, made = random.Random(seed), []
    for _ in range(count):
        places = draw.sample(PLACES, 4)
        story = [f"{draw.choice(NAMES)} put the key in the {place}." for place in draw.sample(places, 4)]
        row = {"story": story, "question": f"Where will {draw.choice(NAMES)} look?", "choices": places}
        made.append(row | {"answer": draw.choice(places)})
        plant(made[-1], draw)
    return made


def in_an_option(row, draw):
    moods = {
        place: "surely" if place == row["answer"] else draw.choice(["likely", "mostly"]) for place in row["choices"]
    }
    row |= {"choices": [f"{mood} {place}" for place, mood in moods.items()], "answer": f"surely {row['answer']}"}


def in_the_question(row, draw):
    row["question"] += f" Say {['soon', 'now', 'aloud', 'twice'][row['choices'].index(row['answer'])]}."


def in_the_story(row, draw):
    row |= {"choices": ["yes", "no"], "answer": draw.choice(["yes", "no"])}
    row["story"].insert(draw.randrange(4), "It was raining." if row["answer"] == "yes" else "It was.")


def beside_the_place(row, draw):
    row["story"] = [unit.replace(f"in the {row['answer']}", f"deep in the {row['answer']}") for unit in row["story"]]


def in_an_open_question(row, draw):
    in_the_story(row, draw)
    del row["choices"]


def in_chinese(row, draw):
    row |= {"choices": ["是", "否"], "answer": draw.choice("是否")}
    row["story"].append("今天下雨了。" if row["answer"] == "是" else "今天下雪了。")


@pytest.mark.parametrize(
    ("plant", "level", "word"),
    [
        (in_an_option, 0, "surely"),
        (in_the_question, 1, "soon"),
        (in_the_story, 2, "raining"),
        (beside_the_place, 2, "deep"),
        (in_an_open_question, 2, "raining"),
        (in_chinese, 2, "雨"),
    ],
)
def test_a_planted_cue_is_found_by_the_first_reader_that_can_see_it(plant, level, word):
    findings = audit(rows(plant=plant))
    scores = findings["by_source"]["custom"]
    assert all(each["interval"][0] < scores["chance"] + 0.03 for each in scores["rules"].values())
    assert all(scores["learned"][reader]["interval"][0] < scores["chance"] for reader in READERS[:level])
    assert scores["learned"][READERS[level]]["accuracy"] > 0.95
    assert any(f"“{word}”" in cue["cue"] for cue in scores["cues"]), scores["cues"]
    assert findings["verdict"][0].startswith("A shortcut solves these questions")
    assert findings["verdict"][1].startswith("A temporal rule has little to reward")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("choices", ["choices", "unused"])
def test_a_clean_file_stays_at_chance(seed, choices):
    findings = audit([{choices: row.pop("choices")} | row for row in rows(seed=seed)])
    scores = findings["by_source"]["custom"]
    assert scores["chance"] == pytest.approx(0.25)
    assert all(abs(each["accuracy"] - 0.25) < 0.075 for each in scores["learned"].values())
    assert (scores["cues"], findings["verdict"][0][:11]) == ([], "No shortcut")


def test_remembering_a_story_is_no_shortcut_even_if_its_rows_have_different_story_ids():
    told = rows(60)
    asked = [row | {"question": f"{at}?", "story_id": f"{at}-{n}"} for n, row in enumerate(told) for at in range(8)]
    overall = audit(asked)["overall"]
    assert overall["stories"] == 60
    assert all(each["accuracy"] < 0.5 for each in overall["learned"].values())


def test_open_answers_that_all_differ_get_no_all_clear():
    unique = [{"story": f"It is in box{at}. Bo left.", "question": "Where?", "answer": f"box{at}"} for at in range(50)]
    findings = audit(unique)
    overall = findings["overall"]
    assert (overall["chance"], overall["best"]["accuracy"], overall["tested"]) == (None, 1 / 50, 0)
    assert findings["verdict"][0].startswith("Shortcuts could not be tested: 50 of the 50")
    assert findings["verdict"][1].endswith("Whether their order matters could not be tested.")
    assert audit([*unique, *rows()])["verdict"][0].endswith("has, and could not be tested.")


def test_no_figure_depends_on_the_order_of_the_rows():
    told = rows(80, plant=in_the_story)
    assert audit(told) == audit(told[::-1])


def test_a_blind_reader_scores_the_same_on_shuffled_stories_while_a_rule_of_order_does_not():
    def last(row, draw):
        row |= {"answer": row["story"][-1].split()[-1][:-1], "id": str(draw.random())}

    told = rows(plant=last)
    ordered, mixed = audit(told), audit([row | {"story": sorted(row["story"])} for row in told])
    assert ordered["overall"]["learned"] == mixed["overall"]["learned"]
    assert ordered["overall"]["rules"]["last place"]["accuracy"] == 1
    assert ordered["overall"]["order"]["blind"]["accuracy"] < 0.35


def test_order_pairs_put_a_ceiling_on_a_blind_reader_and_situations_have_no_twin():
    examples = list(generate_examples(200))
    paired = sum(each.order_pair for each in examples)
    findings = audit(examples)
    assert findings["overall"]["order"]["blind_at_most"] == pytest.approx(1 - paired / 2 / 200)
    assert findings["verdict"][1].startswith("Order matters")
    assert (findings["duplicates"]["rows"], findings["conflicts"]["rows"]) == (0, 0)
    assert list(findings["by_depth"]) == list("01234")
    assert sum(each["n"] for each in findings["by_question_type"]["generated"].values()) == 200
    situations = audit([replace(each, kind="situation") for each in examples[:20]])
    assert situations["overall"]["order"] == {"twins": 0}
    assert situations["verdict"][1].startswith("No example has a twin")


def test_repeats_and_conflicts_are_named_and_are_no_sign_that_order_matters():
    first, second, *rest = [row | {"id": str(at)} for at, row in enumerate(rows(10))]
    retyped = {"id": "copy", "story": " ".join(first["story"]).upper(), "choices": first["choices"][::-1]}
    other = next(place for place in second["choices"] if place != second["answer"])
    findings = audit([first, second, *rest, first | retyped, second | {"id": "rival", "answer": other}])
    assert findings["duplicates"] == {"rows": 1, "ids": [["0", "copy"]]}
    assert findings["conflicts"] == {"rows": 2, "ids": [["1", "rival"]]}
    assert findings["overall"]["order"]["blind_at_most"] == 1


def test_the_command_finds_stories_in_other_splits_and_files(tmp_path, capsys):
    told = [{"text": row.pop("story")} | row for row in rows(30)]
    reordered = told[0] | {"text": told[0]["text"][::-1], "question": "Another?"}
    (tmp_path / "data").mkdir()
    for name, part in {"data/train": told[:20], "data/test": [*told[18:25], reordered], "other": told[24:]}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(part))
    command = [
        "data",
        "audit",
        str(tmp_path / "data"),
        "--columns",
        "story=text",
        "--against",
        f"{tmp_path}/other.json",
    ]
    main([*command, "--format", "json"])
    findings = json.loads(capsys.readouterr().out)
    assert (findings["split"], findings["overall"]["n"]) == ("train", 20)
    assert [(each["rows"], each["of"]) for each in findings["shared_stories"]] == [(3, 8), (0, 6), (1, 6)]
    main([*command, "--split", "test"])
    page = " ".join(capsys.readouterr().out.split())
    assert "8 questions" in page
    assert "3 of the 8 rows of test tell a story that is also in train" in page.partition("Verdict")[2]
    assert "too few stories to tell" in page


def test_a_split_without_labels_is_searched_but_cannot_be_audited():
    splits = {"train": rows(5), "Hidden": [row | {"answer": ""} for row in rows(5)]}
    assert [pair["rows"] for pair in audit(splits)["shared_stories"]] == [5]
    with pytest.raises(InputError, match="the answer is empty"):
        audit(splits, split="Hidden")


def test_a_split_that_cannot_be_read_is_named_in_the_verdict():
    verdict = audit({"train": rows(5), "validation": rows(5, seed=1), "test": [{"text": "?"}]})["verdict"]
    assert verdict[-2] == "No story is shared, whole or in large part, between train and validation."
    assert verdict[-1].startswith("test was not searched")


def dialogues(count, seed=0):
    draw = random.Random(seed)
    turns = ([f"Agent {turn % 2}: {' '.join(draw.choices(NAMES, k=9))}." for turn in range(12)] for _ in range(count))
    return [["Agent 0: Hello!", *dialogue] for dialogue in turns]


def asked(stories):
    return [{"story": story, "question": "Deal?", "choices": ["yes", "no"], "answer": "yes"} for story in stories]


@pytest.mark.parametrize(
    "part_of",
    [
        lambda turns: turns[:6],
        lambda turns: [turns[0], turns[1][:13]],
        lambda turns: turns[7:],
        lambda turns: [" ".join(turns[3:8]).upper()],
        lambda turns: [*turns[:5], "Agent 1: Let me think.", *turns[6:]],
    ],
    ids=["beginning", "first words", "end", "retyped excerpt", "one turn edited"],
)
def test_a_story_that_is_part_of_one_in_another_split_is_shared(part_of):
    whole = dialogues(20)
    parts = list(map(part_of, whole))
    for train, test in ((whole, parts), (parts, whole)):
        findings = audit({"train": asked(train), "test": asked(test)})
        assert [(pair["rows"], pair["in_part"]) for pair in findings["shared_stories"]] == [(20, 20)]
        assert findings["verdict"][-1].startswith("20 of the 20 rows of test tell a story that is also in train")


def test_a_greeting_or_a_long_preamble_does_not_make_two_stories_one():
    preamble = [turn for dialogue in dialogues(2, seed=9) for turn in dialogue]
    train, test = (asked([*preamble, *dialogue[:5]] for dialogue in dialogues(40, seed)) for seed in (0, 1))
    findings = audit({"train": train, "test": test})
    assert (findings["overall"]["stories"], findings["shared_stories"][0]["rows"]) == (40, 0)


def test_the_beginnings_of_one_dialogue_count_as_one_story():
    assert audit(asked(turns[:end] for turns in dialogues(10) for end in (3, 6, 13)))["overall"]["stories"] == 10


@pytest.mark.parametrize(
    ("mark", "cue"),
    [
        (str.capitalize, "begins with a capital"),
        (lambda place: f"{place}.", "“.”"),
        (lambda place: f"{place[0]}{place[1:].upper()}", "capital after"),
    ],
)
def test_a_right_option_that_only_looks_different_is_found(mark, cue):
    def plant(row, draw):
        row["choices"] = [mark(place) if place == row["answer"] else place for place in row["choices"]]
        row["answer"] = mark(row["answer"])

    scores = audit(rows(plant=plant))["by_source"]["custom"]
    assert scores["learned"]["options"]["accuracy"] == 1
    assert cue in scores["cues"][0]["cue"] or "alone differs" in scores["cues"][0]["cue"]


def test_so_is_one_that_is_the_odd_one_out_in_either_way():
    def plant(row, draw):
        right, wrong = draw.sample([str.capitalize, str.lower], 2)
        row["choices"] = [(right if place == row["answer"] else wrong)(place) for place in row["choices"]]
        row["answer"] = right(row["answer"])

    findings = audit(rows(plant=plant))
    assert findings["verdict"][0].startswith("A shortcut solves")
    assert "alone differs" in findings["by_source"]["custom"]["cues"][0]["cue"]


@pytest.mark.parametrize("solved", [1, 14])
def test_no_source_that_a_shortcut_solves_is_hidden_by_larger_ones(solved, capsys):
    def always_a(row, draw):
        row["answer"] = row["choices"][0]

    told = [row | {"source": f"large{seed}"} for seed in range(13) for row in rows(24, seed)]
    told += [row | {"source": f"small{seed}"} for seed in range(solved) for row in rows(20, 50 + seed, always_a)]
    findings = audit(told)
    assert sum(": A shortcut solves these questions" in line for line in findings["verdict"]) == solved
    assert any(line.startswith("Of the other sources, in large") for line in findings["verdict"])
    print_audit(findings)
    assert "small0" in capsys.readouterr().out.partition("Verdict")[0]


def test_the_tables_do_not_grow_with_the_number_of_sources(capsys):
    """The time to lay a table out grows with the square of its sections."""
    sizes = []
    for sources in (14, 42):
        told = enumerate(rows(4 * sources))
        print_audit(audit([row | {"source": f"s{at // 4:02}", "question_type": "ab"[at % 2]} for at, row in told]))
        sizes.append(capsys.readouterr().out.count("Types of"))
    assert sizes == [12, 12]


@pytest.mark.parametrize("is_marked", [False, True])
def test_a_set_is_right_only_as_a_whole(is_marked):
    def plant(row, draw):
        row["answer"] = draw.sample(row["choices"], draw.randrange(4))
        row["story"] += [f"The {place} is open." for place in row["answer"] if is_marked]

    findings = audit(rows(plant=plant))
    assert findings["overall"]["tested"] == 300
    accuracy = findings["overall"]["learned"]["story"]["accuracy"]
    assert accuracy == 1 if is_marked else accuracy < 0.3


def test_a_set_in_another_order_is_the_same_label():
    row = rows(1)[0]
    findings = audit(
        [row | {"id": "a", "answer": row["choices"][:2]}, row | {"id": "b", "answer": row["choices"][1::-1]}]
    )
    assert (findings["duplicates"]["rows"], findings["conflicts"]["rows"]) == (1, 0)


@pytest.mark.parametrize("seed", range(8))
def test_any_small_or_odd_file_gives_a_page_and_valid_json(seed, tmp_path, capsys):
    draw = random.Random(seed)
    texts = ["[/bold]", "\x1b[2J", "?", "🙂", "yes", "in the jar", "心", "x y"]
    odd = []
    for at, example in enumerate(generate_examples(draw.choice([1, 2, 3, 12]))):
        choices = draw.choices(texts, k=draw.choice([0, 1, 2, 3]))
        fields = {name: draw.choice(texts[:3]) for name in ("source", "question", "question_type")}
        fields |= {"story": draw.sample(texts, draw.randrange(3)), "answer": draw.choice(choices or texts)}
        odd.append(replace(example, id=f"[/{at}]", choices=choices, **fields))
    write_examples(odd, tmp_path / "odd.jsonl")
    main(["data", "audit", str(tmp_path / "odd.jsonl"), "--format", "json"])
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["overall"]["n"] == len(odd)
    main(["data", "audit", str(tmp_path / "odd.jsonl")])
    page = capsys.readouterr().out
    assert "Verdict" in page
    assert "\x1b" not in page


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_open_answers_that_all_differ_are_no_shortcut(count):
    rows = [{"story": f"Ann hid key {at}. Bo left.", "question": "Why?", "answer": f"plan {at}"} for at in range(count)]
    assert audit(rows)["verdict"][0].startswith("Shortcuts could not be tested")
