"""A run's folder: what may be resumed in it, and what is written when the run ends."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.evaluation.predictions import (
    FORMAT_VERSION,
    PREDICTIONS_FILE,
    SETTINGS_FILE,
    SUMMARY_FILE,
    Prediction,
    RunSettings,
    read_predictions,
    read_settings,
)
from timehc_trl.evaluation.scores import summarize
from timehc_trl.store.journal import Journal, open_journal
from timehc_trl.store.records import refuse_other_settings, write_json


@dataclass(frozen=True)
class Evaluation:
    """A scored run."""

    settings: RunSettings
    predictions: list[Prediction] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    """The content of summary.json."""

    def __repr__(self) -> str:
        missing = "" if self.summary["complete"] else f", missing={self.summary['missing']}"
        name, rows = self.settings.model_name_or_path, len(self.predictions)
        return f"Evaluation({name!r}, n={rows}, accuracy={self.accuracy:.3f}{missing})"

    @property
    def accuracy(self) -> float:
        return self.summary["overall"]["accuracy"]

    @property
    def failures(self) -> dict[str, str]:
        """What a service said, by the id of each example that it did not answer. These are not scored."""
        return self.summary["failures"]

    @classmethod
    def of(cls, settings: RunSettings, predictions: list[Prediction], failures: Mapping[str, str]) -> "Evaluation":
        missing = settings.examples - len(predictions)
        summary: dict[str, Any] = {"format_version": FORMAT_VERSION, "complete": missing == 0, "missing": missing}
        summary |= summarize(predictions) | {"settings": settings.to_dict(), "failures": dict(failures)}
        return cls(settings, predictions, summary)


class RunFolder:
    """An output folder that this process alone is writing."""

    def __init__(self, path: Path, journal: Journal) -> None:
        self._path = path
        self._journal = journal
        self.finished = read_predictions(path) if journal.ids else []
        self.stored = read_settings(path) if journal.ids else None

    def write_settings(self, settings: RunSettings) -> None:
        write_json(self._path / SETTINGS_FILE, settings.to_dict())

    def append(self, prediction: Prediction) -> None:
        self._journal.append(prediction.to_dict())

    def write_summary(self, evaluation: Evaluation) -> None:
        write_json(self._path / SUMMARY_FILE, evaluation.summary)

    def remove_summary(self) -> None:
        """More rows are coming, so it would be out of date after a kill."""
        (self._path / SUMMARY_FILE).unlink(missing_ok=True)


@contextmanager
def open_run(output_dir: str | Path, settings: RunSettings) -> Iterator[RunFolder]:
    """Lock the folder, unless it holds someone else's files or rows made under other settings."""
    path = Path(output_dir).expanduser()
    if not str(output_dir).strip() or path.is_file():
        raise InputError(f"output_dir must name a folder, and {str(output_dir)!r} does not")
    if (path / SETTINGS_FILE).exists():
        read_settings(path)
    else:
        for file in (path / PREDICTIONS_FILE, path / SUMMARY_FILE):
            if file.is_dir() or (file.exists() and file.stat().st_size):
                raise InputError(f"{file} exists, but no {SETTINGS_FILE} says how it was made; write somewhere else")
    with open_journal(path / PREDICTIONS_FILE) as journal:
        folder = RunFolder(path, journal)
        if folder.stored:
            refuse_other_settings(_deciding(folder.stored), _deciding(settings), path)
        yield folder


def _deciding(settings: RunSettings) -> dict[str, Any]:
    """A path may be spelled another way, or have moved, as long as what lies there is the same."""
    record = settings.to_dict()
    names = ["model_name_or_path", "model_revision"] if settings.model_fingerprint else []
    for name in ("format_version", "dataset_name", "sampler", *names):
        del record[name]
    return record
