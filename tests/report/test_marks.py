"""What earns a star, what has no score, and what is scored apart."""

from dataclasses import replace

import pytest

from tests.evaluation.made_runs import CUT_OFF, RIGHT, UNPARSED, WRONG, answered, question, save_run, scoring
from tests.report.test_formats import printed
from tests.scripted import ScriptedSampler
from timehc_trl.evaluation.run import evaluate_model
from timehc_trl.evaluation.scores import summarize
from timehc_trl.report import Report, print_summary

MIXED = [question(index, answer="jar" if index < 56 else "tin") for index in range(96)]


def replying(reply, examples=MIXED):
    return [answered(example, reply(index, example)) for index, example in enumerate(examples)]


def right(index, example):
    return f"<answer>{example.answer}</answer>"


def terminal(predictions):
    return " ".join(printed(lambda console: print_summary(summarize(predictions), console)).split())


def gain(before, after):
    return Report({"a": before, "b": after}).tables["differences"].cell("", "b − a", "custom")


def test_the_same_answers_with_and_without_tags_differ_only_in_format():
    examples = [question(index) for index in range(40)]
    runs = {
        name: evaluate_model(ScriptedSampler(lambda _, reply=reply: reply), examples, progress=False)
        for name, reply in (("bare", "jar"), ("tagged", RIGHT))
    }
    tables = Report(runs).tables
    assert tables["differences"].cell("", "tagged − bare", "custom").value == 0
    assert [tables["outcomes"].cell(name, "custom", "Format").value for name in runs] == [0, 1]


def test_pairing_finds_a_gain_that_overlapping_intervals_would_hide_in_any_row_order():
    better, worse = scoring(60, 100), scoring(50, 100)
    forward, backward = gain(worse[::-1], better), gain(better, worse)
    assert (forward.text, forward.n) == ("+10.0", 100) and 0 < forward.interval[0] < 0.1
    assert backward.interval == pytest.approx((-forward.interval[1], -forward.interval[0]))


def test_a_gain_on_one_story_proves_little():
    rest = scoring(45, 90, prefix="rest")
    assert gain(scoring(0, 10, story_id="s") + rest, scoring(10, 10, story_id="s") + rest).interval[0] < 0


@pytest.mark.parametrize("other", [{"story": ["Another story."]}, {"answer": "tin"}])
def test_other_questions_under_the_same_ids_are_not_subtracted(other):
    assert "differences" not in Report({"a": scoring(1, 2), "b": scoring(1, 2, **other)}).tables


def test_a_gain_only_over_unreadable_replies_gets_no_star():
    after = replying(right)
    unreadable = gain(replying(lambda index, example: UNPARSED if index % 2 else right(index, example)), after)
    wrong = gain(replying(lambda index, example: "<answer>bag</answer>" if index % 2 else right(index, example)), after)
    assert (unreadable.text, unreadable.mark, wrong.text, wrong.mark) == ("+50.0", "‡", "+50.0", "*")


def test_a_collapsed_model_is_called_that_and_its_gain_gets_no_star():
    before, after = replying(lambda index, _: ("<answer>bag</answer>", UNPARSED)[index % 2]), replying(lambda *_: RIGHT)
    report = Report({"a": before, "b": after})
    difference = report.tables["differences"].cell("", "b − a", "custom")
    assert (difference.text, difference.mark) == ("+58.3", "‡§")
    assert "below chance" in report.tables["differences"].note
    assert report.tables["sources"].cell("b", "custom", "Accuracy").mark == "#"
    assert any(
        caution.startswith("Run 'b' has collapsed: 100% of its answers are 'jar'") for caution in report.cautions
    )
    assert any(caution.startswith("The baseline 'a' is below chance") for caution in report.cautions)
    assert "The model has collapsed: 100% of its answers are 'jar'" in terminal(after)


def test_a_healthy_model_is_not_called_collapsed_and_gains_on_one_that_is():
    healthy = replying(right)
    assert "collapsed" not in terminal(healthy) + Report({"a": healthy}).render("markdown")
    assert gain(replying(lambda *_: RIGHT), healthy).mark == "*"


def test_macro_f1_and_the_confusion_show_one_answer_for_everything():
    run = replying(lambda *_: RIGHT)
    table = Report({"a": run}).tables["labels"]
    assert table.cell("a: custom", "Macro-F1", "F1").value == pytest.approx(56 / (56 + 96))
    assert table.cell("a: custom", "tin", "Answers given") == "jar: 40"
    assert "Macro-F1 96 36.8" in terminal(run) and "tin 40 0.0 jar: 40" in terminal(run)


def test_a_run_with_many_replies_cut_off_has_no_score_anywhere():
    examples = [question(index, source="tomi", depth=index % 2) for index in range(20)]
    cut = replying(lambda index, _: CUT_OFF if index < 12 else RIGHT, examples)
    report = Report({"cut": cut, "whole": replying(lambda *_: RIGHT, examples)})
    assert report.tables["sources"].cell("cut", "ToMi", "Accuracy") == "not final: 40.0 to 100.0"
    assert report.tables["in_domain"].cell("", "cut", "Average") == "not final: 40.0 to 100.0"
    assert report.tables["depths"].cell("ToMi", "cut", "Depth 1") == "not final: 40.0 to 100.0"
    assert report.tables["differences"].cell("", "whole − cut", "ToMi") == "not final"
    assert "*" not in printed(report.print) and len(report.plots()["accuracy"].axes[0].containers) == 3
    assert "ToMi 20 not final: 40.0 to 100.0" in terminal(cut) and "no final score" in terminal(cut)


def test_seen_and_unseen_stories_are_scored_apart():
    trained = [replace(row, seen=index < 10) for index, row in enumerate(scoring(13, 20))]
    report = Report({"before": scoring(0, 20), "after": trained})
    scores = [
        report.tables["sources"].cell("after", f"custom, {part} stories", "Accuracy") for part in ("seen", "unseen")
    ]
    assert [score.value for score in scores] == [1, 0.3]
    assert report.tables["differences"].cell("", "after − before", "custom, unseen stories").value == pytest.approx(0.3)
    assert "custom, unseen stories 10 30.0" in terminal(trained) and "trained on the stories of 10" in terminal(trained)


def test_tomi_is_scored_as_published_and_on_its_sound_labels():
    examples = [question(index, source="tomi", tracker_answer="jar" if index < 8 else "tin") for index in range(10)]
    run = replying(lambda index, _: RIGHT if index < 8 else WRONG, examples)
    table = Report({"a": run}, published=True).tables["in_domain"]
    assert table.columns == ["ToMi", "ToMi, sound labels", "Average"]
    assert [table.cell("", "a", column).value for column in table.columns] == [0.8, 1, 0.8]
    assert [cell and cell.value for cell in table.sections[-1].rows[0].cells] == [0.6, None, 0.6]
    assert "ToMi, sound labels 8 100.0" in terminal(run)


def test_a_collapsed_seed_leaves_its_mean_and_its_gain_without_an_interval(tmp_path):
    save_run(tmp_path / "backbone", replying(lambda index, example: right(index, example) if index % 2 else WRONG))
    for seed in (1, 2, 3):
        save_run(tmp_path / f"frail-seed{seed}", replying(right if seed < 3 else lambda *_: RIGHT))
        save_run(tmp_path / f"sound-seed{seed}", replying(right))
    table = Report(tmp_path).tables["seeds"]
    frail, sound = ([table.cell("custom", arm, column) for column in table.columns[1:]] for arm in ("frail", "sound"))
    assert frail[0] == "100.0, 100.0, 58.3 (collapsed)"
    assert (frail[1].interval, frail[-1].interval, frail[-1].mark) == (None, None, "")
    assert (sound[-2], sound[-1].mark) == ("backbone", "*")
    assert "up to 63% of further seeds may collapse" in table.note
