"""`timehc check`: its flags, and the checks that need nothing but an installation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from timehc_trl.check.results import Results
from timehc_trl.check.software import check_compiler, check_driver, check_versions, failed_import
from timehc_trl.commands.flags import flag, parse_known
from timehc_trl.errors import InputError
from timehc_trl.store.recipes import read_recipe, recipe_names
from timehc_trl.store.records import load_record
from timehc_trl.task.paradigms import get_paradigm


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Will this machine run this recipe, correctly, and how fast? Launch it as you would the training.

    Every flag of `timehc train` works here too. With no model, a tiny one is made on the spot.
    """

    config: str | None = flag(f"a YAML file, or one of {', '.join(recipe_names())}", None, metavar="RECIPE")
    paradigm: str | None = flag("as for `timehc train` (default: the recipe's, else timehc)", None)
    output_file: Path | None = flag("JSON for a bug report, without keys or paths", None)


@dataclass(frozen=True)
class _EarlierReport:
    checks: list[dict[str, object]]
    passed: bool


def main(argv: list[str]) -> None:
    run(*parse_known(Flags, argv, "check"))


def run(flags: Flags, training_flags: Sequence[str] = ()) -> None:
    recipe = read_recipe(flags.config) if flags.config else {}
    paradigm = get_paradigm(flags.paradigm or recipe.get("paradigm") or "timehc")
    argv = [*training_flags, *(f"--{name}={value}" for name in ("config", "paradigm") if (value := vars(flags)[name]))]
    if flags.output_file:
        _refuse_replacing(flags.output_file)
    results = Results(flags.output_file)
    for name, check in (("versions", check_versions), ("driver", check_driver), ("compiler", check_compiler)):
        results.attempt(name, check, "Reinstall torch and the driver.")
    try:
        from timehc_trl.commands.check_run import check_run
    except Exception as error:  # A package that was built for another torch or CUDA fails in any way.
        results.add(failed_import(error))
    else:
        check_run(paradigm, recipe, argv, results)
    results.finish()


def _refuse_replacing(file: Path) -> None:
    """Only an earlier check's file is replaced."""
    if file.exists():
        try:
            load_record(file, _EarlierReport)
        except (InputError, OSError):
            raise InputError(f"{file} exists, and no check wrote it; choose another output_file") from None
