"""Files that appear whole or not at all, and that one process writes at a time."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

from filelock import FileLock, Timeout

from timehc_trl.errors import BusyError, InputError

FOLDER_LOCK = ".timehc.lock"


@contextmanager
def whole_file(file: Path) -> Iterator[TextIO]:
    """Replace `file` in one step, so that a kill leaves the old one or the new one."""
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    with _explained(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        stream = partial.open("w", encoding="utf-8", newline="\n")
        try:
            with stream:
                yield stream
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)


def refuse_replacing(outputs: Iterable[str | Path], inputs: Iterable[str | Path | None]) -> None:
    """No output may be an input or a folder that holds one, however the two are spelled."""
    present = [path for name in inputs if name and os.path.exists(path := Path(name).expanduser())]  # noqa: PTH110
    for output in filter(os.path.exists, (Path(name).expanduser() for name in outputs)):
        for path in present:
            if any(map(output.samefile, (path, *path.resolve().parents))):
                raise InputError(f"writing {output} would destroy the input {path}; write somewhere else")


def locked(file: Path) -> AbstractContextManager[None]:
    """For one process at a time. A second is refused at once, and a kill frees the lock."""
    return _holding(file.with_name(f".{file.name}.lock"), file)


def locked_folder(folder: Path) -> AbstractContextManager[None]:
    """As `locked`, for a folder, which is made if need be. The empty file `FOLDER_LOCK` may stay in it."""
    return _holding(folder / FOLDER_LOCK, folder)


@contextmanager
def _holding(lock_file: Path, target: Path) -> Iterator[None]:
    lock = FileLock(lock_file, blocking=False)
    with _explained(target):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        held = lock.acquire()
    with held:
        yield


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise BusyError(f"another process is writing {file}") from None
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror or error}") from error
