"""JSON records with a format version: how a thing was made, kept beside the thing."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from timehc_trl.errors import InputError
from timehc_trl.store.writing import whole_file

RecordT = TypeVar("RecordT")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def load_record(file: Path, schema: type[RecordT], newest_version: int | None = None) -> RecordT:
    """The JSON object in `file`, as a dataclass or pydantic model. A field that `schema` lacks is left out."""
    with open_record(file, newest_version) as record:
        return validated(schema, record, file)


def validated(schema: type[RecordT], stored: Any, where: str | Path) -> RecordT:
    """A stored value, such as a journal's row, as `schema`. An error names `where` and the first field at fault."""
    try:
        return _adapter(schema).validate_python(stored)
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{where} is damaged, or is not a file of this kind: {fault}") from error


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
