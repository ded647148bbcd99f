"""The file beside a model's weights that says how it was trained. Training writes it, and many parts read it."""

from pathlib import Path
from typing import Any

from timehc_trl.store.records import open_record

RUN_FILE = "timehc_run.json"
FORMAT_VERSION = 1


def read_record(folder: str | Path) -> dict[str, Any] | None:
    file = Path(folder) / RUN_FILE
    if not folder or not file.is_file():
        return None
    with open_record(file, FORMAT_VERSION) as record:
        return record
