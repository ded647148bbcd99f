"""`timehc study`: run the other commands from one YAML file, and skip the stages whose records hold."""

import os
import sys
from dataclasses import dataclass
from operator import call
from pathlib import Path

import psutil

from timehc_trl.commands.flags import PathOrId, flag, parse
from timehc_trl.errors import InputError
from timehc_trl.store.recipes import find_recipe, read_settings, recipe_names
from timehc_trl.store.terminal import printable


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Run data, training, evaluations and a report. The same command resumes, and redoes only what has changed."""

    file: PathOrId = flag(
        f"a YAML file, or one of {', '.join(recipe_names(studies=True))}", positional=True, metavar="FILE"
    )
    output_dir: Path | None = flag("replaces the file's", None)
    dry_run: bool = flag("make every check and print the commands, and run none", False)
    jobs: int = flag("stages to run at once, for a CPU or a service", 1)
    only: list[str] = flag(
        "these models or data, what they need and their evaluations", [], metavar="NAME", commas=True
    )
    seeds: list[int] = flag("run these seeds, which the file need not list", [], metavar="SEED")
    set: list[str] = flag(
        "replace a setting of the file, as in models.hc.beta=0 or 'evaluations.*.limit=50'", [], metavar="KEY=VALUE"
    )


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "study"))


def run(flags: Flags) -> None:
    settings = read_settings(find_recipe(flags.file, studies=True))
    if flags.jobs > 1:
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (psutil.cpu_count(logical=False) or 1) // flags.jobs)))
    # torch's threads do not survive a fork, and they may have been started if a program that uses torch called this.
    may_fork = sys.platform == "linux" and "torch" not in sys.modules

    from timehc_trl.commands import study_stages
    from timehc_trl.studies import processes
    from timehc_trl.studies.entries import with_overrides
    from timehc_trl.studies.launcher import Launcher
    from timehc_trl.studies.plan import plan_study
    from timehc_trl.studies.runner import Study, dry_run, run_study
    from timehc_trl.studies.stage import Commands

    isolated = processes.in_forked_process if may_fork else call
    # Importing TRL may open a GPU, and a forked process cannot use one that its parent has opened.
    if forks_stages := may_fork and not isolated(study_stages.has_accelerator):
        study_stages.import_libraries()
    commands = Commands(isolated(study_stages.flag_table), study_stages.check_stage)
    settings = with_overrides(settings, flags.set, commands.flags)
    if not (output_dir := flags.output_dir or settings.get("output_dir")):
        raise InputError("the study needs an output_dir")
    folder = Path(str(output_dir)).expanduser()
    stages = plan_study(settings, folder, commands.flags, flags.only, flags.seeds)
    launcher = Launcher.read(str(config)) if (config := settings.get("accelerate_config")) else None
    study = Study(stages, folder, launcher, commands, isolated)
    if flags.dry_run:
        dry_run(study)
        return
    outcome = run_study(study, processes.Processes(study_stages.run_stage if forks_stages else None), flags.jobs)
    if outcome.signal:
        print("timehc study: stopped; run the same command to resume", file=sys.stderr)
        sys.exit(128 + outcome.signal)
    if outcome.failures:
        sys.exit(printable(f"timehc study: {'; '.join(outcome.failures)}; run again to resume"))
