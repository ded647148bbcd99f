"""The record that `timehc data prepare` leaves beside its files."""

import json
from pathlib import Path
from typing import Any

from timehc_trl.task.errors import InputError

MANIFEST_FILE = "manifest.json"
FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test", "ood")


def read_manifest(folder: str | Path) -> dict[str, Any] | None:
    """None if `folder` was not made by `timehc data prepare`."""
    file = Path(folder) / MANIFEST_FILE
    if not file.is_file():
        return None
    try:
        manifest = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file} is not valid JSON; prepare the folder again") from error
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        return None
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} was prepared by a newer timehc-trl; upgrade to read it")
    return manifest
