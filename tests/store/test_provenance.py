import shutil
import sys
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from timehc_trl.errors import InputError
from timehc_trl.store.code_fingerprint import code_fingerprint
from timehc_trl.store.provenance import (
    UNKNOWN,
    compare,
    folder_fingerprint,
    model_fingerprint,
    refuse_changes,
)
from timehc_trl.store.records import load_record
from timehc_trl.store.writing import locked_folder


def test_a_comparison_tells_changes_from_what_was_not_recorded():
    stored = {"stop": ["a"], "seed": 0, "top_k": None, "body": {}, "judge": UNKNOWN}
    found = compare(stored, {"stop": ("a",), "seed": 1, "top_k": 5, "body": {"n": 1}, "judge": 2, "votes": 8})
    assert found.changed == {"seed": (0, 1), "top_k": (None, 5), "body": ({}, {"n": 1})}
    assert found.unknown == ("judge", "votes")
    assert not found.only("seed")
    assert compare({"judge": 1, "name": "a"}, {"judge": 2, "name": "b"}, ignore=["name"]).only("judge")


def test_a_resume_names_every_change():
    with pytest.raises(InputError, match=r"out holds .*\n  seed: was 0, now 1\n  votes: was 1, now 8\n"):
        refuse_changes({"seed": 0, "votes": 1}, {"seed": 1, "votes": 8}, "out")


def test_a_folder_is_known_by_its_content(tmp_path):
    (tmp_path / "a/inner").mkdir(parents=True)
    (tmp_path / "a/inner/train.jsonl").write_text("1")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b/.lock").touch()
    assert folder_fingerprint(tmp_path / "a") == folder_fingerprint(tmp_path / "b")
    (tmp_path / "b/inner/train.jsonl").write_text("2")
    assert folder_fingerprint(tmp_path / "a") != folder_fingerprint(tmp_path / "b")


def test_a_model_is_known_by_what_shapes_its_replies(tmp_path):
    model = shutil.copytree(Path(__file__).parents[1] / "stored/training_v1/model", tmp_path / "model")
    before = model_fingerprint(model)
    (model / "README.md").write_text("A card")
    assert model_fingerprint(model) == before
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    assert model_fingerprint(model) != before


PLUG_IN = """
import re
import own_helpers
SCALE = 2
WORDS = {"box": 1}
PATTERN = re.compile("a+")
calls = []
def unrelated(): return 1
def double(value): return value * SCALE
def reward(text, bonus=0.5):
    calls.append(text)  # A comment.
    return double(WORDS.get(text, 0)) + bonus + own_helpers.half(2) + bool(PATTERN.match(text))
class Rule:
    floor = 0.25
    def __init__(self, weight): self.weight, self.seen = weight, []
    def __call__(self, text):
        self.seen.append(text)
        return reward(text) * self.weight + self.floor
rule = Rule(3)
"""


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    folders = iter(range(10))

    def load(old="", new=""):
        (folder := tmp_path / str(next(folders))).mkdir()
        (folder / "own_plug_in.py").write_text(PLUG_IN.replace(old, new))
        (folder / "own_helpers.py").write_text("def half(value): return value / 2".replace(old, new))
        monkeypatch.syspath_prepend(folder)
        for name in ("own_plug_in", "own_helpers"):
            sys.modules.pop(name, None)
        return import_module("own_plug_in").rule

    yield load
    del sys.modules["own_plug_in"], sys.modules["own_helpers"]


@pytest.mark.parametrize(
    "edit",
    [("+ bonus", "- bonus"), ("0.5", "0.6"), ("SCALE = 2", "SCALE = 3"), ('"box": 1', '"box": 2'), ("a+", "b+"),
     ("value * SCALE", "value + SCALE"), ("value / 2", "value / 3"), ("Rule(3)", "Rule(4)"), ("0.25", "0.3")],
)  # fmt: skip
def test_an_edit_to_a_plug_in_or_what_it_uses_is_a_new_version(plug_in, edit):
    assert code_fingerprint(plug_in()) != code_fingerprint(plug_in(*edit))


def test_comments_other_code_and_calls_leave_a_plug_ins_version(plug_in):
    before = code_fingerprint(rule := plug_in())
    rule("box")
    assert code_fingerprint(rule) == before
    assert code_fingerprint(plug_in("A comment", "Another")) == before
    assert code_fingerprint(plug_in("return 1", "return 2")) == before


def test_lambdas_closures_and_partials_are_told_apart():
    def scaled(factor):
        return lambda value: value * factor

    functions = [lambda value: 1, lambda value: 2, scaled(1), scaled(2), partial(max, 1), partial(max, 2)]
    assert len({code_fingerprint(function) for function in functions}) == 6
    assert code_fingerprint(scaled(1)) == code_fingerprint(scaled(1))


@dataclass
class Counts:
    rows: int
    source: str = "own"


def test_a_record_is_checked_against_its_schema(tmp_path):
    file = tmp_path / "counts.json"
    file.write_text('{"format_version": 1, "rows": 3}')
    assert load_record(file, Counts, 1) == Counts(3)
    with pytest.raises(InputError, match="newer timehc-trl"):
        load_record(file, Counts, 0)
    file.write_text('{"format_version": 1, "rows": "many"}')
    with pytest.raises(InputError, match=r"counts\.json is damaged.*rows: Input should be a valid integer"):
        load_record(file, Counts, 1)


def test_a_folder_has_one_writer(tmp_path):
    with locked_folder(tmp_path / "run"), pytest.raises(InputError, match="another process is writing"):
        locked_folder(tmp_path / "run").__enter__()
    with locked_folder(tmp_path / "run"):
        assert (tmp_path / "run").is_dir()
