import json
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.studies.small_study import edit, read, run_study
from timehc_trl import InputError
from timehc_trl.store.provenance import model_fingerprint
from timehc_trl.studies.sweeps import Sweep

pytestmark = pytest.mark.usefixtures("finished_study")
LOW, HIGH = (f"sweeps/rl/learning_rate={rate}-seed1" for rate in ("0.001", "0.002"))


@pytest.fixture
def sweep(finished_study):
    edit("study.yaml", "learning_rate: 1e-3", "learning_rate: [0.001, 0.002]\n    seeds: [1, 2]")
    edit("study.yaml", "models:\n  given", "  held_out: {<<: *stories, count: 2, split: validation}\nmodels:\n  given")
    edit(
        "study.yaml",
        "evaluations:\n",
        "evaluations:\n  validation: {<<: *scored, dataset_name: $held_out, models: []}\n",
    )


def set_validation_score(arm, accuracy):
    file = Path("out", f"{arm}-validation", "summary.json")
    summary = read(file)
    summary["overall"]["accuracy"] = accuracy
    file.write_text(json.dumps(summary))


def rates():
    return [read(f"out/models/rl-seed{seed}/timehc_run.json")["settings"]["learning_rate"] for seed in (1, 2)]


def test_the_best_arm_on_validation_is_the_model_and_trains_the_other_seeds(sweep, capsys):
    # The model that was trained before the sweep is its first arm, and of equals the first is chosen.
    expected = ["data/held_out.jsonl", f"{LOW}-validation", HIGH, f"{HIGH}-validation"]
    assert run_study() == [*expected, "models/rl-seed2", "evals/rl-seed2-greedy"]
    assert rates() == [0.001, 0.001]
    assert run_study() == []

    set_validation_score(HIGH, 0.5)
    assert run_study(report=True) == ["models/rl-seed2", "evals/rl-seed1-greedy", "evals/rl-seed2-greedy"]
    assert rates() == [0.002, 0.002]
    assert read("out/evals/rl-seed1-greedy/run.json")["model_fingerprint"] == model_fingerprint(Path("out", HIGH))
    choice = read("out/sweeps/rl/choice.json")
    assert choice["chosen"] == "learning_rate=0.002"
    assert choice["accuracies"] == {"learning_rate=0.001": [0.0], "learning_rate=0.002": [0.5]}
    assert "50.0%  learning_rate=0.002  chosen" in capsys.readouterr().out
    assert "learning" not in Path("out/report/report.csv").read_text()

    edit("study.yaml", "[0.001, 0.002]", "0.002")
    assert run_study() == []


def test_a_dry_run_shows_what_waits_for_the_choice(sweep, capsys):
    run_study("--dry_run")
    line = next(line for line in capsys.readouterr().out.splitlines() if "--output_dir=out/models/rl-seed2" in line)
    assert "--learning_rate=CHOSEN" in line


def test_a_checkpoint_can_be_chosen_on_validation(sweep):
    best = "  best: {model_name_or_path: [$warm/checkpoint-1, $warm/checkpoint-2]}\n"
    edit("study.yaml", "evaluations:", f"{best}evaluations:")
    edit("study.yaml", "[warm, rl]", "[best]")
    *arms, last = run_study("--only", "best")[1:]
    assert (len(arms), last) == (2, "evals/best-greedy")
    set_validation_score(arms[1].removesuffix("-validation"), 1.0)
    assert run_study("--only", "best") == [last]
    assert read(f"out/{last}/run.json")["model_name_or_path"].endswith("checkpoint-2")


def test_a_list_in_an_evaluation_runs_each_value():
    edit("study.yaml", "models: [warm, rl]", "models: rl, votes: [2, 3]")
    assert run_study() == ["evals/rl-seed1-greedy-votes=2", "evals/rl-seed1-greedy-votes=3"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("  validation:", "  other:", "Add an evaluation called validation"),
        ("seeds: [1, 2]", "choose_on: greedy", "would be chosen on test questions"),
        ("split: validation", "split: test", "would be chosen on test questions"),
        ("dataset_name: $test", "dataset_name: $held_out", "would be chosen on test questions"),
        ("[0.001, 0.002]", "[0.001, 0.001]", "learning_rate=0.001 twice"),
        ("[0.001, 0.002]", "[0.001, -1]", "learning_rate is -1"),
        ("[0.001, 0.002]", "[]", "learning_rate is an empty list"),
        ("[0.001, 0.002]", str(list(range(300))), "300 arms"),
        ("count: 4", "count: [4, 6]", "data cannot be swept"),
    ],
)
def test_a_sweep_that_cannot_be_trusted_is_refused(sweep, capsys, old, new, cause):
    edit("study.yaml", old, new)
    with pytest.raises(SystemExit, match="2"):
        run_study("--dry_run")
    assert cause in capsys.readouterr().err


def test_arms_that_only_change_their_names_are_not_trained_again(sweep):
    run_study("--only", "rl", "--seeds", "1")
    edit("study.yaml", "[0.001, 0.002]", "[0.001, 0.002]\n    top_p: [1.0]")
    assert run_study("--only", "rl", "--seeds", "1") == []
    assert read("out/sweeps/rl/choice.json")["chosen"] == "learning_rate=0.001,top_p=1.0"


def test_a_model_does_not_follow_its_arm_to_other_settings(sweep):
    run_study("--only", "rl", "--seeds", "1")
    weights = model_fingerprint(Path("out/models/rl-seed1"))
    # The arms are trained anew, and the study stops before it has chosen among them.
    with pytest.raises(SystemExit), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sweep, "choose", Mock(side_effect=InputError("stopped")))
        run_study("--only", "rl", "--seeds", "1", "--set", "models.rl.max_steps=2")

    assert run_study("--only", "rl", "--seeds", "1", "--set", "models.rl.learning_rate=0.001") == []
    assert model_fingerprint(Path("out/models/rl-seed1")) == weights
