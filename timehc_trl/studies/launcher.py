"""The command line that runs a stage."""

import sys
from dataclasses import dataclass
from pathlib import Path

from timehc_trl.errors import InputError
from timehc_trl.store.recipes import read_settings
from timehc_trl.studies.stage import TRAIN_COMMANDS, Stage


@dataclass(frozen=True)
class Launcher:
    """A config file of `accelerate launch`, under which a study trains."""

    config: Path
    processes: int

    @classmethod
    def read(cls, name: str) -> "Launcher":
        if not (config := Path(name).expanduser()).is_file():
            raise InputError(f"there is no accelerate_config {config}")
        processes = read_settings(config).get("num_processes", 1)
        if type(processes) is not int or processes < 1:
            raise InputError(f"{config}: num_processes is {processes!r}; it must be a whole number, at least 1")
        return cls(config, processes)


def is_launched(stage: Stage, launcher: Launcher | None) -> bool:
    return launcher is not None and stage.command in TRAIN_COMMANDS


def command_line(stage: Stage, launcher: Launcher | None, as_typed: bool = False) -> list[str]:
    """With this Python, unless it is for a user to read and type."""
    if launcher and is_launched(stage, launcher):
        accelerate = ["accelerate", "launch"] if as_typed else [sys.executable, "-m", "accelerate.commands.launch"]
        return [*accelerate, "--config_file", str(launcher.config), "-m", "timehc_trl", *stage.arguments()]
    return [*(["timehc"] if as_typed else [sys.executable, "-m", "timehc_trl"]), *stage.arguments()]
