"""`timehc eval`: score a model, or score a stored run again."""

import sys
from dataclasses import dataclass, fields
from pathlib import Path

from timehc_trl.commands.flags import NOTHING_UPCOMING, PathOrId, Upcoming, flag, parse
from timehc_trl.commands.sampler_flags import ReplyFlags
from timehc_trl.data.loading import parse_columns
from timehc_trl.errors import InputError
from timehc_trl.evaluation.controls import CONTROLS, Control
from timehc_trl.evaluation.plan import EvaluationPlan, Selection
from timehc_trl.evaluation.prompting import ReplyOptions
from timehc_trl.evaluation.rescoring import describe_changes, rescore
from timehc_trl.evaluation.run import evaluate
from timehc_trl.evaluation.run_folder import check_destination
from timehc_trl.evaluation.selection import load_items
from timehc_trl.evaluation.subject import Subject
from timehc_trl.sampling.backends import require_backend
from timehc_trl.store.terminal import one_line


@dataclass(frozen=True, kw_only=True)
class Flags(ReplyFlags):
    """Score a model. Run the same command again to resume."""

    dataset_name: PathOrId | None = flag("a prepared folder, a file or a Hub id", None)
    output_dir: Path = flag("gets predictions.jsonl, summary.json and run.json")
    split: list[str] = flag("default: test and ood, or the whole of a file", [], commas=True)
    columns: list[str] = flag("your file's names, as in story=context", [], metavar="FIELD=COLUMN")
    limit: int | None = flag("a seeded sample, even over sources; a larger N keeps a smaller one's", None, metavar="N")
    control: str | None = flag(f"show a twin in the story's place: {', '.join(CONTROLS)} or module:function", None)
    rescore: Path | None = flag("judge the replies stored in RUN again, without a model", None, metavar="RUN")


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "eval"))


def check(flags: Flags, upcoming: Upcoming = NOTHING_UPCOMING) -> None:
    """Every refusal of `run` that needs no reply and no weights."""
    _check_choice_of_flags(flags)
    options, settings = ReplyOptions(**flags.values_for(ReplyOptions)), None
    if flags.rescore:
        if flags.rescore not in upcoming:
            settings = rescore(flags.rescore, paradigm=flags.paradigm).settings
    else:
        model, control = flags.model_settings(), _control(flags)
        parse_columns(flags.columns)
        require_backend(model)
        selection = None if flags.dataset_name in upcoming else _selection(flags, control)
        if model.model_name_or_path in upcoming:
            options.check_without_model(not model.is_served, model.extra_body)
        elif selection:
            plan = EvaluationPlan.of(Subject.named(model), selection, options)
            plan.check_backend()
            settings = plan.settings
        else:
            options.check_without_data(Subject.named(model))
    if flags.output_dir not in upcoming:
        check_destination(flags.output_dir, settings)


def run(flags: Flags) -> None:
    from timehc_trl.report import print_summary

    _check_choice_of_flags(flags)
    if flags.rescore:
        evaluation = rescore(flags.rescore, flags.output_dir, paradigm=flags.paradigm)
        print(describe_changes(evaluation))
    else:
        options, selection = ReplyOptions(**flags.values_for(ReplyOptions)), _selection(flags, _control(flags))
        evaluation = evaluate(Subject.named(flags.model_settings()), selection, options, flags.output_dir)
    print_summary(evaluation.summary)
    print(f"Predictions and summary are in {one_line(str(flags.output_dir))}")
    if not evaluation.summary["complete"]:
        rows = f"{len(evaluation.predictions)} of {evaluation.settings.examples}"
        sys.exit(f"timehc eval: incomplete: the scores cover {rows} examples")


def _check_choice_of_flags(flags: Flags) -> None:
    if not flags.rescore:
        if missing := [f"--{name}" for name in ("model_name_or_path", "dataset_name") if not getattr(flags, name)]:
            raise InputError(f"the following arguments are required: {', '.join(missing)}")
        return
    plain = Flags(output_dir=flags.output_dir, rescore=flags.rescore, paradigm=flags.paradigm)
    for name in (declared.name for declared in fields(Flags)):
        if getattr(flags, name) != getattr(plain, name):
            raise InputError(f"--rescore generates nothing, so --{name} does not apply")


def _control(flags: Flags) -> Control | None:
    return None if flags.control is None else Control.find(flags.control)


def _selection(flags: Flags, control: Control | None) -> Selection:
    name = flags.dataset_name or ""
    items = load_items(name, flags.split, parse_columns(flags.columns))
    return Selection.of(name, items, flags.limit, control, flags.seed)
