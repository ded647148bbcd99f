"""From a study's entries to the `timehc` commands that carry it out. Planning reads and writes no file."""

import os
import re
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError, refuse_unknown
from timehc_trl.studies.entries import NAME, Entries, Entry
from timehc_trl.studies.stage import TRAIN_COMMANDS, FlagTable, Stage, as_list
from timehc_trl.studies.sweeps import SWEEPS_FOLDER, Sweep, expand_arms

_REFERENCE = re.compile(rf"\$({NAME.pattern})(/.*)?", re.ASCII)
_CHOOSING_EVALUATION = "validation"
_TEST_SPLITS = {"test", "ood"}


def plan_study(
    study: Mapping[str, Any],
    folder: Path,
    flags: FlagTable | None = None,
    only: Collection[str] = (),
    seeds: Sequence[int] = (),
) -> list[Stage]:
    """Data first, then each model with its evaluations, so that results come early, and last the report.

    `flags` says which flags take one value, so that a list of them is a sweep. With `only` or `seeds`, the plan is
    the stages of those entries and seeds and all that they need, without the report.
    """
    entries = Entries.of(study)
    refuse_unknown(only, entries.data | entries.models, "--only: there is no data or model called ")
    planner = _Planner(entries, folder, flags or {})
    stages = planner.stages()
    if not only and not seeds:
        return [*stages, planner.report_stage(stages)]
    if seeds:
        # A stage that the file has stays as it is there, or it would be redone now and again with the whole study.
        in_file = {stage.output for stage in stages}
        reseeded = _Planner(entries, folder, flags or {}, only or list(entries.models), seeds)
        stages += [stage for stage in reseeded.stages() if stage.output not in in_file]
    wanted = [
        stage
        for stage in stages
        if stage.entry in (only or entries.models) and (not seeds or stage.seed in (None, *seeds))
        if not stage.output.is_relative_to(folder / SWEEPS_FOLDER)
    ]
    for stage in reversed(stages):
        if stage not in wanted and any(later.reads(stage) for later in wanted):
            wanted.append(stage)
    return [stage for stage in stages if stage in wanted]


@dataclass
class _Target:
    """What `$name` stands for."""

    for_every_seed: str | None = None
    by_seed: dict[int | None, str] = field(default_factory=dict)


class _Planner:
    def __init__(
        self,
        entries: Entries,
        folder: Path,
        flags: FlagTable,
        reseeded: Collection[str] = (),
        added_seeds: Sequence[int] = (),
    ) -> None:
        self._entries, self._folder, self._flags = entries, folder, flags
        self._reseeded, self._added_seeds = reseeded, added_seeds
        # A model that the study is given has its name from the start, so that traces can name it too.
        self._targets = {
            name: _Target(model)
            for name, entry in entries.models.items()
            if entry.command == "eval" and isinstance(model := entry.flags["model_name_or_path"], str)
            if not _REFERENCE.fullmatch(model)
        }

    def stages(self) -> list[Stage]:
        return [*self._data_stages(), *self._model_stages()]

    def _data_stages(self) -> Iterator[Stage]:
        for name, entry in self._entries.data.items():
            arms = self._arms(entry)
            if len(arms) > 1:
                raise InputError(f"{name}: data cannot be swept; give each data set an entry, and list them in a model")
            is_folder = entry.command == "data prepare"
            output = self._folder / "data" / (name if is_folder else f"{name}.jsonl")
            own: dict[str, Any] = {"output_dir" if is_folder else "output_file": str(output)}
            if entry.command != "traces":
                own["overwrite"] = True
            yield Stage(entry.command, self._filled(name, arms[""], None, own), output, entry=name)
            self._targets[name] = _Target(str(output))

    def _model_stages(self) -> Iterator[Stage]:
        for entry in self._entries.models.values():
            arms, seeds, sweep = self._arms(entry), self._seeds(entry), None
            if len(arms) > 1:
                sweep = yield from self._sweep_stages(entry, arms, entry.sweep_seeds or seeds[:1])
            subjects: dict[int | None, dict[str, dict[str, Any]]] = {}
            for seed in seeds:
                if entry.command == "eval":
                    subjects[seed] = arms
                    continue
                output = self._folder / "models" / _label(entry.name, seed)
                yield _awaiting(sweep, {arm: self._making(entry, flags, seed, output) for arm, flags in arms.items()})
                subjects[seed] = {"": {"model_name_or_path": str(output)}}
            yield from self._evaluation_stages(entry, subjects, sweep if entry.command == "eval" else None)
            self._name_model(entry, subjects)

    def report_stage(self, stages: Sequence[Stage]) -> Stage:
        runs = tuple(str(stage.output) for stage in stages if stage.output.parent == self._folder / "evals")
        if not runs:
            raise InputError("no evaluation names a model, so there would be nothing to report")
        output = self._folder / "report"
        arms = self._arms(Entry("report", "report", self._entries.report))
        if len(arms) > 1:
            raise InputError(f"report: {next(iter(arms)).partition('=')[0]} takes one value, not a list")
        own = {"output_dir": str(output), "overwrite": True}
        return Stage("report", self._filled("report", arms[""], None, own), output, runs)

    def _seeds(self, entry: Entry) -> list[Any]:
        """A model that is only scored has the seeds of the one that it names, or the one seed None."""
        if entry.command == "eval":
            names = (_REFERENCE.fullmatch(str(value)) for value in as_list(entry.flags["model_name_or_path"]))
            targets = [self._targets.get(name[1], _Target()) for name in names if name]
            return next((list(target.by_seed) for target in targets if len(target.by_seed) > 1), [None])
        seeds = entry.seeds or self._entries.seeds
        takes_more = entry.name in self._reseeded or len(seeds) > 1
        return list(dict.fromkeys([*seeds, *(self._added_seeds if takes_more else ())]))

    def _name_model(self, entry: Entry, subjects: Mapping[Any, Mapping[str, Mapping[str, Any]]]) -> None:
        if any(len(arms) > 1 for arms in subjects.values()):
            return
        paths = {seed: self._value(entry.name, arms[""]["model_name_or_path"], seed) for seed, arms in subjects.items()}
        in_file = list(paths) if entry.command == "eval" else entry.seeds or self._entries.seeds
        self._targets[entry.name] = _Target(paths[in_file[0]] if len(in_file) == 1 else None, paths)

    def _sweep_stages(
        self, entry: Entry, arms: Mapping[str, dict[str, Any]], seeds: Sequence[Any]
    ) -> Generator[Stage, None, Sweep]:
        """Yields the stages that train and score the arms, and returns their `Sweep`."""
        evaluation, folder = self._choosing_evaluation(entry), self._folder / SWEEPS_FOLDER / entry.name
        scores: dict[str, list[Path]] = {}
        for arm, flags in arms.items():
            for seed in seeds:
                output, subject = folder / _label(arm, seed), flags
                if entry.command != "eval":
                    yield self._making(entry, flags, seed, output)
                    subject = {"model_name_or_path": str(output)}
                scored = output.with_name(f"{output.name}-{evaluation.name}")
                yield self._scoring(entry, evaluation.name, evaluation.flags | subject, seed, scored)
                scores.setdefault(arm, []).append(scored)
        return Sweep(entry.name, folder / "choice.json", scores)

    def _choosing_evaluation(self, model: Entry) -> Entry:
        name, evaluations = model.choose_on or _CHOOSING_EVALUATION, self._entries.evaluations
        if name not in evaluations:
            raise InputError(
                f"{model.name}: a list of values makes a sweep, whose arms are compared on validation data. Add an"
                f" evaluation called {name}, or name another in `choose_on`"
            )
        chosen = evaluations[name]
        if len(self._arms(chosen)) > 1:
            raise InputError(f"{name} chooses among the arms of {model.name}, so it cannot be a sweep itself")
        others = [other for other in evaluations.values() if other is not chosen and self._scores(other, model)]
        questions = self._questions(chosen)
        if questions[1] & _TEST_SPLITS or (others and all(self._questions(other) == questions for other in others)):
            raise InputError(
                f"{model.name}: its arms would be chosen on test questions, which flatters the winner's score. Give the"
                f" evaluation {name} validation data, as with `split: validation`"
            )
        return chosen

    def _questions(self, evaluation: Entry) -> tuple[str, set[str]]:
        """Its data, and the splits of them that it is known to read."""
        data = str(evaluation.flags.get("dataset_name"))
        reference = _REFERENCE.fullmatch(data)
        source = self._entries.data.get(reference[1]) if reference else None
        splits = evaluation.flags.get("split")
        if splits is None and source and source.command == "data generate":
            splits = source.flags.get("split", "train")
        elif splits is None:
            is_file = Path(data).suffix or (source and source.command == "traces")
            splits = Path(data).stem if is_file else "test"
        return data, {part.strip().lower() for value in as_list(splits) for part in str(value).split(",")}

    def _evaluation_stages(
        self, model: Entry, subjects: Mapping[Any, Mapping[str, dict[str, Any]]], sweep: Sweep | None
    ) -> Iterator[Stage]:
        evaluations = [entry for entry in self._entries.evaluations.values() if self._scores(entry, model)]
        for seed, arms in subjects.items():
            for evaluation in evaluations:
                for variant, flags in self._arms(evaluation).items():
                    name = "-".join(filter(None, [_label(model.name, seed), evaluation.name, variant]))
                    output = self._folder / "evals" / name
                    yield _awaiting(
                        sweep,
                        {arm: self._scoring(model, evaluation.name, flags | arms[arm], seed, output) for arm in arms},
                    )

    def _making(self, entry: Entry, flags: Mapping[str, Any], seed: int, output: Path) -> Stage:
        own: dict[str, Any] = {"output_dir": str(output)}
        if entry.command != "merge":
            own |= {"seed": seed, "resume_from_checkpoint" if entry.command in TRAIN_COMMANDS else "overwrite": True}
        return Stage(entry.command, self._filled(entry.name, flags, seed, own), output, entry=entry.name, seed=seed)

    def _scoring(self, model: Entry, name: str, flags: Mapping[str, Any], seed: int | None, output: Path) -> Stage:
        filled = self._filled(name, flags, seed, {"output_dir": str(output)})
        return Stage("eval", filled, output, entry=model.name, seed=seed)

    @staticmethod
    def _scores(evaluation: Entry, model: Entry) -> bool:
        return evaluation.models is None or model.name in evaluation.models

    def _arms(self, entry: Entry) -> dict[str, dict[str, Any]]:
        known = self._flags.get(entry.command, {})
        return expand_arms(entry.name, entry.flags, lambda name: name not in known or known[name].takes_list)

    def _filled(self, owner: str, flags: Mapping[str, Any], seed: int | None, own: dict[str, Any]) -> dict[str, Any]:
        """An entry's flags with each `$name` filled in, and then those that the study sets itself."""
        filled = {}
        for name, value in flags.items():
            if name in own or name in ("dry_run", "rescore", "overwrite_output_dir"):
                raise InputError(f"{owner} cannot set {name}; the study does")
            if None in as_list(value):
                advice = "; to unset a recipe's, name a recipe that has it as its `base`" if "config" in flags else ""
                raise InputError(f"{owner}: {name} has no value{advice}")
            # YAML reads a bare `no` as false.
            filled[name] = "no" if value is False and name.endswith("_strategy") else self._value(owner, value, seed)
        return filled | own

    def _value(self, owner: str, value: Any, seed: int | None) -> Any:
        if isinstance(value, list):
            return [self._value(owner, item, seed) for item in value]
        if not isinstance(value, str) or not (reference := _REFERENCE.fullmatch(value)):
            return value
        name, inside = reference[1], reference[2] or ""
        refuse_unknown([name], self._targets, f"{owner}: nothing earlier is called ")
        target = self._targets[name]
        if (path := target.by_seed.get(seed, target.for_every_seed)) is None:
            raise InputError(f"{owner} needs ${name} with the seed {seed}, and {name} has {list(target.by_seed)}")
        return os.path.normpath(path + inside) if inside else path


def _label(name: str, seed: int | None) -> str:
    return name if seed is None else f"{name}-seed{seed}"


def _awaiting(sweep: Sweep | None, by_arm: Mapping[str, Stage]) -> Stage:
    """One stage, which will be that of the arm that the sweep chooses."""
    first = next(iter(by_arm.values()))
    if sweep is None:
        return first
    return replace(first, sweep=sweep, flags_by_arm={arm: stage.flags for arm, stage in by_arm.items()})
