"""`timehc train`: picks the trainer before anything slow is imported."""

from timehc_trl.commands.flags import Parser


def main(argv: list[str]) -> None:
    parser = Parser(prog="timehc train", description="Each trainer has its own --help.")
    trainers = parser.add_subparsers(dest="trainer", required=True, metavar="TRAINER")
    trainers.add_parser("grpo", help="system1, system2, hc or timehc; with no flags, a quickstart for a CPU")
    trainers.add_parser("sft", help="direct_sft or long_thought_sft")
    trainer = parser.parse_args(argv[:1]).trainer

    from timehc_trl.commands.train_flags import parse_flags
    from timehc_trl.commands.train_runs import run

    run(parse_flags(trainer, argv[1:], sets_environment=True))
