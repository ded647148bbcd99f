"""study.json: what made each stage's output, and so whether it still holds. Nothing that a stage wrote is deleted."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import Enum
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import SUMMARY_FILE
from timehc_trl.store.provenance import JUDGE, UNKNOWN, Provenance, compare
from timehc_trl.store.records import load_record, write_json
from timehc_trl.store.run_record import read_record
from timehc_trl.studies.provenance import is_operational
from timehc_trl.studies.stage import TRAIN_COMMANDS, Stage
from timehc_trl.studies.sweeps import SWEEPS_FOLDER

PROGRESS_FILE = "study.json"
REPLACED_FOLDER = "replaced"
FORMAT_VERSION = 2

# What may change without making the stored replies worthless.
_AFTER_THE_REPLIES = {"eval": (JUDGE,), "traces": (JUDGE, "min_reasoning_words", "max_length", "student_name_or_path")}


class Action(Enum):
    """What a stage needs. The values are what the user reads."""

    NOTHING = "finished"
    RUN = "to run"
    RESUME = "to resume"
    REJUDGE = "to judge its stored replies again"
    REDO = "to redo"


class Verdict(NamedTuple):
    action: Action
    reasons: tuple[str, ...] = ()


@dataclass
class StageRecord:
    finished: bool
    provenance: dict[str, Any] = field(default_factory=dict)
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    flags: dict[str, str] | None = None
    """All that version 1 recorded. The provenance of such a stage is what was found when it was next opened."""


@dataclass
class _Stored:
    stages: dict[str, StageRecord]
    replaced: dict[str, StageRecord] = field(default_factory=dict)


class Progress:
    """The records of a study's stages, by their outputs' paths inside its folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.file = folder, folder / PROGRESS_FILE
        stored = load_record(self.file, _Stored, FORMAT_VERSION) if self.file.is_file() else _Stored({})
        self._stages, self._replaced = stored.stages, stored.replaced

    def name(self, stage: Stage) -> str:
        return stage.output.relative_to(self._folder).as_posix()

    def lacks_provenance(self, stage: Stage) -> bool:
        record = self._stages.get(self.name(stage))
        return record is not None and record.flags is not None and not record.provenance

    def assume(self, stage: Stage, provenance: Provenance) -> None:
        """For a record of version 1: what it does not contradict is taken as having made the output."""
        record = self._stages[self.name(stage)]
        assumed = {**provenance, **({JUDGE: None} if JUDGE in provenance else {})}
        stored = record.flags or {}
        given = {name: str(value).removeprefix(str(self._folder)) for name, value in stage.flags.items()}
        given["command"] = stage.command
        names = [name for name in stored | given if name in ("config", "model_revision") or not is_operational(name)]
        comparison = compare(*({name: flags.get(name) for name in names} for flags in (stored, given)))
        # Under a name that today's provenance has, or the change would pass as unknown.
        for name, (before, _) in comparison.changed.items():
            assumed[name if name in provenance else "command"] = f"{name} {before}"
        if stage.command in TRAIN_COMMANDS and (run := read_record(stage.output)):
            # Its recipe may have been edited. The trainer derives other settings, and these it keeps as given.
            kept = ("learning_rate", "max_steps", "beta", "temperature", "num_generations", "max_completion_length")
            assumed |= {name: run["settings"][name] for name in kept if name in run["settings"]}
        record.provenance = assumed

    def verdict(self, stage: Stage, provenance: Provenance) -> Verdict:
        record, has_output = self._stages.get(self.name(stage)), any(file.exists() for file in stage.files)
        if record is None and has_output:
            raise InputError(f"{stage.output} exists, and this study did not write it; choose another output_dir")
        if record is None or not has_output or stage.command == "report":
            return Verdict(Action.RUN)
        is_finished = record.finished and _is_whole(stage, stage.output)
        comparison = compare(record.provenance, provenance)
        reasons = tuple(comparison.describe())
        if is_finished and _holds(record, provenance):
            notes = ["trained under another judge"] if comparison.changed else []
            if record.flags is not None:
                notes.append("what its inputs held was not recorded")
            return Verdict(Action.NOTHING, tuple(notes))
        if stage.output.is_symlink():
            return Verdict(Action.REDO, reasons)
        if comparison.only(*_AFTER_THE_REPLIES.get(stage.command, ())):
            return Verdict(Action.REJUDGE, reasons)
        if comparison.changed or stage.command == "merge":
            return Verdict(Action.REDO, reasons)
        return Verdict(Action.RESUME)

    def set_aside(self, stage: Stage) -> Path | None:
        """Make room for a new output. Returns where the old one went, if it was more than a link."""
        name, place = self.name(stage), None
        self._remove_links_to(stage.output)
        if stage.output.is_symlink():
            stage.output.unlink()
        elif any(file.exists() for file in stage.files):
            places = (f"{REPLACED_FOLDER}/{number}/{name}" for number in count(1))
            place = next(
                place for place in places if place not in self._replaced and not (self._folder / place).exists()
            )
            self._replaced[place] = self._stages[name]
            self.write()
            _move(stage, stage.output, self._folder / place)
        self._stages.pop(name, None)
        self.write()
        return self._folder / place if place else None

    def _remove_links_to(self, output: Path) -> None:
        """They would lead to whatever is written there next, under the record of what was there before."""
        for link in (self._folder / name for name in self._stages):
            if not output.is_symlink() and link.is_symlink() and link.resolve() == output.resolve():
                link.unlink()

    def find_equal(self, stage: Stage, provenance: Provenance) -> Path | None:
        """An output that was made in just this way: one set aside, or a sweep's arm, or the model now being swept."""
        if UNKNOWN in provenance.values():
            return None
        name = self.name(stage)
        # An arm's name changes when another flag is swept, so an arm looks among the other arms too.
        arms = f"{SWEEPS_FOLDER}/{stage.entry}/"
        kin = (arms, f"models/{stage.entry}-seed") if name.startswith(arms) else arms
        candidates = {place: record for place, record in self._stages.items() if place.startswith(kin)}
        for place, record in [*candidates.items(), *reversed(self._replaced.items())]:
            path = self._folder / place
            is_usable = record.finished and _is_whole(stage, path)
            if place in self._replaced:
                # A stopped stage resumes, and stored replies are judged again, only where they were written.
                origin = place.split("/", 2)[2]
                is_usable = path.exists() if origin == name else is_usable and origin.startswith(kin)
            if is_usable and not path.is_symlink() and _holds(record, provenance):
                return path
        return None

    def take(self, stage: Stage, equal: Path) -> None:
        """Make `equal` the stage's output. A sweep's arm stays where it is, and gets a link."""
        place = equal.relative_to(self._folder).as_posix()
        records = self._replaced if place in self._replaced else self._stages
        is_linked = place.startswith(f"{SWEEPS_FOLDER}/")
        self._stages[self.name(stage)] = StageRecord(True, records[place].provenance) if is_linked else records[place]
        self.write()
        if is_linked:
            stage.output.parent.mkdir(parents=True, exist_ok=True)
            stage.output.symlink_to(os.path.relpath(equal, stage.output.parent), target_is_directory=True)
        else:
            _move(stage, equal, stage.output)
            del records[place]
            self.write()

    def note_start(self, stage: Stage, provenance: Provenance) -> None:
        earlier = self._stages.get(self.name(stage)) or StageRecord(False)
        self._stages[self.name(stage)] = StageRecord(False, dict(provenance), earlier.cpu_seconds, earlier.wall_seconds)
        self.write()

    def note_end(self, stage: Stage, finished: bool, cpu_seconds: float, wall_seconds: float) -> None:
        record = self._stages[self.name(stage)]
        record.finished = finished
        record.cpu_seconds = round(record.cpu_seconds + cpu_seconds, 1)
        record.wall_seconds = round(record.wall_seconds + wall_seconds, 1)
        self.write()

    def write(self) -> None:
        stored = {"stages": _as_json(self._stages), "replaced": _as_json(self._replaced)}
        write_json(self.file, {"format_version": FORMAT_VERSION, **stored})


def _holds(record: StageRecord, provenance: Provenance) -> bool:
    """A new judge changes how a model is scored. It is no reason to train a finished one again."""
    is_trained = record.finished and provenance["command"] in TRAIN_COMMANDS
    return not compare(record.provenance, provenance, ignore=[JUDGE] if is_trained else []).changed


def _is_whole(stage: Stage, output: Path) -> bool:
    return (output / SUMMARY_FILE if stage.command == "eval" else output).exists()


def _move(stage: Stage, source: Path, target: Path) -> None:
    """With the files that lie beside the output, and whose names start as its own."""
    target.parent.mkdir(parents=True, exist_ok=True)
    for file in stage.files[1:]:
        if (beside := source.with_name(file.name)).exists():
            beside.rename(target.with_name(file.name))
    if source.exists():
        source.rename(target)


def _as_json(records: Mapping[str, StageRecord]) -> dict[str, Any]:
    return {
        name: {key: value for key, value in asdict(record).items() if value is not None}
        for name, record in records.items()
    }
