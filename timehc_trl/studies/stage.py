"""A stage of a study, and what a study needs to know of the commands that stages run."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from timehc_trl.studies.sweeps import Sweep
from timehc_trl.traces.files import TraceFiles

DATA_COMMANDS = ("data prepare", "data generate", "traces")
TRAIN_COMMANDS = ("train grpo", "train sft")
MODEL_COMMANDS = ("init", *TRAIN_COMMANDS, "merge")


class Flag(NamedTuple):
    """One flag of a command."""

    default: Any = None
    kind: type = str
    """The type of one value: str, int, float, bool, dict or Path."""
    takes_list: bool = False


FlagTable = Mapping[str, Mapping[str, Flag]]
"""By command, then by the flag's name."""


@dataclass(frozen=True)
class Stage:
    """One command, and what it writes."""

    command: str
    flags: dict[str, Any]
    output: Path
    operands: tuple[str, ...] = ()
    entry: str = ""
    """The name of the data or model that it makes or scores."""
    seed: int | None = None
    """That model's seed."""
    sweep: Sweep | None = None
    """Set if some of its flags wait for this sweep's choice. Until then, `flags` holds the first arm's."""
    flags_by_arm: Mapping[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        """All that it writes."""
        if self.command != "traces":
            return [self.output]
        traces = TraceFiles(self.output)
        return [traces.kept, traces.replies, traces.record, traces.card]

    @property
    def open_flags(self) -> list[str]:
        """Those that a sweep has yet to settle."""
        arms = self.flags_by_arm.values()
        return [name for name, value in self.flags.items() if any(arm[name] != value for arm in arms)]

    def with_arm(self, arm: str) -> "Stage":
        return replace(self, flags=self.flags_by_arm[arm], sweep=None, flags_by_arm={})

    def reads(self, other: "Stage") -> bool:
        """Whether it needs the other stage's output, or something inside it."""
        all_flags = self.flags_by_arm.values() or [self.flags]
        named = [value for flags in all_flags for values in flags.values() for value in as_list(values)]
        paths = [*self.operands, *named, *(self.sweep.evaluations if self.sweep else ())]
        return other.output != self.output and any(is_inside(path, [other.output]) for path in paths)

    def arguments(self) -> list[str]:
        """What follows `timehc`. Each value is joined to its flag, since it may start with a dash."""
        words = [*self.command.split(), *self.operands]
        for name, values in self.flags.items():
            for value in as_list(values):
                if not isinstance(value, bool) or self.command in TRAIN_COMMANDS:
                    words.append(f"--{name}={json.dumps(value) if isinstance(value, dict | bool) else value}")
                elif value:
                    words.append(f"--{name}")
        return words


@dataclass(frozen=True)
class Commands:
    """The commands of `timehc`, as a study sees them."""

    flags: FlagTable
    check: Callable[[Stage, Collection[Path], int], None]
    """Makes the checks of a stage's start, given the paths that are yet to be written and the processes that train."""


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def is_inside(value: Any, outputs: Iterable[Path]) -> bool:
    """Whether a flag's value is one of these paths, or lies in one."""
    path = os.path.normpath(str(value))
    return any(f"{path}/".startswith(f"{os.path.normpath(output)}/") for output in outputs)
