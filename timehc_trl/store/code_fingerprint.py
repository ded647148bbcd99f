"""The version of a plug-in: a fingerprint of its code, and of the user's own helpers and constants that it names.

Comments, layout and the rest of its file do not count. Nor do the lists and dictionaries that it fills as it runs.
"""

import ast
import inspect
import re
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from timehc_trl.store.provenance import value_fingerprint

_LIBRARIES = (Path(__file__).parents[1], *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")))


def code_fingerprint(plug_in: Any) -> str:
    """Of a function, a partial, a callable object or a dataclass. Our own code counts by its name."""
    return value_fingerprint(_Reader(plug_in).describe(plug_in))


class _Reader:
    def __init__(self, plug_in: Any) -> None:
        while isinstance(plug_in, partial):
            plug_in = plug_in.func
        # A plug-in may have been installed with pip, and its own package is still the user's code.
        self._package = _package(plug_in)
        self._seen: set[int] = set()

    def describe(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int | float | Path | None):
            return repr(value)
        if isinstance(value, re.Pattern):
            return [repr(value.pattern), value.flags]
        if isinstance(value, tuple | list):
            return [self.describe(item) for item in value]
        if isinstance(value, frozenset | set):
            return sorted(str(self.describe(item)) for item in value)
        if isinstance(value, dict):
            return [[self.describe(key), self.describe(item)] for key, item in value.items()]
        if isinstance(value, partial):
            return self.describe([value.func, value.args, sorted(value.keywords.items())])
        if inspect.ismethod(value):
            return self.describe([value.__func__, value.__self__])
        if id(value) in self._seen:
            return _name(value)
        self._seen.add(id(value))
        return self._definition(value)

    def _definition(self, value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return [self.describe(type(value)), self._settled({f.name: getattr(value, f.name) for f in fields(value)})]
        if isinstance(value, ModuleType) or not self._is_users(value):
            return _name(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if _is_written_member(name, member)}
            return [self.describe(value.__bases__), self._settled(members)]
        if hasattr(value, "__wrapped__"):  # Such as a function under `functools.cache`.
            return self.describe(value.__wrapped__)
        return [self.describe(type(value)), self._settled(getattr(value, "__dict__", {}))]

    def _function(self, function: FunctionType) -> Any:
        names = sorted(set(_names(function.__code__)))
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name, module in list(used.items()):
            if isinstance(module, ModuleType) and self._is_users(module):
                used |= {f"{name}.{member}": vars(module)[member] for member in names if member in vars(module)}
        return [
            _source(function),
            self.describe([function.__defaults__, function.__kwdefaults__]),
            self._settled(used | dict(inspect.getclosurevars(function).nonlocals)),
            _assignments(function, {name for name, value in used.items() if _may_be_state(value)}),
        ]

    def _settled(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.describe(value) for name, value in values.items() if not _may_be_state(value)}

    def _is_users(self, value: Any) -> bool:
        if _package(value) == self._package != "timehc_trl":
            return True
        module = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", ""))
        file = getattr(module, "__file__", None)
        return file is not None and not any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)


def _may_be_state(value: Any) -> bool:
    return isinstance(value, list | dict | set)


def _is_written_member(name: str, member: Any) -> bool:
    return isinstance(member, FunctionType) or not name.startswith("__")


def _package(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    return module.partition(".")[0]


def _name(value: Any) -> str:
    named = value if hasattr(value, "__name__") else type(value)
    return f"{_package(named)}:{named.__name__}"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _source(function: FunctionType) -> Any:
    """Source reads the same under every Python. A lambda shares its line, and code typed at a prompt has none."""
    if function.__code__.co_name != "<lambda>":
        try:
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function.__code__))))
        except (OSError, SyntaxError):
            pass
    return _bytecode(function.__code__)


def _bytecode(code: Any) -> Any:
    if isinstance(code, CodeType):
        return [code.co_code.hex(), code.co_names, [_bytecode(constant) for constant in code.co_consts]]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)


def _assignments(function: FunctionType, names: set[str]) -> list[str]:
    """The statements of the function's file that give these globals their first values."""
    try:
        statements = ast.parse("".join(inspect.findsource(function.__code__)[0])).body if names else []
    except (OSError, SyntaxError):
        return []
    return [
        ast.unparse(statement)
        for statement in statements
        if isinstance(statement, ast.Assign | ast.AnnAssign)
        and any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(statement))
    ]
