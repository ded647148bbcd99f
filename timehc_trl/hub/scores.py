"""Scores for a model card, from the runs that `timehc eval` stores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import EvalResult

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import SUMMARY_FILE, RunSettings, read_predictions, read_settings
from timehc_trl.evaluation.rescoring import judged_again
from timehc_trl.evaluation.scores import Scorer
from timehc_trl.hub.credits import source_name
from timehc_trl.hub.finished_run import FinishedRun
from timehc_trl.hub.local_splits import SPLIT_WORDS
from timehc_trl.hub.public_settings import plug_in_name, public_source
from timehc_trl.report.table import Cell, Number, Table
from timehc_trl.store.provenance import UNKNOWN, compare
from timehc_trl.task.collapse import Collapse

_SEEN = "seen"
_STORIES = {False: "unseen", True: _SEEN, None: "not known"}


@dataclass(frozen=True, kw_only=True)
class Score:
    """One evaluation's result on the seen or the unseen stories of one source. A card's stamp stores these."""

    source: str
    data: str
    """The splits and the fingerprint of the questions. A file's name is not published."""
    stories: str
    conditions: str
    n: int
    accuracy: float | None
    """None if so many replies were cut off that there is no final score."""
    interval: list[float] | None
    chance: float | None
    shortcut: float
    shortcut_rule: str
    unanswered: int
    collapse: str

    @property
    def key(self) -> tuple[str, ...]:
        return self.source, self.data, self.stories, self.conditions


def read_scores(evaluations: Sequence[str | Path], run: FinishedRun) -> list[Score]:
    """Refuses an evaluation that is unfinished or of other weights, since a card would pass it off as this model's."""
    scores: list[Score] = []
    for path in dict.fromkeys(Path(evaluation).expanduser() for evaluation in evaluations):
        folder = path.parent if path.name == SUMMARY_FILE else path
        settings = read_settings(folder)
        _check_weights(settings, folder, run)
        settings, predictions = judged_again(settings, read_predictions(folder))
        if len(predictions) < settings.examples:
            raise InputError(f"the evaluation in {folder} is unfinished; run `timehc eval` again to complete it")
        scores += _scores(Scorer(predictions), settings, run)
    return scores


def scores_table(scores: Sequence[Score]) -> Table:
    headings = ["Source", "Data", "Stories", "Conditions", "Questions", "Accuracy (%)", "Chance (%)"]
    return Table.of([*headings, "Best shortcut (%)", "No answer"], map(_row, scores))


def index_entries(scores: Sequence[Score]) -> list[EvalResult]:
    """For the Hub's index, which shows a figure alone. So it gets none that needs a caution beside it."""
    return [
        EvalResult(
            task_type="text-generation",
            dataset_type=score.source,
            dataset_name=source_name(score.source),
            dataset_config=score.data,
            metric_type="accuracy",
            metric_name=f"Accuracy, % ({score.conditions}; n = {score.n})",
            metric_value=round(100 * score.accuracy, 1),
        )
        for score in scores
        if score.accuracy is not None and score.stories != _SEEN and not score.collapse
    ]


def _check_weights(settings: RunSettings, folder: Path, run: FinishedRun) -> None:
    base, _, own = (settings.model_fingerprint or UNKNOWN).rpartition("+")
    comparison = compare({"weights": own, "base": base or UNKNOWN}, {"weights": run.weights, "base": run.base_weights})
    name = settings.model_name_or_path
    if "weights" in comparison.unknown:
        raise InputError(f"{folder} does not record which weights answered as {name}; evaluate {run.path} itself")
    if comparison.changed:
        raise InputError(
            f"{folder} records other weights for {name} than those now in {run.path}; evaluate that folder"
        )


def _scores(scorer: Scorer, settings: RunSettings, run: FinishedRun) -> Iterator[Score]:
    for source, source_rows in scorer.sources.items():
        for seen, stories in _STORIES.items():
            rows = np.array([row for row in source_rows if scorer.predictions[row].seen is seen], dtype=np.intp)
            if not len(rows):
                continue
            scores = scorer.scores(rows)
            # In a folder, a split of any other name is a file of the user's.
            splits = " and ".join(sorted({scorer.predictions[row].split for row in rows}.intersection(SPLIT_WORDS)))
            yield Score(
                source=public_source(source),
                data=f"{splits} {settings.examples_fingerprint[:8]}".strip(),
                stories=stories,
                conditions=_conditions(settings, run),
                n=scores["n"],
                accuracy=scores["accuracy"] if scores["final"] else None,
                interval=scores["interval"],
                chance=scores["chance"],
                shortcut=scores["shortcut"]["accuracy"],
                shortcut_rule=scores["shortcut"]["rule"],
                unanswered=scores["outcomes"]["unparsed"] + scores["outcomes"]["cut_off"],
                collapse=str(Collapse(**scores["collapse"])) if scores["collapse"] else "",
            )


def _conditions(settings: RunSettings, run: FinishedRun) -> str:
    trained = (run.prompter.paradigm.name, run.prompter.system_prompt, run.prompter.number_lines)
    prompted = (settings.paradigm, settings.system_prompt, settings.number_lines)
    parts = [
        settings.decoding,
        f"{settings.votes} votes" if settings.votes > 1 else "",
        f"waits: {settings.waits}" if settings.waits else "",
        f"forced mode: {settings.mode}" if settings.mode else "",
        f"control: {plug_in_name(settings.control)}" if settings.control else "",
        f"limited to {settings.limit} rows" if settings.limit else "",
        f"rescored as {settings.parsed_as}" if settings.parsed_as else "",
        "not the training prompt" if prompted != trained else "",
    ]
    return ", ".join(filter(None, parts))


def _row(score: Score) -> list[Cell | int]:
    accuracy: Cell = "no final score: too many replies were cut off"
    if score.accuracy is not None:
        accuracy = Number(score.accuracy, interval=score.interval)
    conditions = f"{score.conditions}. Collapsed: {score.collapse}" if score.collapse else score.conditions
    chance = None if score.chance is None else Number(score.chance)
    shortcut = Number(score.shortcut, note=score.shortcut_rule)
    names = [source_name(score.source), score.data, score.stories, conditions]
    return [*names, score.n, accuracy, chance, shortcut, score.unanswered]
