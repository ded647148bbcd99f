"""Telling a Hub id from a path, so that nothing about the user's machine is sent or published."""

import os
import re
from pathlib import PureWindowsPath

_HUB_ID = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_IN_HUB_CACHE = re.compile(r"(?:models|datasets)--([\w.-]+?)--([\w.-]+)[/\\]snapshots[/\\]\w+[/\\]?$")
_FILE_OR_CHECKPOINT = re.compile(r"\.[A-Za-z]{2,7}$|/checkpoint-\d+$")
# A relative path looks like a Hub id, and may be mistyped, or read from a folder where it no longer leads anywhere.
_USUAL_FOLDER = re.compile(r"(?:run|out|output|result|model|checkpoint|ckpt|save|dataset|experiment)s?|data|tmp")


def is_hub_id(name: str) -> bool:
    """Whether `name` reads as owner/repository, and cannot be a path."""
    match = _HUB_ID.fullmatch(name)
    if not match or _FILE_OR_CHECKPOINT.search(name) or _USUAL_FOLDER.fullmatch(match[1]):
        return False
    return not os.path.exists(match[1])  # noqa: PTH110 (Path.exists raises on a name that is too long)


def hub_id(name: str) -> str | None:
    """The repository that `name` stands for, also as a folder of the Hub's cache. None for any other path."""
    cached = _IN_HUB_CACHE.search(name)
    return f"{cached[1]}/{cached[2]}" if cached else name if is_hub_id(name) else None


def public_name(name: str) -> str:
    """A Hub id as it is, and of a path only the last part."""
    return hub_id(name) or PureWindowsPath(name).name
