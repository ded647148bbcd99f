"""Scores for a model card, from the summaries that `timehc eval` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub.repocard_data import EvalResult, eval_results_to_model_index

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import FORMAT_VERSION, SUMMARY_FILE
from timehc_trl.hub.credits import source_name
from timehc_trl.hub.finished_run import FinishedRun
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.store.markdown import table, text
from timehc_trl.store.names import public_name
from timehc_trl.store.records import open_record

Result = tuple[list[str], EvalResult]
"""One evaluation's score on one source: its row of the card's table, and its entry in the Hub's index."""


def read_results(evaluations: Sequence[str | Path], run: FinishedRun, repo_id: str | None = None) -> list[Result]:
    """Refuses an evaluation that is unfinished or of another model, since a card would pass it off as this one's."""
    results = []
    for folder in dict.fromkeys(Path(each) for each in evaluations):
        file = folder if folder.name == SUMMARY_FILE else folder / SUMMARY_FILE
        if not file.is_file():
            raise InputError(f"{folder} is not the output of a finished `timehc eval`: it has no {SUMMARY_FILE}")
        with open_record(file, FORMAT_VERSION) as summary:
            _check(summary, file, run, repo_id)
            results += [_result(source, summary, run) for source in summary["by_source"]]
    return results


def model_index(name: str, results: Sequence[Result]) -> list[dict[str, Any]]:
    return eval_results_to_model_index(name, [entry for _, entry in results]) if results else []


def results_section(results: Sequence[Result]) -> list[str]:
    if not results:
        return ["## Evaluation", "No evaluation is attached to this card."]
    header = ["Source", "Data", "Conditions", "n", "Accuracy", "95% interval", "Chance", "Best shortcut", "No answer"]
    note = (
        "A shortcut is a fixed rule that ignores the story's logic, so only accuracy above it is evidence of reasoning."
        " Replies with no answer count as wrong. The paper's own figures are from other, unreleased splits."
    )
    return ["## Evaluation", table(header, [row for row, _ in results]), note]


def _check(summary: dict[str, Any], file: Path, run: FinishedRun, repo_id: str | None) -> None:
    if not summary["complete"]:
        raise InputError(f"the evaluation in {file.parent} is unfinished; run `timehc eval` again to complete it")
    name, fingerprint = summary["settings"]["model_name_or_path"], summary["settings"].get("model_fingerprint")
    if fingerprint:
        # The last part is of the folder's own files. An adapter's base comes first, and may not be at hand.
        own = Checkpoint(str(run.path), None, run.path / "config.json").fingerprint()
        same = fingerprint.rpartition("+")[2] == own
    else:  # A served model is known by its name alone.
        same = Path(name).name == run.path.resolve().name
    if not same and name != repo_id:
        raise InputError(f"{file.parent} evaluated {name}, which did not have the weights now in {run.path}")


def _result(source: str, summary: dict[str, Any], run: FinishedRun) -> Result:
    settings, scores = summary["settings"], summary["by_source"][source]
    dataset = public_name(settings.get("dataset_name") or "") or "unnamed"
    splits = " or ".join(summary.get("by_split", ()))
    dataset, conditions = f"{dataset} ({splits})" if splits else dataset, _conditions(settings, run)
    row = [
        *(text(source_name(source)), text(dataset), text(conditions), f"{scores['n']:,}", f"{scores['accuracy']:.1%}"),
        "{:.1%} to {:.1%}".format(*scores["interval"]),
        "unknown" if scores["chance"] is None else f"{scores['chance']:.1%}",
        f"{scores['shortcut']['accuracy']:.1%} ({text(scores['shortcut']['rule'])})",
        f"{scores['outcomes']['unparsed'] + scores['outcomes']['cut_off']:,}",
    ]
    return row, EvalResult(
        task_type="text-generation",
        dataset_type=source,
        dataset_name=source_name(source),
        dataset_config=dataset,
        metric_type="accuracy",
        metric_name=f"Accuracy, % ({conditions}; n = {scores['n']})",
        metric_value=round(100 * scores["accuracy"], 1),
    )


def _conditions(settings: dict[str, Any], run: FinishedRun) -> str:
    trained = (run.prompter.paradigm.name, run.prompter.system_prompt)
    parts = [
        f"temperature {settings['temperature']}" if settings["temperature"] else "greedy",
        f"{settings['votes']} votes" if settings["votes"] > 1 else "",
        f"waits: {settings['waits']}" if settings["waits"] else "",
        f"started {settings['mode']}" if settings.get("mode") else "",
        f"control: {settings['control']}" if settings["control"] else "",
        f"limited to {settings['limit']} rows" if settings["limit"] else "",
        f"rescored as {settings['parsed_as']}" if settings.get("parsed_as") else "",
        "not the training prompt" if (settings["paradigm"], settings["system_prompt"]) != trained else "",
    ]
    return ", ".join(filter(None, parts))
