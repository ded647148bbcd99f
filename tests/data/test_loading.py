import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from timehc_trl.data import loading
from timehc_trl.data.loading import has_split, load_examples, parse_columns, split_names
from timehc_trl.data.manifest import read_manifest
from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError
from timehc_trl.task.example import KINDS, Example

STORED = Path(__file__).parents[1] / "stored" / "prepared_v1"
ROW = {"story": "Noor hid it. Ivo left.", "question": "Where?", "answer": "coat"}


def test_stored_examples_round_trip_exactly(tmp_path):
    generator = random.Random(0)

    def text():
        pieces = ["A. ", "B. ", "Bo: ", " ", "\n", "\r\n", "\u2028", "|", "e\u0301", "\xa0", "[", '"', "x. ", "😀"]
        return "".join(generator.choices(pieces, k=generator.randint(1, 6)))

    examples = [
        Example(
            id=str(number),
            kind=generator.choice(KINDS),
            story=[text() for _ in range(generator.randrange(4))],
            question=text(),
            choices=(choices := [text() for _ in range(generator.randrange(4))]),
            answer=generator.choice([generator.choice(choices or [text()]), choices[1:] or [], choices or [text()]]),
            tracker_answer=generator.choice(["", text()]),
            depth=generator.choice([None, 0, 3]),
            reasoning=generator.choice(["", text()]),
            order_pair=generator.random() < 0.5,
            extra=generator.choice([{}, {"weight": 0.5, "tags": [text()], "note": None}, {"Task": text()}]),
        )
        for number in range(500)
    ]
    assert write_examples(iter(examples), tmp_path / "all.jsonl") == 500
    assert load_examples(tmp_path / "all.jsonl") == load_examples(examples) == examples


def test_a_folder_of_the_first_format_opens():
    assert read_manifest(STORED)["counts"] == {"train": 5, "validation": 2, "test": 4, "ood": 1}
    assert {example.source for example in load_examples(STORED)} == {"tomi", "hitom"}
    (example,) = load_examples(STORED, split="ood")
    assert (example.kind, example.depth, example.answer) == ("conversation", 2, "to keep it")


def test_a_newer_folder_is_refused(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "newer")
    (folder / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="newer timehc-trl"):
        load_examples(folder)


def test_splits(tmp_path):
    assert split_names(STORED) == ["ood", "test", "train", "validation"]
    assert has_split(STORED, "ood")
    assert not any([has_split(STORED, "dev"), has_split(STORED / "test.jsonl", "test"), has_split([ROW], "test")])
    with pytest.raises(InputError, match="split 'dev'; it has ood, test, train, validation"):
        load_examples(STORED, split="dev")
    with pytest.raises(InputError, match="is one file"):
        load_examples(STORED / "train.jsonl", split="test")
    with pytest.raises(InputError, match="no data files"):
        load_examples(tmp_path)


def test_datasets_objects(tmp_path):
    import datasets

    examples = load_examples(STORED)
    table = datasets.Dataset.from_list(
        [each.to_dict() | {"rules": each.rules or None, "candidates": each.candidates} for each in examples]
    )
    assert load_examples(table) == load_examples(table.to_pandas()) == examples
    datasets.DatasetDict(test=table).save_to_disk(tmp_path / "saved")
    assert has_split(tmp_path / "saved", "test")
    assert load_examples(tmp_path / "saved", split="test") == examples
    table.to_csv(tmp_path / "printed.csv")
    assert load_examples(tmp_path / "printed.csv") == examples


def test_a_class_label_gives_its_name(tmp_path):
    import datasets

    table = datasets.Dataset.from_list([ROW | {"gold": at, "kind": 1, "rater": at} for at in (1, 0, -1)])
    for column, names in {"gold": ["no", "yes"], "kind": ["events", "situation"], "rater": ["Ann", "Bo"]}.items():
        table = table.cast_column(column, datasets.ClassLabel(names=names))
    labelled, columns = table.select([0, 1]), {"answer": "gold"}
    labelled.save_to_disk(tmp_path / "saved")
    labelled.to_parquet(tmp_path / "own.parquet")
    in_memory = (labelled.with_format("numpy"), labelled.to_iterable_dataset(), {"train": labelled})
    for source in (*in_memory, tmp_path / "saved", tmp_path / "own.parquet"):
        read = [(each.answer, each.kind, each.extra["rater"]) for each in load_examples(source, columns=columns)]
        assert read == [("yes", "situation", 1), ("no", "situation", 0)]
    with pytest.raises(InputError, match="row 3: the answer is empty"):
        load_examples(table, columns=columns)


def test_ids_come_from_content_and_are_unique():
    rows = [ROW, ROW | {"question": "Who?"}, ROW]
    first, second, repeat = load_examples(rows)
    assert load_examples(rows[1:]) == [second, first]
    assert first.story_id == second.story_id
    assert repeat == replace(first, id=f"{first.id}#2")
    numbered = [row | {"id": 1} for row in rows]
    with pytest.raises(InputError, match="row 2: the id '1' is already that of row 1"):
        load_examples(numbered)
    assert load_examples(numbered, columns={"id": ""}) == [first, second, repeat]


def test_an_example_whose_label_is_no_choice_is_refused():
    with pytest.raises(InputError, match="row 1: the answer 'desk' is none of the choices"):
        load_examples([Example(id="1", story=["s"], question="q", choices=["bowl", "coat"], answer="desk")])


def test_columns():
    row = {
        "Context": "Noor hid it.",
        "story": "ignored",
        "q": "Where?",
        "option1": "bowl",
        "option2": "coat",
        "gold": "coat",
    }
    columns = parse_columns(["story=context", "question = q", "answer=gold"])
    (example,) = load_examples([row], columns=columns | {"choices": "option1,option2"})
    assert (example.story, example.choices, example.extra) == (["Noor hid it."], ["bowl", "coat"], {})
    assert load_examples([row], columns=columns) == [example]
    for choices in ("optoins", "option1,option2,option3"):
        with pytest.raises(InputError, match=f"no column named '{choices}'"):
            load_examples([row], columns=columns | {"choices": choices})


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["story"], "FIELD=COLUMN"),
        (["context=story"], "did you mean story=context"),
        (["story=a", "story=b"], "twice"),
        (["story="], "without a column"),
    ],
)
def test_bad_column_pairs(pairs, message):
    with pytest.raises(InputError, match=message):
        parse_columns(pairs)


@pytest.mark.parametrize(
    "name", ["own", "own.csv", "private/own.jsonl", "data/paper", "mine/prepard", "./a/b", "/a/b", "a/b/c", "x" * 300]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "_from_hub", lambda *_, **__: pytest.fail("asked the Hub"))
    (tmp_path / "mine/prepared").mkdir(parents=True)
    for call in (load_examples, lambda source: has_split(source, "test")):
        with pytest.raises(InputError, match="there is no file or folder") as caught:
            call(name)
        assert ("did you mean mine/prepared" in str(caught.value)) == (name == "mine/prepard")


def test_questions_without_labels_load_only_on_request(tmp_path):
    (tmp_path / "ask.csv").write_text("Title\nStory;Question;Options\nNoor hid it.;Where?;A. bowl|B. coat\n")
    (example,) = load_examples(tmp_path / "ask.csv", labelled=False)
    assert (example.choices, example.answer) == (["bowl", "coat"], "")
    assert load_examples([example.to_dict()], labelled=False) == [example]
    assert [row.answer for row in load_examples([ROW, ROW | {"answer": None}], labelled=False)] == ["coat", ""]
    for source in (tmp_path / "ask.csv", [example], [example.to_dict()]):
        with pytest.raises(InputError, match="answer"):
            load_examples(source)


def test_a_users_own_columns_stay_reachable_however_the_label_is_read():
    own = {"topic": "keys", "Rater 1": 3, "tags": ["a", "b"]}
    rows = [ROW | own, ROW | own | {"question": "Who?", "answer": "Noor|Ivo"}]
    assert [example.extra for example in load_examples(rows)] == [own, own]


@pytest.mark.parametrize("name", ["", "train.jsonl"])
def test_a_prepared_folder_with_a_split_from_elsewhere_is_refused(name, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "prepared")
    shutil.copy(folder / "train.jsonl", folder / "test.jsonl")
    with pytest.raises(InputError, match=r"test\.jsonl is not the file that manifest\.json describes"):
        load_examples(folder / name)


def test_what_office_and_macos_leave_beside_a_file_is_no_split(tmp_path):
    for name in ("train.xlsx", "~$train.xlsx", "._train.xlsx"):
        (tmp_path / name).write_bytes(b"x")
    assert split_names(tmp_path) == ["train"]
