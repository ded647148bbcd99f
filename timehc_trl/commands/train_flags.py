"""The flags and YAML keys of `timehc train`."""

import argparse
import os
import sys
from collections import Counter
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

import yaml
from trl import TrlParser

from timehc_trl.task.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the recipes inside the package; a checkout, beside it.
RECIPES = next(folder for folder in (_PACKAGE / "recipes", _PACKAGE.parent / "recipes") if folder.is_dir())


@dataclass
class ScriptFlags:
    dataset_name: str | None = field(default=None, metadata={"help": "A prepared folder, a file or a Hub id."})
    eval_dataset_name: str | None = field(
        default=None, metadata={"help": "Validation data. By default the validation split of dataset_name, if any."}
    )
    columns: list[str] | None = field(default=None, metadata={"help": "Your column names, as in story=context."})
    dry_run: bool = field(default=False, metadata={"help": "Check and describe the run, and load no weights."})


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
    early = _Parser(add_help=False, allow_abbrev=False)
    early.add_argument("--config")
    known, argv = early.parse_known_args(argv)
    parser = _Parser(classes, prog=f"timehc train {trainer}", allow_abbrev=False)
    parser.usage = "%(prog)s [--config RECIPE] [--any_field VALUE ...]"
    parser.add_argument(
        "--config", default=argparse.SUPPRESS, help=f"A YAML file, or one of {', '.join(recipe_names())}."
    )
    names_data = any(flag.partition("=")[0].replace("-", "_") == "__dataset_name" for flag in argv)
    recipe = known.config if known.config is not None or names_data else default_recipe
    actions = {action.dest: action for action in reversed(parser._actions)}
    if recipe is not None:
        file = find_recipe(recipe)
        settings = _read_recipe(file)
        _refuse_unknown(list(settings), actions, f"{file} has the unknown key ")
        parser.set_defaults_with_config(
            **{name: _typed(actions[name], value, file) for name, value in settings.items()}
        )
    _, unknown = parser.parse_known_args(argv)
    if unknown and not unknown[0].startswith("--"):
        raise InputError(f"unexpected argument {unknown[0]!r}; a recipe follows --config")
    _refuse_unknown([flag[2:].partition("=")[0] for flag in unknown[:1]], actions, "unknown flag --")
    try:
        return parser.parse_args_into_dataclasses(argv, look_for_args_file=False)
    except (ValueError, TypeError) as error:  # How TRL and transformers refuse a setting.
        raise InputError(str(error)) from error


def recipe_names() -> list[str]:
    return sorted(file.relative_to(RECIPES).with_suffix("").as_posix() for file in RECIPES.rglob("*.yaml"))


def find_recipe(name: str) -> Path:
    """A file, or a shipped recipe by its name or by its path in a checkout."""
    shipped = name.removeprefix("recipes/").removesuffix(".yaml")
    if Path(name).is_file():
        return Path(name)
    if shipped not in recipe_names():
        raise InputError(f"there is no file {name}; the shipped recipes are {', '.join(recipe_names())}")
    return RECIPES / f"{shipped}.yaml"


def import_rewards(names: list[str] | None) -> list[Any]:
    """Modules are also looked for in the working folder, as with `python -m`."""
    sys.path.append(str(Path.cwd()))
    try:
        functions = [resolve_name(name) for name in names or []]
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import a reward function, given as module:function ({error})") from error
    finally:
        sys.path.pop()
    if not all(map(callable, functions)):
        raise InputError("each of reward_funcs must name a function, as module:function")
    return functions


def _read_recipe(file: Path) -> dict[str, Any]:
    try:
        text = file.read_bytes()
        settings = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict) or not isinstance(environment := settings.pop("env", {}), dict):
        raise InputError(f"{file} must hold lines of the form `field: value`")
    # YAML keeps the last value without a word, and a line added to a copied recipe is often such a repeat.
    keys = Counter(key.value for key, _ in yaml.compose(text).value)
    if repeated := [key for key, times in keys.items() if times > 1]:
        raise InputError(f"{file} sets {repeated[0]} twice")
    os.environ.update({str(name): str(value) for name, value in environment.items()})
    return {str(name): value for name, value in settings.items()}


def _typed(action: argparse.Action, value: Any, file: Path) -> Any:
    """Hold a YAML value to what its flag would take, since argparse checks no default."""
    if value is False and action.dest.endswith("_strategy"):
        return "no"  # YAML reads a bare `no` as false.
    if action.nargs == "+" and isinstance(value, str):
        return [value]
    numbers: dict[Any, tuple[type, ...]] = {int: (int, str), float: (int, float, str)}
    if value is not None and action.nargs != "+" and type(value) not in numbers.get(action.type, (type(value),)):
        raise InputError(f"{file}: {action.dest} is {value!r}; it must be a{' whole' * (action.type is int)} number")
    return value


def _refuse_unknown(names: list[str], known: dict[str, Any], lead: str) -> None:
    for name in names:
        if name not in known:
            close = get_close_matches(name.lower().replace("-", "_"), known, n=1)
            raise InputError(f"{lead}{name}" + (f"; did you mean {close[0]}?" if close else ""))
