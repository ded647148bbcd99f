"""Which names are repositories on the Hub. Any other name is a path, and a path is never published."""

import os
import re
from pathlib import Path

from huggingface_hub import constants

_OWNER_AND_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_SNAPSHOT = re.compile(r"models--([\w.-]+?)--([\w.-]+)/snapshots/\w+")


def is_hub_id(name: str) -> bool:
    """Whether to ask the Hub for `name`: it reads as owner/repository, and nothing here is called as its owner is."""
    match = _OWNER_AND_NAME.fullmatch(name)
    return match is not None and not os.path.exists(match[1])  # noqa: PTH110 (Path.exists raises on a long name)


def hub_id(model: str) -> str | None:
    """The repository that a model has been loaded from, as the Hub's cache shows. None for a path."""
    if os.path.isdir(model):  # noqa: PTH112 (transformers also takes a folder before a repository)
        folder, cache = Path(model).resolve(), Path(constants.HF_HUB_CACHE).resolve()
        match = folder.is_relative_to(cache) and _SNAPSHOT.fullmatch(folder.relative_to(cache).as_posix())
        return f"{match[1]}/{match[2]}" if match else None
    if not _OWNER_AND_NAME.fullmatch(model):
        return None
    # `try_to_load_from_cache` would need the revision, and the cache makes this folder only for a real repository.
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}", "snapshots")
    return model if os.path.isdir(snapshots) else None  # noqa: PTH112


def hub_ids(*models: str) -> dict[str, str]:
    """For a record, right after loading: the repository of each of these models that came from the Hub."""
    return {model: repository for model in models if (repository := hub_id(model))}
