"""Examples from wherever a user keeps them."""

import os
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from timehc_trl.data.files.columns import Columns, parse_columns
from timehc_trl.data.files.examples import read_examples
from timehc_trl.data.files.records import READERS, Records, numbered, read_records
from timehc_trl.data.manifest import MANIFEST_FILE, SPLITS, read_manifest
from timehc_trl.errors import InputError
from timehc_trl.store.names import is_hub_id
from timehc_trl.task.example import Example

__all__ = ["has_split", "load_examples", "parse_columns", "source_files", "split_names"]

DataSource = str | os.PathLike[str] | Iterable[Example | Mapping[str, Any]] | Mapping[str, Any]

_HUB_PREFIX = "hf://datasets/"
_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/[\w.-]+)(?::(?P<config>[\w.-]+))?", re.ASCII)


def load_examples(
    source: DataSource, *, split: str | None = None, columns: Mapping[str, str] | None = None, labelled: bool = True
) -> list[Example]:
    """Read a file, a prepared folder, a Hub id, a `datasets.Dataset`, or a sequence of examples or dicts.

    `split` picks from a folder, a Hub data set or a `DatasetDict`, and defaults to "train".
    `columns` maps our field names to yours: `{"story": "context"}`.
    Unless `labelled`, a row may lack its answer, which is then "".
    """
    wanted = Columns(dict(columns or {}), labelled)
    name, records = _open(source, split or "train", wanted)
    examples = read_examples(records, name, wanted)
    if not examples:
        raise InputError(f"{name} holds no examples")
    return examples


def source_files(source: str, split: str | None = None) -> list[Path]:
    """What `load_examples` reads from this machine's disk. It is an error if there is nothing by that name."""
    if _hub_id(source):
        return []
    path = _existing(source)
    if _is_saved_dataset(path):
        return list(path.rglob("*"))
    return _split_files(path).get(split or "train", []) if path.is_dir() else [path]


def has_split(source: DataSource, split: str) -> bool:
    """Whether `source` has rows under that name. A file or a single table has no named splits."""
    return split in split_names(source)


def split_names(source: DataSource) -> list[str]:
    """The names that `load_examples` takes as `split`, or none for a file or a single table."""
    if not isinstance(source, str | os.PathLike):
        return list(source) if isinstance(source, Mapping) else []
    if hub_id := _hub_id(source):
        return list(_from_hub("get_dataset_split_names", hub_id))
    path = _existing(source)
    if _is_saved_dataset(path):
        return sorted(folder.name for folder in path.iterdir() if _is_saved_dataset(folder))
    return list(_split_files(path)) if path.is_dir() else []


def _open(source: DataSource, split: str, columns: Columns) -> tuple[str, Records]:
    if not isinstance(source, str | os.PathLike):
        return _in_memory(source, "the data set", split, columns)
    if hub_id := _hub_id(source):
        _check_split(str(source), split, _from_hub("get_dataset_split_names", hub_id))
        return f"{source} ({split})", numbered(_from_hub("load_dataset", hub_id, split=split), columns)
    path = _existing(source)
    if _is_saved_dataset(path):
        import datasets

        return _in_memory(datasets.load_from_disk(str(path)), str(path), split, columns)
    if path.is_dir():
        files = _split_files(path)
        _check_split(str(path), split, files)
        if len(files[split]) > 1:
            raise InputError(f"{path} has both {files[split][0].name} and {files[split][1].name}; name the file")
        path = files[split][0]
    elif split != "train":
        raise InputError(f"{path} is one file, so it has no split {split!r}")
    elif path.stem in SPLITS and path.suffix == ".jsonl":
        read_manifest(path.parent)  # A prepared folder's split is checked however it is named.
    return str(path), read_records(path, columns)


def _in_memory(rows: Any, name: str, split: str, columns: Columns) -> tuple[str, Records]:
    if isinstance(rows, Mapping):
        _check_split(name, split, rows)
        rows = rows[split]
    elif split != "train":
        raise InputError(f"{name} is one table, so it has no split {split!r}")
    if hasattr(rows, "iloc"):  # A DataFrame iterates over its column names.
        rows = rows.to_dict("records")
    if not isinstance(rows, Iterable):
        raise InputError(f"expected a file, a folder, a Hub id or a sequence of examples, not {type(rows).__name__}")
    return name, numbered(rows, columns)


def _check_split(name: str, split: str, present: Iterable[str]) -> None:
    if split not in present:
        others = ", ".join(map(str, list(present)[:10])) or f"no data files ({', '.join(READERS)})"
        raise InputError(f"{name} has no rows in a split {split!r}; it has {others}")


def _existing(source: str | os.PathLike[str]) -> Path:
    if not os.fspath(source):
        raise InputError("the data set's name is empty")
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        neighbours = [file.name for file in path.parent.glob("*")] if os.path.isdir(path.parent) else []  # noqa: PTH112
        close = get_close_matches(path.name, neighbours, n=1)
        hint = f"; did you mean {path.with_name(close[0])}?" if close else ""
        if not hint and isinstance(source, str) and _HUB_ID.fullmatch(source) and path.suffix.lower() not in READERS:
            hint = f"; if it is on the Hub, write {_HUB_PREFIX}{source}"
        raise InputError(f"there is no file or folder {path}{hint}")
    return path


def _is_saved_dataset(path: Path) -> bool:
    return (path / "dataset_dict.json").is_file() or all(
        (path / name).is_file() for name in ("state.json", "dataset_info.json")
    )


def _split_files(folder: Path) -> dict[str, list[Path]]:
    read_manifest(folder)  # Refuses a newer format, and files that have changed.
    files: dict[str, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if file.name.startswith(("~$", ".")):  # Such as the lock of an open workbook, or macOS's ._train.csv.
            continue
        if file.suffix.lower() in READERS and file.name != MANIFEST_FILE and file.is_file() and file.stat().st_size:
            files.setdefault(file.stem, []).append(file)
    return files


def _hub_id(source: str | os.PathLike[str]) -> re.Match[str] | None:
    if not isinstance(source, str) or not (match := _HUB_ID.fullmatch(source.removeprefix(_HUB_PREFIX))):
        return None
    # The manual keeps data in data/, so that name in the wrong working folder must not fetch a stranger's.
    is_file_name = Path(match["repository"]).suffix.lower() in READERS or source.startswith("data/")
    return match if source.startswith(_HUB_PREFIX) or (is_hub_id(match["repository"]) and not is_file_name) else None


def _from_hub(function: str, hub_id: re.Match[str], **options: str) -> Any:
    import datasets

    try:
        return getattr(datasets, function)(hub_id["repository"], hub_id["config"], **options)
    except Exception as error:  # `datasets` raises a dozen unrelated types for a missing, gated or broken data set.
        cause = str(error).partition("\n")[0][:300]
        hint = f" Name one as {hub_id['repository']}:CONFIG." if "Config name is missing" in cause else ""
        raise InputError(f"{hub_id[0]} is no file or folder, and the Hub did not give it: {cause}{hint}") from error
