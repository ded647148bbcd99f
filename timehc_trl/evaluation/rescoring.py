"""Judge a run's stored replies again, without the model or the data."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import Prediction, RunSettings, read_predictions, read_settings
from timehc_trl.evaluation.run_folder import Evaluation, open_run
from timehc_trl.task.paradigms import get_paradigm


def rescore(run_dir: str | Path, output_dir: str | Path | None = None, *, paradigm: str | None = None) -> Evaluation:
    """Score the run in `run_dir` with today's parser and matcher. That folder is never changed.

    `paradigm` reads the replies as another paradigm would: "direct_sft" takes an untagged reply as the answer.
    """
    settings = read_settings(run_dir)
    parser = get_paradigm(paradigm) if paradigm else settings.parser
    settings = replace(settings, parsed_as=None if parser.name == settings.paradigm else parser.name)
    stored = read_predictions(run_dir)
    predictions = [_judged_again(prediction, settings) for prediction in stored]
    if not predictions:
        raise InputError(f"{run_dir} holds no predictions yet")
    evaluation = Evaluation.of(settings, predictions, {})
    changes = Counter(
        f"{old.outcome} to {new.outcome}"
        for old, new in zip(stored, predictions, strict=True)
        if old.outcome != new.outcome
    )
    evaluation.summary["changed_verdicts"] = dict(changes.most_common())
    if output_dir is None:
        return evaluation
    if Path(output_dir).expanduser().resolve() == Path(run_dir).resolve():
        raise InputError("rescoring leaves a run as it is; give another output_dir")
    with open_run(output_dir, settings) as folder:
        written = len(folder.finished)
        if [each.to_dict() for each in folder.finished] != [each.to_dict() for each in predictions[:written]]:
            raise InputError(f"{output_dir} already holds other predictions; write somewhere else")
        folder.write_settings(settings)
        for prediction in predictions[written:]:
            folder.append(prediction)
        folder.write_summary(evaluation)
    return evaluation


def describe_changes(evaluation: Evaluation) -> str:
    changes = evaluation.summary["changed_verdicts"]
    kinds = ", ".join(f"{count:,} from {kind}" for kind, count in changes.items())
    return f"{sum(changes.values()):,} of {len(evaluation.predictions):,} verdicts changed{kinds and ': '}{kinds}."


def _judged_again(stored: Prediction, settings: RunSettings) -> Prediction:
    replies = [(each.reply, each.tokens, each.finish_reason) for each in stored.votes or stored.waits or [stored]]
    return Prediction.of(replies, (stored.example, stored.split), settings)
