"""From a file and the command line to the commands that would run, and the mistakes that are found before them."""

import shlex
from pathlib import Path

import pytest

from tests.studies.small_study import edit, run_study
from timehc_trl.commands import report
from timehc_trl.commands.flags import parse
from timehc_trl.commands.study_stages import flag_table
from timehc_trl.errors import refuse_unknown
from timehc_trl.store.recipes import find_recipe, read_settings, recipe_names
from timehc_trl.studies.plan import plan_study

pytestmark = pytest.mark.usefixtures("new_study")


def commands(capsys, *flags):
    """By output, the words of each command that a dry run prints."""
    assert run_study("--dry_run", *flags) == []
    lines = [shlex.split(line) for line in capsys.readouterr().out.splitlines() if line.startswith(("timehc", "accel"))]
    return {next(word for word in line if word.startswith("--output_")).partition("out/")[2]: line for line in lines}


def test_a_dry_run_prints_commands_that_a_shell_reads_back_and_writes_nothing(capsys):
    planned = commands(capsys)
    assert "--system_prompt=--Don't; $(panic)" in planned["models/rl-seed1"]
    assert (len(planned), Path("out").exists()) == (9, False)


def test_the_home_folder_is_expanded(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    edit("study.yaml", "output_dir: out", "output_dir: ~/out")
    assert f"--output_file={tmp_path}/home/out/data/train.jsonl" in commands(capsys)["data/train.jsonl"]


def test_lists_reach_the_report(capsys):
    words = commands(capsys, "--set", "report.baseline=[warm-seed1-greedy, rl-seed1-greedy]")["report"]
    flags = parse(report.Flags, words[2:], "report")
    assert (flags.baseline, flags.tables) == (["warm-seed1-greedy", "rl-seed1-greedy"], ["runs", "sources"])


def test_a_model_starts_from_the_same_seed_of_another_or_from_its_only_one(capsys):
    planned = commands(capsys, "--set", "seeds=[1, 2]", "models.blank.seeds=7")
    assert "--model_name_or_path=out/models/blank-seed7" in planned["models/warm-seed2"]
    assert "--model_name_or_path=out/models/warm-seed2" in planned["models/rl-seed2"]


def test_another_seed_also_trains_a_parent_that_has_several(capsys):
    planned = commands(capsys, "--set", "seeds=[1, 2]", "models.blank.seeds=7", "--only", "rl", "--seeds", "5")
    models = ["models/blank-seed7", "models/warm-seed5", "models/rl-seed5"]
    assert list(planned) == ["data/train.jsonl", "data/test.jsonl", *models, "evals/rl-seed5-greedy"]


@pytest.mark.parametrize("only", [(), ("--only", "warm", "rl")])
def test_a_seed_that_the_file_lists_starts_from_the_same_model_whatever_seeds_are_asked_for(capsys, only):
    whole = commands(capsys, "--set", "models.rl.seeds=[1, 2]")
    planned = commands(capsys, "--set", "models.rl.seeds=[1, 2]", *only, "--seeds", "2", "3")
    assert planned["models/rl-seed2"] == whole["models/rl-seed2"]
    assert "--model_name_or_path=out/models/warm-seed3" in planned["models/rl-seed3"]


def test_a_checkpoint_is_scored_for_each_seed(capsys):
    edit("study.yaml", "evaluations:", "  early: {model_name_or_path: $warm/checkpoint-1}\nevaluations:")
    planned = commands(capsys, "--set", "seeds=[1, 2]", "evaluations.greedy.models=early")
    assert "--model_name_or_path=out/models/warm-seed2/checkpoint-1" in planned["evals/early-seed2-greedy"]


def test_names_are_filled_in_inside_lists_and_for_given_models(capsys):
    overrides = ("models.warm.dataset_name=[$train, $test]", "models.warm.model_name_or_path=$given")
    words = commands(capsys, "--set", *overrides)["models/warm-seed1"]
    assert {"--dataset_name=out/data/train.jsonl", "--dataset_name=out/data/test.jsonl"} < set(words)
    assert "--model_name_or_path=given" in words


def test_a_star_sets_every_entry_that_has_the_flag_and_null_removes_one(capsys):
    planned = commands(capsys, "--set", "models.*.max_steps=3", "models.rl.paradigm=null", "models.rl.bf16=false")
    assert [name for name, words in planned.items() if "--max_steps=3" in words] == [
        "models/warm-seed1",
        "models/rl-seed1",
    ]
    assert "--paradigm=hc" not in planned["models/rl-seed1"]
    assert "--bf16=false" in planned["models/rl-seed1"]


def test_training_is_launched_and_must_suit_the_launchers_processes(capsys):
    Path("two.yaml").write_text("num_processes: 2")
    planned = commands(capsys, "--set", "accelerate_config=two.yaml", "models.rl.gradient_accumulation_steps=1")
    assert planned["models/rl-seed1"][:4] == ["accelerate", "launch", "--config_file", "two.yaml"]
    assert planned["models/blank-seed1"][0] == "timehc"
    Path("three.yaml").write_text("num_processes: 3")
    assert "3 processes cannot share" in refusal(capsys, "--dry_run", "--set", "accelerate_config=three.yaml")


def refusal(capsys, *flags):
    with pytest.raises(SystemExit, match="2"):
        run_study(*flags)
    assert not Path("out/study.json").exists()
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("models.rl.temporal_mode=disagre", "temporal_mode is 'disagre'"),
        ("models.rl.paradigm=hcc", "hcc"),
        ("models.rl.paradigm=direct_sft", "direct_sft"),
        ("models.warm.paradigm=timehcc", "timehcc"),
        ("models.rl.loss_type=grppo", "grppo"),
        ("models.rl.lr_scheduler_type=cosin", "cosin"),
        ("models.rl.modes=[intuitive, delibrate]", "delibrate"),
        ("models.rl.reward_funcs=own_reward:missing", "cannot be imported"),
        ("models.rl.per_device_train_batch_size=3", "per_device_train_batch_size 3 does not divide"),
        ("models.rl.top_p=0", "top_p is 0"),
        ("models.rl.seeds=-1", "seed is -1"),
        ("models.rl.config=paper/h", "the shipped recipes are"),
        ("models.rl.system_prompt=no", "put text in quotes"),
        ("models.rl.dataset_name=null", "dataset_name"),
        ("models.rl.dataset_name=trian.jsonl", "there is no file or folder trian.jsonl"),
        ("models.rl.dataset_name=$warm", "must be data"),
        ("models.rl.model_name_or_path=./missing", "./missing"),
        ("models.rl.model_name_or_path=$train", "must be a model"),
        ("models.rl.model_name_or_path=$wram", "nothing earlier is called wram; did you mean warm?"),
        ("models.rl.model_name_or_path=$warm/checkpoint-3", "it keeps the checkpoints of steps 1, 2"),
        ("models.rl.model_name_or_path=$warm/final", "will hold no final"),
        ("models.rl.output_dir=x", "cannot set output_dir"),
        ("models.warm.seeds=[2, 3]", "rl needs $warm with the seed 1, and warm has [2, 3]"),
        ("models.warm.command=sft", "one of: init, train grpo, train sft"),
        ("models.blank.num_attention_heads=3", "num_attention_heads"),
        ("models.given.model_name_or_path=./missing", "./missing"),
        ("data.train.rooms=0", "rooms"),
        ("data.train.count=null", "--count"),
        ("data.train.event_kinds=muves", "muves"),
        ("data.train.terse=3", "must be true or false"),
        ("evaluations.greedy.mode=delibrate", "delibrate"),
        ("evaluations.greedy.control=shufled", "shufled"),
        ("evaluations.greedy.paradigm=sistem2", "sistem2"),
        ("evaluations.greedy.votes=0", "votes is 0"),
        ("evaluations.greedy.votes=many", "invalid int value"),
        ("evaluations.greedy.split=validation", "one file, with no split validation"),
        ("evaluations.greedy.dataset_name=null", "--dataset_name"),
        ("evaluations.greedy.base_url=http://localhost:1/v1", "base_url"),
        ("evaluations.greedy.models=r", "there is no model r"),
        ("evaluations.own.columns=story=context", "context"),
        ("report.tables=source", "source"),
        ("report.baseline=wram-seed1-greedy", "wram-seed1-greedy"),
        ("report.focus=[a, b]", "focus takes one value"),
        ("seeds=1, 2", "distinct whole numbers"),
        ("accelerate_config=missing.yaml", "there is no accelerate_config"),
        ("models.r.beta=0", "models has no entry r"),
        ("models.*.max_step=1", "did you mean max_steps?"),
        ("rl.beta=0", "name a section, an entry and a key"),
        ("models.rl.beta", "takes KEY=VALUE"),
        ("models.rl.beta=[", "not YAML"),
    ],
)
def test_a_dry_run_finds_a_mistake_in_any_stage(capsys, override, cause):
    assert cause in refusal(capsys, "--dry_run", "--set", override)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max_new_tokens: 2", "vote: 2", "eval has no flag vote; did you mean votes?"),
        ("  warm:", "  ../warm:", "must start with a letter"),
        ("  warm:", "  rl:", "sets rl twice"),
        ("evaluations:", "evaluation:", "did you mean evaluations?"),
        ("paradigm: hc", "paradigm:", "paradigm has no value"),
    ],
)
def test_a_real_start_finds_a_mistake_before_any_stage_runs(capsys, old, new, cause):
    edit("study.yaml", old, new)
    assert cause in refusal(capsys)
    assert not Path("out").exists()


def test_every_mistake_is_named_at_once_and_once(capsys):
    message = refusal(capsys, "--set", "seeds=[1, 2]", "models.rl.top_p=0", "evaluations.greedy.votes=0")
    assert (message.count("top_p is 0"), message.count("votes is 0")) == (1, 1)


def test_a_mistake_that_only_the_data_shows_is_found_before_any_training():
    overrides = ["models.rl.model_name_or_path=$given", "models.rl.max_prompt_length=1"]
    with pytest.raises(SystemExit, match="rl-seed1"):
        run_study("--set", *overrides)
    assert not Path("out/models").exists()


def test_files_that_the_study_did_not_write_are_safe(capsys):
    Path("out/report").mkdir(parents=True)
    assert "did not write it" in refusal(capsys)


@pytest.mark.parametrize("name", recipe_names(studies=True))
def test_a_shipped_study_gives_its_commands_only_flags_that_they_have(name):
    flags = flag_table()
    stages = plan_study(read_settings(find_recipe(name, studies=True)), Path("out"), flags)
    for stage in stages:
        refuse_unknown(stage.flags, flags[stage.command], f"{stage.output} has no flag ")
    assert stages[-1].operands


@pytest.mark.parametrize("name", ["choice", "order", "testbed"])
def test_the_studies_that_need_no_download_pass_a_dry_run(name, capsys):
    Path("study.yaml").write_bytes(find_recipe(f"studies/{name}", studies=True).read_bytes())
    assert "report" in commands(capsys, "--output_dir", "out", "--set", "seeds=[1]")
