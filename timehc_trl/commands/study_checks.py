"""What is wrong with a study's stage, found before the first one runs, since a late stage may be days away."""

import argparse
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from timehc_trl.commands.data import add_prepare_flags
from timehc_trl.data.loading import source_files
from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.replacing import replacing
from timehc_trl.report.report import TABLES
from timehc_trl.store.recipes import refuse_unknown
from timehc_trl.studies.plan import Stage

# These are optional as flags, for `--rescore` and the quickstart.
_NEEDED = {
    "eval": ("model_name_or_path", "dataset_name"),
    "train grpo": ("dataset_name",),
    "train sft": ("dataset_name",),
}


def check_stage(stage: Stage, folder: Path) -> None:
    """Reads its flags as its command will. What earlier stages are yet to write in `folder` is taken on trust."""
    try:
        settings = _settings(stage)
        for name in _NEEDED.get(stage.command, ()):
            if not settings[name]:
                raise InputError(f"{name} is missing")
        for name in filter(None, map(settings.get, ("dataset_name", "eval_dataset_name"))):
            if name != "quickstart" and not Path(name).expanduser().resolve().is_relative_to(folder.resolve()):
                source_files(name)
        refuse_unknown(settings.get("tables") or (), TABLES, "there is no table ")
    except InputError as error:
        raise InputError(f"{stage.output.name}: {error}") from error


def _settings(stage: Stage) -> dict[str, Any]:
    module, *words = stage.command.split()
    arguments, check = stage.arguments()[1 + len(words) :], lambda settings: check_ranges(**settings)
    if module == "train":
        from timehc_trl.commands.train_flags import make_parser
        from timehc_trl.commands.train_runs import SETTINGS
        from timehc_trl.training.run_config import check_training_ranges as check

        recipe = [each for each in arguments if each.startswith("--config=")]
        parser = make_parser(words[0], SETTINGS[words[0]], recipe)[0]
    elif words == ["prepare"]:
        add_prepare_flags(parser := argparse.ArgumentParser())
    else:
        parser = import_module(f"timehc_trl.commands.{stage.command.split()[-1]}")._parser()
    actions = {flag[2:]: action for action in parser._actions for flag in action.option_strings}
    refuse_unknown(stage.flags, actions, f"{stage.command} has no flag ")
    for name, value in stage.flags.items():
        _check_shape(name, value, actions[name])
    with replacing(parser, error=_refuse):
        settings = vars(parser.parse_args(arguments))
    check(settings)
    return settings


def _check_shape(name: str, value: Any, action: argparse.Action) -> None:
    """What a command line would hide: YAML's false for a bare `no`, and a list's later items as other arguments."""
    # A training flag that may be unset, such as bf16, always takes a value.
    takes_bool = getattr(action.type, "__name__", "") == "string_to_bool"
    is_switch = takes_bool or action.nargs in (0, "?") or name == "resume_from_checkpoint"
    if isinstance(value, bool) and not is_switch:
        raise InputError(f"{name} is {str(value).lower()}, as YAML reads a bare yes or no; put text in quotes")
    if isinstance(value, list) and action.nargs not in ("+", "*") and name not in ("baseline", "tables"):
        raise InputError(f"{name} takes one value, not a list")


def _refuse(message: str) -> NoReturn:
    raise InputError(message)
