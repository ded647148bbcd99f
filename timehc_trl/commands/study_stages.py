"""The commands that a study can run: their flags, their checks, and running one in this process."""

from collections.abc import Collection, Iterator
from dataclasses import MISSING, fields, replace
from functools import cache
from pathlib import Path
from types import ModuleType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from timehc_trl.commands import eval, explained_exit, generate, init, merge, prepare, report, traces
from timehc_trl.commands.flags import Upcoming, parse
from timehc_trl.ranges import check_ranges
from timehc_trl.store.provenance import as_stored
from timehc_trl.studies.provenance import resolved_settings
from timehc_trl.studies.stage import TRAIN_COMMANDS, Flag, FlagTable, Stage

_MODULES: dict[str, ModuleType] = {
    "data prepare": prepare,
    "data generate": generate,
    "traces": traces,
    "init": init,
    "merge": merge,
    "eval": eval,
    "report": report,
}
# Files that TRL declares as text.
_TRAINING_FILES = ("chat_template_path",)


@cache
def flag_table() -> FlagTable:
    """Imports TRL, for the flags of training."""
    from timehc_trl.commands.train_flags import SETTINGS

    table = {command: dict(_spelled(_flags_of(module.Flags))) for command, module in _MODULES.items()}
    for trainer, classes in SETTINGS.items():
        flags = {name: flag for settings in classes for name, flag in _flags_of(settings).items()}
        flags |= {name: Flag(kind=Path) for name in _TRAINING_FILES if name in flags}
        table[f"train {trainer}"] = flags | {"config": Flag(), "resume_from_checkpoint": Flag(kind=bool)}
    return table


def check_stage(stage: Stage, upcoming: Collection[Path], processes: int) -> None:
    if stage.command in TRAIN_COMMANDS:
        _check_training(stage, Upcoming(upcoming), processes)
    else:
        module = _MODULES[stage.command]
        module.check(parse(module.Flags, _after_command(stage), stage.command), Upcoming(upcoming))


def _check_training(stage: Stage, upcoming: Upcoming, processes: int) -> None:
    from timehc_trl.commands import train_runs
    from timehc_trl.commands.train_flags import parse_flags

    if processes > 1:
        stage = _as_one_process(stage, processes)
    train_runs.check(parse_flags(stage.command.split()[1], _after_command(stage)), upcoming)


def _as_one_process(stage: Stage, processes: int) -> Stage:
    """The stage with the same step, accumulated by the one process that checks it in place of shared among many."""
    from timehc_trl.training.config import derive_batch

    settings = resolved_settings(stage, flag_table()[stage.command])
    names = ("prompts_per_step", "num_generations", "per_device_train_batch_size", "gradient_accumulation_steps")
    step: dict[str, Any] = {name: settings.get(name) for name in names}
    check_ranges(**step)
    prompts, group, per_device, accumulation = step.values()
    if stage.command == "train grpo":
        _, per_device, accumulation = derive_batch(prompts, group, per_device, accumulation, processes)
    split = {"per_device_train_batch_size": per_device, "gradient_accumulation_steps": accumulation * processes}
    return replace(stage, flags=stage.flags | split)


def has_accelerator() -> bool:
    import torch

    return torch.accelerator.is_available()


def import_libraries() -> None:
    """So that each stage that is forked from this process need not."""
    from timehc_trl.commands import train_runs  # noqa: F401


def run_stage(arguments: list[str]) -> None:
    """As `timehc` would."""
    from timehc_trl.commands import train

    with explained_exit(arguments[0]):
        if arguments[0] == "train":
            train.main(arguments[1:])
        else:
            words = 2 if arguments[0] == "data" else 1
            _MODULES[" ".join(arguments[:words])].main(arguments[words:])


def _after_command(stage: Stage) -> list[str]:
    return stage.arguments()[len(stage.command.split()) :]


def _flags_of(settings: type) -> dict[str, Flag]:
    hints, flags = get_type_hints(settings), {}
    for declared in fields(settings):
        if declared.init and not declared.metadata.get("positional"):
            default = declared.default if declared.default_factory is MISSING else declared.default_factory()
            types = list(_alternatives(hints[declared.name]))
            lists = [option for option in types if get_origin(option) is list]
            types += [get_args(option)[0] for option in lists]
            kind = next((kind for kind in (bool, float, int, Path) if kind in types), str)
            flags[declared.name] = Flag(None if default is MISSING else as_stored(default), kind, bool(lists))
    return flags


def _alternatives(hint: Any) -> Iterator[Any]:
    if get_origin(hint) in (Union, UnionType, Annotated):
        for option in get_args(hint):
            yield from _alternatives(option)
    else:
        yield hint


def _spelled(flags: dict[str, Flag]) -> Iterator[tuple[str, Flag]]:
    """A switch that is on by default is given as `no_NAME`."""
    for name, flag in flags.items():
        yield (f"no_{name}", Flag(False, bool)) if flag.default is True else (name, flag)
