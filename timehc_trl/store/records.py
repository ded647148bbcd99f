"""JSON records with a format version: how a thing was made, kept beside the thing."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.store.writing import whole_file


@contextmanager
def open_record(file: Path, newest_version: int | None = None) -> Iterator[dict[str, Any]]:
    """The JSON object in `file`. A field that the block finds missing or of the wrong type means a damaged file."""
    try:
        record = json.loads(file.read_bytes())
        if not isinstance(record, dict):
            raise TypeError("it is not a JSON object")
        if newest_version is not None and record["format_version"] > newest_version:
            raise InputError(f"{file} was written by a newer timehc-trl; upgrade to read it")
        yield record
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is damaged, or is not a file of this kind: {error!r}") from error


def read_json(file: Path) -> dict[str, Any]:
    with open_record(file) as record:
        return record


def write_json(file: Path, record: Mapping[str, Any]) -> None:
    with whole_file(file) as stream:
        stream.write(json.dumps(record, indent=2) + "\n")


def refuse_other_settings(stored: Mapping[str, Any], wanted: Mapping[str, Any], where: str | Path) -> None:
    """Rows made under two settings would pass for one result, so name every difference and stop."""
    stored, wanted = json.loads(json.dumps([stored, wanted]))
    differences = [
        f"  {name}: was {stored.get(name)!r}, now {wanted.get(name)!r}"
        for name in {**stored, **wanted}
        if stored.get(name) != wanted.get(name)
    ]
    if differences:
        advice = "Use the old values to resume it, or write somewhere else."
        raise InputError("\n".join([f"{where} holds a run with other settings:", *differences, advice]))
