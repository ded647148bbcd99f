"""`timehc check`: its flags, and the checks that need nothing but an installation."""

import argparse
from pathlib import Path

from timehc_trl.check.results import Results, crashed
from timehc_trl.check.software import check_compiler, check_driver, check_versions
from timehc_trl.errors import InputError
from timehc_trl.store.recipes import find_recipe, read_settings, recipe_names
from timehc_trl.store.records import open_record
from timehc_trl.task.paradigms import get_paradigm


def main(argv: list[str]) -> None:
    given, flags = _parser().parse_known_args(argv)
    recipe = read_settings(find_recipe(given.config)) if given.config else {}
    paradigm = given.paradigm or recipe.get("paradigm") or "timehc"
    trainer = "sft" if recipe.get("format_only") else get_paradigm(paradigm).trainer
    flags += [f"--{name}={value}" for name in ("config", "paradigm") if (value := getattr(given, name))]
    results = Results(given.output_file and _output_file(given.output_file.expanduser()))
    for name, check in (("versions", check_versions), ("driver", check_driver), ("compiler", check_compiler)):
        results.attempt(name, check, "Reinstall torch and the driver.")
    try:
        from timehc_trl.commands.check_run import check_run
    except Exception as error:  # A package that was built for another torch or CUDA fails in any way.
        results.add(crashed("imports", error, "Reinstall with `pip install -c constraints.txt .`"))
    else:
        check_run(trainer, flags, results)
    results.finish()


def _output_file(file: Path) -> Path:
    """Only an earlier check's file is replaced."""
    if file.exists():
        try:
            with open_record(file) as record:
                record["checks"], record["passed"]
        except (InputError, OSError):
            raise InputError(f"{file} exists, and no check wrote it; choose another output_file") from None
    return file


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="timehc check",
        description="Will this machine run this recipe, correctly, and how fast? Launch it as you would the training.",
        epilog="Every flag of `timehc train` works here too. With no recipe or model, a tiny one is made on the spot.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", metavar="RECIPE", help=f"a YAML file, or one of {', '.join(recipe_names())}")
    parser.add_argument("--paradigm", help="decides between GRPO and SFT (default: the recipe's, else timehc)")
    parser.add_argument("--output_file", type=Path, help="JSON for a bug report, without keys or paths")
    return parser
