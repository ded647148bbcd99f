"""The `timehc` command."""

import argparse
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version

from timehc_trl.commands import explained_exit

COMMANDS = {
    "check": "try a recipe on this machine: does it fit, is it correct, how fast is it",
    "demo": "teach a small model to think, from scratch, in minutes on a CPU",
    "init": "make a small model with random weights",
    "train": "train with GRPO or SFT",
    "data": "prepare the benchmarks, generate stories, or convert or audit your own file",
    "traces": "collect and filter a teacher's reasoning",
    "eval": "score a model",
    "ask": "put a story and a question to a model, or a whole file of them",
    "report": "turn evaluations or training runs into tables and plots",
    "study": "run a whole comparison from one YAML file",
    "merge": "fold a LoRA adapter into its base model",
    "push": "upload a model, traces or generated stories to the Hub",
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="timehc", description="Teach language models social reasoning.")
    parser.add_argument("--version", action="version", version=version("timehc-trl"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    with explained_exit(command):
        _import_command(command)(arguments[1:])


def _import_command(name: str) -> Callable[[list[str]], None]:
    """Only the one that runs, since importing them all would take seconds."""
    match name:
        case "ask":
            from timehc_trl.commands.ask import main
        case "check":
            from timehc_trl.commands.check import main
        case "data":
            from timehc_trl.commands.data import main
        case "demo":
            from timehc_trl.commands.demo import main
        case "eval":
            from timehc_trl.commands.eval import main
        case "init":
            from timehc_trl.commands.init import main
        case "merge":
            from timehc_trl.commands.merge import main
        case "push":
            from timehc_trl.commands.push import main
        case "report":
            from timehc_trl.commands.report import main
        case "study":
            from timehc_trl.commands.study import main
        case "traces":
            from timehc_trl.commands.traces import main
        case "train":
            from timehc_trl.commands.train import main
    return main
