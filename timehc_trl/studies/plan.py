"""From a study's YAML file to the `timehc` commands that carry it out."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.store.recipes import find_recipe, refuse_unknown

_KEYS = ("output_dir", "seeds", "accelerate_config", "shared", "data", "models", "evaluations", "report")
_DATA_COMMANDS = {"data prepare": "output_dir", "data generate": "output_file", "traces": "output_file"}
_TRAIN_COMMANDS = ("train grpo", "train sft")
_MODEL_COMMANDS = ("init", *_TRAIN_COMMANDS)
_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)


@dataclass(frozen=True)
class Stage:
    """One command, and what it writes."""

    command: str
    flags: dict[str, Any]
    output: Path
    operands: tuple[str, ...] = ()

    def reads(self, other: "Stage") -> bool:
        """Whether a flag names the other stage's output, or something inside it."""
        values = (*self.operands, *(each for value in self.flags.values() for each in _as_list(value)))
        return any(Path(str(value)).is_relative_to(other.output) for value in values)

    def arguments(self) -> list[str]:
        words = [*self.command.split(), *self.operands]
        for name, value in self.flags.items():
            if isinstance(value, list) and name == "baseline":
                words += [f"--{name}={each}" for each in value]
            elif isinstance(value, list) and name == "tables":
                words.append(f"--{name}={','.join(map(str, value))}")
            elif isinstance(value, list):
                words += [f"--{name}", *map(str, value)]
            elif isinstance(value, bool) and self.command not in _TRAIN_COMMANDS:
                words += [f"--{name}"] * value
            else:
                words.append(f"--{name}={json.dumps(value) if isinstance(value, dict | bool) else value}")
        return words


def plan_study(study: Mapping[str, Any], folder: Path) -> list[Stage]:
    """Data first, then each model with its evaluations, so that results come early, and last the report."""
    refuse_unknown(study, _KEYS, "a study has no key ")
    stages, paths = [], {}
    for name, entry in _entries(study, "data"):
        command = _command(name, entry, tuple(_DATA_COMMANDS))
        paths[name] = folder / "data" / (name if command == "data prepare" else f"{name}.jsonl")
        again = {} if command == "traces" else {"overwrite": True}
        flags = _flags(name, entry, paths, **{_DATA_COMMANDS[command]: str(paths[name])}, **again)
        stages.append(Stage(command, flags, paths[name]))

    models, evaluations = dict(_entries(study, "models")), dict(_entries(study, "evaluations"))
    if not models or not evaluations:
        raise InputError("a study needs `models` and `evaluations`")
    if repeated := models.keys() & paths.keys():
        raise InputError(f"{repeated.pop()} names both data and a model")
    wanted_by = {name: _as_list(entry.pop("models", list(models))) for name, entry in evaluations.items()}
    refuse_unknown((str(model) for wanted in wanted_by.values() for model in wanted), models, "there is no model ")
    trained: dict[int, dict[str, Path]] = {}
    for name, entry in models.items():
        subjects = {name: entry}
        if "command" in entry:
            command, subjects = _command(name, entry, _MODEL_COMMANDS), {}
            for seed in (seeds := _seeds(name, entry.pop("seeds", study.get("seeds", [42])))):
                output = folder / "models" / f"{name}-seed{seed}"
                rerun = "overwrite" if command == "init" else "resume_from_checkpoint"
                own = {"output_dir": str(output), "seed": seed, rerun: True}
                stages.append(Stage(command, _flags(name, entry, paths | trained.setdefault(seed, {}), **own), output))
                trained[seed][name], subjects[output.name] = output, {"model_name_or_path": str(output)}
            if len(seeds) == 1:
                paths[name] = output
        elif "model_name_or_path" not in entry:
            raise InputError(f"the model {name} needs a `command` that trains it, or a `model_name_or_path`")
        for label, subject in subjects.items():
            for kind in (kind for kind in evaluations if name in wanted_by[kind]):
                output = folder / "evals" / f"{label}-{kind}"
                stages.append(
                    Stage("eval", _flags(kind, evaluations[kind] | subject, paths, output_dir=str(output)), output)
                )

    runs = tuple(str(stage.output) for stage in stages if stage.command == "eval")
    flags = _flags("report", _mapping(study, "report"), {}, output_dir=str(folder / "report"), overwrite=True)
    return [*stages, Stage("report", flags, folder / "report", runs)]


def _mapping(owner: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = owner.get(key) or {}
    if not isinstance(value, dict):
        raise InputError(f"{key} must hold indented lines of the form `name: value`")
    return {str(name): each for name, each in value.items()}


def _entries(study: Mapping[str, Any], section: str) -> Iterator[tuple[str, dict[str, Any]]]:
    entries = _mapping(study, section)
    for name in entries:
        if not _NAME.fullmatch(name):
            raise InputError(f"the name {name!r} must start with a letter, and hold only letters, digits and _")
        yield name, _mapping(entries, name)


def _command(name: str, entry: dict[str, Any], allowed: tuple[str, ...]) -> str:
    command = " ".join(str(entry.pop("command", "")).lower().split())
    if command not in allowed:
        raise InputError(f"{name} needs a `command`, one of: {', '.join(allowed)}")
    if command in _TRAIN_COMMANDS and "config" in entry:
        find_recipe(str(entry["config"]))
    return command


def _seeds(name: str, value: Any) -> list[int]:
    seeds = _as_list(value)
    if not seeds or any(type(seed) is not int for seed in seeds) or len(set(seeds)) < len(seeds):
        raise InputError(f"the seeds of {name} are {value!r}; they must be distinct whole numbers, as in [1, 2, 3]")
    return seeds


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _flags(name: str, entry: Mapping[str, Any], paths: Mapping[str, Path], **own: Any) -> dict[str, Any]:
    """An entry's flags with each `$name` filled in, and those that the study sets itself."""
    flags = {}
    for flag, value in entry.items():
        if flag in own or flag == "dry_run":
            raise InputError(f"{name} cannot set {flag}; the study does")
        if value is None:
            raise InputError(f"{name}: {flag} has no value")
        if value is False and flag.endswith("_strategy"):
            value = "no"  # YAML reads a bare `no` as false.
        elif isinstance(value, str) and value[:1] == "$" and _NAME.fullmatch(value[1:]):
            refuse_unknown([value[1:]], paths, f"{name}: nothing earlier (of the same seed) is called ")
            value = str(paths[value[1:]])
        flags[flag] = value
    return flags | own
