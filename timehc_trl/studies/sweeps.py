"""A sweep: one arm for each combination of listed values, and the choice among the arms on validation."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import FORMAT_VERSION as SUMMARY_VERSION
from timehc_trl.evaluation.predictions import SUMMARY_FILE
from timehc_trl.store.provenance import value_fingerprint
from timehc_trl.store.records import load_record, write_json

SWEEPS_FOLDER = "sweeps"
FORMAT_VERSION = 1
MOST_ARMS = 256
_LONGEST_NAME = 100


def expand_arms(entry: str, flags: Mapping[str, Any], takes_list: Callable[[str], bool]) -> dict[str, dict[str, Any]]:
    """The flags of each arm, by a name such as `beta=0.1,learning_rate=1e-05`. With nothing swept, that name is ""."""
    swept, size = {}, 1
    for name, values in flags.items():
        if values == []:
            raise InputError(f"{entry}: {name} is an empty list")
        if isinstance(values, list) and (not takes_list(name) or any(isinstance(value, list) for value in values)):
            swept[name], size = values, size * len(values)
    if size > MOST_ARMS:
        raise InputError(f"{entry}: its lists make {size:,} arms, and a sweep may have {MOST_ARMS}")
    arms = {}
    for values in product(*swept.values()):
        settled = dict(zip(swept, values, strict=True))
        name = _arm_name(settled) if size > 1 else ""
        if name in arms:
            raise InputError(f"{entry}: the sweep has {name} twice")
        arms[name] = {**flags, **settled}
    return arms


def _arm_name(values: Mapping[str, Any]) -> str:
    spelled = ",".join(f"{name}={values[name]}" for name in sorted(values))
    name = re.sub(r"[^\w.,=+-]+", "_", spelled.replace("$", ""), flags=re.ASCII)
    # A folder's name is short and plain, and must still tell two arms apart.
    return (
        name
        if name == spelled and len(name) <= _LONGEST_NAME
        else f"{name[:_LONGEST_NAME]}-{value_fingerprint(values)[:6]}"
    )


@dataclass(frozen=True)
class _Overall:
    accuracy: float


@dataclass(frozen=True)
class _Summary:
    overall: _Overall
    final: bool = True


@dataclass(frozen=True)
class Choice:
    chosen: str
    accuracies: dict[str, list[float]]
    """On validation: by arm, then by seed."""
    cut_off: list[str]
    """The arms that had so many replies cut off, and counted as wrong, that their score is a lower bound."""

    def describe(self) -> list[str]:
        lines = []
        for arm, accuracies in self.accuracies.items():
            notes = ["chosen"] if arm == self.chosen else []
            if arm in self.cut_off:
                notes.append("many replies were cut off, and count as wrong")
            lines.append(f"{fmean(accuracies):6.1%}  {arm}  {'; '.join(notes)}".rstrip())
        return lines


@dataclass(frozen=True)
class Sweep:
    model: str
    file: Path
    """Where the choice is written."""
    evaluations_by_arm: dict[str, list[Path]]

    @property
    def evaluations(self) -> list[Path]:
        return [folder for folders in self.evaluations_by_arm.values() for folder in folders]

    def choose(self) -> Choice:
        """The arm with the best mean accuracy, and of equals the first."""
        summaries = {
            arm: [load_record(folder / SUMMARY_FILE, _Summary, SUMMARY_VERSION) for folder in folders]
            for arm, folders in self.evaluations_by_arm.items()
        }
        accuracies = {arm: [summary.overall.accuracy for summary in seeds] for arm, seeds in summaries.items()}
        cut_off = [arm for arm, seeds in summaries.items() if not all(summary.final for summary in seeds)]
        return Choice(max(accuracies, key=lambda arm: fmean(accuracies[arm])), accuracies, cut_off)

    def write(self, choice: Choice) -> None:
        write_json(self.file, {"format_version": FORMAT_VERSION, **vars(choice)})
