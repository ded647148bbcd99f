"""Which runs belong together. They are paired or pooled only where they differ in the one thing that is compared."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import SERVICES_OWN
from timehc_trl.report.runs import Run
from timehc_trl.store.provenance import UNKNOWN, compare
from timehc_trl.store.terminal import one_line

_SEED = re.compile(r"(?:^|[-_/ ])seed[-_ ]?(\d{1,20})(?=$|[-_/ ])", re.IGNORECASE)

# Names in a run's provenance. Questions are matched one by one, so how they were selected does not matter.
_SELECTION = ("limit", "examples", "examples_fingerprint", "seed")
_MODEL = ("model_fingerprint", "model_name_or_path", "model_revision", "served_as", "served_from", "base_url")
_CONTROL = ("control", "control_code")
_SAMPLING = ("temperature", "top_p", "top_k")
_VOTING = ("votes", *_SAMPLING)
_WAITING = ("waits", "answer_tokens", "max_new_tokens")
_ASPECTS = {
    "model": _MODEL,
    "engine": ("backend", "dtype", "refused_parameters"),
    "prompt": ("paradigm", "system_prompt", "chat_template_kwargs", "number_lines", "modes", "parsed_as"),
    "forced mode": ("mode",),
    "decoding": (*_VOTING, *_WAITING, "extra_body"),
}
# Each model is run on an engine that can serve it, with the prompt and the reply length that it was taught.
_COMES_WITH_A_MODEL = (*_ASPECTS["engine"], *_ASPECTS["prompt"], "max_new_tokens", "extra_body")


def changes(first: Run, second: Run, ignore: Collection[str] = ()) -> dict[str, tuple[Any, Any]]:
    """What is known to differ between the ways that two runs were made."""
    records = [first.provenance, second.provenance]
    if first.settings and second.settings and UNKNOWN in (record["model_fingerprint"] for record in records):
        # Without both fingerprints, only the names can tell two models apart.
        names = (first.settings.model_name_or_path, second.settings.model_name_or_path)
        records = [record | {"model_name_or_path": name} for record, name in zip(records, names, strict=True)]
    return compare(records[0], records[1], ignore=[*_SELECTION, *ignore]).changed


def why_not_paired(first: Run, second: Run) -> str:
    """Why a difference between two runs would mix two causes, or "" if it would not."""
    changed = changes(first, second)
    if changed.keys() & set(_MODEL):
        changed = {
            name: values
            for name, values in changed.items()
            if name not in _COMES_WITH_A_MODEL and SERVICES_OWN not in values
        }
    aspects = {aspect for aspect, names in _ASPECTS.items() if changed.keys() & set(names)}
    if len(aspects) < 2:
        return ""
    details = _described({name: values for name, values in changed.items() if name not in _MODEL})
    return f"they differ in {' and '.join(sorted(aspects, reverse=True))} ({details})"


def plain_runs_for(run: Run, runs: Sequence[Run]) -> list[Run]:
    """The runs that are `run` without its control or, if it has none, without its votes or waits.

    They answered all of its questions. More than one is a tie.
    """
    if not run.settings:
        return []
    compared = _CONTROL if run.control else _WAITING if run.settings.waits else _VOTING
    distances = {
        other: _distance(run, other)
        for other in runs
        if other.settings
        and not other.control
        and (run.control or not other.scaling)
        and not changes(run, other, compared)
        and np.isin(run.scorer.items, other.scorer.items).all()
    }
    return [other for other, distance in distances.items() if distance == min(distances.values())]


def _distance(first: Run, second: Run) -> int:
    """Breaks a tie between runs that match equally, as two folders with the same weights do."""
    records = [
        run.provenance | {"model_name_or_path": run.settings and run.settings.model_name_or_path}
        for run in (first, second)
    ]
    return len(compare(records[0], records[1], ignore=("examples", "examples_fingerprint")).changed)


def in_each_mode(run: Run, runs: Sequence[Run]) -> dict[str | None, Run]:
    """`run` and those that differ from it only in the mode that replies were started in. None is the model's choice."""
    return {
        other.mode: other
        for other in (*reversed(runs), run)
        if other.settings
        and run.settings
        and not changes(run, other, ["mode"])
        and np.array_equal(other.scorer.items, run.scorer.items)
    }


@dataclass(frozen=True, eq=False)
class Arm:
    """Runs whose names differ only in a part like `seed2`."""

    name: str
    runs: list[Run]
    """In the order of their seeds."""
    seeds: list[int]
    problem: str
    """Why they cannot be pooled, or "" if they can."""


def find_arms(runs: Sequence[Run]) -> list[Arm]:
    """Each with two or more runs."""
    named: dict[str, list[tuple[int, Run]]] = defaultdict(list)
    for run in runs:
        if found := _SEED.search(run.name):
            named[_SEED.sub("", run.name, count=1).strip("-_/ ") or "All runs"].append((int(found[1]), run))
    arms = []
    for name, members in named.items():
        members.sort(key=lambda member: member[0])
        problem = next(filter(None, (_why_not_pooled(*pair) for pair in combinations(members, 2))), "")
        if len(members) > 1:
            arms.append(Arm(name, [run for _, run in members], [seed for seed, _ in members], problem))
    return arms


def _why_not_pooled(one: tuple[int, Run], other: tuple[int, Run]) -> str:
    (first_seed, first), (second_seed, second) = one, other
    both = f"{first.name!r} and {second.name!r}"
    if first_seed == second_seed:
        return f"{both} have the same seed"
    if changed := changes(first, second, _MODEL):
        return f"{both} differ in {_described(changed)}"
    if not np.array_equal(first.scorer.items, second.scorer.items):
        return f"{both} answered different questions"
    if first.settings and second.settings and not changes(first, second):
        is_resampled = first.provenance["temperature"] and first.provenance["seed"] != second.provenance["seed"]
        return "" if is_resampled else f"{both} are the same model"
    return ""


def _described(changed: dict[str, tuple[Any, Any]]) -> str:
    return "; ".join(f"{name}: {first!r:.40} against {second!r:.40}" for name, (first, second) in changed.items())


def choose_comparisons(
    runs: Sequence[Run], baselines: Sequence[str], focus: str | None
) -> tuple[list[Run], Run | None]:
    """The runs to subtract, and the run that the paper's Δ rows subtract them from."""
    uncontrolled = [run for run in runs if not run.control]
    chosen = [_named(name, uncontrolled, "baseline") for name in dict.fromkeys(baselines)]
    focused = _named(focus, uncontrolled, "focus") if focus is not None else None
    if focused in chosen:
        raise InputError(f"run {focus!r} cannot be both the focus and a baseline")
    # Unscaled runs in which the model chose its mode come first, as the paper's Δ rows are between those.
    others = sorted((run for run in uncontrolled if run is not focused), key=lambda run: run.is_steered)
    if not chosen and others:
        chosen = [next((run for run in others if "backbone" in run.name.casefold()), others[0])]
    rest = [run for run in others if run not in chosen]
    if not focused and rest:
        focused = max(reversed(rest), key=lambda run: (not run.is_steered, "timehc" in run.name.casefold()))
    if not baselines:
        system2 = [run for run in rest if run.settings and run.settings.paradigm == "system2" and not run.scaling]
        chosen += [run for run in system2 if run is not focused][:1]
    return chosen, focused


def compared_pairs(runs: Sequence[Run], baselines: Sequence[Run], focus: Run | None) -> list[tuple[Run, Run]]:
    """Every run with the first baseline, and the focus with the others."""
    pairs = [(run, first) for first in baselines[:1] for run in runs if run is not first and not run.control]
    return pairs + [(focus, other) for other in baselines[1:] if focus]


def _named(name: str, runs: Sequence[Run], role: str) -> Run:
    for run in runs:
        if run.name == one_line(name):
            return run
    known = ", ".join(repr(run.name) for run in runs) or "none"
    raise InputError(f"the {role} is {name!r}; it must name a run that is not a control: {known}")
