"""Runs are pooled or paired only where they differ in the one thing compared."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.evaluation.made_runs import RIGHT, WRONG, answered, question, save_run, scoring
from timehc_trl.report import Report
from timehc_trl.task.judging import JUDGE_VERSION

SERVICE = {"backend": "openai", "model_name_or_path": "served"}


@pytest.mark.parametrize(
    "other",
    [
        {"max_new_tokens": 16},
        {"votes": 3},
        {"temperature": 0.7},
        {"paradigm": "system2"},
        {"chat_template_kwargs": {"enable_thinking": False}},
        {"number_lines": True},
        {"extra_body": {"temperature": 1}},
    ],
    ids=lambda other: next(iter(other)),
)
def test_seeds_that_were_scored_in_another_way_are_not_pooled(tmp_path, other):
    save_run(tmp_path / "a-seed1", scoring(5, 10)), save_run(tmp_path / "a-seed2", scoring(6, 10))
    assert "seeds" in Report(tmp_path).tables
    save_run(tmp_path / "a-seed3", scoring(1, 10), **other)
    report = Report(tmp_path)
    assert "seeds" not in report.tables
    assert "The seeds of 'a' are not pooled" in report.cautions[-1] and next(iter(other)) in report.cautions[-1]


def test_no_seed_replaces_another_and_no_model_counts_twice(tmp_path):
    for name in ("a-seed1", "a_seed1", "a-seed2"):
        save_run(tmp_path / name, scoring(5, 10))
    for name in ("b-seed1", "b-seed2"):
        save_run(tmp_path / name, scoring(5, 10), model_fingerprint="same")
    report = Report(tmp_path)
    assert "seeds" not in report.tables
    assert "'a-seed1' and 'a_seed1' have the same seed" in report.cautions[0]
    assert "'b-seed1' and 'b-seed2' are the same model" in report.cautions[1]


@pytest.mark.parametrize(
    "other",
    [{"chat_template_kwargs": {"enable_thinking": False}}, {"dtype": "float16"}, {"model_fingerprint": "other"}],
    ids=lambda other: next(iter(other)),
)
def test_a_control_that_also_differs_in_something_else_has_no_gap(tmp_path, other):
    model = {"model_name_or_path": "m", "model_fingerprint": "f"}
    plain = save_run(tmp_path / "plain", scoring(10, 10), **model)
    like = save_run(tmp_path / "like", scoring(5, 10), **model, control="shuffled")
    unlike = save_run(tmp_path / "unlike", scoring(5, 10), **model | other, control="shuffled")
    assert "controls" in Report({"plain": plain, "like": like}).tables
    report = Report({"plain": plain, "unlike": unlike})
    assert "controls" not in report.tables and "a control without a gap" in report.cautions[0]


@pytest.mark.parametrize(
    ("other", "is_paired"),
    [
        ({"model_name_or_path": "m", "temperature": 0.7}, True),
        ({"paradigm": "system2", "max_new_tokens": 8192}, True),
        (SERVICE | {"sampler": [{"refused_parameters": ["temperature"]}]}, True),
        ({"temperature": 0.7}, False),
        ({"model_name_or_path": "m", "temperature": 0.7, "paradigm": "system2"}, False),
    ],
)
def test_a_difference_has_one_cause(tmp_path, other, is_paired):
    save_run(tmp_path / "a", scoring(5, 10, "tomi"), model_name_or_path="m")
    save_run(tmp_path / "b", scoring(9, 10, "tomi"), **other)
    report = Report(tmp_path)
    assert ("differences" in report.tables) == is_paired
    assert any(row.role == "difference" for row in report.tables["in_domain"].rows) == is_paired
    assert any("temperature: 0.7 against 0.0" in caution for caution in report.cautions) != is_paired


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sampler": [{"refused_parameters": ["temperature"]}]}, "the service's own temperature"),
        ({"extra_body": {"temperature": 0.9}}, "temperature 0.9"),
    ],
)
def test_the_decoding_shown_is_the_one_that_took_effect(tmp_path, settings, words):
    run = save_run(tmp_path / "run", scoring(1, 2), **SERVICE, **settings)
    shown = Report(run).tables["runs"].cell("", "run", "Prompt and decoding")
    assert words in shown and "greedy" not in shown


def test_identical_replies_under_two_judges_do_not_differ(tmp_path):
    today = [answered(question(index), WRONG if index % 2 else RIGHT) for index in range(40)]
    save_run(tmp_path / "new", today, model_name_or_path="m")
    lenient = [replace(prediction, outcome="correct") for prediction in today]
    save_run(tmp_path / "old", lenient, model_name_or_path="m", judge_version=None)
    report = Report(tmp_path)
    difference = report.tables["differences"].cell("", "old − new", "custom")
    assert (difference.value, difference.mark) == (0, "")
    assert "scored again here. That changed 20 of its 40 verdicts" in report.cautions[0]


def test_what_an_older_run_did_not_record_is_unknown():
    table = Report(Path(__file__).parents[1] / "stored" / "runs_v1").tables["runs"]
    assert [table.cell("", "votes", column) for column in ("Seen", "Judge")] == [
        "unknown",
        f"{JUDGE_VERSION} (stored: unknown)",
    ]


def test_of_two_folders_with_the_same_weights_a_control_takes_its_own(tmp_path):
    for name, model, control in (("warmup", "w", None), ("plain", "m", None), ("shuffled", "m", "shuffled")):
        save_run(tmp_path / name, scoring(5, 10), model_name_or_path=model, model_fingerprint="same", control=control)
    assert [section.title for section in Report(tmp_path).tables["controls"].sections] == [
        "Order gap: plain − shuffled"
    ]
