from statistics import fmean

import pytest

from tests.evaluation.made_runs import RIGHT, WRONG, answered, on_every_benchmark, question, save_run, scoring
from timehc_trl.report import Report
from timehc_trl.report.paper_tables import LAYOUTS
from timehc_trl.report.published import PUBLISHED, published_section


def values(table, section, label):
    return [cell and cell.value for cell in (table.cell(section, label, column) for column in table.columns)]


def test_columns_select_by_source_task_and_depth_and_the_average_is_unweighted():
    def run(extra):
        hitom = [scoring(depth + extra, 10, "hitom", str(depth), depth=depth) for depth in (2, 3, 4)]
        return [*scoring(90, 100, "tomi"), *hitom[0], *hitom[1], *hitom[2]]

    table = Report({"backbone": run(0), "timehc": run(3)}).tables["in_domain"]
    assert table.columns == ["ToMi", "Hi-ToM 3", "Hi-ToM 4", "Average"]
    assert values(table, "", "backbone") == pytest.approx([0.9, 0.3, 0.4, 1.6 / 3])
    assert values(table, "", "Δ timehc − backbone") == pytest.approx([0, 0.3, 0.3, 0.2])
    assert values(table, "", "n") == [100, 10, 10, None]
    assert "over 3 of the paper's 6 columns" in table.note


def test_a_run_that_lacks_a_column_has_no_average():
    tomi = scoring(1, 2, "tomi")
    table = Report({"whole": tomi + scoring(2, 2, "socialiqa"), "part": tomi}).tables["in_domain"]
    assert values(table, "", "whole") == [0.5, 1, 0.75]
    assert values(table, "", "part") == [0.5, None, None]
    assert values(table, "", "Δ part − whole") == [0, None, None]


def test_marks_say_what_the_intervals_support():
    def run(right):
        examples = [question(index, source="tomi", choices=[], answer=str(index)) for index in range(40)]
        return [answered(row, f"<answer>{n if n < right else n + 100}</answer>") for n, row in enumerate(examples)]

    table = Report({"a": run(2), "b": run(29), "c": run(30)}, baselines=["a", "b"]).tables["in_domain"]
    marks = [table.cell("", label, "ToMi").mark for label in ("a", "c", "Δ c − a", "Δ c − b")]
    assert marks == ["†", "", "*", ""]


def test_scaled_runs_stand_against_their_plain_run_or_their_own_start(tmp_path):
    examples = [each.example for each in scoring(0, 4, "tomi")]
    save_run(tmp_path / "plain", scoring(1, 4, "tomi"), model_name_or_path="m")
    voted = [answered(example, votes=[WRONG, RIGHT, RIGHT]) for example in examples]
    save_run(tmp_path / "voted", voted, model_name_or_path="m", votes=3, temperature=0.7)
    save_run(tmp_path / "waited", [answered(example, waits=[RIGHT, WRONG]) for example in examples], waits=1)
    table = Report(tmp_path).tables["test_time"]
    assert values(table, "voted: majority voting, N = 3", "Δ voted − plain") == [0.75, 0.75]
    assert values(table, "waited: budget forcing, M = 1", "Δ waited − waited, no wait") == [-1, -1]


def test_published_figures_appear_only_on_request_and_under_their_label():
    runs = {"mine": on_every_benchmark(5)}
    assert [section.title for section in Report(runs).tables["in_domain"].sections] == [""]
    tables = Report(runs, published=True).tables
    assert "other splits" in PUBLISHED
    assert values(tables["in_domain"], PUBLISHED, "TimeHC-RL") == [0.93, 0.94, 0.82, 0.78, 0.68, 0.64, 0.80]
    assert values(tables["tombench"], PUBLISHED, "DeepSeek-R1")[:2] == [0.797, 0.565]
    delta = tables["out_of_domain"].sections[-1].rows[-1]
    assert [cell.text for cell in delta.cells] == ["+12", "+8", "+8", "+4", "+1", "+7"]


def test_a_published_average_covers_only_the_columns_shown():
    table = Report({"mine": scoring(1, 2, "tomi") + scoring(1, 2, "socialiqa")}, published=True).tables["in_domain"]
    assert values(table, PUBLISHED, "TimeHC-RL") == pytest.approx([0.93, 0.78, 0.855])
    assert values(table, PUBLISHED, "Human") == [None, 0.84, None]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.key)
def test_every_published_row_agrees_with_its_printed_average(layout):
    rows = published_section(layout.paper_table, [column.heading for column in layout.columns]).rows
    accuracies = [row for row in rows if all(row.cells) and row.cells[0].unit == "share"]
    assert len(accuracies) >= 4
    errors = {row.label: abs(fmean(cell.value for cell in row.cells[:-1]) - row.cells[-1].value) for row in accuracies}
    misprinted = ["Long-thought SFT"] if layout.paper_table == 4 else []
    assert [label for label, error in errors.items() if error > 0.0051] == misprinted


def by_depth(source, rights):
    return [row for depth, right in rights.items() for row in scoring(right, 10, source, str(depth), depth=depth)]


def test_figure_3_sets_deep_questions_beside_the_published_values():
    report = Report({"mine": by_depth("hitom", {2: 9, 3: 7, 4: 5})}, published=True)
    widths = [[bar.get_width() for bar in axes.patches] for axes in report.plots()["deep_hitom"].axes]
    assert widths == [[0.7, 0.56, 0.55, 0.68], [0.5, 0.5, 0.42, 0.64]]
    assert [row.label for row in report.tables["modes"].rows][:3] == [f"Hi-ToM, depth {depth}" for depth in (2, 3, 4)]


def test_a_difference_is_that_of_the_mean_where_a_run_has_seeds():
    runs = {"backbone": scoring(2, 10, "tomi")} | {f"timehc-seed{n}": scoring(n, 10, "tomi") for n in (5, 9)}
    assert values(Report(runs).tables["in_domain"], "", "Δ timehc − backbone") == pytest.approx([0.5, 0.5])


def test_each_source_stands_by_depth_with_every_seed_their_mean_and_its_shortcuts():
    runs = {
        f"arm-seed{seed}": by_depth("deep", {3: 2 * seed, 4: seed}) + by_depth("shallow", {0: 10, 3: 5})
        for seed in (1, 2)
    }
    table = Report(runs).tables["depths"]
    assert table.columns == ["Depth 0", "Depth 3", "Depth 4", "All"]
    assert values(table, "deep", "arm-seed2") == pytest.approx([None, 0.4, 0.2, 0.3])
    assert values(table, "deep", "arm, mean of 2 seeds") == pytest.approx([None, 0.3, 0.15, 0.225])
    assert values(table, "shallow", "Shortcut: last place") == [0, 0, None, 0]
