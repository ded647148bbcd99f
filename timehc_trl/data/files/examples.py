"""From a table's rows to its examples, with the checks that only the whole table allows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from timehc_trl.data.files.cells import Row, looks_like_choices, read_row
from timehc_trl.data.files.columns import Columns, Layout
from timehc_trl.data.files.labels import LabelReader, are_positions, with_chosen_text
from timehc_trl.data.files.records import Records
from timehc_trl.data.identity import fingerprint
from timehc_trl.errors import InputError
from timehc_trl.task.example import Example

_NAMED_LIKE_A_CHOICE = re.compile(r"option|choice|选项|(?:opt|answer|ending|a)[ _-]?\d$", re.IGNORECASE)


def read_examples(records: Records, name: str, columns: Columns) -> list[Example]:
    """`name` is what an error message calls the table."""
    layouts: dict[tuple[str, ...], Layout] = {}
    rows: list[tuple[str, Row]] = []
    for place, record in records:
        if not _is_header(record):
            with _naming(f"{name}, {place}"):
                rows.append((place, _read(record, layouts, columns)))
    typed = [row.example for _, row in rows if not row.is_stored]
    with _naming(name):
        _refuse_absent_columns(layouts, columns)
        if "choices" not in columns.mapped:
            _refuse_unread_choices(typed)
    labels = LabelReader(typed)
    examples = []
    for place, row in rows:
        with _naming(f"{name}, {place}"):
            examples.append((place, row.example if row.is_stored else _with_id(labels.read(row.example))))
    return _with_unique_ids(examples, name)


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _is_header(record: Any) -> bool:
    """pandas and `datasets` take the second header of two joined CSV files for a row."""
    cells = record.items() if isinstance(record, Mapping) else ()
    return sum(isinstance(cell, str) and cell == name for name, cell in cells) > 1


def _read(record: Any, layouts: dict[tuple[str, ...], Layout], columns: Columns) -> Row:
    if isinstance(record, Example):
        if columns.labelled and record.answer == "":
            raise InputError("the answer is empty")
        return Row(with_chosen_text(record), is_stored=True)
    if not isinstance(record, Mapping):
        hint = "; a file that is one JSON list must end in .json" if isinstance(record, list) else ""
        kind = type(record).__name__
        raise InputError(f"expected an object with a story, a question and an answer, not {kind}{hint}")
    if (names := tuple(record)) not in layouts:
        if not all(isinstance(name, str) for name in names):
            raise InputError("column names must be text")
        layouts[names] = columns.layout(names)
    try:
        return read_row(record, layouts[names], columns)
    except UnicodeEncodeError:
        raise InputError("the text holds half of a Unicode character, such as an emoji that was cut in two") from None
    except RecursionError:
        raise InputError("lists or objects are nested too deeply") from None


def _refuse_absent_columns(layouts: Mapping[tuple[str, ...], Layout], columns: Columns) -> None:
    names = dict.fromkeys(column for header in layouts for column in header)
    for field, column in columns.mapped.items() if layouts else ():
        found = {name for layout in layouts.values() for name in layout.fields.get(field, ())}
        if column and column not in found and len(found) < len(column.split(",")):
            raise InputError(columns.not_found(field, names))


def _refuse_unread_choices(typed: Sequence[Example]) -> None:
    """A model that is shown no choices cannot name one, and would score 0% however good it is."""
    if not typed or any(example.choices for example in typed):
        return
    cells = typed[0].extra
    named = [column for column in cells if _NAMED_LIKE_A_CHOICE.match(column)]
    listing = [column for column, cell in cells.items() if looks_like_choices(cell)]
    if typed[0].candidates and typed[0].answer not in typed[0].candidates:
        listing.append("candidates")
    if not are_positions(example.answer_text for example in typed):
        listing = [column for column in listing if column in named]
    if suspects := named if len(named) > 1 else listing[:1]:
        raise InputError(
            f"no column is read as the choices, but {', '.join(suspects)} may hold them; "
            f"pass --columns choices={','.join(suspects)} or, if the questions have no choices, --columns choices="
        )


def _with_id(example: Example) -> Example:
    if example.id:
        return example
    answer = [example.answer] if isinstance(example.answer, str) else ["set", *sorted(example.answer)]
    return replace(example, id=fingerprint(*example.story, example.question, *example.choices, *answer))


def _with_unique_ids(examples: Sequence[tuple[str, Example]], name: str) -> list[Example]:
    by_id: dict[str, tuple[str, Example]] = {}
    copies: Counter[str] = Counter()
    for place, example in examples:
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
    return [example for _, example in by_id.values()]


def _content(example: Example) -> tuple[Any, ...]:
    return example.story, example.question, example.choices, sorted(example.answer_members)
