"""A stage is finished only while its record holds."""

import json
import shutil
from pathlib import Path

import pytest

from tests.studies.small_study import edit, read, run_study
from tests.tiny import save_tiny_model
from timehc_trl.store.provenance import model_fingerprint
from timehc_trl.store.recipes import read_settings
from timehc_trl.studies.plan import plan_study

pytestmark = pytest.mark.usefixtures("finished_study")
STORED = Path(__file__).parents[1] / "stored"

TRAIN, TEST = "data/train.jsonl", "data/test.jsonl"
BLANK, WARM, RL = (f"models/{name}-seed1" for name in ("blank", "warm", "rl"))
OWN, WARM_SCORE, RL_SCORE = "evals/given-own", "evals/warm-seed1-greedy", "evals/rl-seed1-greedy"
READERS = {
    TRAIN: [BLANK, WARM, RL],
    TEST: [WARM_SCORE, RL_SCORE],
    BLANK: [WARM],
    WARM: [RL, WARM_SCORE],
    RL: [RL_SCORE],
}


def with_dependents(stage):
    return {stage}.union(*map(with_dependents, READERS.get(stage, ()))) if stage else set()


def test_the_study_ran_as_its_file_says():
    record = read(f"out/{RL}/timehc_run.json")
    assert record["started_from"].endswith(WARM)
    assert (record["settings"]["seed"], record["settings"]["system_prompt"]) == (1, "--Don't; $(panic)")
    assert "rl-seed1-greedy" in Path("out/report/report.md").read_text().replace("\\", "")
    stage = read("out/study.json")["stages"][RL]
    assert (stage["finished"], stage["cpu_seconds"], stage["wall_seconds"]) == (True, 1.0, 2.0)


@pytest.mark.parametrize(
    ("file", "old", "new", "first_redone"),
    [
        ("study.yaml", "count: 4", "count: 6", TRAIN),
        ("study.yaml", "split: test", "split: test, seed: 5", TEST),
        (f"out/{TEST}", '"question": "', '"question": "So: ', (WARM_SCORE, RL_SCORE)),
        ("study.yaml", "hidden_size: 16", "hidden_size: 32", BLANK),
        ("warm.yaml", "max_steps: 2", "max_steps: 3", WARM),
        ("base.yaml", "1.0e-3", "2.0e-3", WARM),
        ("base.yaml", "learning_rate: 1.0e-3\n", "", WARM),
        ("study.yaml", "1e-3", "2e-3", RL),
        ("own_reward.py", "STEP = 1.0", "STEP = -1.0", RL),
        ("study.yaml", "dataset_name: $test", "dataset_name: $test, temperature: 1", (WARM_SCORE, RL_SCORE)),
        ("own.csv", "Who left", "Who went", OWN),
        ("own_control.py", "[::-1]", "[:1]", OWN),
        ("given/config.json", '"rms_norm_eps": 1e-06', '"rms_norm_eps": 1e-05', OWN),
        ("study.yaml", "1e-3", "0.001", None),
        ("study.yaml", "paradigm: hc", "paradigm: hc\n    logging_steps: 7\n    top_p: 1", None),
        ("study.yaml", "max_new_tokens: 2", "max_new_tokens: 2, batch_size: 1", None),
        ("own_reward.py", "STEP = 1.0", "STEP = 1.0  # A comment.", None),
    ],
)
def test_a_change_to_any_one_input_redoes_just_the_stages_that_depend_on_it(file, old, new, first_redone):
    edit(file, old, new)
    firsts = first_redone if isinstance(first_redone, tuple) else [first_redone]
    assert set(run_study()) == set().union(*map(with_dependents, firsts))


def test_a_stage_that_comes_out_the_same_leaves_the_later_ones():
    Path(f"out/{TRAIN}").unlink()
    assert run_study() == [TRAIN]


def test_the_folder_may_be_named_in_another_way():
    assert run_study("--output_dir", str(Path("out").resolve())) == []


def test_new_weights_in_a_given_folder_are_scored():
    save_tiny_model("given", intermediate_size=32)
    assert run_study() == [OWN]


def test_a_deleted_model_that_is_trained_for_longer_gets_new_scores():
    shutil.rmtree(f"out/{RL}")
    edit("study.yaml", "max_steps: 1", "max_steps: 2")
    assert run_study() == [RL, RL_SCORE]
    assert read(f"out/{RL_SCORE}/run.json")["model_fingerprint"] == model_fingerprint(Path("out", RL))


def test_the_seeds_of_an_arm_share_its_recipe():
    edit("base.yaml", "1.0e-3", "2.0e-3")
    run_study("--set", "seeds=[1, 2]", "--only", "warm")
    rates = [read(f"out/models/warm-seed{seed}/timehc_run.json")["settings"]["learning_rate"] for seed in (1, 2)]
    assert rates == [2e-3, 2e-3]


def test_a_redo_says_why_keeps_the_old_output_and_can_be_undone(capsys):
    weights = Path("out", RL, "model.safetensors").read_bytes()
    edit("study.yaml", "1e-3", "2e-3")
    run_study("--dry_run")
    forecast = capsys.readouterr().out
    assert f"# {RL}: to redo\n#   learning_rate: was 0.001, now 0.002" in forecast
    assert f"# {RL_SCORE}: to redo if out/{RL} comes out different" in forecast
    assert f"# {WARM}: finished" in forecast

    run_study()
    assert f"The old output is kept in out/replaced/1/{RL}." in capsys.readouterr().out
    assert Path("out/replaced/1", RL, "model.safetensors").read_bytes() == weights

    edit("study.yaml", "2e-3", "1e-3")
    assert run_study() == []
    assert Path("out", RL, "model.safetensors").read_bytes() == weights
    assert Path("out/replaced/2", RL, "model.safetensors").read_bytes() != weights


def test_a_new_judge_scores_the_stored_replies_again_and_trains_nothing(capsys):
    progress = read("out/study.json")
    for stage in progress["stages"].values():
        if "judge" in stage["provenance"]:
            stage["provenance"]["judge"] -= 1
    Path("out/study.json").write_text(json.dumps(progress))
    settings = read(f"out/{RL_SCORE}/run.json")
    Path(f"out/{RL_SCORE}/run.json").write_text(json.dumps(settings | {"judge_version": settings["judge_version"] - 1}))
    rows = [json.loads(line) for line in Path(f"out/{RL_SCORE}/predictions.jsonl").read_text().splitlines()]
    rows[0]["reply"] = f"<answer>{rows[0]['example']['answer']}</answer>"
    rows[0]["finish_reason"] = "stop"
    Path(f"out/{RL_SCORE}/predictions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    assert set(run_study()) == {OWN, WARM_SCORE, RL_SCORE}
    assert read(f"out/{RL_SCORE}/summary.json")["overall"]["accuracy"] == 0.5
    assert "trained under another judge" in capsys.readouterr().out
    assert not Path("out/replaced").exists()


def as_version_1():
    """The finished study's record, as the flags that format 1 kept."""
    stages = {
        stage.output.relative_to("out").as_posix(): {
            "flags": {"command": stage.command}
            | {name: str(value).removeprefix("out") for name, value in stage.flags.items()},
            "finished": stage.command != "report",
        }
        for stage in plan_study(read_settings(Path("study.yaml")), Path("out"))
    }
    Path("out/study.json").write_text(json.dumps({"format_version": 1, "stages": stages}))


def test_a_study_of_format_1_keeps_its_models_and_is_watched_from_then_on():
    as_version_1()
    assert set(run_study()) == {OWN, WARM_SCORE, RL_SCORE}
    assert not Path("out/replaced").exists()
    edit("own_reward.py", "STEP = 1.0", "STEP = -1.0")
    assert run_study() == [RL, RL_SCORE]


@pytest.mark.parametrize(
    ("file", "old", "new", "first_redone"),
    [("study.yaml", "    paradigm: hc\n", "", RL), ("base.yaml", "1.0", "2.0", WARM)],
)
def test_a_change_since_a_study_of_format_1_is_noticed(file, old, new, first_redone):
    as_version_1()
    edit(file, old, new)
    assert set(run_study()) == with_dependents(first_redone) | {OWN, WARM_SCORE}


def test_a_study_of_format_1_does_not_keep_the_score_of_a_deleted_model():
    as_version_1()
    shutil.rmtree(f"out/{RL}")
    run_study()
    assert Path("out/replaced/1", RL_SCORE).is_dir()


def test_an_old_score_of_other_weights_is_not_kept():
    as_version_1()
    save_tiny_model("given", intermediate_size=32)
    run_study()
    assert read(f"out/{OWN}/run.json")["model_fingerprint"] == model_fingerprint(Path("given"))
    assert Path("out/replaced/1", OWN).is_dir()


@pytest.mark.parametrize("sample", ["study_v1.json", "study_v2.json"])
def test_a_stored_study_opens(sample, capsys):
    shutil.rmtree("out")
    Path("out/data").mkdir(parents=True)
    shutil.copy("own.csv", "out/data/stories.jsonl")
    shutil.copy(STORED / sample, "out/study.json")
    stories = "{command: data generate, count: 4, max_depth: 0, min_events: 4, max_events: 6, rooms: 1}"
    edit("study.yaml", "data:\n", f"data:\n  stories: {stories}\n")
    run_study("--dry_run", "--only", "stories")
    assert "# data/stories.jsonl: finished" in capsys.readouterr().out


@pytest.mark.parametrize("text", ['{"format_version": 1, "sta', '{"format_version": 1, "stages": []}'])
def test_a_damaged_record_is_named(text, capsys):
    Path("out/study.json").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        run_study()
    assert "out/study.json is damaged" in capsys.readouterr().err


def test_a_checkpoint_of_an_earlier_stage_can_be_scored():
    edit("study.yaml", "evaluations:", "  early: {model_name_or_path: $warm/checkpoint-1}\nevaluations:")
    edit("study.yaml", "[warm, rl]", "[warm, rl, early]")
    assert run_study() == ["evals/early-greedy"]
    assert read("out/evals/early-greedy/run.json")["model_fingerprint"] == model_fingerprint(
        Path("out", WARM, "checkpoint-1")
    )


def test_another_seed_of_one_model_runs_alone():
    assert run_study("--only", "rl", "--seeds", "5") == ["models/rl-seed5", "evals/rl-seed5-greedy"]
    assert read("out/models/rl-seed5/timehc_run.json")["started_from"].endswith(WARM)
    assert run_study("--set", "models.rl.seeds=[1, 5]") == []


def test_new_filters_keep_the_teachers_replies_and_a_new_teacher_sets_them_aside():
    traces = "  traces: {<<: *scored, command: traces, model_name_or_path: $given, dataset_name: $train}\n"
    edit("study.yaml", "models:\n  given", f"{traces}models:\n  given")
    assert run_study("--only", "traces") == ["data/traces.jsonl"]
    replies = Path("out/data/traces.replies.jsonl").read_bytes()

    assert run_study("--only", "traces", "--set", "data.traces.min_reasoning_words=1") == ["data/traces.jsonl"]
    assert not Path("out/replaced").exists()

    assert run_study("--only", "traces", "--set", "data.traces.seed=7") == ["data/traces.jsonl"]
    assert Path("out/replaced/1/data/traces.replies.jsonl").read_bytes() == replies
    assert Path("out/data/traces.replies.jsonl").read_bytes() != replies


def test_an_adapter_is_merged_and_scored():
    models = (
        "  lora: {command: train sft, config: warm.yaml, use_peft: true,"
        " model_name_or_path: $warm, dataset_name: $train}\n"
        "  merged: {command: merge, model_name_or_path: $lora}\n"
    )
    edit("study.yaml", "evaluations:", f"{models}evaluations:")
    edit("study.yaml", "[warm, rl]", "[merged]")
    assert run_study() == ["models/lora-seed1", "models/merged-seed1", "evals/merged-seed1-greedy"]
    assert run_study() == []
