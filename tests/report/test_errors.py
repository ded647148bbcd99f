"""Finding where the errors are."""

import pytest

from tests.evaluation.made_runs import RIGHT, WRONG, answered, question, save_run, scoring
from tests.report.made_training import ASTRAY, REASONING
from timehc_trl import InputError
from timehc_trl.cli import main
from timehc_trl.report import Report


def test_scores_by_a_users_own_column(tmp_path, capsys):
    examples = [question(index, extra={"Turn": 12 if index < 4 else 4}) for index in range(10)]
    run = [answered(example, RIGHT if index < 7 else WRONG) for index, example in enumerate(examples)]
    table = Report({"a": run}, by="turn").tables["columns"]
    assert [(row.label, row.cells[1].value) for row in table.rows] == [("4", 0.5), ("12", 1)]
    main(["report", "--by", "Turn", str(save_run(tmp_path / "a", run))])
    assert "a, by Turn" in capsys.readouterr().out
    with pytest.raises(InputError, match="no question has a value for 'tern'; the data's own columns are: 'Turn'"):
        Report({"a": run}, by="tern")


def test_the_questions_that_went_from_right_to_wrong_are_listed():
    before = scoring(30, 32)
    after = [answered(row.example, RIGHT if index >= 25 else WRONG) for index, row in enumerate(before)]
    runs = {"old": before, "new": after}
    (section,) = Report(runs, tables="flips").tables["flips"].sections
    assert section.title == "From old to new: 25 went from right to wrong, and 2 from wrong to right"
    assert [(row.label, row.cells[1:]) for row in section.rows] == [(row.id, ["jar", "tin"]) for row in before[:25]]
    assert len(list(Report(runs).tables["flips"].rows)) == 20
    assert Report(runs).render("html").count("The right reply of old") == 25
    assert not any("Ivo" in Report(runs, replies=0).render(format) for format in ("html", "markdown"))


def test_a_wrong_reply_stands_beside_the_trackers_reasoning_with_the_first_difference_marked():
    replies = [f"<think>{ASTRAY}</think>{WRONG}", f"<think>{ASTRAY}</think>{RIGHT}"]
    run = [answered(question(index, reasoning=REASONING), reply) for index, reply in enumerate(replies)]
    page = Report({"a": run}).render("html")
    assert page.count("<mark>") == 2
    assert "<mark>Ivo left. Ivo here: jar.</mark>" in page and "<mark>Ivo left. Ivo away: jar.</mark>" in page
