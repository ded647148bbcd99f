import numpy as np
import pytest

from tests.evaluation.made_runs import RIGHT, WRONG, answered, question, save_run, scoring
from timehc_trl.evaluation.intervals import accuracy_interval, seed_interval
from timehc_trl.report import Report


def seeded(name, *rights, n=100):
    return {name.format(seed): scoring(right, n) for seed, right in enumerate(rights, 1)}


@pytest.mark.parametrize("name", ["hc-seed{}-greedy", "hc/seed{}-greedy", "hc Seed {}-greedy", "seed_{}/hc-greedy"])
def test_seeds_that_agree_leave_the_interval_of_one_run(name):
    mean = Report(seeded(name, 60, 60, 60)).tables["seeds"].cell("custom", "hc-greedy", "Mean")
    assert (mean.value, *mean.interval) == pytest.approx((0.6, 0.5020, 0.6906), abs=1e-4)


def test_a_gain_that_one_seed_carries_is_not_marked():
    runs = seeded("hc-seed{}", 30, 40, 50) | seeded("lucky-seed{}", 30, 40, 95) | seeded("steady-seed{}", 45, 55, 65)
    table = Report(runs).tables["seeds"]
    lucky, steady = (table.cell("custom", name, "Difference") for name in ("lucky", "steady"))
    assert (lucky.text, lucky.mark, steady.text, steady.mark) == ("+15.0", "", "+15.0", "*")
    assert [table.cell("custom", "lucky", column) for column in ("Each seed", "Minus")] == ["30.0, 40.0, 95.0", "hc"]
    assert Report(runs, baselines="steady-seed2").tables["seeds"].cell("custom", "hc", "Difference").text == "−15.0"


def test_only_seeds_on_the_same_questions_are_pooled_or_subtracted():
    runs = seeded("a-seed{}", 1, 2) | seeded("b-seed{}", 1, 2, n=50) | seeded("c-seed{}", 1, 2, 3)
    runs |= seeded("one-seed{}", 1) | seeded("linseed{}", 1, 2) | {"d-seed1": scoring(1, 9), "d-seed2": scoring(1, 8)}
    assert [(row.label, row.cells[-1]) for row in Report(runs).tables["seeds"].rows] == [(each, None) for each in "abc"]


def test_gaps_pairs_and_depths_are_pooled(tmp_path):
    examples = [question(f"{at:02}", story_id=str(at // 2), order_pair=True, depth=at // 10) for at in range(20)]
    for seed, plain, shuffled in ((1, 15, 5), (2, 11, 7)):
        for control, right in ((None, plain), ("shuffled", shuffled)):
            predictions = [answered(example, RIGHT if at < right else WRONG) for at, example in enumerate(examples)]
            save_run(tmp_path / f"hc-seed{seed}-{control}", predictions, model_name_or_path=str(seed), control=control)
    table = Report(tmp_path).tables["seeds"]
    assert {section.title: section.rows[0].cells[1] for section in table.sections} == {
        "custom": "75.0, 55.0",
        "Depth 0": "100.0, 100.0",
        "Depth 1": "50.0, 10.0",
        "Order pairs": "70.0, 50.0",
        "Order gap: custom": "+50.0, +20.0",
    }


@pytest.mark.parametrize("spread", [0.0, 0.05, 0.15])
def test_the_interval_covers_the_mean_over_seeds_and_questions(spread):
    random, stories, covered = np.random.default_rng(0), np.arange(60), 0
    for _ in range(300):
        runs = random.random(60) < random.normal(0.5, spread, (3, 1))
        low, high = seed_interval(runs.mean(axis=1).tolist(), [accuracy_interval(run, stories) for run in runs], 0.0)
        covered += low <= 0.5 <= high
    assert covered >= 0.93 * 300


def test_an_arm_is_set_against_each_baseline_whether_or_not_that_has_seeds():
    runs = {"start": scoring(20, 100)} | seeded("more_sft-seed{}", 30, 40) | seeded("rl-seed{}", 60, 70)
    rows = list(Report(runs, baselines=["start", "more_sft-seed1"]).tables["seeds"].rows)
    assert [(row.label, row.cells[-2], row.cells[-1].text) for row in rows] == [
        ("more_sft", "start", "+15.0"),
        ("rl", "start", "+45.0"),
        ("", "more_sft", "+30.0"),
    ]


def test_a_mean_stands_beside_its_shortcut_and_is_marked_if_it_does_not_clear_it():
    examples = [question(at, answer="jar" if at < 60 else "tin") for at in range(100)]
    runs = {
        f"{name}-seed{seed}": [
            answered(example, f"<answer>{'bag' if at % miss_every == seed else example.answer}</answer>")
            for at, example in enumerate(examples)
        ]
        for name, miss_every in (("weak", 3), ("strong", 10))
        for seed in (1, 2)
    }
    table = Report(runs).tables["seeds"]
    assert [table.cell("custom", name, "Mean").mark for name in ("weak", "strong")] == ["†", ""]
    assert table.cell("custom", "weak", "Best shortcut").value == 0.6


def test_the_report_says_why_arms_with_other_seeds_have_no_difference():
    report = Report(seeded("hc-seed{}", 30, 40) | seeded("rl-seed{}", 60, 70, 80))
    assert report.tables["seeds"].cell("custom", "rl", "Difference") is None
    assert "means of 'rl' and 'hc': their seeds are [1, 2, 3] and [1, 2]" in report.cautions[-1]
