"""A check's report is meant to be shared, and it quotes error messages, which may hold anything."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SECRET_OR_ADDRESS = re.compile(r"\b(?:hf_|sk-)[\w-]{16,}|\w+://[^\s'\"]+|\b\d{1,3}(?:\.\d{1,3}){3}:\d+")
_FOLDERS = re.compile(r"(?<![\w.>])(?:~|[A-Za-z]:)?(?:[/\\][^\s/\\'\"]+)+[/\\](?=[^\s/\\])")


def without_private_text(value: Any) -> Any:
    """JSON with no key, no address, and of each absolute path only its last part."""
    if isinstance(value, Mapping):
        return {key: without_private_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_private_text(item) for item in value]
    if not isinstance(value, str):
        return value
    for name, secret in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(secret) >= 8:
            value = value.replace(secret, "…")
    home = re.escape(str(Path.home()).rstrip("/") or "~")
    return _FOLDERS.sub("…/", re.sub(rf"{home}(?!\w)", "~", _SECRET_OR_ADDRESS.sub("…", value)))
