"""What a study will do, and what is wrong with it, found before anything runs: a late stage may be days away."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from timehc_trl.errors import BusyError, InputError, refuse_unknown
from timehc_trl.studies.launcher import Launcher, is_launched
from timehc_trl.studies.progress import Action, Progress, Verdict
from timehc_trl.studies.provenance import Witness, resolved_settings
from timehc_trl.studies.stage import TRAIN_COMMANDS, Commands, Flag, Stage, as_list, is_inside

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_PREPARED_FILES = ("train.jsonl", "validation.jsonl", "test.jsonl", "ood.jsonl")


@dataclass
class Forecast:
    """A stage as it stands before the study starts."""

    stage: Stage
    verdict: Verdict
    waits_for: list[Path] = field(default_factory=list)
    """Its inputs that are about to be written. If they come out as they were, a finished stage stays finished."""
    equal: Path | None = None
    """An output that was made in the same way, and that will take the place of running it."""
    mistake: str | None = None

    @property
    def is_settled(self) -> bool:
        return self.verdict.action is Action.NOTHING and not self.waits_for and not self.mistake


def forecast(stages: Sequence[Stage], progress: Progress, witness: Witness) -> list[Forecast]:
    forecasts: list[Forecast] = []
    for stage in stages:
        waits_for = [other.stage.output for other in forecasts if not other.is_settled and stage.reads(other.stage)]
        try:
            _check_flags(stage, witness.flags[stage.command])
            if stage.sweep and not any(is_inside(folder, waits_for) for folder in stage.sweep.evaluations):
                stage = stage.with_arm(stage.sweep.choose().chosen)
            if progress.lacks_provenance(stage):
                progress.assume(stage, witness.provenance(stage))
            provenance = witness.provenance(stage, waits_for)
            verdict = progress.verdict(stage, provenance)
            equal = progress.find_equal(stage, provenance) if verdict.action in (Action.RUN, Action.REDO) else None
            forecasts.append(Forecast(stage, verdict, waits_for, equal))
        except InputError as error:
            forecasts.append(Forecast(stage, Verdict(Action.RUN), waits_for, mistake=str(error)))
    return forecasts


def find_mistakes(
    forecasts: Sequence[Forecast], planned: Sequence[Stage], commands: Commands, launcher: Launcher | None
) -> dict[Path, str]:
    """By each faulty stage's output. `planned` holds every stage whose output is yet to be written."""
    upcoming = [file for stage in planned for file in stage.files]
    mistakes, passed = {}, set()
    for expected in forecasts:
        stage = expected.stage
        resumes = expected.verdict.action is Action.RESUME and not expected.waits_for
        # Seeds differ in nothing that a check reads, apart from their range.
        same_but_seed = repr({name: value for name, value in stage.flags.items() if name not in ("seed", "output_dir")})
        key = (stage.command, same_but_seed, stage.output if resumes else 0 <= (stage.seed or 0) < 2**32)
        if expected.mistake:
            mistakes[stage.output] = expected.mistake
        elif not expected.is_settled and key not in passed:
            unwritten = [path for path in upcoming if not (resumes and path in stage.files)]
            try:
                _check_references(stage, planned, commands)
                check_stage(stage, unwritten, commands, launcher)
                passed.add(key)
            except InputError as error:
                can_move = resumes and not isinstance(error, BusyError)
                advice = f"\nTo start this stage anew, move {stage.output} away." if can_move else ""
                mistakes[stage.output] = f"{error}{advice}"
    return mistakes


def check_stage(stage: Stage, upcoming: Collection[Path], commands: Commands, launcher: Launcher | None) -> None:
    commands.check(stage, upcoming, launcher.processes if launcher and is_launched(stage, launcher) else 1)


def refuse_mistakes(mistakes: Mapping[Path, str]) -> None:
    """Each once, though every seed of a model has it."""
    first_stages: dict[str, str] = {}
    for output, mistake in mistakes.items():
        first_stages.setdefault(mistake, output.name)
    if first_stages:
        raise InputError("\n".join(f"{name}: {mistake}" for mistake, name in first_stages.items()))


def _check_flags(stage: Stage, flags: Mapping[str, Flag]) -> None:
    """What a command line would hide, such as that YAML reads a bare `no` as false."""
    refuse_unknown(stage.flags, flags, f"{stage.command} has no flag ")
    # Without either, `timehc train grpo` would run its quickstart.
    if stage.command in TRAIN_COMMANDS and not stage.flags.keys() & {"dataset_name", "config"}:
        raise InputError("dataset_name is missing")
    for name, values in stage.flags.items():
        for value in as_list(values):
            if isinstance(value, bool) and flags[name].kind is not bool:
                raise InputError(f"{name} is {str(value).lower()}, as YAML reads a bare yes or no; put text in quotes")
            if flags[name].kind is bool and not isinstance(value, bool) and stage.command not in TRAIN_COMMANDS:
                raise InputError(f"{name} is {value!r}; it must be true or false")


def _check_references(stage: Stage, planned: Sequence[Stage], commands: Commands) -> None:
    """What can be known of an input from the stage that is going to write it."""
    for name, source, inside in _references(stage, planned):
        is_model = source.output.parent.name != "data"
        if name.endswith("dataset_name") and is_model:
            raise InputError(f"{name} is the model {source.entry}; it must be data")
        if name.endswith("name_or_path") and not is_model:
            raise InputError(f"{name} is the data {source.entry}; it must be a model")
        if inside and source.command in TRAIN_COMMANDS:
            _check_checkpoint(source, inside, resolved_settings(source, commands.flags[source.command]))
        elif inside:
            written = _PREPARED_FILES if source.command == "data prepare" else ()
            refuse_unknown([inside], written, f"{source.entry} will hold no ")
        if name == "dataset_name" and "split" in stage.flags:
            splits = [part.strip() for value in as_list(stage.flags["split"]) for part in str(value).split(",")]
            is_folder = source.command == "data prepare" and not inside
            present = [Path(file).stem for file in _PREPARED_FILES] if is_folder else ["train"]
            refuse_unknown(
                splits, present, f"{source.entry} will {'have' if is_folder else 'be one file, with'} no split "
            )


def _references(stage: Stage, planned: Sequence[Stage]) -> Iterator[tuple[str, Stage, str]]:
    """The flag, the stage whose output it names, and the path inside that output."""
    for name, values in stage.flags.items():
        for value in as_list(values):
            for source in planned:
                if source.output != stage.output and is_inside(value, [source.output]):
                    inside = os.path.relpath(value, source.output)
                    yield name, source, "" if inside == "." else inside


def _check_checkpoint(source: Stage, inside: str, settings: Mapping[str, Any]) -> None:
    if not (checkpoint := _CHECKPOINT.fullmatch(inside)):
        raise InputError(f"{source.entry} will hold no {inside}; a checkpoint is called checkpoint-STEP")
    step, last, every = int(checkpoint[1]), settings["max_steps"], settings["save_steps"]
    strategy, limit = settings["save_strategy"] or "no", settings["save_total_limit"]
    if strategy == "no":
        raise InputError(f"{source.entry} will hold no {inside}, since its save_strategy is no")
    is_known = isinstance(last, int) and last > 0 and isinstance(every, int | float) and every >= 1
    if strategy == "steps" and is_known and not source.open_flags:
        saved = sorted({*range(int(every), last, int(every)), last})
        kept = saved[-limit:] if limit and not settings["load_best_model_at_end"] else saved
        if step not in kept:
            shown = ", ".join(map(str, kept if len(kept) <= 6 else [*kept[:3], "…", kept[-1]]))
            raise InputError(f"{source.entry} will hold no {inside}; it keeps the checkpoints of steps {shown}")
