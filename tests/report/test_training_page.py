import json
import shutil
from pathlib import Path

import pytest

from tests.evaluation.made_runs import AWKWARD_TEXTS, save_run, scoring
from tests.report.made_training import ASTRAY, REASONING, STORY, save_training
from timehc_trl import InputError
from timehc_trl.cli import main
from timehc_trl.report import TrainingReport
from timehc_trl.report.reasoning_diff import first_difference
from timehc_trl.report.training_curves import MOST_POINTS, draw_curves
from timehc_trl.report.training_runs import TrainingRun


def curves(*folders):
    return {plot.key: plot.figure.axes[0] for plot in draw_curves([TrainingRun.read(run.name, run) for run in folders])}


def test_a_finished_run_shows_its_curves_and_its_best_validation(tmp_path):
    run = save_training(tmp_path / "run")
    report, drawn = TrainingReport(run), curves(run)
    assert report.tables["runs"].cell("", "run", "Best validation") == "accuracy 100.0% at step 20"
    assert report.cautions == []
    assert list(drawn) == ["reward", "accuracy", "validation", "modes", "length", "kl", "no_signal", "format"]
    line, star = drawn["validation"].lines
    assert (list(line.get_ydata()), star.get_xydata().tolist()) == ([0.95, 1, 0.95, 0.95], [[20, 1]])


def test_a_run_that_is_writing_its_log_opens_and_says_so(tmp_path):
    run = save_training(tmp_path / "run", finished=False, max_steps=100)
    for name in ("timehc_metrics.jsonl", "timehc_samples.jsonl"):
        with (run / name).open("a") as file:
            file.write('{"step": 41, "rew')
    (run / "checkpoint-41").mkdir()
    (run / "checkpoint-41" / "trainer_state.json").touch()
    report = TrainingReport(run)
    assert report.tables["runs"].cell("", "run", "Steps") == "40 of 100"
    assert "stopped at step 40, or is still running" in report.cautions[0]


def test_a_run_that_has_logged_nothing_gets_a_page(tmp_path):
    (tmp_path / "timehc_run.json").write_text('{"format_version": 1}')
    assert "Nothing has been logged yet" in TrainingReport(tmp_path).render()


def test_a_run_of_an_earlier_release_gets_its_curves():
    run = Path(__file__).parents[1] / "stored" / "training_v1" / "run"
    assert curves(run)["reward"].lines[0].get_ydata() == pytest.approx([-2.0714285])
    assert "Groups of replies" not in TrainingReport(run).render()


def test_an_sft_run_is_judged_by_its_lowest_validation_loss(tmp_path):
    log = [{"step": step, "loss": 1 / step, "eval_loss": loss} for step, loss in ((1, 0.9), (2, 0.4), (3, 0.6))]
    (tmp_path / "timehc_metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in log))
    assert TrainingReport({"sft": tmp_path}).tables["runs"].cell("", "sft", "Best validation") == "loss 0.4 at step 2"
    assert len(curves(tmp_path)["loss"].lines) == 3


def test_only_a_collapsed_run_is_called_that(tmp_path):
    save_training(tmp_path / "healthy"), save_training(tmp_path / "stuck", collapses=True)
    (caution,) = TrainingReport(tmp_path).cautions
    assert caution.startswith("Run 'stuck' had collapsed by step 40: 100% of its answers are 'jar'")


def test_overlaid_runs_show_what_differs_between_them(tmp_path):
    runs = [save_training(tmp_path / f"lr{rate}", learning_rate=rate, output_dir=str(rate)) for rate in (12, 4)]
    table = TrainingReport(tmp_path).tables["settings"]
    assert (table.columns, [(row.label, row.cells) for row in table.rows]) == (
        ["lr4", "lr12"],
        [("learning_rate", ["4", "12"])],
    )
    assert len({line.get_color() for line in curves(*runs)["accuracy"].lines}) == 2


def test_ten_thousand_steps_make_a_small_page_that_keeps_a_spike(tmp_path):
    run = save_training(tmp_path / "run", 10_000)
    with (run / "timehc_metrics.jsonl").open("a") as file:
        file.write('{"step": 10000, "kl": 500}\n')
    kl = curves(run)["kl"]
    assert len(kl.lines[0].get_xdata()) <= MOST_POINTS and kl.get_ylim()[1] > 500
    assert len(TrainingReport(run).render()) < 1_000_000


def test_without_replies_no_story_leaves_the_run(tmp_path):
    assert "Ivo" not in TrainingReport(save_training(tmp_path / "run"), replies=0).render()


@pytest.mark.parametrize(
    ("reply", "expected", "marks"),
    [
        (
            f"<think>\n{ASTRAY}</think><answer>tin</answer>",
            REASONING,
            ("Ivo left. Ivo here: jar.", "Ivo left. Ivo away: jar."),
        ),
        (f"<think>{REASONING.upper()}</think><answer>tin</answer>", REASONING, ("", "")),
        ("<answer>tin</answer>", REASONING, ("", "The key is in the jar. Ivo here: jar.")),
        (
            "<think>It moved. Ivo saw that.</think>",
            "It moved. Ivo missed that.",
            (" Ivo saw that.", " Ivo missed that."),
        ),
    ],
)
def test_the_first_line_that_differs_is_marked(reply, expected, marks):
    marked = first_difference(reply, expected)
    assert tuple(text.mark for text in marked) == marks
    assert ["".join(text) for text in marked] == [reply, expected]


def test_the_command_writes_the_page_and_loses_none(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_training(tmp_path / "run"), save_run(tmp_path / "scores", scoring(1, 2))
    main(["report", "run", "--output_dir", "page"])
    assert [path.name for path in (tmp_path / "page").iterdir()] == ["report.html"]
    assert "at step 20" in " ".join(capsys.readouterr().out.split())
    for arguments, message in [
        (["run", "--output_dir", "page"], "already has report.html"),
        (["run", "scores"], "report each kind apart"),
        (["run", "--published"], "--published is for the output of `timehc eval`"),
        (["page"], "holds no output of `timehc eval` or `timehc train`"),
    ]:
        with pytest.raises(SystemExit):
            main(["report", *arguments])
        assert message in capsys.readouterr().err


def test_a_damaged_log_or_a_bare_model_names_its_cause(tmp_path):
    run = save_training(tmp_path / "run")
    (run / "timehc_metrics.jsonl").write_text("step,loss\n")
    with pytest.raises(InputError, match="not JSON"):
        TrainingReport(run)
    shutil.move(run / "timehc_metrics.jsonl", run / "model.safetensors")
    with pytest.raises(InputError, match="no log of its training"):
        TrainingReport(run)


@pytest.mark.browser
def test_a_reader_picks_a_run_and_a_step_and_sees_a_story_beside_its_twin(open_page, tmp_path):
    save_training(tmp_path / "a"), save_training(tmp_path / "b", 80)
    groups = open_page(TrainingReport(tmp_path).save(tmp_path / "page")).locator("#train-samples")
    assert groups.locator("select[name=step]").input_value() == "40"
    groups.locator("select[name=run]").select_option(label="b")
    groups.locator("select[name=step]").select_option("7")
    group = groups.locator(".group").first
    assert "q7" in group.locator("dl").inner_text()
    assert group.locator(".twin > .text").inner_text() == "\n".join(STORY[::-1])
    assert group.locator(".advantage").all_inner_texts() == ["advantage +0.71", "advantage −0.71"]
    assert group.locator("mark").first.inner_text() == "Ivo left. Ivo here: jar."
    groups.locator("input[type=range]").fill("0")
    assert "q1 " in group.locator("dl").inner_text()


@pytest.mark.browser
def test_markup_stays_text_and_a_phone_never_scrolls_sideways(open_page, tmp_path):
    story = [*AWKWARD_TEXTS, "</template></div>", "x" * 500]
    runs = {name: save_training(tmp_path / str(seed), story=story, seed=seed) for seed, name in enumerate(story[:2])}
    page = open_page(TrainingReport(runs).save(tmp_path / "page"))
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.title() == "Training report"
    assert page.locator(".story > .text").first.inner_text() == "\n".join(story)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)"))
