"""The one way to declare a command's flags: a dataclass, whose docstring is the command's description.

A field's name is the flag's, and its type says how the flag is read:

    str, int, float    one value
    Path               a path, with `~` expanded
    PathOrId           text that may be a path or a Hub id, with `~` expanded
    Literal["a", "b"]  one of these, in any letter case
    dict[str, Any]     a JSON object
    bool               a switch; `--no_NAME` if the default is true
    list[X]            one or more values, which add up when the flag is repeated
    X | None           the same as X
"""

import argparse
import json
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin, get_type_hints

from timehc_trl.errors import InputError, refuse_unknown
from timehc_trl.ranges import check_ranges

PathOrId = Annotated[str, "a path or a Hub id"]
FlagsT = TypeVar("FlagsT")


def flag(
    help: str,
    default: Any = MISSING,
    *,
    metavar: str | None = None,
    group: str | None = None,
    positional: bool = False,
    commas: bool = False,
    one_at_a_time: bool = False,
) -> Any:
    """A field of a command's `Flags`, required unless it has a default. `--help` adds the default to `help`.

    A list with `commas` also takes `A,B`. A list with `one_at_a_time` takes one word each time the flag is given, so
    that positional arguments may follow it.
    """
    options = {"help": help, "metavar": metavar, "group": group, "positional": positional}
    options |= {"commas": commas, "one_at_a_time": one_at_a_time}
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=options)
    return field(default=default, metadata=options)


@dataclass(frozen=True)
class Upcoming:
    """What the earlier stages of a study are yet to write. A `check` reads no input that is `in` it."""

    outputs: Collection[Path] = ()

    def __contains__(self, name: str | Path | None) -> bool:
        path = Path(os.path.abspath(name)) if name else None  # noqa: PTH100 (it may not exist yet)
        return path is not None and any(path.is_relative_to(os.path.abspath(out)) for out in self.outputs)  # noqa: PTH100


NOTHING_UPCOMING = Upcoming()


class AddUp(argparse.Action):
    """A repeated flag adds to what was given before it. A default, such as a recipe's value, is replaced."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        setattr(namespace, self.dest, [*(() if earlier is self.default else earlier), *values])


class Parser(argparse.ArgumentParser):
    """Every command's parser. Training lists it before `TrlParser`, which reads TRL's own dataclasses."""

    def add_argument(self, *names: Any, **options: Any) -> argparse.Action:
        if options.get("nargs") == "+":
            options.setdefault("action", AddUp)
        return super().add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        """One line, without the usage."""
        raise InputError(message)


def parse(flags_class: type[FlagsT], argv: Sequence[str], command: str) -> FlagsT:
    """The flags of `timehc COMMAND`, each within the range that `ranges.py` gives for its name."""
    given, unknown = _parser(flags_class, command).parse_known_intermixed_args(argv)
    if unknown:
        if unknown[0].startswith("--"):
            refuse_unknown([unknown[0][2:].partition("=")[0]], flag_types(flags_class), "unknown flag --")
        raise InputError(f"unexpected argument {unknown[0]!r}")
    return _filled(flags_class, vars(given))


def parse_known(flags_class: type[FlagsT], argv: Sequence[str], command: str) -> tuple[FlagsT, list[str]]:
    """As `parse`, for a command that hands the other arguments on. They keep their order."""
    given, others = _parser(flags_class, command).parse_known_args(argv)
    return _filled(flags_class, vars(given)), others


def _filled(flags_class: Any, given: dict[str, Any]) -> Any:
    for declared in fields(flags_class):
        if declared.metadata["commas"] and declared.name in given:
            parts = (part.strip() for word in given[declared.name] for part in word.split(","))
            given[declared.name] = [part for part in parts if part]
    check_ranges(**given)
    return flags_class(**given)


def flag_types(flags_class: type) -> dict[str, Any]:
    """Each field's type, without `| None`."""
    types = {}
    for name, hint in get_type_hints(flags_class, include_extras=True).items():
        is_optional = get_origin(hint) in (Union, UnionType)
        types[name] = next(option for option in get_args(hint) if option is not NoneType) if is_optional else hint
    return types


def _parser(flags_class: Any, command: str) -> Parser:
    parser = Parser(prog=f"timehc {command}", description=flags_class.__doc__, allow_abbrev=False)
    groups: dict[str | None, Any] = {None: parser}
    types = flag_types(flags_class)
    for declared in fields(flags_class):
        if (title := declared.metadata["group"]) not in groups:
            groups[title] = parser.add_argument_group(title)
        _add_flag(groups[title].add_argument, declared, types[declared.name])
    return parser


def _add_flag(add_argument: Callable[..., Any], declared: Field[Any], kind: Any) -> None:
    name, options = declared.name, declared.metadata
    default = declared.default if declared.default_factory is MISSING else declared.default_factory()
    # A flag that is not given stays out of the namespace, so that the dataclass supplies its default.
    settings: dict[str, Any] = {"help": _help(options["help"], default), "default": argparse.SUPPRESS}
    if kind is bool:
        spelling, action = (f"--no_{name}", "store_false") if default is True else (f"--{name}", "store_true")
        add_argument(spelling, dest=name, action=action, **settings)
        return
    if get_origin(kind) is list:
        kind = get_args(kind)[0]
        settings |= {"nargs": 1 if options["one_at_a_time"] else "+", "action": AddUp}
    if get_origin(kind) is Literal:
        settings["choices"] = get_args(kind)
    settings |= {"type": _reader(kind), "metavar": options["metavar"]}
    if options["positional"]:
        add_argument(name, **settings)
    else:
        add_argument(f"--{name}", required=default is MISSING, **settings)


def _help(text: str, default: Any) -> str:
    is_plain = isinstance(default, str | int | float | Path) and not isinstance(default, bool) and default != ""
    if is_plain and "default" not in text:
        text = f"{text} (default: {default})".lstrip()
    return text.replace("%", "%%")


def _reader(kind: Any) -> Callable[[str], Any]:
    readers: dict[Any, Callable[[str], Any]] = {
        Annotated: os.path.expanduser,
        Literal: str.lower,
        Path: _path,
        dict: _json_object,
    }
    return readers.get(get_origin(kind) or kind, kind)


def _path(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises on an unknown user)


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError('it must be a JSON object, such as \'{"name": "value"}\'')
    return value
