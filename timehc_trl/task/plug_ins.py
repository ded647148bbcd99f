"""Users' own twins, temporal rules, modes and rewards: finding one from a setting, and naming it in a record."""

import hashlib
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from timehc_trl.errors import InputError


def find_plug_in(setting: str, value: Any, built_in: Mapping[str, Any], kind: Any = Callable) -> Any:
    """What `value` stands for: a built-in by name in any letter case, `module:name`, or the thing itself."""
    found = value
    if isinstance(value, str) and value.lower() in built_in:
        return built_in[value.lower()]
    if isinstance(value, str) and (":" in value or "." in value):
        # The working folder is searched too, as with `python -m`.
        sys.path.append(str(Path.cwd()))
        try:
            found = resolve_name(value)
        except Exception as error:  # Importing runs the user's code.
            raise InputError(f"{setting} is {value!r}, which cannot be imported as module:name ({error!r})") from error
        finally:
            sys.path.pop()
    if not isinstance(found, kind):
        wanted = f"{'a function' if kind is Callable else f'a {kind.__name__}'}, given as module:name"
        raise InputError(f"{setting} is {value!r}; it must be {' or '.join([*built_in, wanted])}")
    return found


def call_plug_in(setting: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise InputError(f"the {setting} {plug_in_name(function)} failed: {error!r}") from error


def plug_in_name(value: Any, built_in: Collection[str] = ()) -> str:
    """A setting as records hold it. Two functions that a resumed run must tell apart get two names."""
    if isinstance(value, partial):
        return f"{plug_in_name(value.func)}{_digest(value.args, sorted(value.keywords.items()))}"
    if not callable(value):
        return value.lower() if value.lower() in built_in else value
    name = f"{value.__module__}:{getattr(value, '__qualname__', type(value).__qualname__)}"
    code = value.__code__ if name.endswith("<lambda>") else None
    return name + _digest(code.co_code, code.co_names, code.co_consts) if code else name


def _digest(*parts: Sequence[Any]) -> str:
    # An object's address differs in every process.
    text = re.sub(r" at 0x\w+[^>]*", "", repr(parts))
    return f"#{hashlib.sha256(text.encode()).hexdigest()[:8]}"
