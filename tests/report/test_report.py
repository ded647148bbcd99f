import subprocess
import sys
from pathlib import Path

import pytest

from tests.evaluation.made_runs import CUT_OFF, RIGHT, THOUGHT, WRONG, answered, question, scoring
from tests.scripted import ScriptedSampler
from timehc_trl import InputError
from timehc_trl.evaluation.run import evaluate_model
from timehc_trl.report import Report
from timehc_trl.report.example_replies import choose_replies
from timehc_trl.report.runs import load_runs


def test_results_of_evaluate_model_and_their_folders_give_one_report(tmp_path):
    def reads_in_order(request):
        return RIGHT if "jar.\nIvo left.\nNoor" in request.messages[-1]["content"] else WRONG

    examples = [question(index) for index in range(6)]
    results = {
        name: evaluate_model(
            ScriptedSampler(reads_in_order), examples, tmp_path / name, control=control, progress=False
        )
        for name, control in (("plain", None), ("shuffled", "shuffled"))
    }
    report = Report(results)
    assert report.tables["controls"].cell("Order gap: plain − shuffled", "custom", "Gap").value == 1
    assert report.render("csv") == Report(tmp_path).render("csv")


def test_the_plots_draw_the_summarys_figures():
    report = Report({"a": scoring(3, 4, depth=1) + scoring(1, 4, prefix="deep", depth=2)})
    plots, scores = report.plots(), report.summaries["a"]["overall"]
    assert list(plots) == ["accuracy", "depth", "modes", "tokens"]
    shortcut, (point, _, (bar,)) = plots["accuracy"].axes[0].containers
    assert (shortcut[0].get_width(), list(point.get_xdata())) == (1, [0.5])
    assert list(bar.get_segments()[0][:, 0]) == pytest.approx(scores["interval"])
    assert list(plots["depth"].axes[0].containers[0][0].get_ydata()) == [0.75, 0.25]
    assert [bars[0].get_width() for bars in plots["modes"].axes[0].containers] == [1, 0, 0, 0]


def test_plots_without_data_are_left_out():
    assert list(Report({"a": [answered(question(1, choices=[]), tokens=None)]}).plots()) == ["accuracy", "modes"]


def test_rare_kinds_of_reply_are_shown_beside_common_ones():
    rare = [answered(question(reply), reply) for reply in (THOUGHT, CUT_OFF)]
    chosen = choose_replies(load_runs({"a": scoring(500, 500) + rare, "b": scoring(9, 9)}), 6)
    assert {each.reply for run, each in chosen if run.name == "a"} == {RIGHT, THOUGHT, CUT_OFF}
    assert [run.name for run, _ in chosen] == ["a", "b"] * 3


def test_without_replies_no_story_or_question_leaves_the_run():
    report = Report({"a": scoring(1, 2)}, replies=0)
    assert not any("Ivo" in report.render(format) for format in ("html", "markdown", "csv", "latex"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": "table9"}, "no table 'table9'"),
        ({"tables": "pairs"}, "no figures for pairs"),
        ({"replies": -1}, "0"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        Report({"a": scoring(1, 2)}, **options).render("csv")


def test_a_report_needs_neither_torch_nor_matplotlib_to_start():
    code = "import sys, timehc_trl.commands.report; print({'torch', 'transformers', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_runs_stored_in_version_1_report():
    report = Report(Path(__file__).parents[1] / "stored" / "runs_v1")
    curves = {section.title: section.rows for section in report.tables["scaling"].sections}
    assert list(curves) == ["votes", "waits"]
    for name, rows in curves.items():
        assert rows[-1].cells[0].value == report.summaries[name]["overall"]["accuracy"]
