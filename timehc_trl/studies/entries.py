"""The entries of a study's file, and the settings that the command line puts in their place."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import yaml

from timehc_trl.errors import InputError, refuse_unknown
from timehc_trl.studies.stage import DATA_COMMANDS, MODEL_COMMANDS, FlagTable, as_list

NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)
DEFAULT_SEEDS = [42]

_SECTIONS = ("data", "models", "evaluations")
_KEYS = ("output_dir", "seeds", "accelerate_config", "shared", *_SECTIONS, "report")
# The keys of an entry that are the study's own, and no flags of its command.
_OWN_KEYS = {
    "data": ("command",),
    "models": ("command", "seeds", "sweep_seeds", "choose_on"),
    "evaluations": ("models",),
}


@dataclass(frozen=True)
class Entry:
    """A data set, a model or an evaluation."""

    name: str
    command: str
    """For a model that is only scored, eval."""
    flags: dict[str, Any]
    seeds: list[int] | None = None
    sweep_seeds: list[int] | None = None
    choose_on: str | None = None
    models: list[str] | None = None


@dataclass(frozen=True)
class Entries:
    seeds: list[int]
    data: dict[str, Entry]
    models: dict[str, Entry]
    evaluations: dict[str, Entry]
    report: dict[str, Any]

    @classmethod
    def of(cls, study: Mapping[str, Any]) -> "Entries":
        refuse_unknown(study, _KEYS, "a study has no key ")
        data, models, evaluations = (_section(study, section) for section in _SECTIONS)
        if not models or not evaluations:
            raise InputError("a study needs `models` and `evaluations`")
        if repeated := models.keys() & data.keys():
            raise InputError(f"{min(repeated)} names both data and a model")
        for evaluation in evaluations.values():
            refuse_unknown(evaluation.models or (), models, f"{evaluation.name}: there is no model ")
        seeds = checked_seeds("the study", study.get("seeds", DEFAULT_SEEDS))
        return cls(seeds, data, models, evaluations, _mapping(study, "report"))


def checked_seeds(owner: str, value: Any) -> list[int]:
    seeds = as_list(value)
    if not seeds or any(type(seed) is not int for seed in seeds) or len(set(seeds)) < len(seeds):
        raise InputError(f"the seeds of {owner} are {value!r}; they must be distinct whole numbers, as in [1, 2, 3]")
    return seeds


def with_overrides(study: Mapping[str, Any], overrides: Iterable[str], flags: FlagTable) -> dict[str, Any]:
    """Each override is `KEY=VALUE`, `report.FLAG=VALUE` or `SECTION.NAME.FLAG=VALUE`. The value null removes a key."""
    # Copies, since YAML's anchors let several entries be one object.
    changed = {**study, "report": _mapping(study, "report")}
    for section in _SECTIONS:
        entries = _mapping(study, section)
        changed[section] = {name: _mapping(entries, name) for name in entries}
    for override in overrides:
        key, has_value, text = override.partition("=")
        if not has_value:
            raise InputError(f"--set takes KEY=VALUE, as in models.hc.max_steps=2, not {override!r}")
        try:
            value = yaml.safe_load(text) if text else ""
        except yaml.YAMLError as error:
            raise InputError(f"--set {key}: its value is not YAML; put it in quotes") from error
        *place, name = key.split(".")
        for target in _targets(changed, place, name, flags):
            if value is None:
                target.pop(name, None)
            else:
                target[name] = value
    return changed


def _targets(study: dict[str, Any], place: list[str], key: str, flags: FlagTable) -> list[dict[str, Any]]:
    """A name with `*` in it stands for every entry that matches and that can have the key."""
    if place in ([], ["report"]):
        refuse_unknown(
            [key], flags["report"] if place else _KEYS, f"--set: {'the report' if place else 'a study'} has no key "
        )
        return [study["report"] if place else study]
    if len(place) != 2 or place[0] not in _SECTIONS:
        raise InputError(f"--set {'.'.join([*place, key])}: name a section, an entry and a key, as in models.hc.beta")
    section, pattern = place
    entries = study[section]
    if "*" not in pattern:
        refuse_unknown([pattern], entries, f"--set: {section} has no entry ")
    known = {
        name: [*_own_keys(section, entry), *flags[_command(section, name, entry)]]
        for name, entry in entries.items()
        if fnmatchcase(name, pattern)
    }
    refuse_unknown(
        [key], {option for keys in known.values() for option in keys}, f"--set: {section}.{pattern} has no key "
    )
    return [entries[name] for name, keys in known.items() if key in keys]


def _own_keys(section: str, entry: Mapping[str, Any]) -> tuple[str, ...]:
    is_given_model = section == "models" and "command" not in entry
    return ("choose_on",) if is_given_model else _OWN_KEYS[section]


def _section(study: Mapping[str, Any], section: str) -> dict[str, Entry]:
    entries = _mapping(study, section)
    return {name: _entry(section, name, _mapping(entries, name)) for name in entries}


def _entry(section: str, name: str, settings: dict[str, Any]) -> Entry:
    if not NAME.fullmatch(name):
        raise InputError(f"the name {name!r} must start with a letter, and hold only letters, digits and _")
    command = _command(section, name, settings)
    own = {key: settings.pop(key) for key in _own_keys(section, settings) if key in settings}
    seeds = {key: checked_seeds(name, own[key]) for key in ("seeds", "sweep_seeds") if key in own}
    return Entry(
        name,
        command,
        settings,
        **seeds,
        choose_on=str(own["choose_on"]) if "choose_on" in own else None,
        models=[str(model) for model in as_list(own["models"])] if "models" in own else None,
    )


def _command(section: str, name: str, settings: Mapping[str, Any]) -> str:
    if section == "evaluations":
        return "eval"
    if section == "models" and "command" not in settings:
        if "model_name_or_path" not in settings:
            raise InputError(f"the model {name} needs a `command` that trains it, or a `model_name_or_path`")
        return "eval"
    command = " ".join(str(settings.get("command", "")).lower().split())
    allowed = DATA_COMMANDS if section == "data" else MODEL_COMMANDS
    if command not in allowed:
        raise InputError(f"{name} needs a `command`, one of: {', '.join(allowed)}")
    return command


def _mapping(owner: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = owner.get(key) or {}
    if not isinstance(value, dict):
        raise InputError(f"{key} must hold indented lines of the form `name: value`")
    return {str(name): setting for name, setting in value.items()}
