"""`timehc demo`: one seed of one arm of a study, from no weights and no data to a model that knows when to think."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from timehc_trl.commands.flags import flag, parse
from timehc_trl.commands.study_stages import run_stage
from timehc_trl.commands.train_ending import free_folder, show_ending
from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.store.recipes import find_recipe, read_settings
from timehc_trl.studies.plan import plan_study
from timehc_trl.studies.stage import Stage

if TYPE_CHECKING:
    from timehc_trl.evaluation.run_folder import Evaluation

OUTPUT_DIR = "outputs/demo"
TEST_FILE = "test.jsonl"

_STEPS = {
    "data generate": "Generating stories",
    "init": "Making a model with random weights",
    "train sft": "SFT: it learns to answer at once, to glance at who saw what, and to think step by step",
    "train grpo": "RL: it is paid for right answers, and finds out where thinking is worth its tokens",
}


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Teach a small model from scratch when to think. Nothing is downloaded."""

    seed: int = flag("for the weights and the training; the stories are fixed", 1)
    output_dir: Path | None = flag(
        f"gets the trained model and {TEST_FILE} (default: {OUTPUT_DIR}, or the next free name)", None
    )
    study: str = flag("where the stages are set", "studies/choice")
    arm: str = flag("which of the study's models to train", "trained")


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "demo"))


def run(flags: Flags) -> None:
    check_ranges(training_seed=flags.seed)
    folder = flags.output_dir or free_folder(OUTPUT_DIR)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder; choose another output_dir")
    study = read_settings(find_recipe(flags.study, studies=True)) | {"seeds": [flags.seed]}
    stages, scoring = _plan(study, flags.arm, folder)
    _set_up_torch()
    for number, stage in enumerate(stages, 1):
        print(f"\n[{number}/{len(stages)}] {_STEPS.get(stage.command, stage.command)} ({stage.output})", flush=True)
        _run(stage)

    from timehc_trl.evaluation.run import evaluate_model

    def score(model: str | Path, mode: str | None = None) -> "Evaluation":
        return evaluate_model(model, folder / TEST_FILE, mode=mode, progress=False, **scoring)

    print(
        f"\nScoring it, as this does:\n  timehc eval --model_name_or_path {folder} --dataset_name {folder / TEST_FILE}"
        f" --output_dir evals/{folder.name} --backend transformers [--mode deliberate]\n",
        flush=True,
    )
    before = score(stages[-1].flags["model_name_or_path"])
    show_ending(folder, before, score(folder), score(folder, "intuitive"), score(folder, "deliberate"))


def _plan(study: dict[str, Any], arm: str, folder: Path) -> tuple[list[Stage], dict[str, Any]]:
    """The stages that lead to the arm's model and to its test, which land in `folder` itself, and the test's flags."""
    planned = plan_study(study, folder / "steps")
    name = f"{arm}-seed{study['seeds'][0]}"
    test = next((stage for stage in planned if stage.output.name == f"{name}-test"), None)
    if test is None:
        raise InputError(f"the study has no trained model {arm} with an evaluation called test")
    stories, model = (
        next((stage for stage in planned if str(stage.output) == test.flags.get(key)), None)
        for key in ("dataset_name", "model_name_or_path")
    )
    if not (stories and stories.command == "data generate" and model and "model_name_or_path" in model.flags):
        raise InputError(f"the demo needs generated test stories, and a model_name_or_path that {arm} starts from")
    stages = [
        replace(stories, flags=stories.flags | {"output_file": folder / TEST_FILE}, output=folder / TEST_FILE),
        *{stage.output: stage for stage in _inputs(model, planned)}.values(),
        replace(model, flags=model.flags | {"output_dir": folder}, output=folder),
    ]
    # The folder is new, so there is nothing to resume.
    stages = [replace(stage, flags=_without(stage.flags, "resume_from_checkpoint")) for stage in stages]
    return stages, _without(test.flags, "dataset_name", "model_name_or_path", "output_dir")


def _inputs(stage: Stage, planned: list[Stage]) -> Iterator[Stage]:
    for earlier in filter(stage.reads, planned[: planned.index(stage)]):
        yield from _inputs(earlier, planned)
        yield earlier


def _without(flags: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if name not in names}


def _run(stage: Stage) -> None:
    """In this process, since importing the libraries again would take longer than most stages."""
    if stage.command != "data generate":
        run_stage(stage.arguments())
        return
    # The generator lists what shortcuts score, which the closing table sums up.
    complaints = io.StringIO()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(complaints):
            run_stage(stage.arguments())
    except SystemExit:
        sys.stderr.write(complaints.getvalue())
        raise


def _set_up_torch() -> None:
    import torch
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    # The number of threads changes the rounding, and so what a seed gives.
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)
