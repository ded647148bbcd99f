"""The error for anything that the user can put right."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A bad file, flag or setting. Commands print its message without a traceback."""


class BusyError(InputError):
    """Another process is writing the output, so there is nothing to do but wait."""


def refuse_unknown(names: Iterable[str], known: Collection[str], lead: str) -> None:
    """The message is `lead`, the first name that is not known, and the closest one that is."""
    for name in names:
        if name not in known:
            close = get_close_matches(name.lower().replace("-", "_"), known, n=1)
            raise InputError(f"{lead}{name}" + (f"; did you mean {close[0]}?" if close else ""))
