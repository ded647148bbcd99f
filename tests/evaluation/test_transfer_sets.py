"""BigToM and EmoBench, from their files through `timehc eval` to the report."""

import json
from collections import Counter

import pytest

from tests.data.published import write_published_files
from tests.evaluation.made_runs import answered, on_every_benchmark, save_run, scoring
from tests.sampling.service import reply, serving
from timehc_trl import Report, load_examples
from timehc_trl.cli import main
from timehc_trl.data.preparing import prepare
from timehc_trl.evaluation.scores import summarize
from timehc_trl.evaluation.selection import Item, even_sample
from timehc_trl.report import print_summary


@pytest.fixture
def raw(tmp_path):
    return write_published_files(tmp_path / "raw")


@pytest.fixture
def examples(raw, tmp_path):
    prepare(tmp_path / "data", data_dir=raw, sources=["BigToM", "emobench"])
    return load_examples(tmp_path / "data", split="ood")


def test_a_bigtom_template_gives_three_minimal_pairs_without_the_first_belief(examples):
    asked = {(e.task, e.question_type): e for e in examples if e.source == "bigtom" and "Noor" in e.story[0]}
    assert {key: (example.story[-1], example.answer) for key, example in asked.items()} == {
        ("forward_belief", "true_belief"): ("Noor sees the gull.", "It seems torn."),
        ("forward_belief", "false_belief"): ("Noor does not see the gull.", "It seems sound."),
        ("forward_action", "true_belief"): ("Noor sees the gull.", "Mend the torn kite; then fly it."),
        ("forward_action", "false_belief"): ("Noor does not see the gull.", "Fly it."),
        ("backward_belief", "true_belief"): ("Noor fetches the tape.", "It seems torn."),
        ("backward_belief", "false_belief"): ("Noor fetches the string.", "It seems sound."),
    }
    assert {tuple(each.story[2:4]) for each in asked.values()} == {("The kite looks sound.", "A gull leaves it torn.")}
    assert len({each.story_id for each in asked.values()}) == 1


def test_they_are_only_tested_on_and_only_on_request(raw, tmp_path):
    paper = prepare(tmp_path / "paper", data_dir=raw)
    more = prepare(tmp_path / "more", data_dir=raw, test_only=["bigtom", "emobench"])
    assert list(more["sources"]) == [*paper["sources"], "bigtom", "emobench"]
    assert [name for name in paper["files"] if paper["files"][name] != more["files"][name]] == ["ood.jsonl"]
    assert more["counts"]["ood"] - paper["counts"]["ood"] == 60 + 12


def test_emobench_in_chinese_needs_full_and_tells_the_same_stories(raw, tmp_path):
    prepare(tmp_path / "full", data_dir=raw, sources=["emobench"], full=True)
    full = load_examples(tmp_path / "full", split="ood")
    tasks = {"application": 4, "application_zh": 4, "understanding": 8, "understanding_zh": 8}
    assert (Counter(each.task for each in full), len({each.story_id for each in full})) == (tasks, 4)
    assert summarize([answered(each) for each in full])["overall"]["strict"]["n"] == 8


def test_a_limit_keeps_strict_pairs_whole(examples):
    sample = even_sample([Item(each) for each in examples if each.source == "bigtom"], 10, seed=0)
    assert list(Counter((each.story_id, each.task) for each, _ in sample).values()) == [2] * 5


def test_a_model_that_ignores_beliefs_and_causes_scores_nothing_strictly(examples, tmp_path, capsys, monkeypatch):
    def respond(body):
        prompt = body["messages"][-1]["content"]
        known = ("It seems torn.", "Mend the torn kite; then fly it.", "Look for it", "Grief", "Rain")
        answer = "The kite is gone" if "what Ivo would" in prompt else next(each for each in known if each in prompt)
        return reply(f"<answer>{answer}</answer>")

    monkeypatch.setenv("COLUMNS", "140")
    with serving(respond) as server:
        flags = ["--model_name_or_path", "m", "--base_url", server.url, "--dataset_name", str(tmp_path / "data")]
        main(["eval", *flags, "--paradigm", "timehc", "--output_dir", str(tmp_path / "run")])
    summary = json.loads((tmp_path / "run/summary.json").read_bytes())
    bigtom, emobench = summary["by_source"].values()
    assert (bigtom["accuracy"], *(bigtom["strict"][key] for key in ("n", "accuracy", "chance"))) == (0.5, 30, 0, 0.25)
    assert [emobench["strict"][key] for key in ("n", "accuracy", "chance")] == [4, 0.25, pytest.approx(1 / 6)]
    by_type = {name: each["accuracy"] for name, each in summary["by_question_type"]["bigtom"].items()}
    assert by_type == {"false_belief": 0, "true_belief": 1}
    forward = summary["by_task"]["bigtom"]["forward_belief"]
    assert forward["shortcut"] == forward["strict"]["shortcut"] == {"rule": "old state if negated", "accuracy": 1}
    for arguments in ([], ["report", str(tmp_path / "run")]):
        if arguments:
            main(arguments)
        printed = capsys.readouterr().out
        assert all(text in printed for text in ("BigToM: false_belief", "BigToM: forward_belief", "Both right"))
    report = Report(tmp_path / "run")
    assert report.tables["strict"].cell("run", "EmoBench", "Both right").value == 0.25
    assert report.tables["question_types"].cell("run", "EmoBench: cause", "Accuracy").value == 0.25
    assert [axes.get_title("left") for axes in report.plots()["accuracy"].axes] == ["BigToM", "EmoBench"]


def test_the_papers_averages_leave_them_out(examples, tmp_path):
    paper = on_every_benchmark(7)
    reports = [Report({"run": predictions}) for predictions in (paper, paper + [answered(each) for each in examples])]
    for key in ("in_domain", "out_of_domain"):
        assert list(reports[0].tables[key].rows) == list(reports[1].tables[key].rows)


def test_a_source_with_many_question_types_stays_out_of_the_terminal_only(tmp_path, capsys):
    predictions = [each for at in range(7) for each in scoring(1, 2, prefix=at, question_type=f"ability {at}")]
    print_summary(summarize(predictions))
    report = Report(save_run(tmp_path / "run", predictions))
    report.print()
    assert "ability" not in capsys.readouterr().out
    assert "ability 6" in report.render("markdown")
