import pytest

from tests.evaluation.made_runs import RIGHT, UNPARSED, answered, question, save_run, scoring
from timehc_trl import InputError
from timehc_trl.report import Report


def labels(report, key):
    return [row.label for row in report.tables[key].rows]


def test_folders_are_named_by_the_shortest_end_that_tells_them_apart(tmp_path):
    names = ["hc/seed1/eval", "timehc/seed1/eval", "timehc/seed2/eval", "backbone"]
    folders = [save_run(tmp_path / name, scoring(1, 2)) for name in names]
    assert list(Report(folders).summaries) == ["hc/seed1/eval", "timehc/seed1/eval", "seed2/eval", "backbone"]


def test_a_given_name_is_never_reused_for_a_folder(tmp_path):
    first, second = (save_run(tmp_path / name, scoring(1, 2)) for name in ("a", "old/b"))
    assert list(Report([("b", first), second]).summaries) == ["b", "old/b"]


def test_the_current_folder_has_its_own_name(tmp_path, monkeypatch):
    monkeypatch.chdir(save_run(tmp_path / "mine", scoring(1, 2)))
    assert list(Report(".").summaries) == list(Report("../mine/").summaries) == ["mine"]


def test_a_parent_folder_stands_for_its_runs_and_an_empty_one_is_set_aside(tmp_path):
    for name, n in (("b", 2), ("a/deep", 2), ("c", 0)):
        save_run(tmp_path / name, scoring(1, n))
    report = Report({"study": tmp_path})
    assert list(report.summaries) == ["study/a/deep", "study/b"]
    assert report.cautions == ["Run 'study/c' has no predictions yet, and is left out."]


def test_bad_runs_are_refused_with_their_cause(tmp_path):
    run, empty = save_run(tmp_path / "run", scoring(1, 2)), save_run(tmp_path / "empty", [])
    (tmp_path / "other").mkdir()
    for runs, message in [
        ([], "at least one run"),
        ([tmp_path / "absent"], "does not exist"),
        ([run / "predictions.jsonl"], "is a file"),
        ([tmp_path / "other"], "holds no output of `timehc eval`"),
        ([run, tmp_path], "given twice"),
        ([("x", run), ("x ", empty)], "2 runs are called 'x'"),
        ({" ": run}, "name is empty"),
        ([empty], "no predictions yet"),
        (scoring(1, 2), "a name each"),
        ({"x": scoring(1, 2) * 2}, "two predictions with one id"),
    ]:
        with pytest.raises(InputError, match=message):
            Report(runs)


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (["before", "after"], {}, ["after − before"]),
        (["system2", "timehc", "backbone", "gpt"], {}, ["timehc − backbone", "timehc − system2"]),
        (["a", "system2"], {}, ["system2 − a"]),
        (["a", "b", "c"], {"focus": "a"}, ["a − b"]),
        (["a", "system2", "b", "c"], {"baselines": "c"}, ["b − c"]),
        (["a", "b", "c"], {"baselines": ["c", "b"]}, ["a − c", "a − b"]),
        (["alone"], {}, []),
    ],
)
def test_which_differences_the_papers_tables_show(tmp_path, names, options, expected):
    paradigms = {name: "system2" if name == "system2" else "timehc" for name in names}
    folders = [save_run(tmp_path / name, scoring(1, 2, "tomi"), paradigm=paradigms[name]) for name in names]
    assert [label[2:] for label in labels(Report(folders, **options), "in_domain") if label[0] == "Δ"] == expected


def test_a_baseline_must_be_another_known_run():
    runs = {"a": scoring(1, 2), "b": scoring(1, 2)}
    with pytest.raises(InputError, match=r"the baseline is 'c'.*'a', 'b'"):
        Report(runs, baselines="c")
    with pytest.raises(InputError, match="both the focus and a baseline"):
        Report(runs, baselines="a", focus="a")


def test_runs_on_other_questions_are_set_apart_until_asked():
    runs = {"a": scoring(2, 10, "tomi") + scoring(1, 4, "hitom"), "b": scoring(4, 5, "tomi") + scoring(3, 4, "hitom")}
    report = Report(runs)
    assert "different questions of 'ToMi': 'a' against 'b'" in report.cautions[0]
    assert [section.title for section in report.tables["in_domain"].sections] == [
        f"Question set {n} of 2" for n in "12"
    ]
    assert not any(label.startswith("Δ") for label in labels(report, "in_domain"))
    assert [cell and cell.value for cell in next(report.tables["differences"].rows).cells] == [0.5, None, None]

    shared = Report(runs, common_items=True)
    assert shared.tables["in_domain"].cell("", "Δ b − a", "ToMi").value == pytest.approx(2 / 5)
    assert shared.cautions == ["Run 'a' is scored on the 9 of its 14 questions that the runs share."]


def test_equal_ids_do_not_make_questions_equal():
    runs = {"a": scoring(1, 3), "b": scoring(1, 3, question="Where is the key?")}
    assert "differences" not in Report(runs).tables
    with pytest.raises(InputError, match="no question that all the other runs answered"):
        Report(runs, common_items=True)


def test_each_control_finds_its_own_plain_run_and_only_its_own_questions(tmp_path):
    situations = scoring(0, 5, "situations")
    save_run(tmp_path / "other_model", scoring(4, 10) + situations, model_name_or_path="m", model_fingerprint="old")
    model = {"model_name_or_path": "m", "model_fingerprint": "new"}
    save_run(tmp_path / "other_prompt", scoring(5, 10) + situations, **model, system_prompt="Be brief.")
    save_run(tmp_path / "parsed_leniently", scoring(10, 10) + situations, **model, parsed_as="direct_sft")
    save_run(tmp_path / "plain", scoring(9, 10) + situations, **model)
    save_run(tmp_path / "shuffled", scoring(5, 10), **model, control="shuffled")
    save_run(tmp_path / "blind", scoring(3, 10) + situations, **model, control="no_story")
    for report in (Report(tmp_path), Report(tmp_path, common_items=True)):
        gaps = report.tables["controls"]
        order = [gaps.cell("Order gap: plain − shuffled", "custom", column).value for column in gaps.columns]
        assert order == pytest.approx([10, 0.9, 0.5, 0.4])
        assert gaps.cell("Story gap: plain − blind", "All sources", "Gap").value == pytest.approx(6 / 15)
        assert report.cautions == []
        assert [label.split()[0] for label in labels(report, "differences")] == [
            "other_prompt",
            "parsed_leniently",
            "plain",
        ]
        assert "parsed as direct_sft" in report.tables["runs"].cell("", "parsed_leniently", "Prompt and decoding")


@pytest.mark.parametrize(
    ("plain_runs", "caution"),
    [([], "without a gap"), ([(3, 0)], "without a gap"), ([(4, 1), (4, 2)], "fits 'plain1', 'plain2' equally")],
)
def test_a_control_without_one_plain_run_says_so(tmp_path, plain_runs, caution):
    save_run(tmp_path / "control", scoring(1, 4), model_name_or_path="m", control="shuffled")
    for n, seed in plain_runs:
        save_run(tmp_path / f"plain{seed}", scoring(1, n), model_name_or_path="m", seed=seed)
    report = Report(tmp_path)
    assert "controls" not in report.tables
    assert caution in report.cautions[0]


def test_unfinished_runs_training_questions_and_parsing_failures_are_called_out(tmp_path):
    replies = [RIGHT, UNPARSED, UNPARSED, UNPARSED]
    predictions = [answered(question(index), reply, split="train") for index, reply in enumerate(replies)]
    unfinished, trained_on, unparsed = Report(save_run(tmp_path / "run", predictions, examples=9)).cautions
    assert "4 of 9 predictions" in unfinished
    assert "training split (4 of 4)" in trained_on
    assert "'custom' 75%" in unparsed


def test_a_run_or_a_folder_of_runs_that_is_linked_in_is_found(tmp_path):
    save_run(tmp_path / "evals" / "own", scoring(1, 2))
    (tmp_path / "evals" / "linked").symlink_to(save_run(tmp_path / "elsewhere" / "run", scoring(1, 2)))
    (tmp_path / "evals" / "more").symlink_to(save_run(tmp_path / "others" / "third", scoring(1, 2)).parent)
    (tmp_path / "evals" / "circle").symlink_to(tmp_path / "evals")
    assert list(Report(tmp_path / "evals").summaries) == ["linked", "third", "own"]


def test_numbers_in_names_sort_as_numbers(tmp_path):
    for name in ("step12", "step4"):
        save_run(tmp_path / name, scoring(1, 2, "part12") + scoring(1, 2, "part4") + scoring(1, 2, "hitom"))
    report = Report(tmp_path)
    assert list(report.summaries) == ["step4", "step12"]
    assert labels(report, "sources")[:3] == ["Hi-ToM", "part4", "part12"]
