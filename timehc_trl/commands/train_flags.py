"""The flags and YAML keys of `timehc train`."""

import argparse
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, get_type_hints

import torch
from trl import ModelConfig, TrlParser

from timehc_trl.check.machine import MachineFlags
from timehc_trl.commands.flags import Parser
from timehc_trl.errors import InputError, refuse_unknown
from timehc_trl.ranges import one_of
from timehc_trl.sampling.precision import has_native_bf16
from timehc_trl.store.recipes import find_recipe, read_recipe, recipe_names
from timehc_trl.store.run_record import read_record
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.data_sets import Amounts
from timehc_trl.training.run_config import launched_processes, resume_setting
from timehc_trl.training.runs.folder import checkpoint_to_resume
from timehc_trl.training.sft import TimeHCSFTConfig
from timehc_trl.training.warmup import WarmupSettings


@dataclass
class ScriptFlags(MachineFlags):
    dataset_name: list[str] | None = field(
        default=None, metadata={"help": "One or more data sets, each a prepared folder, a file or a Hub id."}
    )
    dataset_counts: list[str] | None = field(
        default=None, metadata={"help": "For each data set, the number of examples to take from it, or all."}
    )
    dataset_weights: list[float] | None = field(
        default=None,
        metadata={"help": "For each data set, its proportion. The mixture is the largest that repeats no example."},
    )
    eval_dataset_name: str | None = field(
        default=None,
        metadata={"help": "Validation data. By default each data set's validation split, or else validation_share."},
    )
    columns: list[str] | None = field(default=None, metadata={"help": "Your column names, as in story=context."})
    dry_run: bool = field(default=False, metadata={"help": "Check and describe the run, and load no weights."})

    @property
    def amounts(self) -> Amounts:
        return Amounts.parse(self.dataset_counts or (), self.dataset_weights or (), len(self.dataset_name or ()))

    @property
    def described_machine(self) -> list[str]:
        """The flags that describe a machine other than this one."""
        return [flag.name for flag in fields(MachineFlags) if getattr(self, flag.name) is not None]

    def __post_init__(self) -> None:
        if self.described_machine and not self.dry_run:
            raise InputError(
                f"{self.described_machine[0]} describes a machine to --dry_run; a real run takes what it is launched on"
            )
        names = self.dataset_name or []
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"dataset_name has {repeated[0]} twice; to take more of it, see dataset_counts")


@dataclass
class GRPOFlags(ScriptFlags):
    reward_funcs: list[str] | None = field(
        default=None, metadata={"help": "Rewards to pay on top of the paradigm's, each as module:function."}
    )


SETTINGS: dict[str, list[type]] = {
    "grpo": [GRPOFlags, ModelConfig, TimeHCConfig, WarmupSettings],
    "sft": [ScriptFlags, ModelConfig, TimeHCSFTConfig],
}


@dataclass(frozen=True)
class TrainFlags:
    """All that `timehc train` was told, in the dataclasses that TRL's own scripts use."""

    trainer: str
    script: ScriptFlags
    model: ModelConfig
    args: Any
    warmup: WarmupSettings = field(default_factory=WarmupSettings)


class _Parser(Parser, TrlParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)


def parse_flags(trainer: str, argv: Sequence[str], *, sets_environment: bool = False) -> TrainFlags:
    """A flag beats the recipe. Its `env` block applies only with `sets_environment`, for the process that trains."""
    parser, rest, environment = _make_parser(trainer, argv)
    if sets_environment:
        os.environ.update(environment)
    given = parser.parse_args(rest)
    parser.set_defaults(**_cpu_precision(given))
    if given.eval_dataset_name and given.eval_strategy is None:
        parser.set_defaults(eval_strategy="epoch")
    try:
        return TrainFlags(trainer, *parser.parse_args_into_dataclasses(rest, look_for_args_file=False))
    except (ValueError, TypeError) as error:  # How TRL and transformers refuse a setting.
        raise InputError(str(error)) from error


def _make_parser(trainer: str, argv: Sequence[str]) -> tuple[TrlParser, list[str], dict[str, str]]:
    """A parser whose defaults are the recipe's, the flags that are left for it, and the recipe's `env` block."""
    classes = SETTINGS[trainer]
    early = _Parser(add_help=False, allow_abbrev=False)
    early.add_argument("--config")
    known, rest = early.parse_known_args(argv)
    parser = _Parser(dataclass_types=classes, prog=f"timehc train {trainer}", allow_abbrev=False)
    parser.usage = "%(prog)s [--config RECIPE] [--any_field VALUE ...]"
    parser.add_argument(
        "--config", default=argparse.SUPPRESS, help=f"A YAML file, or one of {', '.join(recipe_names())}."
    )
    _list_libraries_last(parser, classes)
    # Help would show the quickstart's values as the defaults of every run.
    plain = {flag.partition("=")[0].replace("-", "_") for flag in rest} & {"__dataset_name", "__help", "_h"}
    recipe = "quickstart" if known.config is None and trainer == "grpo" and not plain else known.config
    actions = {action.dest: action for action in reversed(parser._actions)}
    # TRL's parser wants a value after a switch whose default is None, such as `--bf16`.
    for name, hint in (item for settings in classes for item in get_type_hints(settings).items()):
        if hint == bool | None and name in actions:
            actions[name].nargs, actions[name].const = "?", True
    environment = {}
    if recipe is not None:
        file, settings = find_recipe(recipe), read_recipe(recipe)
        # As in TRL's own scripts.
        environment = {str(name): str(value) for name, value in settings.pop("env", {}).items()}
        _refuse_other_trainers(settings, trainer, file)
        refuse_unknown(list(settings), [*actions, "base", "env"], f"{file} has the unknown key ")
        parser.set_defaults_with_config(
            **{name: _typed(actions[name], value, file) for name, value in settings.items()}
        )
    _, unknown = parser.parse_known_args(rest)
    if unknown and not unknown[0].startswith("--"):
        raise InputError(f"unexpected argument {unknown[0]!r}; a recipe follows --config")
    refuse_unknown([flag[2:].partition("=")[0] for flag in unknown[:1]], actions, "unknown flag --")
    return parser, rest, environment


def _refuse_other_trainers(settings: Collection[str], trainer: str, file: Path) -> None:
    names = {name: {flag.name for part in parts for flag in fields(part)} for name, parts in SETTINGS.items()}
    for other in names.keys() - {trainer}:
        if foreign := sorted(set(settings) & (names[other] - names[trainer])):
            raise InputError(f"{file} sets {foreign[0]}, which only `timehc train {other}` has")


def _cpu_precision(given: argparse.Namespace) -> dict[str, bool]:
    """Where none is named, a CPU computes in the faster of bf16 and fp32, and a resumed run in the one that it had."""
    is_alone = launched_processes() == 1 and not (given.deepspeed or os.environ.get("ACCELERATE_USE_DEEPSPEED"))
    on_cpu = given.use_cpu or (is_alone and not torch.accelerator.is_available())
    plans_for_a_gpu = given.gpus or given.gpu_memory
    if given.bf16 is not None or given.fp16 or plans_for_a_gpu or not on_cpu:
        return {}
    folder, resume = Path(given.output_dir or "").expanduser(), resume_setting(given.resume_from_checkpoint)
    try:
        earlier = resume and read_record(checkpoint_to_resume(folder, resume) or folder)
    except InputError:
        return {}  # The run's own check names the damage, and a checkpoint that is whole.
    uses_bf16 = earlier["settings"].get("bf16") if earlier else has_native_bf16("cpu")
    return {"bf16": True, "use_cpu": True} if uses_bf16 else {}


def _list_libraries_last(parser: argparse.ArgumentParser, classes: list[type]) -> None:
    """In `--help`, where our flags would be lost among TRL's."""
    ours = [base for settings in classes for base in settings.__mro__ if base.__module__.startswith("timehc_trl.")]
    first = {"help", "config", "model_name_or_path", "output_dir"}.union(*(base.__annotations__ for base in ours))
    listed, last = parser._optionals._group_actions, parser.add_argument_group("TRL's and transformers' options")
    last._group_actions = [action for action in listed if action.dest not in first]
    listed[:] = [action for action in listed if action.dest in first]
    listed.sort(key=lambda action: action.dest != "config")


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
        values = value if isinstance(value, list) else [value]
        return [str(item) if action.type is str and type(item) in (int, float) else item for item in values]
    if action.choices and isinstance(value, str):
        return one_of(f"{file}: {name}", value, list(action.choices))
    if action.type is str and type(value) in (int, float):
        return str(value)
    if action.type in (int, float) and type(value) not in (int, str, action.type):
        raise InputError(f"{file}: {name} is {value!r}; it must be a{' whole' * (action.type is int)} number")
    return value
