"""A check's lines, as they are printed and as they are stored."""

import os
import platform
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from timehc_trl.check.redaction import without_private_text
from timehc_trl.errors import InputError
from timehc_trl.store.records import write_json
from timehc_trl.store.terminal import one_line

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    name: str
    status: Literal["pass", "fail", "skip"]
    detail: str
    remedy: str = ""
    figures: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        line = f"{self.status.upper():<6}{self.name:<19}{one_line(self.detail)}"
        return f"{line}\n{'':<25}{one_line(self.remedy)}" if self.remedy else line


def judged(name: str, holds: bool, detail: str, remedy: str, **figures: Any) -> Result:
    return Result(name, "pass" if holds else "fail", detail, "" if holds else remedy, figures)


def skipped(names: Iterable[str], reason: str) -> list[Result]:
    return [Result(name, "skip", reason) for name in names]


def crashed(name: str, error: Exception, remedy: str) -> Result:
    """Libraries wrap an error in one that says less, such as "Could not import module", so the first is named too."""
    detail = _describe(error)
    if not isinstance(error, InputError) and (first := error_chain(error)[-1]) is not error:
        detail += f" It began with {_describe(first)}"
    if "out of memory" in detail.lower() or isinstance(error, MemoryError):
        remedy = "Lower per_device_train_batch_size or vllm_gpu_memory_utilization; the update stays the same."
    return Result(name, "fail", detail, remedy)


def error_chain(error: BaseException) -> list[BaseException]:
    """`error`, and then each error that led to it."""
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return [error, *(error_chain(earlier) if earlier and earlier is not error else ())]


def _describe(error: BaseException) -> str:
    message = " ".join(str(error).split())[:400]
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}"


class Results:
    """Prints each line as it comes, since a later check may take minutes or take the process down."""

    def __init__(self, output_file: Path | None) -> None:
        self._file = output_file
        self.speaks = os.environ.get("RANK", "0") == "0"
        self.lines: list[Result] = []
        self.settings: dict[str, Any] = {}

    @property
    def failed(self) -> list[str]:
        return [line.name for line in self.lines if line.status == "fail"]

    def add(self, *lines: Result) -> None:
        self.lines += lines
        if self.speaks:
            print(*lines, sep="\n", flush=True)
            self._write(finished=False)

    def attempt(self, name: str, check: Callable[[], Result], remedy: str) -> None:
        try:
            self.add(check())
        except Exception as error:  # A broken machine fails in any way, and each is a finding.
            self.add(crashed(name, error, remedy))

    def finish(self) -> None:
        if self.speaks:
            self._write(finished=True)
            counts = (sum(line.status == status for line in self.lines) for status in ("pass", "fail", "skip"))
            print("{} passed, {} failed, {} skipped.".format(*counts), flush=True)
        if self.failed:
            sys.exit(1)

    def _write(self, finished: bool) -> None:
        if self._file:
            record = {
                "format_version": FORMAT_VERSION,
                "finished": finished,
                "passed": finished and not self.failed,
                "system": f"{platform.system()} {platform.release()} on {platform.machine()}, {os.cpu_count()} cores",
                "checks": [asdict(line) for line in self.lines],
                "settings": self.settings,
            }
            write_json(self._file, without_private_text(record))
