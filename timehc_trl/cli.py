"""The `timehc` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from timehc_trl.errors import InputError

COMMANDS = {
    "check": "try a recipe on this machine: does it fit, is it correct, how fast is it",
    "demo": "teach a small model to think, from scratch, in minutes on a CPU",
    "init": "make a small model with random weights",
    "train": "train with GRPO or SFT",
    "data": "prepare the benchmarks, generate stories, or convert or audit your own file",
    "traces": "collect and filter a teacher's reasoning",
    "eval": "score a model",
    "report": "turn evaluations into tables and plots",
    "study": "run the commands above from one YAML file",
    "push": "upload a model, traces or generated stories to the Hub",
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command. Its module is imported only then, since most need torch."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="timehc", description="Teach language models social reasoning.")
    parser.add_argument("--version", action="version", version=version("timehc-trl"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    try:
        import_module(f"timehc_trl.commands.{command}").main(arguments[1:])
    except InputError as error:
        parser.exit(2, f"timehc {command}: error: {error}\n")
    except BrokenPipeError:
        # The reader left, as `head` does. Without this, Python complains when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        parser.exit(2, f"timehc {command}: error: {cause}\n")
    except KeyboardInterrupt:
        parser.exit(130, f"timehc {command}: interrupted\n")
