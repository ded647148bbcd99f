"""The file beside a model's weights that says how it was trained. Training writes it, and many parts read it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from timehc_trl.store.records import open_record

RUN_FILE = "timehc_run.json"
FORMAT_VERSION = 2
"""Version 2 adds the trained stories, the taught length, the step, and the content of the run's inputs."""

RunRecord = Mapping[str, Any]


def read_record(folder: str | Path) -> dict[str, Any] | None:
    file = Path(folder) / RUN_FILE
    if not folder or not file.is_file():
        return None
    with open_record(file, FORMAT_VERSION) as record:
        return record


def trained_stories(record: RunRecord) -> frozenset[str]:
    """The `story_fingerprint` of each story that this run, or one that it started from, is known to have seen."""
    return frozenset(story for data in _all_data(record) for story in data.get("stories", "").split())


def knows_all_stories(record: RunRecord) -> bool:
    """False if a run in the model's history recorded none, so that a story outside `trained_stories` may be seen."""
    return all("stories" in data for data in _all_data(record))


def taught_reply_tokens(record: RunRecord) -> int | None:
    """The longest reply that the model was shown in SFT or allowed in GRPO, over its whole history. None if unknown."""
    lengths = (record.get("reply_tokens"), record.get("settings", {}).get("max_completion_length"))
    return max(filter(None, lengths), default=None)


def _all_data(record: RunRecord) -> list[Mapping[str, Any]]:
    return [*record.get("earlier_data", ()), record.get("data", {})]
