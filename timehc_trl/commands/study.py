"""`timehc study`: run the other commands in order, and skip those that have finished."""

import argparse
import os
import shlex
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import psutil

from timehc_trl.commands.study_checks import check_stage
from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.store.recipes import find_recipe, read_settings, recipe_names
from timehc_trl.store.records import open_record, refuse_other_settings, write_json
from timehc_trl.store.writing import locked
from timehc_trl.studies.plan import Stage, plan_study

PROGRESS_FILE = "study.json"
FORMAT_VERSION = 1


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="timehc study", description="The same command resumes a stopped study.")
    parser.add_argument("file", metavar="FILE", help=f"a YAML file, or one of {', '.join(recipe_names(studies=True))}")
    parser.add_argument("--output_dir", help="replaces the file's")
    parser.add_argument("--dry_run", action="store_true", help="print the commands, and run none")
    parser.add_argument("--jobs", type=int, default=1, help="stages to run at once, for a CPU or a service")
    args = parser.parse_args(argv)
    check_ranges(jobs=args.jobs)
    study = read_settings(find_recipe(args.file, studies=True))
    if not (output_dir := args.output_dir or study.get("output_dir")):
        raise InputError("the study needs an output_dir")
    folder, launch_config = Path(str(output_dir)).expanduser(), study.get("accelerate_config")
    launch_config = launch_config and Path(str(launch_config)).expanduser()
    stages = plan_study(study, folder)
    if launch_config and not launch_config.is_file():
        raise InputError(f"there is no accelerate_config {launch_config}")
    progress = _Progress(folder, stages)
    for stage in stages:
        if not progress.is_finished(stage):
            check_stage(stage, folder)
    if args.dry_run:
        for stage in stages:
            state = "finished" if progress.is_finished(stage) else "to run"
            print(f"# {progress.name(stage)}: {state}\n{shlex.join(_command_line(stage, launch_config, shown=True))}")
        return
    with locked(folder / PROGRESS_FILE):
        _run_stages(stages, progress, launch_config, args.jobs, folder / "logs")


def _run_stages(stages: list[Stage], progress: "_Progress", launch_config: Any, jobs: int, logs: Path) -> None:
    """In the plan's order, as far as their inputs allow. After a failure, those already running may finish."""
    waiting = list(stages)
    failures: list[str] = []
    running: dict[Future[int], tuple[Stage, Path | None]] = {}
    with ThreadPoolExecutor(jobs) as pool:
        while running or (waiting and not failures):
            busy = [stage for stage, _ in running.values()]
            stage = next(
                (each for at, each in enumerate(waiting) if not any(map(each.reads, busy + waiting[:at]))), None
            )
            if stage and len(running) < jobs and not failures:
                waiting.remove(stage)
                name, finished = progress.name(stage), progress.is_finished(stage)
                number = len(stages) - len(waiting)
                print(f"[{number}/{len(stages)}] {name}{': finished earlier' * finished}", flush=True)
                if not finished:
                    progress.note(stage, finished=False)
                    log = logs / f"{name}.log" if jobs > 1 and stage.command != "report" else None
                    running[pool.submit(_run, _command_line(stage, launch_config), log, jobs)] = stage, log
                continue
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                stage, log = running.pop(future)
                if status := future.result():
                    failures.append(f"{progress.name(stage)} ended with status {status}" + f" (see {log})" * bool(log))
                else:
                    progress.note(stage, finished=stage.command != "report")
    if failures:
        sys.exit(f"timehc study: {'; '.join(failures)}; run again to resume")


def _run(command: list[str], log: Path | None, jobs: int) -> int:
    """A stage that runs beside others gets its own log, and its share of the cores."""
    if log is None:
        return subprocess.run(command, check=False).returncode
    environment = {"OMP_NUM_THREADS": str(max(1, (psutil.cpu_count(logical=False) or 1) // jobs)), **os.environ}
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        return subprocess.run(command, check=False, env=environment, stdout=output, stderr=output).returncode


class _Progress:
    """Which stages have started and finished, and with what flags."""

    def __init__(self, folder: Path, stages: list[Stage]) -> None:
        self._folder, self._file = folder, folder / PROGRESS_FILE
        self._stages: dict[str, Any] = {}
        if self._file.is_file():
            with open_record(self._file, FORMAT_VERSION) as stored:
                self._stages = {
                    name: {"flags": dict(each["flags"]), "finished": each["finished"]}
                    for name, each in stored["stages"].items()
                }
        for stage in stages:
            if self.is_finished(stage):
                refuse_other_settings(self._stages[self.name(stage)]["flags"], self._portable(stage), stage.output)
            elif stage.output.exists() and self.name(stage) not in self._stages:
                raise InputError(f"{stage.output} exists, and this study did not write it; choose another output_dir")

    def name(self, stage: Stage) -> str:
        return stage.output.relative_to(self._folder).as_posix()

    def is_finished(self, stage: Stage) -> bool:
        return stage.output.exists() and self._stages.get(self.name(stage), {}).get("finished", False)

    def note(self, stage: Stage, finished: bool) -> None:
        self._stages[self.name(stage)] = {"flags": self._portable(stage), "finished": finished}
        write_json(self._file, {"format_version": FORMAT_VERSION, "stages": self._stages})

    def _portable(self, stage: Stage) -> dict[str, str]:
        """Without the study's own folder, which may be reached by another path next time."""
        flags = {"command": stage.command} | stage.flags
        return {name: str(value).removeprefix(str(self._folder)) for name, value in flags.items()}


def _command_line(stage: Stage, launch_config: Any, shown: bool = False) -> list[str]:
    if launch_config and stage.command.startswith("train"):
        launcher = ["accelerate", "launch"] if shown else [sys.executable, "-m", "accelerate.commands.launch"]
        return [*launcher, "--config_file", str(launch_config), "-m", "timehc_trl", *stage.arguments()]
    return [*(["timehc"] if shown else [sys.executable, "-m", "timehc_trl"]), *stage.arguments()]
