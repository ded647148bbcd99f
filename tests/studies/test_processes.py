"""Stages as real processes: side by side, stopped with the study, and resumed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.studies.small_study import edit, read, run_study
from timehc_trl.studies import processes as processes_module
from timehc_trl.studies.processes import Processes

# As `accelerate launch` does on one GPU, it starts a worker and passes no signal on.
LAUNCHER = """
import subprocess, sys
subprocess.run([sys.executable, "-c", '''
import pathlib, signal, sys, time
def save(*_):
    time.sleep(0.2)
    pathlib.Path("saved").touch()
    sys.exit(143)
signal.signal(signal.SIGTERM, save)
pathlib.Path("started").touch()
time.sleep(60)
'''])
"""
SLOW_REWARD = """
import pathlib, time
def by_position(completions, trainer_state, **columns):
    if trainer_state.global_step == 1 and pathlib.Path("slow").exists():
        pathlib.Path("started").touch()
        while pathlib.Path("slow").exists():
            time.sleep(0.05)
    return [float(index) for index in range(len(completions))]
"""


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def test_a_job_reports_its_status_its_cpu_time_and_its_log(tmp_path):
    processes, log = Processes(), tmp_path / "logs/job.log"
    code = "import time\nwhile time.process_time() < 0.2: pass\nprint('done'); raise SystemExit(3)"
    job = processes.start([sys.executable, "-c", code], None, log)
    [ended] = wait_for(processes.ended)
    processes.stop()
    assert (ended.job, ended.status, log.read_text()) == (job, 3, "done\n")
    assert ended.cpu_seconds >= 0.2


def test_stopping_reaches_a_launchers_worker_and_waits_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    processes = Processes()
    processes.start([sys.executable, "-c", LAUNCHER], None, None)
    wait_for(Path("started").exists)
    processes.stop()
    assert wait_for(processes.ended)[0].status == 143
    assert Path("saved").exists()


def test_a_stop_reaches_a_stage_that_has_only_just_been_forked(monkeypatch):
    run_stage = processes_module._run_stage
    monkeypatch.setattr(processes_module, "_run_stage", lambda stage: time.sleep(0.5) or run_stage(stage))
    processes = Processes()
    processes.start([sys.executable, "-c", "pass"], None, None)
    processes.stop()
    assert wait_for(processes.ended)[0].status == 143


def start_study(*flags):
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    command = [sys.executable, "-m", "timehc_trl", "study", "study.yaml", *flags]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)})


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_study_leaves_no_child_and_resumes(new_study, stop):
    Path("own_reward.py").write_text(SLOW_REWARD)
    edit("study.yaml", "save_strategy: no", "save_steps: 999")
    edit("study.yaml", "max_steps: 1", "max_steps: 4")
    Path("slow").touch()
    study = start_study()
    wait_for(lambda: Path("started").exists() or study.poll() is not None)
    children = psutil.Process(study.pid).children(recursive=True)
    study.send_signal(stop)
    time.sleep(1)
    Path("slow").unlink()
    assert study.wait(120) == (143 if stop == signal.SIGTERM else -stop)
    assert children
    wait_for(lambda: all(map(is_gone, children)))
    assert [path.name for path in Path("out/models/rl-seed1").glob("checkpoint-*")] == ["checkpoint-2"]

    assert start_study("--jobs", "2").wait(300) == 0
    assert read("out/models/rl-seed1/trainer_state.json")["global_step"] == 4
    assert not Path("out/replaced").exists()
    assert all(stage["finished"] for stage in read("out/study.json")["stages"].values())


@pytest.mark.slow
def test_a_dry_run_does_not_advise_moving_a_folder_that_is_being_written(new_study, capsys):
    Path("own_reward.py").write_text(SLOW_REWARD)
    edit("study.yaml", "max_steps: 1", "max_steps: 4")
    Path("slow").touch()
    study = start_study()
    wait_for(lambda: Path("started").exists() or study.poll() is not None)
    try:
        with pytest.raises(SystemExit, match="2"):
            run_study("--dry_run")
    finally:
        Path("slow").unlink()
    assert study.wait(120) == 0
    assert capsys.readouterr().err.endswith("another process is writing out/models/rl-seed1\n")


@pytest.mark.slow
def test_a_failed_stage_stops_the_study_and_names_its_log(new_study, capfd):
    edit("own_reward.py", "    return", "    raise ValueError('no reward')\n    return")
    assert start_study("--jobs", "2").wait(300) == 1
    assert "models/rl-seed1 ended with status" in capfd.readouterr().err
    assert "no reward" in Path("out/logs/models/rl-seed1.log").read_text()
    assert not Path("out/evals/rl-seed1-greedy").exists()
