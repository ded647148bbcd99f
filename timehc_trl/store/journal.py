"""Results that survive a kill: rows appended one by one."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from timehc_trl.errors import InputError
from timehc_trl.store.writing import locked


@dataclass(frozen=True)
class Journal:
    """A JSONL file of rows with distinct `id`s, open for appending."""

    file: BinaryIO
    ids: set[str]

    def append(self, row: Mapping[str, Any]) -> None:
        if row["id"] in self.ids:
            raise ValueError(f"{self.file.name} already has a row {row['id']!r}")
        self.file.write(encode_row(row))
        self.file.flush()
        self.ids.add(row["id"])


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """For one process at a time. A last line that a kill tore is dropped."""
    with locked(path), path.open("ab") as file:
        journal, end, ends_in_newline = Journal(file, set()), 0, True
        for row, end, ends_in_newline in _rows_with_ends(path):  # noqa: B007 (the last values are wanted)
            journal.ids.add(row["id"])
        file.truncate(end)
        if not ends_in_newline:
            file.write(b"\n")
            file.flush()
        yield journal


def encode_row(row: Mapping[str, Any]) -> bytes:
    # A service can send half a surrogate pair; backslashreplace writes it as the JSON escape that it came as.
    return (json.dumps(row, ensure_ascii=False, default=str) + "\n").encode(errors="backslashreplace")


def read_rows(path: str | Path) -> Iterator[dict[str, Any]]:
    """A journal's rows, without a torn last line. It may be read while another process writes it."""
    return (row for row, _, _ in _rows_with_ends(Path(path)))


def _rows_with_ends(path: Path) -> Iterator[tuple[dict[str, Any], int, bool]]:
    end = 0
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            end += len(line)
            whole = line.endswith(b"\n")
            try:
                row = json.loads(line)
            except ValueError as error:
                if line.isspace() or (not whole and _is_torn(line, error)):
                    continue
                raise InputError(f"{path}, line {number}, is not JSON: {error}") from error
            if not isinstance(row, dict) or not isinstance(row.get("id"), str):
                raise InputError(f"{path}, line {number}, is not a row with an id")
            yield row, end, whole


def _is_torn(last_line: bytes, error: ValueError) -> bool:
    """A kill leaves the start of one row, and a crash of the machine leaves zeros. Several rows run together are
    neither, and dropping them would lose results."""
    return not last_line.strip(b"\0") or (last_line.startswith(b"{") and "Extra data" not in str(error))
