"""What may be published of a run's names and settings: nothing that describes the user's machine."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from timehc_trl.store.names import public_name

_PATH = re.compile(r"[/~]|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\|\S*/\S*$")
_NAMES_A_PLACE = re.compile(r"(?:path|file|dataset_name)$")
_PRIVATE_SETTING = re.compile(
    r"^(?:hub_|push_to_hub|trackio_)|(?:^|_)(?:dir|url|host|port|api_key|password)$"
    r"|^(?:token|use_auth_token|run_name|resume_from_checkpoint)$"
)
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SECRET_OR_ADDRESS = re.compile(r"\b(?:hf_|sk-)[\w-]{16,}|\w+://[^\s'\"]+|\b\d{1,3}(?:\.\d{1,3}){3}:\d+")
_FOLDERS = re.compile(r"(?<![\w.>])(?:~|[A-Za-z]:)?(?:[/\\][^\s/\\'\"]+)+[/\\](?=[^\s/\\])")


def without_private_text(value: Any) -> Any:
    """For JSON that quotes error messages: no key, no address, and of each absolute path only its last part."""
    if isinstance(value, Mapping):
        return {key: without_private_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_private_text(each) for each in value]
    if not isinstance(value, str):
        return value
    for name, secret in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(secret) >= 8:
            value = value.replace(secret, "…")
    home = re.escape(str(Path.home()).rstrip("/") or "~")
    return _FOLDERS.sub("…/", re.sub(rf"{home}(?!\w)", "~", _SECRET_OR_ADDRESS.sub("…", value)))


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
