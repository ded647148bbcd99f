import json
import random
from dataclasses import replace

import pytest

from timehc_trl.audit import audit
from timehc_trl.cli import main
from timehc_trl.data.stories import StorySettings, generate_examples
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


def test_an_open_question_is_not_offered_its_own_label():
    unique = [{"story": f"It is in box{at}. Bo left.", "question": "Where?", "answer": f"box{at}"} for at in range(50)]
    overall = audit(unique)["overall"]
    assert (overall["chance"], overall["best"]["accuracy"]) == (None, 1 / 50)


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


def test_fair_options_take_most_of_what_a_classifier_learns_from_generated_stories():
    gains = []
    for fair in (False, True):
        scores = audit(list(generate_examples(800, StorySettings(max_depth=1, fair_options=fair))))["overall"]
        gains.append(scores["learned"]["story"]["accuracy"] - scores["chance"])
    assert gains[1] < 0.05 < gains[0]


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


def test_a_split_without_labels_is_passed_over_unless_it_is_the_one_audited(caplog):
    splits = {"train": rows(5), "test": [row | {"answer": ""} for row in rows(5)]}
    assert audit(splits)["overall"]["n"] == 5
    assert "test is not searched" in caplog.text
    with pytest.raises(InputError, match="the answer is empty"):
        audit(splits, split="test")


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
