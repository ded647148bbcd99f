"""Judge a run's stored replies again, without the model or the data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import Prediction, RunSettings, read_predictions, read_settings
from timehc_trl.evaluation.run_folder import Evaluation, open_run
from timehc_trl.task.judging import JUDGE_VERSION
from timehc_trl.task.paradigms import get_paradigm


def rescore(run_dir: str | Path, output_dir: str | Path | None = None, *, paradigm: str | None = None) -> Evaluation:
    """Score the run in `run_dir` with today's judge. That folder is never changed.

    `paradigm` reads the replies as that paradigm's, which decides what counts as well formed.
    """
    run_dir = Path(run_dir).expanduser()
    settings = read_settings(run_dir)
    parser = get_paradigm(paradigm) if paradigm else settings.parser
    parsed_as = None if parser.name == settings.paradigm else parser.name
    stored = read_predictions(run_dir)
    if not stored:
        raise InputError(f"{run_dir} holds no predictions yet")
    settings, predictions = judged_again(replace(settings, parsed_as=parsed_as, judge_version=None), stored)
    evaluation = Evaluation.of(settings, predictions, {})
    changes = Counter(
        f"{old.outcome} to {new.outcome}"
        for old, new in zip(stored, predictions, strict=True)
        if old.outcome != new.outcome
    )
    evaluation.summary["changed_verdicts"] = dict(changes.most_common())
    if output_dir is not None:
        if Path(output_dir).expanduser().resolve() == run_dir.resolve():
            raise InputError("rescoring leaves a run as it is; give another output_dir")
        _write(evaluation, output_dir)
    return evaluation


def judged_again(settings: RunSettings, predictions: Sequence[Prediction]) -> tuple[RunSettings, list[Prediction]]:
    """A stored run as today's judge scores it, in memory."""
    if settings.judge_version == JUDGE_VERSION:
        return settings, list(predictions)
    settings = replace(settings, judge_version=JUDGE_VERSION)
    return settings, [Prediction.of(stored.attempts, stored.question, settings) for stored in predictions]


def describe_changes(evaluation: Evaluation) -> str:
    changes = evaluation.summary["changed_verdicts"]
    total = f"{sum(changes.values()):,} of {len(evaluation.predictions):,} verdicts changed"
    kinds = ", ".join(f"{count:,} from {kind}" for kind, count in changes.items())
    return f"{total}: {kinds}." if kinds else f"{total}."


def _write(evaluation: Evaluation, output_dir: str | Path) -> None:
    predictions = evaluation.predictions
    with open_run(output_dir, evaluation.settings, {row.id: row.question for row in predictions}) as folder:
        written = len(folder.finished)
        if [row.to_dict() for row in folder.finished] != [row.to_dict() for row in predictions[:written]]:
            raise InputError(f"{output_dir} already holds other predictions; write somewhere else")
        folder.write_settings(evaluation.settings)
        for prediction in predictions[written:]:
            folder.append(prediction)
        folder.write_summary(evaluation)
