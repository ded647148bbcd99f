"""The record that `timehc data prepare` leaves beside its files."""

from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.store.provenance import file_hash
from timehc_trl.store.records import open_record

MANIFEST_FILE = "manifest.json"
FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test", "ood")


def read_manifest(folder: str | Path) -> dict[str, Any] | None:
    """None if `folder` was not made by `timehc data prepare`. A folder whose files are not the manifest's is refused.

    Splits from two preparations may share stories, so one changed file spoils them all.
    """
    file = Path(folder) / MANIFEST_FILE
    if not file.is_file() or b'"format_version"' not in file.read_bytes():
        return None
    with open_record(file, FORMAT_VERSION) as manifest:
        for name, expected in manifest["files"].items():
            split = file.with_name(name)
            if not split.is_file() or file_hash(split) != expected:
                raise InputError(
                    f"{split} is not the file that {MANIFEST_FILE} describes: it was changed or removed, or a"
                    " preparation was cut off. Run `timehc data prepare --overwrite` again or, if you changed it on"
                    f" purpose, delete {MANIFEST_FILE}"
                )
        return manifest
