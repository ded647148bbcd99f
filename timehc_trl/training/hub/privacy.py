"""What may be published of a run's names and settings: nothing that describes the user's machine."""

import os
import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

_HUB_ID = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_IN_HUB_CACHE = re.compile(r"(?:models|datasets)--([\w.-]+?)--([\w.-]+)[/\\]snapshots[/\\]\w+[/\\]?$")
_DATA_FILE = re.compile(r"\.(?:jsonl?|[ct]sv|parquet|xlsx|ya?ml|jinja|txt|py)$|/checkpoint-\d+$", re.IGNORECASE)
# A relative path looks like a Hub id, and the run may be pushed from a folder where it no longer leads anywhere.
_USUAL_FOLDER = re.compile(r"(?:run|out|output|result|model|checkpoint|ckpt|save|dataset|experiment)s?|data|tmp")
_PATH = re.compile(r"[/~]|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\|\S*/\S*$")
_NAMES_A_PLACE = re.compile(r"(?:path|file|dataset_name)$")
_PRIVATE_SETTING = re.compile(
    r"^(?:hub_|push_to_hub|trackio_)|(?:^|_)(?:dir|url|host|port|api_key|password)$"
    r"|^(?:token|use_auth_token|run_name|resume_from_checkpoint)$"
)


def hub_id(name: str) -> str | None:
    """The repository that `name` stands for, or None if it is a local path."""
    if cached := _IN_HUB_CACHE.search(name):
        return f"{cached[1]}/{cached[2]}"
    match = _HUB_ID.fullmatch(name)
    if not match or _DATA_FILE.search(name) or _USUAL_FOLDER.fullmatch(match[1]):
        return None
    return None if os.path.exists(name) else name  # noqa: PTH110 (Path.exists raises on a name that is too long)


def public_name(name: str) -> str:
    """A Hub id as it is, and of a path only the last part."""
    return hub_id(name) or PureWindowsPath(name).name


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without folders, addresses and credentials, and with every path cut down to its last part."""
    shown = ((key, value) for key, value in settings.items() if not _PRIVATE_SETTING.search(key))
    return {key: _public_value(key, value) for key, value in shown}


def _public_value(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return public_settings(value)
    if isinstance(value, list):
        return [_public_value(key, each) for each in value]
    if not isinstance(value, str) or key in ("system_prompt", "instruction") or key.endswith("_token"):
        return value
    if "://" in value:
        return None
    return public_name(value) if _NAMES_A_PLACE.search(key) or _PATH.match(value) else value
