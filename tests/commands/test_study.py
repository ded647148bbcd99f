import json
import shlex
import shutil
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from timehc_trl.cli import main
from timehc_trl.commands import report, study

ROOT = Path(__file__).parents[2]
STUDY = """
output_dir: out
seeds: [1, 2]
data:
  stories: {command: data generate, count: 4, max_depth: 0, min_events: 4, max_events: 6, rooms: 1}
models:
  backbone: {model_name_or_path: MODEL}
  warm: {command: train sft, model_name_or_path: MODEL, dataset_name: $stories, max_steps: 1, use_cpu: true}
  hc:
    command: train grpo
    seeds: 2
    model_name_or_path: $warm
    dataset_name: $stories
    paradigm: hc
    system_prompt: "--Don't; $(panic)"
    max_steps: 1
    prompts_per_step: 1
    max_completion_length: 2
    save_strategy: no
    use_cpu: true
evaluations:
  greedy: {dataset_name: $stories, max_new_tokens: 2, backend: transformers}
  votes: {dataset_name: $stories, max_new_tokens: 2, backend: transformers, votes: 2, models: hc}
"""


@pytest.fixture
def started(tmp_path, monkeypatch, tiny_model):
    """The commands that the study starts. They run in this process, which has torch imported already."""
    monkeypatch.chdir(tmp_path)
    Path("study.yaml").write_text(STUDY.replace("MODEL", tiny_model))
    commands = []

    def run(command, check):
        commands.append(command[3:])
        main(command[3:])
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(study, "subprocess", SimpleNamespace(run=run))
    return commands


def test_a_study_runs_each_stage_once_and_is_not_continued_as_another(started, capsys):
    main(["study", "study.yaml"])
    evaluations = {"backbone-greedy", "warm-seed1-greedy", "warm-seed2-greedy", "hc-seed2-greedy", "hc-seed2-votes"}
    assert {path.name for path in Path("out/evals").iterdir()} == evaluations
    record = json.loads(Path("out/models/hc-seed2/timehc_run.json").read_bytes())
    assert record["started_from"].endswith("warm-seed2")
    assert (record["settings"]["seed"], record["settings"]["system_prompt"]) == (2, "--Don't; $(panic)")
    assert "hc-seed2-votes" in Path("out/report/report.md").read_text()

    started.clear()
    shutil.rmtree("out/evals/backbone-greedy")
    main(["study", "study.yaml", "--output_dir", str(Path("out").resolve())])
    assert [command[0] for command in started] == ["eval", "report"]

    Path("study.yaml").write_text(Path("study.yaml").read_text().replace("count: 4", "count: 6"))
    with pytest.raises(SystemExit, match="2"):
        main(["study", "study.yaml"])
    assert "count: was '4', now '6'" in capsys.readouterr().err


def test_a_dry_run_prints_commands_that_a_shell_reads_back(started, capsys):
    main(["study", "study.yaml", "--dry_run"])
    lines = [shlex.split(line) for line in capsys.readouterr().out.splitlines() if not line.startswith("#")]
    assert "--system_prompt=--Don't; $(panic)" in next(line for line in lines if line[1:3] == ["train", "grpo"])
    assert (len(lines), started, Path("out").exists()) == (10, [], False)


def test_a_first_format_study_is_resumed(started, capsys):
    Path("out/data").mkdir(parents=True)
    Path("out/data/stories.jsonl").touch()
    shutil.copy(ROOT / "tests/stored/study_v1.json", "out/study.json")
    main(["study", "study.yaml", "--dry_run"])
    assert "# data/stories.jsonl: finished" in capsys.readouterr().out


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_failed_stage_stops_the_study(tmp_path, jobs):
    file = tmp_path / "study.yaml"
    file.write_text(STUDY.replace("rooms: 1", "rooms: 0"))
    with pytest.raises(SystemExit, match=r"data/stories\.jsonl ended with status 2"):
        main(["study", str(file), "--output_dir", str(tmp_path / "out"), "--jobs", jobs])
    assert list(json.loads((tmp_path / "out/study.json").read_bytes())["stages"]) == ["data/stories.jsonl"]
    if jobs == "2":
        assert "rooms" in (tmp_path / "out/logs/data/stories.jsonl.log").read_text()


def test_jobs_run_side_by_side_but_never_before_their_inputs(started, monkeypatch):
    both_seeds, ended, early = threading.Barrier(2, timeout=60), set(), []

    def run(command, check, **options):
        paths = {word.split("=")[-1] for word in command if "out/" in word}
        output = next(word.split("=")[-1] for word in command if word.startswith("--output_"))
        early.extend(paths - ended - {output})
        if "warm-seed" in output and "models" in output:
            both_seeds.wait()
        ended.add(output)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(study, "subprocess", SimpleNamespace(run=run))
    main(["study", "study.yaml", "--jobs", "3"])
    assert (len(ended), early) == (10, [])


@pytest.mark.parametrize(("name", "trainings"), [("paper", 6), ("cpu", 20), ("testbed", 20)])
def test_the_shipped_studies_plan(name, trainings, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    main(["study", f"studies/{name}", "--dry_run", "--output_dir", str(tmp_path)])
    assert capsys.readouterr().out.count("--resume_from_checkpoint=true") == trainings


def test_a_model_with_one_seed_starts_every_seed_of_another(started, capsys):
    Path("study.yaml").write_text(STUDY.replace("[1, 2]", "[1]").replace("seeds: 2", "seeds: [2, 3]"))
    main(["study", "study.yaml", "--dry_run"])
    trainings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("timehc train grpo")]
    assert ["--model_name_or_path=out/models/warm-seed1" in line for line in trainings] == [True, True]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("votes: 2", "vote: 2", "eval has no flag vote; did you mean votes?"),
        ("models: hc", "models: h", "there is no model h"),
        ("seeds: 2", "seeds: 3", "nothing earlier (of the same seed) is called warm"),
        ("[1, 2]", "1, 2", "distinct whole numbers"),
        ("paradigm: hc", "output_dir: x", "cannot set output_dir"),
        ("paradigm: hc", "config: paper/h", "the shipped recipes are"),
        ("  warm:", "  ../warm:", "must start with a letter"),
        ("  warm:", "  hc:", "sets hc twice"),
        ("evaluations:", "evaluation:", "did you mean evaluations?"),
        ("train sft", "sft", "one of: init, train grpo, train sft"),
    ],
)
def test_a_mistake_is_named_before_any_stage_starts(started, capsys, old, new, cause):
    Path("study.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(SystemExit, match="2"):
        main(["study", "study.yaml"])
    assert cause in capsys.readouterr().err
    assert started == []


def test_files_that_the_study_did_not_write_are_safe(started, capsys):
    Path("out/report").mkdir(parents=True)
    with pytest.raises(SystemExit, match="2"):
        main(["study", "study.yaml"])
    assert "did not write it" in capsys.readouterr().err


def test_every_baseline_of_a_list_reaches_the_report(started, capsys):
    Path("study.yaml").write_text(STUDY + "report: {baseline: [backbone-greedy, warm-seed1-greedy]}")
    main(["study", "study.yaml", "--dry_run"])
    words = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert report._parser().parse_intermixed_args(words[2:]).baseline == ["backbone-greedy", "warm-seed1-greedy"]


def test_a_flag_that_may_be_unset_takes_a_bare_true(tmp_path, capsys):
    main(["study", "studies/pretrained", "--dry_run", "--output_dir", str(tmp_path / "study")])
    assert "--bf16=true" in capsys.readouterr().out
