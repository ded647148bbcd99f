import hashlib
import json
from collections import Counter
from pathlib import Path

import pytest

from timehc_trl.data import preparing
from timehc_trl.data.loading import has_split, load_examples
from timehc_trl.data.manifest import SPLITS
from timehc_trl.data.preparing import prepare
from timehc_trl.data.sources import SOURCES
from timehc_trl.errors import InputError


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def paper(releases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparing, "read_benchmark", lambda name, _: releases[name])
        manifest = prepare(folder)
    return manifest, {split: load_examples(folder, split=split) for split in SPLITS}


def test_table_1(paper):
    _, splits = paper
    counts = {split: Counter(example.source for example in examples) for split, examples in splits.items()}
    assert counts["train"] == {"tomi": 800, "hitom": 360, "exploretom": 2000, "tombench": 2400, "socialiqa": 2000}
    assert counts["test"] == {"tomi": 200, "hitom": 240, "exploretom": 300, "tombench": 431, "socialiqa": 120}
    assert counts["validation"] == {"tomi": 33, "exploretom": 33, "tombench": 29, "socialiqa": 33}
    ood = Counter((each.source, each.depth if each.source == "tomato" else each.task) for each in splits["ood"])
    assert ood.pop(("tomato", 1), 0) in (0, 25)  # The false-belief subset has no first order.
    assert ood == {
        ("simpletom", "behavior"): 120,
        ("opentom", "attitude"): 25,
        ("opentom", "location"): 60,
        ("tomato", 2): 25,
    }
    assert len({each.question_type for each in splits["ood"] if each.source == "simpletom"}) == 10
    assert len({example.source for example in splits["train"][:100]}) == 5


def test_no_story_is_on_two_sides_except_hitoms(paper):
    manifest, splits = paper
    texts = [{" ".join(each.story) for each in examples if each.source != "hitom"} for examples in splits.values()]
    assert sum(map(len, texts)) == len(set().union(*texts))
    overlaps = {(name, *item) for name, each in manifest["sources"].items() for item in each["story_overlap"].items()}
    assert {overlap for overlap in overlaps if overlap[2]} == {("hitom", "test_rows_in_train", 240)}


def test_repeats_and_conflicts_are_dropped(paper):
    sources = paper[0]["sources"]
    assert [len(ids) for ids in sources["exploretom"]["dropped"].values()] == [14, 2]
    # 189 training and 24 dev rows repeat; 28 and 5 of them disagree with their first copy, which goes too.
    assert [len(ids) for ids in sources["socialiqa"]["dropped"].values()] == [189 + 24 - 33, 2 * 33]


def test_the_default_splits_never_change(paper):
    """Published scores rest on these very rows."""
    digests = {
        split: hashlib.sha256(" ".join(example.id for example in paper[1][split]).encode()).hexdigest()[:16]
        for split in ("train", "validation", "test")
    }
    assert digests == {"train": "8499aff3ab133edf", "validation": "233fbf360f479e49", "test": "e4b4a6d64591f32b"}


def test_tomis_faulty_labels_are_tested_on_and_never_taught(paper):
    manifest, splits = paper
    faulty = {
        split: sum(row.source == "tomi" and row.tracker_answer != row.answer for row in splits[split])
        for split in ("train", "validation", "test")
    }
    assert faulty == {"train": 0, "validation": 0, "test": 13}
    assert len(manifest["sources"]["tomi"]["dropped"]["the story contradicts the label"]) == 316 + 206 + 286 + 196


@pytest.mark.parametrize("renames", range(5))
def test_a_kill_between_renames_never_mixes_two_preparations(renames, small_files, tmp_path, monkeypatch):
    folder, rename, done = tmp_path / "out", Path.replace, []
    prepare(folder, data_dir=small_files, sources=["tomi", "exploretom"])
    before = contents(folder)
    prepare(tmp_path / "whole", data_dir=small_files, sources=["hitom", "tomato", "tomi"], test_only=["tomi"])

    def killing(path, target):
        if target.parent == folder:
            if len(done) == renames:
                raise KeyboardInterrupt
            done.append(target)
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", killing)
    with pytest.raises(KeyboardInterrupt):
        prepare(folder, data_dir=small_files, sources=["hitom", "tomato", "tomi"], test_only=["tomi"], overwrite=True)
    if not renames:
        assert contents(folder) == before
        return
    assert contents(folder).items() <= contents(tmp_path / "whole").items()
    with pytest.raises(InputError, match="preparation was cut off"):
        load_examples(folder, split="train")


def test_a_split_that_was_changed_is_refused(small_files, tmp_path):
    prepare(tmp_path / "out", data_dir=small_files, sources=["tomi"])
    (tmp_path / "out/train.jsonl").write_bytes((tmp_path / "out/test.jsonl").read_bytes())
    with pytest.raises(InputError, match=r"train\.jsonl is not the file that manifest\.json describes"):
        load_examples(tmp_path / "out", split="test")


@pytest.mark.parametrize("options", [{}, {"full": True}, {"split": "rows", "full": True}])
def test_evaluation_only_sets_stay_out_of_training(options, small_files, tmp_path):
    prepare(tmp_path / "out", data_dir=small_files, **options)
    for split in ("train", "validation", "test"):
        assert not any(SOURCES[each.source].evaluation_only for each in load_examples(tmp_path / "out", split=split))
    assert {each.source for each in load_examples(tmp_path / "out", split="ood")} == {"simpletom", "opentom", "tomato"}


def test_the_same_seed_gives_the_same_bytes(small_files, tmp_path):
    prepare(tmp_path / "a", data_dir=small_files, sources=["tomi", "exploretom"])
    prepare(tmp_path / "b", data_dir=small_files, sources=["ExploreToM", " ToMi"])
    prepare(tmp_path / "c", data_dir=small_files, sources=["tomi", "exploretom"], seed=1)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert contents(tmp_path / "a")["train.jsonl"] != contents(tmp_path / "c")["train.jsonl"]


def test_the_manifest_accounts_for_every_row(small_files, tmp_path):
    manifest = prepare(tmp_path / "out", data_dir=small_files, sources=["socialiqa", "tomato"])
    files = contents(tmp_path / "out")
    assert json.loads(files.pop("manifest.json")) == manifest
    assert manifest["files"] == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    source = manifest["sources"]["socialiqa"]
    assert source["licence"] == "CC BY 4.0"
    assert source["counts"] == {"train": 2, "validation": 0, "test": 2, "ood": 0}
    assert {reason: len(ids) for reason, ids in source["dropped"].items()} == {
        "a repeat of a row that is kept": 1,
        "its story is also in a held-out split": 1,
        "the same question is published with different labels": 2,
    }
    assert "ToMATO gives 0 of the 25 rows wanted for depth 1; no others take their place." in manifest["warnings"]
    assert not has_split(tmp_path / "out", "validation")


def test_an_earlier_folder_survives_a_refusal_and_a_failure(small_files, tmp_path):
    prepare(tmp_path / "out", data_dir=small_files, sources=["tomi"])
    before = contents(tmp_path / "out")
    with pytest.raises(InputError, match="--overwrite"):
        prepare(tmp_path / "out", data_dir=small_files)
    (small_files / "tomato/tomato_fb.json").write_text("[")
    with pytest.raises(InputError, match="ToMATO"):
        prepare(tmp_path / "out", data_dir=small_files, overwrite=True)
    assert contents(tmp_path / "out") == before
    assert prepare(tmp_path / "out", data_dir=small_files, sources=["hitom"], overwrite=True)["counts"]["train"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": ["tomy"]}, "no source 'tomy'"),
        ({"sources": [""]}, "--sources is empty"),
        ({"test_only": ["bench"]}, "no source 'bench'"),
        ({"lessons": -1}, "from 0 to 100,000"),
        ({"lessons": 5, "sources": ["socialiqa"]}, "needs training stories"),
        ({"validation_rows": 0}, "at least 1"),
        ({"split": "random"}, "stories, rows"),
        ({"data_dir": "/no/such/folder"}, "is not a folder"),
    ],
)
def test_bad_options_write_nothing(options, message, small_files, tmp_path):
    with pytest.raises(InputError, match=message):
        prepare(tmp_path / "out", **{"data_dir": small_files} | options)
    assert not (tmp_path / "out").exists()
