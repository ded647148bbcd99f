"""Results that survive a kill: rows appended one by one, and the settings that they were made under."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from timehc_trl.task.errors import InputError


class Journal:
    """A JSONL file of rows with distinct `id`s, open for appending by one process at a time.

    Entering it drops a last line that a kill tore, and fills `ids` with the rows that are already there.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.ids: set[str] = set()
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), blocking=False)

    def __enter__(self) -> "Journal":
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            self._file = self.path.open("ab")
        except Timeout:
            raise InputError(f"another process is writing {self.path}") from None
        except OSError as error:
            self._lock.release()
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error
        try:
            self._take_stock()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()
        self._lock.release()

    def append(self, row: Mapping[str, Any]) -> None:
        if row["id"] in self.ids:
            raise ValueError(f"{self.path} already has a row {row['id']!r}")
        self._file.write(encode_row(row))
        self._file.flush()
        self.ids.add(row["id"])

    def _take_stock(self) -> None:
        end, ends_in_newline = 0, True
        for row, end, ends_in_newline in _rows_with_ends(self.path):  # noqa: B007 (the last values are wanted)
            self.ids.add(row["id"])
        self._file.truncate(end)
        if not ends_in_newline:
            self._file.write(b"\n")
            self._file.flush()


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


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    """Replace `path` in one step, so that a kill leaves the old file or the new one."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    partial.replace(path)


def refuse_other_settings(stored: Mapping[str, Any], wanted: Mapping[str, Any], where: str | Path) -> None:
    """Rows made under two settings would pass for one result, so name every difference and stop."""
    wanted = json.loads(json.dumps(wanted))
    differences = [
        f"  {name}: was {stored.get(name)!r}, now {wanted.get(name)!r}"
        for name in {**stored, **wanted}
        if stored.get(name) != wanted.get(name)
    ]
    if differences:
        advice = "Use the old values to resume it, or write somewhere else."
        raise InputError("\n".join([f"{where} holds a run with other settings:", *differences, advice]))
