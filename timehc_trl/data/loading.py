"""Examples from wherever a user keeps them."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from timehc_trl.data.files.cells import chosen, to_example
from timehc_trl.data.files.columns import REQUIRED, Layout, check_columns, find_layout, no_column, parse_columns
from timehc_trl.data.files.records import READERS, Records, numbered, read_records
from timehc_trl.data.manifest import MANIFEST_FILE, read_manifest
from timehc_trl.errors import InputError
from timehc_trl.store.names import is_hub_id
from timehc_trl.task.example import Example

__all__ = ["has_split", "load_examples", "parse_columns"]

logger = logging.getLogger(__name__)

DataSource = str | os.PathLike[str] | Iterable[Example | Mapping[str, Any]] | Mapping[str, Any]

_HUB_PREFIX = "hf://datasets/"
_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/[\w.-]+)(?::(?P<config>[\w.-]+))?", re.ASCII)


def load_examples(
    source: DataSource, *, split: str | None = None, columns: Mapping[str, str] | None = None
) -> list[Example]:
    """Read a file, a prepared folder, a Hub id, a `datasets.Dataset`, or a sequence of examples or dicts.

    `split` picks from a folder, a Hub data set or a `DatasetDict`, and defaults to "train".
    `columns` maps our field names to yours: `{"story": "context"}`.
    """
    columns = dict(columns or {})
    check_columns(columns)
    name, records = _open(source, split or "train", columns)
    examples = _examples(records, name, columns)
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
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Mapping) and split in source
    if hub_id := _hub_id(source):
        return split in _from_hub("get_dataset_split_names", hub_id)
    path = _existing(source)
    if _is_saved_dataset(path):
        return (path / split).is_dir()
    return path.is_dir() and split in _split_files(path)


def _open(source: DataSource, split: str, columns: Mapping[str, str]) -> tuple[str, Records]:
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
    return str(path), read_records(path, columns)


def _in_memory(rows: Any, name: str, split: str, columns: Mapping[str, str]) -> tuple[str, Records]:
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
        neighbours = [each.name for each in path.parent.glob("*")] if os.path.isdir(path.parent) else []  # noqa: PTH112
        close = get_close_matches(path.name, neighbours, n=1)
        hint = f"; did you mean {path.with_name(close[0])}?" if close else ""
        if not hint and isinstance(source, str) and _HUB_ID.fullmatch(source) and path.suffix.lower() not in READERS:
            hint = f"; if it is on the Hub, write {_HUB_PREFIX}{source}"
        raise InputError(f"there is no file or folder {path}{hint}")
    return path


def _is_saved_dataset(path: Path) -> bool:
    return (path / "dataset_dict.json").is_file() or all(
        (path / n).is_file() for n in ("state.json", "dataset_info.json")
    )


def _split_files(folder: Path) -> dict[str, list[Path]]:
    read_manifest(folder)  # Refuses a newer format.
    files: dict[str, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in READERS and file.name != MANIFEST_FILE and file.is_file() and file.stat().st_size:
            files.setdefault(file.stem, []).append(file)
    return files


def _hub_id(source: str | os.PathLike[str]) -> re.Match[str] | None:
    if not isinstance(source, str) or not (match := _HUB_ID.fullmatch(source.removeprefix(_HUB_PREFIX))):
        return None
    return match if source.startswith(_HUB_PREFIX) or is_hub_id(match["repository"]) else None


def _from_hub(function: str, hub_id: re.Match[str], **options: str) -> Any:
    import datasets

    try:
        return getattr(datasets, function)(hub_id["repository"], hub_id["config"], **options)
    except Exception as error:  # `datasets` raises a dozen unrelated types for a missing, gated or broken data set.
        cause = str(error).partition("\n")[0][:300]
        hint = f" Name one as {hub_id['repository']}:CONFIG." if "Config name is missing" in cause else ""
        raise InputError(f"{hub_id[0]} is no file or folder, and the Hub did not give it: {cause}{hint}") from error


def _examples(records: Records, name: str, columns: Mapping[str, str]) -> list[Example]:
    layouts: dict[tuple[str, ...], Layout] = {}
    by_id: dict[str, tuple[str, Example]] = {}
    copies: Counter[str] = Counter()
    for place, row in records:
        if _is_header(row):
            continue
        try:
            example = _parse(row, layouts, columns)
        except InputError as error:
            raise InputError(f"{name}, {place}: {error}") from None
        given = example.id
        if given in by_id and _content(by_id[given][1]) != _content(example):
            raise InputError(
                f"{name}, {place}: the id {given!r} is already that of {by_id[given][0]}, another question; "
                "make ids unique, or have them derived with --columns id="
            )
        while example.id in by_id:  # One question repeated on purpose, or with several traces.
            copies[given] += 1
            example = replace(example, id=f"{given}#{copies[given] + 1}")
        by_id[example.id] = place, example
    _check_layouts(layouts, name, columns)
    return [example for _, example in by_id.values()]


def _is_header(row: Any) -> bool:
    """pandas and `datasets` take the second header of two joined CSV files for a row."""
    cells = row.items() if isinstance(row, Mapping) else ()
    return sum(isinstance(cell, str) and cell.strip('\ufeff"') == name for name, cell in cells) >= len(REQUIRED)


def _parse(row: Any, layouts: dict[tuple[str, ...], Layout], columns: Mapping[str, str]) -> Example:
    if isinstance(row, Example):
        return (
            row
            if not row.choices or row.answer in row.choices
            else replace(row, answer=chosen(row.answer, row.choices))
        )
    if not isinstance(row, Mapping):
        raise InputError(f"expected an object with a story, a question and an answer, not {type(row).__name__}")
    if (names := tuple(row)) not in layouts:
        if not all(isinstance(name, str) for name in names):
            raise InputError("column names must be text")
        layouts[names] = find_layout(names, columns)
    try:
        return to_example(row, layouts[names])
    except UnicodeEncodeError:
        raise InputError("the text holds half of a Unicode character, such as an emoji that was cut in two") from None
    except RecursionError:
        raise InputError("lists or objects are nested too deeply") from None


def _content(example: Example) -> tuple[Any, ...]:
    return example.story, example.question, example.choices, example.answer


def _check_layouts(layouts: Mapping[tuple[str, ...], Layout], name: str, columns: Mapping[str, str]) -> None:
    """What only the whole file shows: a mapped column that no row has, or choices that nobody mapped."""
    names = dict.fromkeys(column for header in layouts for column in header)
    for field, column in columns.items() if layouts else ():
        found = {each for layout in layouts.values() for each in layout.fields.get(field, ())}
        if column and column not in found and len(found) < len(column.split(",")):
            raise InputError(f"{name}: {no_column(field, names, columns)}")
    if "choices" not in columns and not any("choices" in layout.fields for layout in layouts.values()):
        unused = [
            column
            for column in names
            if re.match(r"(?i)option|choice|distractor|选项|(?:opt|answer|ending|a)[ _-]?\d$", column)
        ]
        if unused:
            logger.warning("%s: no choices are shown; to show them, pass --columns choices=%s", name, ",".join(unused))
