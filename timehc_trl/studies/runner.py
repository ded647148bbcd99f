"""Carrying out a study: each stage whose record does not hold, in the plan's order as far as inputs allow."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.store.provenance import Provenance
from timehc_trl.store.terminal import printable
from timehc_trl.store.writing import locked
from timehc_trl.studies.checks import Forecast, check_stage, find_mistakes, forecast, refuse_mistakes
from timehc_trl.studies.launcher import Launcher, command_line, is_launched
from timehc_trl.studies.processes import Processes, noting_signals
from timehc_trl.studies.progress import PROGRESS_FILE, Action, Progress, Verdict
from timehc_trl.studies.provenance import Witness
from timehc_trl.studies.stage import DATA_COMMANDS, Commands, Stage


@dataclass(frozen=True)
class Study:
    stages: list[Stage]
    folder: Path
    launcher: Launcher | None
    commands: Commands
    isolated: Callable[..., Any]
    """Calls a function with its arguments where it may import torch, open a GPU or run a user's code."""

    @property
    def witness(self) -> Witness:
        return Witness(self.commands.flags, self.folder, self.launcher, self.isolated)

    def check(self, forecasts: Sequence[Forecast], unwritten: Sequence[Stage] | None = None) -> None:
        if unwritten is None:
            unwritten = [expected.stage for expected in forecasts if not expected.is_settled]
        refuse_mistakes(self.isolated(find_mistakes, forecasts, unwritten, self.commands, self.launcher))


@dataclass
class Outcome:
    failures: list[str] = field(default_factory=list)
    signal: int | None = None
    """The one that stopped the study."""


def dry_run(study: Study) -> None:
    """Print what each stage needs and its command, and make every check of a real start."""
    progress = Progress(study.folder)
    forecasts = forecast(study.stages, progress, study.witness)
    for expected in forecasts:
        stage = expected.stage
        _say(f"# {progress.name(stage)}: {_describe(expected)}")
        shown = replace(stage, flags=stage.flags | dict.fromkeys(stage.open_flags, "CHOSEN"))
        _say(shlex.join(command_line(shown, study.launcher, as_typed=True)))
    study.check(forecasts)


def _describe(expected: Forecast) -> str:
    action, reasons = expected.verdict
    if expected.equal:
        return f"to take from {expected.equal}, which was made in the same way"
    if action is Action.NOTHING and expected.waits_for:
        return f"to redo if {expected.waits_for[0]} comes out different"
    return "\n#   ".join([action.value, *reasons])


def run_study(study: Study, processes: Processes, jobs: int = 1) -> Outcome:
    """After a failure, the stages that are running may finish. After SIGTERM or SIGINT, they are stopped."""
    # A new study is checked before it takes its lock, so that a mistake leaves no folder behind.
    if is_checked := not (study.folder / PROGRESS_FILE).exists():
        study.check(forecast(study.stages, Progress(study.folder), study.witness))
    with locked(study.folder / PROGRESS_FILE):
        progress = Progress(study.folder)
        forecasts = forecast(study.stages, progress, study.witness)
        if not is_checked:
            study.check(forecasts)
        progress.write()
        return _Runner(study, progress, processes, jobs).run()


class _Runner:
    def __init__(self, study: Study, progress: Progress, processes: Processes, jobs: int) -> None:
        self._study, self._progress, self._processes, self._jobs = study, progress, processes, jobs
        self._waiting = list(study.stages)
        self._needs = {
            stage.output: {earlier.output for earlier in study.stages[:index] if stage.reads(earlier)}
            for index, stage in enumerate(study.stages)
        }
        self._done: set[Path] = set()
        self._running: dict[int, Stage] = {}
        self._announced: set[str] = set()
        self._new_data: set[Path] = set()
        self._outcome = Outcome()

    def run(self) -> Outcome:
        with noting_signals() as received:
            try:
                while self._running or (self._waiting and not self._outcome.failures and not received):
                    if received and self._outcome.signal is None:
                        self._outcome.signal = received[0]
                        self._processes.stop()
                        _say("Waiting for the running stages to stop.")
                    if not received and (stage := self._next()):
                        self._begin(stage)
                    else:
                        self._collect()
            finally:
                self._processes.stop()
        if received and self._waiting:
            self._outcome.signal = received[0]
        return self._outcome

    def _next(self) -> Stage | None:
        if len(self._running) >= self._jobs or self._outcome.failures:
            return None
        return next((stage for stage in self._waiting if self._needs[stage.output] <= self._done), None)

    def _begin(self, stage: Stage) -> None:
        name = self._progress.name(stage)
        try:
            if self._new_data and stage.command not in ("data prepare", "data generate"):
                self._check_with_the_data()
        except InputError as error:
            self._outcome.failures.append(str(error))
            return
        self._waiting.remove(stage)
        try:
            stage = self._with_choice(stage)
            _say(f"[{len(self._study.stages) - len(self._waiting)}/{len(self._study.stages)}] {name}", end="")
            provenance = self._study.witness.provenance(stage)
            if self._prepare(stage, provenance):
                self._start(stage, provenance)
            else:
                self._done.add(stage.output)
        except InputError as error:
            _say("")
            self._outcome.failures.append(f"{name}: {error}")

    def _check_with_the_data(self) -> None:
        """Some checks need the data's content. They are made as soon as it is there, not on the day that it is used."""
        new_data, self._new_data = self._new_data, set()
        unwritten = [*self._running.values(), *self._waiting]
        ready = [stage for stage in self._waiting if self._needs[stage.output] <= self._done]
        # The first of them is about to start, and makes its own checks.
        readers = [stage for stage in ready[1:] if self._needs[stage.output] & new_data]
        forecasts = forecast(readers, self._progress, self._study.witness)
        if not all(expected.is_settled for expected in forecasts):
            self._study.check(forecasts, unwritten)

    def _with_choice(self, stage: Stage) -> Stage:
        if stage.sweep is None:
            return stage
        choice = stage.sweep.choose()
        if stage.sweep.model not in self._announced:
            self._announced.add(stage.sweep.model)
            stage.sweep.write(choice)
            _say("\n  ".join([f"Validation accuracy of the arms of {stage.sweep.model}:", *choice.describe()]))
        return stage.with_arm(choice.chosen)

    def _prepare(self, stage: Stage, provenance: Provenance) -> bool:
        """Say what the stage needs, and make room for it. Returns whether its command has to run."""
        verdict = self._progress.verdict(stage, provenance)
        if verdict.action is Action.REJUDGE and (refusal := self._refusal_in_place(stage)):
            verdict = Verdict(Action.REDO, (refusal,))
        if verdict.action is Action.NOTHING:
            _say(": finished earlier" + "".join(f"; {note}" for note in verdict.reasons))
            return False
        heading = "" if verdict.action is Action.RUN else f": {verdict.action.value}"
        _say("\n  ".join([heading, *verdict.reasons]))
        if verdict.action not in (Action.RUN, Action.REDO) or stage.command == "report":
            return True
        equal = self._progress.find_equal(stage, provenance)
        if old := self._progress.set_aside(stage):
            _say(f"  The old output is kept in {old}.")
        if equal is None:
            return True
        _say(f"  Taken from {equal}, which was made in the same way.")
        self._progress.take(stage, equal)
        return self._progress.verdict(stage, provenance).action is not Action.NOTHING

    def _refusal_in_place(self, stage: Stage) -> str | None:
        """The command knows more than an old study.json does about what made its stored replies."""
        try:
            self._study.isolated(check_stage, stage, (), self._study.commands, self._study.launcher)
        except InputError as error:
            return str(error)
        return None

    def _start(self, stage: Stage, provenance: Provenance) -> None:
        self._progress.note_start(stage, provenance)
        launcher = self._study.launcher
        arguments = None if is_launched(stage, launcher) else stage.arguments()
        self._running[self._processes.start(command_line(stage, launcher), arguments, self._log(stage))] = stage

    def _collect(self) -> None:
        for job, status, cpu_seconds, wall_seconds in self._processes.ended():
            stage = self._running.pop(job)
            self._progress.note_end(stage, status == 0, cpu_seconds, wall_seconds)
            if status == 0:
                self._done.add(stage.output)
                if stage.command in DATA_COMMANDS:
                    self._new_data.add(stage.output)
            else:
                where = f" (see {log})" if (log := self._log(stage)) else ""
                self._outcome.failures.append(f"{self._progress.name(stage)} ended with status {status}{where}")

    def _log(self, stage: Stage) -> Path | None:
        """Stages that run side by side would mix their lines in the terminal."""
        if self._jobs == 1 or stage.command == "report":
            return None
        return self._study.folder / "logs" / f"{self._progress.name(stage)}.log"


def _say(text: str, end: str = "\n") -> None:
    print(printable(text), end=end, flush=True)
