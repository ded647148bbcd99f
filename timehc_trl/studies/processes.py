"""Stages as processes that never outlive the study.

Each runs under a guard, which watches a pipe from the study. That pipe closes when the study stops for any reason,
`kill -9` too, and the guard then stops its stage.
"""

import atexit
import multiprocessing
import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil

from timehc_trl.errors import InputError

ResultT = TypeVar("ResultT")

_POLL_SECONDS = 0.02
# After SIGTERM a trainer ends its step and saves a checkpoint, which for a large model takes minutes.
_GRACE_SECONDS = 900
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Ended(NamedTuple):
    job: int
    status: int
    cpu_seconds: float
    wall_seconds: float


class Processes:
    """`run_forked` runs a command's arguments in a copy of this process, which saves importing torch each time."""

    def __init__(self, run_forked: Callable[[list[str]], None] | None = None) -> None:
        self._run_forked = run_forked
        self._watched, self._lifeline = os.pipe()
        self._started: dict[int, float] = {}
        self._is_stopping = False

    def start(self, command_line: list[str], arguments: list[str] | None, log: Path | None) -> int:
        """Returns the job's number. `arguments` are those after `timehc`, if nothing else launches it."""
        stage: Callable[[], None] = partial(os.execv, command_line[0], command_line)
        if self._run_forked and arguments:
            stage = partial(self._run_forked, arguments)
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
        job = _fork(partial(self._guard, stage, log))
        self._started[job] = time.monotonic()
        return job

    def ended(self) -> list[Ended]:
        """The jobs that have ended since the last call. If there are none, it waits a moment."""
        ended = []
        for job in list(self._started):
            reaped, status, usage = os.wait4(job, os.WNOHANG)
            if reaped:
                wall_seconds = time.monotonic() - self._started.pop(job)
                ended.append(Ended(job, _exit_status(status), usage.ru_utime + usage.ru_stime, wall_seconds))
        if not ended:
            time.sleep(_POLL_SECONDS)
        return ended

    def stop(self) -> None:
        """Ask every job to stop. None may be started afterwards."""
        if not self._is_stopping:
            self._is_stopping = True
            os.close(self._lifeline)
            os.close(self._watched)

    def _guard(self, stage: Callable[[], None], log: Path | None) -> None:
        os.close(self._lifeline)
        if log:
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            for stream in (1, 2):
                os.dup2(output, stream)
        with noting_signals() as received:
            # Held back until the stage has dropped this handler, which would swallow them.
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
            child = psutil.Process(_fork(partial(_run_stage, stage)))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
            while _is_alive(child):
                if select.select([self._watched], [], [], _POLL_SECONDS)[0] or received:
                    _stop_family(child)
        sys.exit(_exit_status(os.waitpid(child.pid, 0)[1]))


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Within this, SIGINT and SIGTERM are added to the list, and interrupt nothing."""
    received: list[int] = []
    earlier = [signal.signal(number, lambda number, _: received.append(number)) for number in _STOP_SIGNALS]
    try:
        yield received
    finally:
        for number, handler in zip(_STOP_SIGNALS, earlier, strict=True):
            signal.signal(number, handler)


def in_forked_process(function: Callable[..., ResultT], *arguments: Any) -> ResultT:
    """What the function imports or sets up, such as a GPU's context, does not stay in the study's own process."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    pid = _fork(partial(_send_outcome, receiver, sender, partial(function, *arguments)))
    sender.close()
    try:
        with receiver:
            result, error = receiver.recv()
    except EOFError:
        raise InputError("a check of the study failed, for the reason printed above") from None
    finally:
        os.waitpid(pid, 0)
    if error:
        raise error
    return result


def _send_outcome(receiver: Connection, sender: Connection, function: Callable[[], Any]) -> None:
    receiver.close()
    try:
        sender.send((function(), None))
    except (InputError, OSError) as error:
        sender.send((None, error))


def _run_stage(stage: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    try:
        stage()
    finally:
        # A forked process leaves without them, and it is there that trackers such as W&B send their last rows.
        atexit._run_exitfuncs()


def _fork(function: Callable[[], None]) -> int:
    """The child ends as a Python program would, and never returns into the study's own code."""
    _flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        function()
        status = 0
    except SystemExit as exit:
        if isinstance(exit.code, int | None):
            status = exit.code or 0
        else:
            print(exit.code, file=sys.stderr)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BaseException:
        traceback.print_exc()
    finally:
        _flush()
        os._exit(status)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def _exit_status(wait_status: int) -> int:
    """As a shell gives it."""
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _stop_family(eldest: psutil.Process) -> None:
    """Parents first, so that each may stop its own children in order. `accelerate launch` does not always."""
    family: Sequence[psutil.Process] = [eldest, *eldest.children(recursive=True)]
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            while _is_alive(process):
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(_POLL_SECONDS)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
