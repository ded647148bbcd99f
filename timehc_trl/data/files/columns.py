"""Which of a user's columns fills which field of an example."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from timehc_trl.errors import InputError
from timehc_trl.task.example import FIELDS, LETTERS

REQUIRED = ("story", "question", "answer")
_STORED = frozenset(FIELDS[: FIELDS.index("depth") + 1])
_CHOICE_STEMS = ("option", "choice", "opt", "answer", "选项", "")


def parse_columns(pairs: Iterable[str] | None) -> dict[str, str]:
    """The value of `--columns story=context question=q`, as `load_examples` takes it."""
    columns: dict[str, str] = {}
    for pair in pairs or ():
        field, equals, column = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--columns takes FIELD=COLUMN pairs, such as story=context; got {pair!r}")
        if field in columns:
            raise InputError(f"--columns names {field} twice")
        columns[field] = column
    check_columns(columns)
    return columns


def check_columns(columns: Mapping[str, str]) -> None:
    for field, column in columns.items():
        if field not in FIELDS:
            hint = f"; did you mean {column}={field}?" if column in FIELDS else f"; the fields are {', '.join(FIELDS)}"
            raise InputError(f"--columns takes FIELD=COLUMN, and {field!r} is not a field{hint}")
        if field in REQUIRED and not column:
            raise InputError(f"--columns leaves {field} without a column")


@dataclass(frozen=True)
class Layout:
    """The columns behind each field (several only for choices), and those that pass through as they are."""

    fields: dict[str, tuple[str, ...]]
    extra: tuple[str, ...]


def find_layout(names: tuple[str, ...], columns: Mapping[str, str]) -> Layout:
    """Match a header to the fields, ignoring letter case and spacing."""
    fields = {}
    for field, column in columns.items():
        several = field == "choices" and not _matching(column, names)
        wanted = [name for name in (column.split(",") if several else [column]) if name]
        # JSON rows may leave out what they do not have, such as a fourth choice.
        if found := tuple(match for name in wanted for match in _one_matching(name, names)):
            fields[field] = found
    taken = {name for found in fields.values() for name in found}
    free = tuple(name for name in names if name not in taken)
    # In a file that we wrote, a column such as "Task" is the user's own, and must stay so.
    for field in [field for field in FIELDS if field in names] if _STORED.issubset(names) else FIELDS:
        if field not in columns and (found := _one_matching(field, free)):
            fields[field] = found
            taken.update(found)
    if "choices" not in fields and "choices" not in columns and (found := _lettered(free)):
        fields["choices"] = found
        taken.update(found)
    if missing := [field for field in REQUIRED if field not in fields]:
        raise InputError(no_column(missing[0], names, columns))
    return Layout(fields, tuple(name for name in names if name not in taken and name not in FIELDS))


def missing_required(names: Iterable[str], columns: Mapping[str, str]) -> list[str]:
    present = {_plain(name) for name in names}
    return [field for field in REQUIRED if _plain(columns.get(field, field)) not in present]


def fills_a_field(name: str, columns: Mapping[str, str]) -> bool:
    return _plain(name) in {_plain(columns.get(field, field)) for field in FIELDS}


def no_column(field: str, names: Iterable[str], columns: Mapping[str, str]) -> str:
    listed = ", ".join(repr(name[:30]) for name in list(names)[:20] if name)
    return f"no column named {columns.get(field, field)!r} among {listed}; name yours with --columns {field}=NAME"


def _lettered(names: tuple[str, ...]) -> tuple[str, ...]:
    """Columns A, B, C or option_a, option_b, as far as the letters run."""
    by_name = {_plain(name).strip("().:"): name for name in names}
    for stem in _CHOICE_STEMS:
        run = list(takewhile(by_name.__contains__, (stem + letter for letter in LETTERS.lower())))
        if len(run) > 1:
            return tuple(by_name[name] for name in run)
    return ()


def _one_matching(wanted: str, names: tuple[str, ...]) -> tuple[str, ...]:
    found = (wanted,) if wanted in names else _matching(wanted, names)
    if len(found) > 1:
        raise InputError(f"the columns {found[0]!r} and {found[1]!r} could both be {wanted!r}; rename one")
    return found


def _matching(wanted: str, names: tuple[str, ...]) -> tuple[str, ...]:
    plain = _plain(wanted)
    return tuple(name for name in names if _plain(name) == plain)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()
