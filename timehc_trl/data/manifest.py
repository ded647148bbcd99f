"""The record that `timehc data prepare` leaves beside its files."""

from pathlib import Path
from typing import Any

from timehc_trl.store.records import open_record

MANIFEST_FILE = "manifest.json"
FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test", "ood")


def read_manifest(folder: str | Path) -> dict[str, Any] | None:
    """None if `folder` was not made by `timehc data prepare`."""
    file = Path(folder) / MANIFEST_FILE
    if not file.is_file() or b'"format_version"' not in file.read_bytes():
        return None
    with open_record(file, FORMAT_VERSION) as manifest:
        return manifest
