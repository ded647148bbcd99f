"""Which of a user's columns fills which field of an example."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, takewhile

from timehc_trl.errors import InputError
from timehc_trl.task.example import ALWAYS_STORED, FIELDS, LETTERS

_REQUIRED = ("story", "question", "answer")
_NAMES_FOR_CHOICES = ("options", "answer_choices", "answer_options", "alternatives", "endings")
_LETTERED_STEMS = ("option", "choice", "opt", "answer", "选项", "")
# Not "answer", since answer1 and answer2 may be two raters' labels.
_NUMBERED_STEMS = ("option", "choice", "opt", "ending", "选项")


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
    return Columns(columns, labelled=False).mapped


@dataclass(frozen=True)
class Layout:
    """The columns behind each field (several only for choices), and those that pass through as they are."""

    fields: dict[str, tuple[str, ...]]
    extra: tuple[str, ...]


@dataclass(frozen=True)
class Columns:
    """What a user said about their columns."""

    mapped: dict[str, str]
    """From our field to their column. "" means that no column fills the field."""
    labelled: bool = True
    """Whether every row needs an answer."""

    def __post_init__(self) -> None:
        for field, column in self.mapped.items():
            if field not in FIELDS:
                known = f"did you mean {column}={field}?" if column in FIELDS else f"the fields are {', '.join(FIELDS)}"
                raise InputError(f"--columns takes FIELD=COLUMN, and {field!r} is not a field; {known}")
            if field in self.required and not column:
                raise InputError(f"--columns leaves {field} without a column")

    @property
    def required(self) -> list[str]:
        return [field for field in _REQUIRED if self.labelled or field != "answer"]

    def layout(self, names: tuple[str, ...]) -> Layout:
        """Match a header to the fields, ignoring letter case and spacing."""
        fields = {}
        for field, column in self.mapped.items():
            several = field == "choices" and not _matching(column, names)
            wanted = [name for name in (column.split(",") if several else [column]) if name]
            # JSON rows may leave out what they do not have, such as a fourth choice.
            if found := tuple(match for name in wanted for match in _one_matching(name, names)):
                fields[field] = found
        free = tuple(name for name in names if name not in chain(*fields.values()))
        # In a file that we wrote, a column such as "Task" is the user's own, and must stay so.
        for field in [field for field in FIELDS if field in names] if ALWAYS_STORED.issubset(names) else FIELDS:
            if field not in self.mapped and (found := _one_matching(field, free)):
                fields[field] = found
        if "choices" not in fields and "choices" not in self.mapped and (found := _choice_columns(free)):
            fields["choices"] = found
        if missing := [field for field in self.required if field not in fields]:
            raise InputError(self.not_found(missing[0], names))
        taken = {*chain(*fields.values()), *FIELDS}
        return Layout(fields, tuple(name for name in names if name not in taken))

    def missing(self, names: Iterable[str]) -> list[str]:
        """The required fields for which `names` has no column."""
        present = {_plain(name) for name in names}
        return [field for field in self.required if _plain(self.mapped.get(field, field)) not in present]

    def fills_a_field(self, name: str) -> bool:
        return _plain(name) in {_plain(self.mapped.get(field, field)) for field in FIELDS}

    def not_found(self, field: str, names: Iterable[str]) -> str:
        listed = ", ".join(repr(name[:30]) for name in list(names)[:20] if name)
        wanted = self.mapped.get(field, field)
        return f"no column named {wanted!r} among {listed}; name yours with --columns {field}=NAME"


def _choice_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    """A column such as `options`, or a run of them: A, B, C or option_1, option_2, as far as the run goes."""
    for name in _NAMES_FOR_CHOICES:
        if found := _one_matching(name, names):
            return found
    by_name = {_plain(name).strip("().:"): name for name in names}
    runs = [[stem + letter for letter in LETTERS.lower()] for stem in _LETTERED_STEMS]
    runs += [[f"{stem}{number}" for number in range(first, 27)] for stem in _NUMBERED_STEMS for first in (0, 1)]
    for run in runs:
        if len(present := list(takewhile(by_name.__contains__, run))) > 1:
            # A bare letter, such as a column N, is too common to be taken for a choice.
            later = [name for name in run[len(present) :] if len(name) > 1]
            if left_out := [name for name in names if re.split(r"\W", _plain(name))[0] in later]:
                raise InputError(
                    f"the column {left_out[0]!r} looks like one more choice after {by_name[present[-1]]!r};"
                    " name all the columns of choices with --columns choices=NAME1,NAME2"
                )
            return tuple(by_name[name] for name in present)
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
    return re.sub(r"[\s\ufeff_-]+", "", name).casefold()
