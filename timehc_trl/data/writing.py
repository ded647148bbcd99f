"""Examples to disk, one JSON object a line."""

import json
from collections.abc import Iterable
from pathlib import Path

from timehc_trl.errors import InputError
from timehc_trl.store.writing import whole_file
from timehc_trl.task.example import Example


def json_line(example: Example) -> str:
    # `default` is for a user's own columns, which Parquet may fill with dates or decimals.
    return json.dumps(example.to_dict(), ensure_ascii=False, default=str) + "\n"


def write_examples(examples: Iterable[Example], file: str | Path, overwrite: bool = False) -> int:
    """Stream `examples` into `file`, which appears whole or not at all. Returns how many there were."""
    file = Path(file).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file, such as {file / 'examples.jsonl'}")
    if file.exists() and not file.is_file():
        raise InputError(f"{file} is not a regular file")
    if file.exists() and not overwrite:
        raise InputError(f"{file} already exists; choose another name or pass --overwrite")
    with whole_file(file) as stream:
        return sum(bool(stream.write(json_line(example))) for example in examples)
