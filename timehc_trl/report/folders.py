"""The folders of a report: finding the runs under them, naming them, and where the report may be written."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from timehc_trl.errors import InputError
from timehc_trl.store.terminal import one_line

Folder = str | os.PathLike[str]
Other = TypeVar("Other")


def natural_order(text: str) -> list[Any]:
    """A key by which `step4` sorts before `step12`."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]


def find_runs(root: Path, is_run: Callable[[Path], bool]) -> list[Path]:
    """`root` if it is a run, and else every run under it. Links are followed, but not in circles."""
    if not root.is_dir():
        raise InputError(f"{root} {'is a file; give the folder of a run' if root.exists() else 'does not exist'}")
    runs, visited = [], set()
    for folder, children, _ in os.walk(root, followlinks=True):
        path = Path(folder)
        if is_run(path):
            runs.append(path)
            children.clear()
        elif path.resolve() in visited:
            children.clear()
        visited.add(path.resolve())
        children[:] = sorted(name for name in children if not name.startswith("."))
    return sorted(runs, key=lambda run: [natural_order(part) for part in run.parts])


def named_runs(
    sources: Folder | Iterable[Folder | tuple[str, Folder | Other]] | Mapping[str, Folder | Other],
    is_run: Callable[[Path], bool],
    kind: str,
) -> dict[str, Path | Other]:
    """Runs by name, in the order given. A folder that is not itself a run stands for every run under it."""
    given: Any = [sources] if isinstance(sources, str | os.PathLike) else sources
    entries: list[tuple[str | None, Any]] = []
    for entry in given.items() if isinstance(given, Mapping) else given:
        if not isinstance(entry, str | os.PathLike | tuple):
            raise InputError("give runs that are not folders a name each: Report({'before': ..., 'after': ...})")
        name, source = entry if isinstance(entry, tuple) else (None, entry)
        if not isinstance(source, str | os.PathLike):
            entries.append((name, source))
            continue
        root = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        if not (folders := find_runs(root, is_run)):
            raise InputError(f"{root} holds no {kind}, in it or under it")
        for folder in folders:
            entries.append((name if name is None or folder == root else f"{name}/{folder.relative_to(root)}", folder))
    if not entries:
        raise InputError("a report needs at least one run")
    return {name: source for name, (_, source) in zip(_names(entries), entries, strict=True)}


def report_paths(output_dir: Folder, names: Iterable[str], overwrite: bool) -> list[Path]:
    """Where each file goes, once it is known that nothing there would be lost."""
    folder = Path(output_dir).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the report needs a folder")
    paths = [folder / name for name in names]
    if not overwrite and (taken := [path.name for path in paths if path.exists()]):
        raise InputError(f"{folder} already has {', '.join(taken)}; choose another folder, or pass --overwrite")
    return paths


def _names(entries: Sequence[tuple[str | None, object]]) -> list[str]:
    """An unnamed folder is called by the shortest end of its path that no other run shares."""
    folders = {index: source for index, (_, source) in enumerate(entries) if isinstance(source, Path)}
    for folder, count in Counter(_absolute(folder) for folder in folders.values()).items():
        if count > 1:
            raise InputError(f"the run in {folder} is given twice")
    names = {index: one_line(name) for index, (name, _) in enumerate(entries) if name is not None}
    taken = set(names.values())
    # Not resolved, since a link's own name is the one that the user knows.
    parts = {index: _absolute(folder).parts for index, folder in folders.items() if index not in names}
    for index, own in parts.items():
        ends = (own[-length:] for length in range(1, len(own) + 1))
        distinct = (end for end in ends if sum(other[-len(end) :] == end for other in parts.values()) == 1)
        spelled = (one_line(Path(*end).as_posix()) for end in distinct)
        names[index] = next((name for name in spelled if name and name not in taken), one_line(str(folders[index])))
    for name, count in Counter(names.values()).items():
        if not name:
            raise InputError("a run's name is empty")
        if count > 1:
            raise InputError(f"{count} runs are called {name!r}; give each its own name, as in NAME=FOLDER")
    return [names[index] for index in range(len(entries))]


def _absolute(folder: Path) -> Path:
    return folder.resolve() if ".." in folder.parts else folder.absolute()
