"""The rows that a user asks to push, by the name of their split."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from timehc_trl.data.loading import load_examples, split_names
from timehc_trl.errors import InputError
from timehc_trl.task.example import Example

SPLIT_WORDS = ("train", "validation", "valid", "val", "dev", "test", "eval", "ood")
_SPLIT_NAME = re.compile(r"\w+", re.ASCII)


@dataclass(frozen=True)
class LocalSplit:
    stem: str
    """Its file's name, without the suffix."""
    is_named: bool
    """Whether the user chose the split's name, by a flag or by giving the file that very name."""
    examples: list[Example]


def read_splits(
    path: Path, split: str | None, columns: Mapping[str, str] | None
) -> tuple[dict[str, LocalSplit], list[str]]:
    """The splits of a file or a folder, and the stems of the folder's other data files, which are left out."""
    if split is not None and not _SPLIT_NAME.fullmatch(split):
        raise InputError(f"split is {split!r}; the Hub takes only letters, digits and _ in a split's name")
    if not path.is_dir():
        name = split or _split_word(path.stem) or "train"
        examples = load_examples(path, columns=columns)
        return {name: LocalSplit(path.stem, bool(split) or name == path.stem.lower(), examples)}, []
    if split:
        raise InputError(f"--split names the rows of one file, and {path} is a folder")
    stems = split_names(path)
    words = {stem: word for stem in stems if (word := _split_word(stem))}
    if not words:
        raise InputError(f"{path} holds neither a finished training run nor files named {', '.join(SPLIT_WORDS)}")
    uses = Counter(words.values())
    splits: dict[str, LocalSplit] = {}
    for stem in sorted(words, key=lambda stem: SPLIT_WORDS.index(words[stem])):
        name = words[stem] if uses[words[stem]] == 1 else "_".join(_words(stem))
        if name in splits:
            raise InputError(f"{splits[name].stem} and {stem} in {path} would both be the split {name}; rename one")
        splits[name] = LocalSplit(stem, name == stem.lower(), load_examples(path, split=stem, columns=columns))
    return splits, [stem for stem in stems if stem not in words]


def _split_word(stem: str) -> str | None:
    """The one split that a name such as `My_Test` speaks of. What lies beside traces, as `test.replies`, has none."""
    named = set(_words(stem)).intersection(SPLIT_WORDS)
    return named.pop() if len(named) == 1 and not stem.endswith((".replies", ".traces")) else None


def _words(stem: str) -> list[str]:
    return re.findall(r"[a-z]+|[0-9]+", stem.lower())
