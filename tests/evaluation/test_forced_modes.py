import pytest

from tests.evaluation.made_runs import question, save_run, scoring
from tests.scripted import ScriptedSampler
from timehc_trl import InputError, Report, evaluate_model
from timehc_trl.evaluation.predictions import read_settings
from timehc_trl.task.modes import MODES

EXAMPLES = [question(name) for name in "ab"]


@pytest.mark.parametrize("mode", MODES.values(), ids=list(MODES))
def test_every_reply_continues_the_modes_opening(tmp_path, mode):
    whole = mode.write("jar", "Ivo left.")
    sampler = ScriptedSampler(lambda request: whole.removeprefix(request.prefix))
    evaluation = evaluate_model(sampler, EXAMPLES, tmp_path, mode=mode.name)
    assert {request.prefix for request in sampler.requests} == {mode.opening}
    assert {(each.reply, each.mode, each.correct) for each in evaluation.predictions} == {(whole, mode.name, True)}
    assert read_settings(tmp_path).mode == mode.name
    with pytest.raises(InputError, match="mode"):
        evaluate_model(sampler, EXAMPLES, tmp_path)


@pytest.mark.parametrize(
    ("can_continue", "options", "cause"),
    [
        (False, {}, "this backend cannot start a reply"),
        (True, {"mode": "quick"}, "no mode 'quick'"),
        (True, {"paradigm": "system1"}, "it has intuitive"),
        (True, {"waits": 1}, "leave out mode"),
    ],
)
def test_what_cannot_be_forced_is_refused_before_any_request(can_continue, options, cause):
    sampler = ScriptedSampler({}, can_continue=can_continue)
    with pytest.raises(InputError, match=cause):
        evaluate_model(sampler, EXAMPLES, **{"mode": "deliberate"} | options)
    assert not sampler.requests


@pytest.fixture
def report(tmp_path):
    """Two seeds, each with the number right of 10 at depths 0, 1 and 2."""
    right = {None: (10, 7, 7), "intuitive": (10, 4, 2), "deliberate": (9, 9, 7)}
    for seed in (1, 2):
        for mode, counts in right.items():
            counts = (*counts[:2], counts[2] + 2 * (seed == 2 and mode == "deliberate"))
            rows = [row for depth, count in enumerate(counts) for row in scoring(count, 10, prefix=depth, depth=depth)]
            save_run(tmp_path / f"m-seed{seed}-{mode or 'own'}", rows, model_name_or_path=f"m{seed}", mode=mode)
    return Report(tmp_path)


def test_the_report_sets_one_models_modes_side_by_side(report):
    table = report.tables["forced"]
    assert [section.title for section in table.sections] == ["m-seed1-own", "m-seed2-own"]
    shown = [table.cell("m-seed1-own", "Beliefs", column).value for column in table.columns]
    assert shown == pytest.approx([20, 0.7, 0.3, 0.8, 0.5])
    assert table.cell("m-seed1-own", "Beliefs", "Deliberate").mark == "†", "one label answers every question"
    assert table.cell("m-seed1-own", "Depth 0", "Thinking gain").value == pytest.approx(-0.1)
    assert "started intuitive" in report.tables["runs"].cell("", "m-seed1-intuitive", "Prompt and decoding")
    assert all(row.label.endswith("− m-seed1-own") for row in report.tables["differences"].rows)


def test_seeds_are_pooled(report):
    assert report.tables["seeds"].cell("Thinking gain: Beliefs", "m-deliberate", "Each seed") == "+50.0, +60.0"
    table = report.tables["depth_modes"]
    shown = [table.cell("m-deliberate, mean of 2 seeds", "Depth 2", each) for each in ("Accuracy", "Mean tokens")]
    assert [cell.value for cell in shown] == pytest.approx([0.8, 10])
