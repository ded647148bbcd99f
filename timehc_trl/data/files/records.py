"""The rows of a user's file, each with the place that an error message should name."""

import csv
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from timehc_trl.data.files.columns import Columns
from timehc_trl.errors import InputError

Records = Iterator[tuple[str, Any]]

MAX_RECORD_CHARACTERS = 1_000_000
TOO_LONG = f"the record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters"
_MAX_LINE = 8 * MAX_RECORD_CHARACTERS  # JSON may spend six characters on one.
_ROWS_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_LONGEST_NAME = 60
_SPREADSHEET_ERRORS = frozenset(["#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"])


@dataclass(frozen=True)
class ConvertedCell:
    """A cell that a spreadsheet turned into a date, a percentage or an error, so that the typed text is lost."""

    shown: str


def read_records(file: Path, columns: Columns) -> Records:
    reader = READERS.get(file.suffix.lower())
    if reader is None:
        raise InputError(f"{file} is not of a type that can be read; save it as one of {', '.join(READERS)}")
    try:
        yield from reader(file, columns)
    except UnicodeDecodeError as error:
        raise InputError(f'{file} is not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")') from error
    except RecursionError as error:
        raise InputError(f"{file} nests lists or objects too deeply") from error
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from error


def _lines(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", newline="") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(_MAX_LINE), ""), start=1):
            if len(line) == _MAX_LINE:
                raise InputError(f"{file}, line {number}: {TOO_LONG}")
            yield line


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row = dict(pairs)
    if len(row) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} appears twice")
    return row


def _parse_json(text: str, file: Path, first_line: int, hint: Callable[[json.JSONDecodeError], str]) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except json.JSONDecodeError as error:
        near = " ".join(text[max(error.pos - 20, 0) : error.pos + 20].split())
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}, near {near!r}"
        line = first_line + error.lineno - 1
        raise InputError(f"{file}, line {line}: not valid JSON ({cause}){hint(error)}") from error
    except ValueError as error:
        raise InputError(f"{file}, from line {first_line}: not valid JSON ({error})") from error


def _read_jsonl(file: Path, columns: Columns) -> Records:
    def hint(error: json.JSONDecodeError) -> str:
        return "; a file that is one JSON document must end in .json" if error.doc in ("[", "{") else ""

    for number, line in enumerate(_lines(file), start=1):
        if text := line.strip():
            yield f"line {number}", _parse_json(text, file, number, hint)


def _read_json(file: Path, columns: Columns) -> Records:
    def hint(error: json.JSONDecodeError) -> str:
        return "; a file with one JSON object a line must end in .jsonl" if error.msg == "Extra data" else ""

    rows = _rows_in(_parse_json(file.read_text(encoding="utf-8-sig"), file, 1, hint), file, columns)
    return ((f"record {number}", row) for number, row in enumerate(rows, start=1))


def _rows_in(document: Any, file: Path, columns: Columns) -> list[Any]:
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and columns.missing(document) == columns.required:
        lists = [key for key, rows in document.items() if rows and isinstance(rows, list) and isinstance(rows[0], dict)]
        if len(lists) > 1:
            raise InputError(f"{file} holds several lists of rows ({', '.join(lists[:5])}); save each as its own file")
        if lists:
            return document[lists[0]]
    if isinstance(document, dict) and document and all(isinstance(cells, list | dict) for cells in document.values()):
        raise InputError(f'{file} is not a list of rows; from pandas, save it with orient="records"')
    return [document]


def _read_separated(file: Path, columns: Columns) -> Records:
    # The module's limit is global, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    lines = _lines(file)
    top = list(islice(lines, _ROWS_ABOVE_HEADER))

    def header_fit(separator: str) -> tuple[int, int]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(csv.reader(top, delimiter=separator, skipinitialspace=True))
        return max((_header_fit(row, columns), len(row)) for row in rows or [[]])

    separator = max(_SEPARATORS, key=header_fit)
    return _table(_separated_rows(chain(top, lines), separator, file), f"{file}", columns)


def _separated_rows(lines: Iterable[str], separator: str, file: Path) -> Iterator[list[Any]]:
    count = 0
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            count += 1
            yield [ConvertedCell(cell) if cell in _SPREADSHEET_ERRORS else cell for cell in row]
    except csv.Error as error:
        quoting = 'a quoted cell does not close where it should; inside one, write " as ""'
        cause = f"{TOO_LONG}, or a quoted cell never closes" if "limit" in str(error) else quoting
        raise InputError(f"{file}, row {count + 1}: {cause}") from error


def _read_workbook(file: Path, columns: Columns) -> Records:
    import openpyxl

    def rows(sheet: Any) -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # Some writers state a size that would cut the table short.
        return ([_typed_text(cell) for cell in row] for row in sheet.iter_rows())

    def header_fit(sheet: Any) -> int:
        return max((_header_fit(row, columns) for row in islice(rows(sheet), _ROWS_ABOVE_HEADER)), default=0)

    try:
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or book.worksheets
            tables = [sheet for sheet in sheets if header_fit(sheet) == len(columns.required)]
            if len(tables) > 1:
                titles = ", ".join(sheet.title for sheet in tables)
                raise InputError(f"{file} has examples on several sheets ({titles}); save each as its own file")
            yield from _table(rows(max(tables or sheets, key=header_fit)), f"{file}", columns)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{file} is not an xlsx workbook, or is damaged or locked with a password") from error


def _typed_text(cell: Any) -> str | ConvertedCell:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e" or cell.is_date:
        return ConvertedCell(str(value))
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")  # How Excel stores a carriage return, which openpyxl leaves as it is.
    if isinstance(value, bool):
        return str(value).upper()
    number = f"{value:.15g}"
    as_typed = cell.number_format in ("General", "@") or (cell.number_format == "0" and value == int(value))
    return number if as_typed else ConvertedCell(number)


def _read_parquet(file: Path, columns: Columns) -> Records:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file) as table:
            rows = (row for batch in table.iter_batches(batch_size=1024) for row in batch.to_pylist())
            yield from numbered(rows, columns, _saved_features(table.schema_arrow))
    except pyarrow.ArrowException as error:
        raise InputError(f"{file} is not a Parquet file, or is damaged") from error


def _saved_features(schema: Any) -> Mapping[str, Any] | None:
    if b"huggingface" not in (schema.metadata or {}):
        return None
    import datasets

    return datasets.Features.from_arrow_schema(schema)


def numbered(rows: Iterable[Any], columns: Columns, features: Mapping[str, Any] | None = None) -> Records:
    """The rows of a table. `datasets` stores a `ClassLabel` as a number, whose name only the features hold."""
    features = features or getattr(rows, "features", None) or {}
    classes = {
        column: dict(enumerate(names))
        for column, feature in features.items()
        if (names := getattr(getattr(feature, "feature", feature), "names", None)) and columns.fills_a_field(column)
    }
    for number, row in enumerate(rows, start=1):
        named = {column: _class_name(row[column], names) for column, names in classes.items()}
        yield f"row {number}", {**row, **named} if named else row


def _class_name(value: Any, names: Mapping[int, str]) -> Any:
    """None for -1, which marks a row without a label."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(names.get, value)) if isinstance(value, list) else names.get(value)


def _header_fit(row: Sequence[Any], columns: Columns) -> int:
    return len(columns.required) - len(columns.missing(_names(row)))


def _names(row: Sequence[Any]) -> list[str]:
    return [(cell.shown if isinstance(cell, ConvertedCell) else cell).strip() for cell in row]


def _table(rows: Iterator[list[Any]], file: str, columns: Columns) -> Records:
    """Rows under the header, numbered as a spreadsheet shows them."""
    above = []
    for row in islice(rows, _ROWS_ABOVE_HEADER):
        above.append(header := _names(row))
        if not columns.missing(header):
            break
    else:
        likeliest = max(above, key=lambda names: (_header_fit(names, columns), sum(map(bool, names))), default=[])
        if any(likeliest):
            raise InputError(f"{file}: {columns.not_found(columns.missing(likeliest)[0], likeliest)}")
        return
    first = _first_column(header, f"{file}, row {len(above)}")
    for number, row in enumerate(rows, start=len(above) + 1):
        texts = _names(row)
        # Of two files that were joined, the second may spell or order its columns otherwise.
        if texts == header or not columns.missing(text for text in texts if len(text) <= _LONGEST_NAME):
            header, first = texts, _first_column(texts, f"{file}, row {number}")
            continue
        if not any(texts[first:]):
            continue
        if stray := [text for name, text in zip_longest(header[first:], texts[first:]) if text and not name]:
            raise InputError(
                f"{file}, row {number}: the cell {stray[0][:40]!r} has no column name; "
                "name its column, or put quotes around a cell that contains the separator"
            )
        yield f"row {number}", {name: cell for name, cell in zip_longest(header, row, fillvalue="") if name}


def _first_column(header: list[str], place: str) -> int:
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{place}: two columns are named {repeated[0]!r}")
    return next(index for index, name in enumerate(header) if name)  # pandas writes a nameless index before it.


READERS: dict[str, Callable[[Path, Columns], Records]] = {
    ".jsonl": _read_jsonl,
    ".ndjson": _read_jsonl,
    ".json": _read_json,
    ".csv": _read_separated,
    ".tsv": _read_separated,
    ".txt": _read_separated,
    ".xlsx": _read_workbook,
    ".parquet": _read_parquet,
}
