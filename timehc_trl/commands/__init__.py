"""One module for each command of `timehc`: flags in, one call, text out.

Each has a `Flags` dataclass (see `flags.py`), `run(flags)` and `main(argv)`. One that a study can run also has
`check(flags, upcoming)`, which makes every check of a real start, writes nothing and loads no weights.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from timehc_trl.errors import InputError
from timehc_trl.store.terminal import printable


@contextmanager
def explained_exit(command: str) -> Iterator[None]:
    """End on anything that the user can put right with one message, and no traceback."""
    try:
        yield
    except InputError as error:
        _exit(2, f"timehc {command}: error: {error}")
    except BrokenPipeError:
        # The reader left, as `head` does. Without this, Python complains when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        _exit(2, f"timehc {command}: error: {cause}")
    except KeyboardInterrupt:
        _exit(130, f"timehc {command}: interrupted")


def _exit(status: int, message: str) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(status)
