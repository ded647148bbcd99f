"""`timehc data`: prepare the benchmarks, generate stories, or convert or audit your own file."""

import argparse

from timehc_trl.commands import audit, convert, generate, prepare

_COMMANDS = {
    "prepare": (prepare.main, "build the paper's mixture of eight benchmarks"),
    "generate": (generate.main, "make stories in which order decides the answer"),
    "audit": (audit.main, "what rules that do not reason score on a file, and whether order matters in it"),
    "convert": (convert.main, "print your own data as examples, one JSON object a line"),
}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="timehc data", description="Make examples to train and evaluate on.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    run, _ = _COMMANDS[parser.parse_args(argv[:1]).command]
    run(argv[1:])
