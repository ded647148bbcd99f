"""The flags and YAML keys of `timehc train`."""

import argparse
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn

from trl import TrlParser

from timehc_trl.check.fit import MachineFlags
from timehc_trl.errors import InputError
from timehc_trl.ranges import one_of
from timehc_trl.store.recipes import find_recipe, read_settings, recipe_names, refuse_unknown


@dataclass
class ScriptFlags(MachineFlags):
    dataset_name: str | None = field(default=None, metadata={"help": "A prepared folder, a file or a Hub id."})
    eval_dataset_name: str | None = field(
        default=None, metadata={"help": "Validation data. By default the validation split of dataset_name, if any."}
    )
    columns: list[str] | None = field(default=None, metadata={"help": "Your column names, as in story=context."})
    dry_run: bool = field(default=False, metadata={"help": "Check and describe the run, and load no weights."})

    def __post_init__(self) -> None:
        described = [each.name for each in fields(MachineFlags) if getattr(self, each.name) is not None]
        if described and not self.dry_run:
            raise InputError(
                f"{described[0]} describes a machine to --dry_run; a real run takes what it is launched on"
            )


@dataclass
class GRPOFlags(ScriptFlags):
    reward_funcs: list[str] | None = field(
        default=None, metadata={"help": "Rewards to pay on top of the paradigm's, each as module:function."}
    )


class _Parser(TrlParser):
    def error(self, message: str) -> NoReturn:
        """Without argparse's usage, which lists some 250 flags."""
        raise InputError(message)


def parse(trainer: str, classes: list[type], argv: list[str], default_recipe: str | None = None) -> Any:
    """One instance of each dataclass. `default_recipe` applies if neither data nor a recipe is named."""
    parser, argv, environment = make_parser(trainer, classes, argv, default_recipe)
    os.environ.update(environment)
    try:
        return parser.parse_args_into_dataclasses(argv, look_for_args_file=False)
    except (ValueError, TypeError) as error:  # How TRL and transformers refuse a setting.
        raise InputError(str(error)) from error


def make_parser(
    trainer: str, classes: list[type], argv: list[str], default_recipe: str | None = None
) -> tuple[TrlParser, list[str], dict[str, str]]:
    """A parser whose defaults are the recipe's, the flags that are left for it, and the recipe's `env` block."""
    environment: dict[str, str] = {}
    early = _Parser(add_help=False, allow_abbrev=False)
    early.add_argument("--config")
    known, argv = early.parse_known_args(argv)
    parser = _Parser(classes, prog=f"timehc train {trainer}", allow_abbrev=False)
    parser.usage = "%(prog)s [--config RECIPE] [--any_field VALUE ...]"
    parser.add_argument(
        "--config", default=argparse.SUPPRESS, help=f"A YAML file, or one of {', '.join(recipe_names())}."
    )
    _list_libraries_last(parser, classes)
    # Help would show the default recipe's values as the defaults of every run.
    plain = {flag.partition("=")[0].replace("-", "_") for flag in argv} & {"__dataset_name", "__help", "_h"}
    recipe = known.config if known.config is not None or plain else default_recipe
    actions = {action.dest: action for action in reversed(parser._actions)}
    if recipe is not None:
        file = find_recipe(recipe)
        settings, environment = _read_recipe(file)
        refuse_unknown(list(settings), actions, f"{file} has the unknown key ")
        parser.set_defaults_with_config(
            **{name: _typed(actions[name], value, file) for name, value in settings.items()}
        )
    _, unknown = parser.parse_known_args(argv)
    if unknown and not unknown[0].startswith("--"):
        raise InputError(f"unexpected argument {unknown[0]!r}; a recipe follows --config")
    refuse_unknown([flag[2:].partition("=")[0] for flag in unknown[:1]], actions, "unknown flag --")
    return parser, argv, environment


def _list_libraries_last(parser: argparse.ArgumentParser, classes: list[type]) -> None:
    """In `--help`, where our flags would be lost among TRL's."""
    ours = [base for each in classes for base in each.__mro__ if base.__module__.startswith("timehc_trl.")]
    first = {"help", "config", "model_name_or_path", "output_dir"}.union(*(base.__annotations__ for base in ours))
    listed, last = parser._optionals._group_actions, parser.add_argument_group("TRL's and transformers' options")
    last._group_actions = [action for action in listed if action.dest not in first]
    listed[:] = sorted((action for action in listed if action.dest in first), key=lambda each: each.dest != "config")


def _read_recipe(file: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """An `env` block sets environment variables, as in TRL's own scripts."""
    settings = read_settings(file)
    if not isinstance(environment := settings.pop("env", {}), dict):
        raise InputError(f"{file}: env must hold lines of the form `NAME: value`")
    return settings, {str(name): str(value) for name, value in environment.items()}


def _typed(action: argparse.Action, value: Any, file: Path) -> Any:
    """Hold a YAML value to what its flag would take, since argparse checks no default."""
    name = action.dest
    if value is None:
        if action.default is not None:
            raise InputError(f"{file}: {name} has no value")
        return None
    if value is False and name.endswith("_strategy"):
        return "no"  # YAML reads a bare `no` as false.
    if action.nargs == "+":
        return value if isinstance(value, list) else [value]
    if action.choices and isinstance(value, str):
        return one_of(f"{file}: {name}", value, list(action.choices))
    if action.type is str and type(value) in (int, float):
        return str(value)
    if action.type in (int, float) and type(value) not in (int, str, action.type):
        raise InputError(f"{file}: {name} is {value!r}; it must be a{' whole' * (action.type is int)} number")
    return value
