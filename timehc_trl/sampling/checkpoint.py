"""The files of a model, whether it is a local folder or a Hub id, a full checkpoint or a LoRA adapter."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

from timehc_trl.errors import InputError
from timehc_trl.task.prompts import PROMPT_FILE, Prompter

ADAPTER_CONFIG = "adapter_config.json"
_REPLY_SHAPING_FILES = ("*model*.safetensors", "*model*.bin", "*config.json", "tokenizer.json", "chat_template.*")


def find_file(model_name_or_path: str, name: str, revision: str | None = None) -> Path | None:
    """One file of a model, downloaded if need be, or None if the model has no such file."""
    if Path(model_name_or_path).is_dir():
        file = Path(model_name_or_path) / name
        return file if file.is_file() else None
    try:
        return Path(hf_hub_download(model_name_or_path, name, revision=revision))
    except EntryNotFoundError:
        return None
    except HFValidationError:
        raise InputError(f"the model {model_name_or_path} is neither a folder nor a Hub id") from None
    except HfHubHTTPError as error:
        raise InputError(f"{model_name_or_path} is not a folder, nor a model that the Hub serves: {error}") from error


def read_config(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is not a JSON object: {error}") from error


def trained_prompter(model_name_or_path: str, revision: str | None = None) -> Prompter | None:
    """The prompt that a checkpoint of ours was trained with, or None for any other model."""
    file = find_file(model_name_or_path, PROMPT_FILE, revision)
    try:
        return Prompter.load(file) if file else None
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} does not hold a prompt: {error!r}") from error


@dataclass(frozen=True)
class Checkpoint:
    """Where a model's parts lie. Finding them reads no weights but an adapter's."""

    weights: str
    revision: str | None
    config_file: Path
    adapter: Path | None = None

    @classmethod
    def find(cls, model_name_or_path: str, revision: str | None = None) -> "Checkpoint":
        if adapter_config := find_file(model_name_or_path, ADAPTER_CONFIG, revision):
            if not Path(model_name_or_path).is_dir():
                snapshot_download(model_name_or_path, revision=revision, ignore_patterns="*/*")
            return cls._under_adapter(adapter_config)
        if config := find_file(model_name_or_path, "config.json", revision):
            return cls(model_name_or_path, revision, config)
        if not Path(model_name_or_path).is_dir():
            raise InputError(f"{model_name_or_path} is not a folder, and no such model is on the Hub or in its cache")
        inside = sorted(folder.name for folder in Path(model_name_or_path).glob("checkpoint-*"))
        hint = f"; name one of its checkpoints: {', '.join(inside)}" if inside else ""
        raise InputError(f"{model_name_or_path} holds neither config.json nor {ADAPTER_CONFIG}{hint}")

    @classmethod
    def _under_adapter(cls, adapter_config: Path) -> "Checkpoint":
        record = read_config(adapter_config)
        base, revision = record.get("base_model_name_or_path") or "", record.get("revision")
        try:
            config = find_file(base, "config.json", revision) if base else None
        except InputError:
            config = None
        if config is None:
            raise InputError(f"cannot find the adapter's base model {base!r}; correct it in {adapter_config}")
        return cls(base, revision, config, adapter_config.parent)

    @property
    def tokenizer(self) -> tuple[str, str | None]:
        """The name and revision to load it from. An adapter's own wins, since training may have changed it."""
        if self.adapter and (self.adapter / "tokenizer_config.json").is_file():
            return str(self.adapter), None
        return self.weights, self.revision

    def fingerprint(self) -> str:
        """Changes when the weights do, as when training goes on in the same folder, and survives a copy."""
        folder = self.config_file.parent
        # A Hub model's folder is named after its commit, and may not be downloaded yet.
        parts = [_sampled_digest(folder) if Path(self.weights).is_dir() else folder.name]
        if self.adapter:
            parts.append(_sampled_digest(self.adapter))
        return "+".join(parts)


def _sampled_digest(folder: Path) -> str:
    """Hashing 15 GB would take longer than loading it, so this reads 64 KB at 256 places in each file."""
    digest = hashlib.sha256()
    for file in sorted({file for pattern in _REPLY_SHAPING_FILES for file in folder.glob(pattern)}):
        size = file.stat().st_size
        digest.update(f"{file.name}:{size}".encode())
        with file.open("rb") as content:
            for offset in range(0, size, max(size // 256, 1 << 16)):
                content.seek(offset)
                digest.update(content.read(1 << 16))
    return digest.hexdigest()[:16]
