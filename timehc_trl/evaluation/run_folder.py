"""A run's folder: what may be resumed in it, and what is written when the run ends."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import (
    FORMAT_VERSION,
    PREDICTIONS_FILE,
    SETTINGS_FILE,
    SUMMARY_FILE,
    Prediction,
    Question,
    RunSettings,
    read_predictions,
    read_settings,
)
from timehc_trl.evaluation.scores import has_final_score, summarize
from timehc_trl.store.journal import Journal, encode_row, open_journal
from timehc_trl.store.provenance import JUDGE, UNKNOWN, refuse_changes
from timehc_trl.store.records import write_json
from timehc_trl.store.writing import locked_folder, whole_file

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """A scored run."""

    settings: RunSettings
    predictions: list[Prediction] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    """The content of summary.json."""

    def __repr__(self) -> str:
        missing = "" if self.summary["complete"] else f", missing={self.summary['missing']}"
        score = "no final score" if self.cut_off_advice else f"accuracy={self.accuracy:.3f}"
        return f"Evaluation({self.settings.model_name_or_path!r}, n={len(self.predictions)}, {score}{missing})"

    @property
    def accuracy(self) -> float:
        """NaN if so many replies were cut off that there is no final score."""
        overall = self.summary["overall"]
        return overall["accuracy"] if overall["final"] else math.nan

    @property
    def cut_off_advice(self) -> str:
        """Why there is no final score and how to get one, or ""."""
        overall, settings = self.summary["overall"], self.settings
        if overall["final"]:
            return ""
        remedy = "Run it again with a larger max_new_tokens: only those questions will be asked again."
        if settings.waits:
            remedy = "Evaluate into another folder with a larger answer_tokens."
        return (
            f"There is no final score, since {overall['outcomes']['cut_off']:,} of {overall['n']:,} replies were cut"
            f" off at {settings.answer_tokens or settings.effective['max_new_tokens']} tokens before they answered."
            f" The accuracy lies between {overall['accuracy']:.1%} and {overall['accuracy_at_most']:.1%}. {remedy}"
        )

    @property
    def failures(self) -> dict[str, str]:
        """What a service said, by the id of each example that it did not answer. These are not scored."""
        return self.summary["failures"]

    @classmethod
    def of(cls, settings: RunSettings, predictions: list[Prediction], failures: Mapping[str, str]) -> "Evaluation":
        missing, scores = settings.examples - len(predictions), summarize(predictions)
        summary = {
            "format_version": FORMAT_VERSION,
            "complete": missing == 0,
            "missing": missing,
            "final": missing == 0 and scores["overall"]["final"],
            "withheld": settings.withheld,
            **scores,
            "settings": settings.to_dict(),
            "failures": dict(failures),
        }
        return cls(settings, predictions, summary)


@dataclass(frozen=True)
class RunFolder:
    """An output folder that this process alone is writing."""

    path: Path
    journal: Journal
    settings: RunSettings
    """Those that the run goes on under, with what its samplers have reported so far."""
    finished: list[Prediction]

    def write_settings(self, settings: RunSettings) -> None:
        write_json(self.path / SETTINGS_FILE, settings.to_dict())

    def append(self, prediction: Prediction) -> None:
        self.journal.append(prediction.to_dict())

    def write_summary(self, evaluation: Evaluation) -> None:
        write_json(self.path / SUMMARY_FILE, evaluation.summary)

    def remove_summary(self) -> None:
        """More rows are coming, so it would be out of date after a kill."""
        (self.path / SUMMARY_FILE).unlink(missing_ok=True)


def check_destination(output_dir: str | Path, settings: RunSettings | None = None) -> None:
    """Refuse a folder that holds someone else's files, or rows made under other settings. Nothing is written."""
    path = Path(output_dir).expanduser()
    if not str(output_dir).strip() or path.is_file():
        raise InputError(f"output_dir must name a folder, and {str(output_dir)!r} does not")
    if not (path / SETTINGS_FILE).exists():
        for file in (path / PREDICTIONS_FILE, path / SUMMARY_FILE):
            if file.is_dir() or (file.exists() and file.stat().st_size):
                raise InputError(f"{file} exists, but no {SETTINGS_FILE} says how it was made; write somewhere else")
        return
    read_settings(path)
    if settings:
        _rows_to_keep(path, settings)


@contextmanager
def open_run(output_dir: str | Path, settings: RunSettings, questions: Mapping[str, Question]) -> Iterator[RunFolder]:
    """Lock the folder, and bring the rows in it up to date with `settings`, or refuse."""
    check_destination(output_dir)
    path = Path(output_dir).expanduser()
    with locked_folder(path):
        stored, finished, changes = _rows_to_keep(path, settings)
        if stored:
            settings = replace(settings, sampler=stored.sampler)
        if changes:
            logger.warning("In %s, %s.", path, " and ".join(changes))
            finished = [Prediction.of(row.attempts, questions[row.id], settings) for row in finished]
            _rewrite(path, settings, finished)
        with open_journal(path / PREDICTIONS_FILE) as journal:
            yield RunFolder(path, journal, settings, finished)


def refuse_other_sampler(settings: RunSettings, used: dict[str, Any], where: str | Path) -> None:
    """Another model behind a service's name, another dtype, or other values refused, shows only once replies come."""
    if settings.sampler:
        # That a parameter is ignored shows in some of a model's replies only.
        before, now = (
            replace(settings, sampler=[{**entry, "ignored_parameters": []}]).provenance()
            for entry in (settings.sampler[-1], used)
        )
        refuse_changes(before, now, where, advice="Restore what answered before, or write somewhere else.")


def _rows_to_keep(path: Path, wanted: RunSettings) -> tuple[RunSettings | None, list[Prediction], list[str]]:
    """The stored settings, the rows that still count, and in words what must be done to them first."""
    has_rows = (path / SETTINGS_FILE).exists() and (path / PREDICTIONS_FILE).exists()
    if not (rows := read_predictions(path) if has_rows else []):
        return None, [], []  # A start that got no reply binds nothing.
    stored, changes = read_settings(path), []
    refuse_changes(
        _asked_for(stored),
        _asked_for(wanted),
        path,
        ignore=["max_new_tokens", JUDGE] if _may_change_limit(stored, rows, wanted.max_new_tokens) else [JUDGE],
    )
    if stored.max_new_tokens != wanted.max_new_tokens and (cut_off := sum(map(_reached_limit, rows))):
        changes.append(f"the {cut_off:,} questions whose replies were cut off are asked again")
        rows = [row for row in rows if not _reached_limit(row)]
    if stored.judge_version != wanted.judge_version:
        changes.append("the stored replies are scored again, since another version of the judge scored them")
    return stored, rows, changes


def _may_change_limit(stored: RunSettings, rows: Sequence[Prediction], limit: int) -> bool:
    """A reply that ended by itself is the same under any limit that holds it. A final score is never replaced."""
    is_final = len(rows) == stored.examples and has_final_score(rows)
    if is_final or stored.waits or stored.effective["max_new_tokens"] != stored.max_new_tokens:
        return False
    lengths = (attempt.tokens for row in rows for attempt in row.attempts)
    return limit > stored.max_new_tokens or all(tokens is not None and tokens < limit for tokens in lengths)


def _reached_limit(prediction: Prediction) -> bool:
    return any(attempt.finish_reason == "length" for attempt in prediction.attempts)


def _asked_for(settings: RunSettings) -> dict[str, Any]:
    """Nothing has answered yet, so what took effect is compared later, by `refuse_other_sampler`."""
    return replace(settings, sampler=[]).provenance() | {"prompts": settings.prompts_fingerprint or UNKNOWN}


def _rewrite(path: Path, settings: RunSettings, predictions: Sequence[Prediction]) -> None:
    """In this order, a kill leaves a run that the next start brings up to date again."""
    (path / SUMMARY_FILE).unlink(missing_ok=True)
    with whole_file(path / PREDICTIONS_FILE) as stream:
        stream.writelines(encode_row(prediction.to_dict()).decode() for prediction in predictions)
    write_json(path / SETTINGS_FILE, settings.to_dict())
