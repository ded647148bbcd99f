"""What made a stored thing, and how that differs from what made another.

A provenance is a flat mapping from names to JSON values: fingerprints of the inputs' content, the resolved settings,
those that really took effect, the judge's version and the fingerprints of plug-ins. A name that is absent, or whose
value is `UNKNOWN`, was not recorded. None is a value like any other.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError

Provenance = Mapping[str, Any]
UNKNOWN = "<unknown>"
JUDGE = "judge"
"""The name under which a provenance holds the judge's version."""

_REPLY_SHAPING_FILES = ("*model*.safetensors", "*model*.bin", "*config.json", "tokenizer.json", "chat_template.*")
_SAMPLES, _SAMPLE_BYTES = 256, 1 << 16


@dataclass(frozen=True)
class Comparison:
    """How two provenances differ."""

    changed: dict[str, tuple[Any, Any]]
    """The first and the second value of each name that both recorded, and that differs."""
    unknown: tuple[str, ...]
    """The names that only one of them recorded, or that either holds as `UNKNOWN`."""

    def only(self, *names: str) -> bool:
        """Whether something changed, and nothing but these."""
        return bool(self.changed) and self.changed.keys() <= set(names)

    def describe(self) -> list[str]:
        return [f"{name}: was {before!r}, now {after!r}" for name, (before, after) in self.changed.items()]


def compare(first: Provenance, second: Provenance, ignore: Collection[str] = ()) -> Comparison:
    """Values are compared as JSON holds them, so a tuple equals a list, and a path its text."""
    first, second = as_stored(dict(first)), as_stored(dict(second))
    pairs = {
        name: (first.get(name, UNKNOWN), second.get(name, UNKNOWN))
        for name in {**first, **second}
        if name not in ignore
    }
    return Comparison(
        changed={name: pair for name, pair in pairs.items() if UNKNOWN not in pair and pair[0] != pair[1]},
        unknown=tuple(name for name, pair in pairs.items() if UNKNOWN in pair),
    )


def refuse_changes(
    stored: Provenance,
    wanted: Provenance,
    where: str | Path,
    ignore: Collection[str] = (),
    advice: str = "Use the old values to resume it, or write somewhere else.",
) -> Comparison:
    """For a resume: work done in two ways would pass for one result, so name every change and stop."""
    comparison = compare(stored, wanted, ignore)
    if comparison.changed:
        lines = [f"  {line}" for line in comparison.describe()]
        raise InputError("\n".join([f"{where} holds a run with other settings:", *lines, advice]))
    return comparison


def as_stored(value: Any) -> Any:
    """`value` as it will be read back from JSON."""
    return json.loads(
        json.dumps(value, default=lambda odd: sorted(odd) if isinstance(odd, set | frozenset) else str(odd))
    )


def value_fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(as_stored(value), sort_keys=True).encode()).hexdigest()[:16]


def file_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def file_fingerprint(file: Path) -> str:
    """Of every byte: the start of the file's SHA-256."""
    return file_hash(file)[:16]


def folder_fingerprint(folder: Path, patterns: Iterable[str] = ("**/*",)) -> str:
    """Of the names and every byte of the files that match, except hidden ones such as locks. It survives a move."""
    names = {file.relative_to(folder) for pattern in patterns for file in folder.glob(pattern) if file.is_file()}
    shown = (name for name in names if not any(part.startswith(".") for part in name.parts))
    return value_fingerprint({name.as_posix(): file_fingerprint(folder / name) for name in shown})


def model_fingerprint(folder: Path) -> str:
    """Of the weights, configs, tokenizer and chat template in a model's or an adapter's folder. It survives a copy.

    Hashing 15 GB would take longer than loading it, so a file over 16 MB is read at 256 places, 64 KB at each. Stored
    evaluations hold this value, so the way that it is computed must not change.
    """
    digest = hashlib.sha256()
    for file in sorted({file for pattern in _REPLY_SHAPING_FILES for file in folder.glob(pattern)}):
        size = file.stat().st_size
        digest.update(f"{file.name}:{size}".encode())
        with file.open("rb") as content:
            for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                content.seek(offset)
                digest.update(content.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
