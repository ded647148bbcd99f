"""The one loader of models: from a local folder or a Hub id, a full checkpoint or a LoRA adapter."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError
from safetensors import SafetensorError

from timehc_trl.errors import InputError
from timehc_trl.store.records import read_json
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


def trained_prompter(model_name_or_path: str, revision: str | None = None) -> Prompter | None:
    """The prompt that a checkpoint of ours was trained with, or None for any other model."""
    file = find_file(model_name_or_path, PROMPT_FILE, revision)
    return Prompter.load(file) if file else None


@dataclass(frozen=True)
class Checkpoint:
    """Where a model's parts lie. Finding them reads no weights but an adapter's."""

    weights: str
    revision: str | None
    config_file: Path
    adapter: Path | None = None
    trust_remote_code: bool = False

    @classmethod
    def find(
        cls, model_name_or_path: str, revision: str | None = None, trust_remote_code: bool = False
    ) -> "Checkpoint":
        if adapter_config := find_file(model_name_or_path, ADAPTER_CONFIG, revision):
            if not Path(model_name_or_path).is_dir():
                snapshot_download(model_name_or_path, revision=revision, ignore_patterns="*/*")
            return cls._under_adapter(adapter_config, trust_remote_code)
        if config := find_file(model_name_or_path, "config.json", revision):
            return cls(model_name_or_path, revision, config, None, trust_remote_code)
        if not Path(model_name_or_path).is_dir():
            raise InputError(f"{model_name_or_path} is not a folder, and no such model is on the Hub or in its cache")
        inside = sorted(folder.name for folder in Path(model_name_or_path).glob("checkpoint-*"))
        hint = f"; name one of its checkpoints: {', '.join(inside)}" if inside else ""
        raise InputError(f"{model_name_or_path} holds neither config.json nor {ADAPTER_CONFIG}{hint}")

    @classmethod
    def _under_adapter(cls, adapter_config: Path, trust_remote_code: bool) -> "Checkpoint":
        record = read_json(adapter_config)
        base, revision = record.get("base_model_name_or_path") or "", record.get("revision")
        try:
            config = find_file(base, "config.json", revision) if base else None
        except InputError:
            config = None
        if config is None:
            raise InputError(f"cannot find the adapter's base model {base!r}; correct it in {adapter_config}")
        return cls(base, revision, config, adapter_config.parent, trust_remote_code)

    @property
    def tokenizer(self) -> tuple[str, str | None]:
        """The name and revision to load it from. An adapter's own wins, since training may have changed it."""
        if self.adapter and (self.adapter / "tokenizer_config.json").is_file():
            return str(self.adapter), None
        return self.weights, self.revision

    def load_config(self) -> Any:
        """The architecture, which for an adapter is its base's."""
        return _load("AutoConfig", self.weights, revision=self.revision, trust_remote_code=self.trust_remote_code)

    def load_model(self, options: Mapping[str, Any], **adapter_options: Any) -> Any:
        """With its adapter on, if it has one. `options` go to transformers, and the others to PEFT."""
        options = {"trust_remote_code": self.trust_remote_code, **options, "revision": self.revision}
        model = _load("AutoModelForCausalLM", self.weights, **options)
        if not self.adapter:
            return model
        from peft import PeftModel

        return PeftModel.from_pretrained(model, str(self.adapter), **adapter_options)

    def fingerprint(self) -> str:
        """Changes when the weights do, as when training goes on in the same folder, and survives a copy."""
        folder = self.config_file.parent
        # A Hub model's folder is named after its commit, and may not be downloaded yet.
        parts = [_sampled_digest(folder) if Path(self.weights).is_dir() else folder.name]
        if self.adapter:
            parts.append(_sampled_digest(self.adapter))
        return "+".join(parts)


def load_tokenizer(name: str, revision: str | None = None, **options: Any) -> Any:
    return _load("AutoTokenizer", name, revision=revision, **options)


def _load(auto_class: str, name: str, **options: Any) -> Any:
    import transformers

    try:
        return getattr(transformers, auto_class).from_pretrained(name, **options)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"cannot load the model {name}: {str(error).splitlines()[0]}") from error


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
