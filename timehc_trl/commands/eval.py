"""`timehc eval`: score a model, or score a stored run again."""

import argparse
import sys
from typing import Any

from timehc_trl.commands.sampler_flags import add_sampler_flags, json_object
from timehc_trl.errors import InputError
from timehc_trl.evaluation.controls import CONTROLS
from timehc_trl.sampling.sampler import SamplingSettings
from timehc_trl.task.paradigms import PARADIGMS


def main(argv: list[str]) -> None:
    parser = _parser()
    given = {name: value for name, value in vars(parser.parse_args(argv)).items() if value is not None}
    needed = () if "rescore" in given else ("model_name_or_path", "dataset_name")
    if missing := [f"--{name}" for name in needed if name not in given]:
        parser.error(f"the following arguments are required: {', '.join(missing)}")
    output_dir = given.pop("output_dir")
    evaluation = _rescore(given, output_dir) if "rescore" in given else _evaluate(given, output_dir)

    from timehc_trl.report import print_summary

    print_summary(evaluation.summary)
    print(f"Predictions and summary are in {output_dir}")
    if not evaluation.summary["complete"]:
        rows = f"{len(evaluation.predictions)} of {evaluation.settings.examples}"
        sys.exit(f"timehc eval: incomplete: the scores cover {rows} examples")


def _evaluate(given: dict[str, Any], output_dir: str) -> Any:
    from timehc_trl.data.loading import parse_columns
    from timehc_trl.evaluation.run import evaluate_model

    if "columns" in given:
        given["columns"] = parse_columns(given["columns"])
    if "split" in given:
        given["split"] = ",".join(given["split"])
    return evaluate_model(given.pop("model_name_or_path"), given.pop("dataset_name"), output_dir, **given)


def _rescore(given: dict[str, Any], output_dir: str) -> Any:
    from timehc_trl.evaluation.rescoring import describe_changes, rescore

    if others := given.keys() - {"rescore", "paradigm"}:
        raise InputError(f"--rescore generates nothing, so --{min(others)} does not apply")
    evaluation = rescore(given["rescore"], output_dir, paradigm=given.get("paradigm"))
    print(describe_changes(evaluation))
    return evaluation


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="timehc eval", description="Score a model. Run the same command again to resume.", allow_abbrev=False
    )
    add = parser.add_argument
    add("--dataset_name", help="a prepared folder, a file or a Hub id")
    add("--output_dir", required=True, help="gets predictions.jsonl, summary.json and run.json")
    add("--split", nargs="+", help="default: test and ood, or the whole of a file")
    add("--columns", nargs="+", metavar="FIELD=COLUMN", help="your file's names, as in story=context")
    add("--limit", type=int, metavar="N", help="a seeded sample, even over sources; a larger N keeps a smaller one's")
    add("--paradigm", type=str.lower, choices=list(PARADIGMS), help="default: the checkpoint's own, else timehc")
    add("--system_prompt", help="replaces the paradigm's; '' sends none")
    add("--modes", nargs="+", help="what the model chooses among, as in training (default: the checkpoint's own)")
    add(
        "--mode",
        type=str.lower,
        help="start every reply in this mode: intuitive, surface, deliberate or one of --modes",
    )
    add("--control", help=f"show a twin in the story's place: {', '.join(CONTROLS)} or module:function")
    add("--chat_template_kwargs", type=json_object, metavar="JSON", help="default: the checkpoint's own")
    add("--rescore", metavar="RUN", help="judge the replies stored in RUN again, without a model")

    scaling = parser.add_argument_group("test-time scaling").add_argument
    scaling("--votes", type=int, metavar="N", help="majority of N replies, by default at temperature 1")
    scaling("--waits", type=int, metavar="M", help='extend the reasoning with "Wait", M times')
    scaling("--answer_tokens", type=int, help="kept for the answer with --waits (default: 64, at most a quarter)")
    add_sampler_flags(parser, SamplingSettings(), required=False)
    return parser
