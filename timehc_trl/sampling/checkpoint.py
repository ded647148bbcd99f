"""The one loader of models: from a local folder or a Hub id, a full checkpoint or a LoRA adapter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError, LocalEntryNotFoundError
from safetensors import SafetensorError

from timehc_trl.errors import InputError
from timehc_trl.store.provenance import model_fingerprint
from timehc_trl.store.records import read_json
from timehc_trl.store.run_record import RUN_FILE, read_record
from timehc_trl.task.prompts import PROMPT_FILE, Prompter

ADAPTER_CONFIG = "adapter_config.json"
# Of a GPU's free memory. The rest is for the keys and values of a batch.
_MOST_FOR_WEIGHTS = 0.75
_WEIGHT_FILES = ("*.safetensors", "*model*.bin", "*.gguf")
_IN_EVERY_REPO = ".gitattributes"


class HubUnreachable(InputError):
    """Neither the Hub nor its cache can say whether a model has a file."""


def find_file(model_name_or_path: str, name: str, revision: str | None = None, *, sure: bool = False) -> Path | None:
    """One file of a model, downloaded if need be, or None if the model has no such file.

    What transformers loads is in the cache if the model is. It never fetches our own files, so ask for those as `sure`.
    """
    if Path(model_name_or_path).is_dir():
        file = Path(model_name_or_path) / name
        return file if file.is_file() else None
    try:
        return Path(hf_hub_download(model_name_or_path, name, revision=revision))
    except LocalEntryNotFoundError as error:
        # The cache notes a file that is absent, and holds .gitattributes only if the whole repository was fetched.
        cached = (
            try_to_load_from_cache(model_name_or_path, file, revision=revision) for file in (name, _IN_EVERY_REPO)
        )
        # A mirror answers for a missing file without the header by which the Hub says that it is missing.
        answered = isinstance(error.__cause__, HfHubHTTPError)
        if sure and not any(cached) and not (answered and _is_listed_without(model_name_or_path, name, revision)):
            message = f"the Hub cannot be reached, and its cache does not say whether {model_name_or_path} has a {name}"
            raise HubUnreachable(message) from error
        return None
    except EntryNotFoundError:
        return None
    except HFValidationError:
        raise InputError(f"the model {model_name_or_path} is neither a folder nor a Hub id") from None
    except HfHubHTTPError as error:
        raise InputError(f"{model_name_or_path} is not a folder, nor a model that the Hub serves: {error}") from error


def _is_listed_without(repo_id: str, name: str, revision: str | None) -> bool:
    try:
        return name not in list_repo_files(repo_id, revision=revision)
    except HfHubHTTPError:
        return False


def trained_prompter(model_name_or_path: str, revision: str | None = None) -> Prompter | None:
    """The prompt that a checkpoint of ours was trained with, or None for any other model."""
    file = find_file(model_name_or_path, PROMPT_FILE, revision, sure=True)
    return Prompter.load(file) if file else None


def find_record(model_name_or_path: str, revision: str | None = None) -> dict[str, Any] | None:
    """The record of the run that made a checkpoint of ours, or None for any other model."""
    file = find_file(model_name_or_path, RUN_FILE, revision, sure=True)
    return read_record(file.parent) if file else None


def adapter_base(adapter: Path) -> tuple[str, str | None]:
    """The name and revision of the model that an adapter was trained on."""
    config, record = read_json(adapter / ADAPTER_CONFIG), read_record(adapter) or {}
    base = config.get("base_model_name_or_path") or ""
    # Early records hold the revision alone, and there it is that of the model started from.
    noted = record.get("settings", {}).get("revision") if record.get("started_from") == base else None
    return base, config.get("revision") or noted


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
        adapter = adapter_config.parent
        base, revision = adapter_base(adapter)
        trained_on = (read_record(adapter) or {}).get("adapter_base", {})
        if base == trained_on.get("name"):
            # A branch may have moved on since.
            revision = trained_on.get("commit") or revision
            # From another working folder, a relative path names something else.
            if "folder" in trained_on and Path(trained_on["folder"]).is_dir() and not _is_base(base, trained_on):
                base = trained_on["folder"]
        try:
            config = find_file(base, "config.json", revision) if base else None
        except InputError:
            config = None
        if config is None:
            raise InputError(f"cannot find the adapter's base model {base!r}; correct it in {adapter_config}")
        if Path(base).is_dir() and "fingerprint" in trained_on and not _is_base(base, trained_on):
            raise InputError(
                f"{base} no longer holds the model that the adapter {adapter} was trained on. Put that model back,"
                f" or name a copy of it as base_model_name_or_path in {adapter_config}"
            )
        return cls(base, revision, config, adapter, trust_remote_code)

    def base_identity(self) -> dict[str, str]:
        """For the record of an adapter that is trained on these weights, so that it goes back on no others."""
        folder = self.config_file.parent
        if Path(self.weights).is_dir():
            return {"name": self.weights, "folder": str(folder.resolve()), "fingerprint": model_fingerprint(folder)}
        return {"name": self.weights, "commit": folder.name}

    @property
    def tokenizer(self) -> tuple[str, str | None]:
        """The name and revision to load it from. An adapter's own wins, since training may have changed it."""
        if self.adapter and (self.adapter / "tokenizer_config.json").is_file():
            return str(self.adapter), None
        return self.weights, self.revision

    @property
    def quantization(self) -> dict[str, Any] | None:
        """The `BitsAndBytesConfig` of the base that a QLoRA adapter was trained on, and so belongs on."""
        record = read_record(self.adapter) if self.adapter else None
        return (record or {}).get("settings", {}).get("quantization")

    def check_loadable(self) -> None:
        """What would stop `load_model`, as far as the names of the files show."""
        if Path(self.weights).is_dir() and not any(any(Path(self.weights).glob(files)) for files in _WEIGHT_FILES):
            raise InputError(f"{self.weights} holds no weights, such as model.safetensors")
        if self.quantization:
            require_bitsandbytes()

    def load_config(self) -> Any:
        """The architecture, which for an adapter is its base's."""
        return _load("AutoConfig", self.weights, revision=self.revision, trust_remote_code=self.trust_remote_code)

    def load_model(self, options: Mapping[str, Any], *, dequantize: bool = False, **adapter_options: Any) -> Any:
        """With its adapter on, if it has one. `options` go to transformers, and the others to PEFT."""
        self.check_loadable()
        options = {"trust_remote_code": self.trust_remote_code, **options, "revision": self.revision}
        if "quantization_config" not in options and (settings := self.quantization):
            dtype = str(options.get("dtype", "auto")).removeprefix("torch.")
            options["quantization_config"] = settings | ({} if dtype == "auto" else {"bnb_4bit_compute_dtype": dtype})
        model = _load_whole(self._model_class(), self.weights, **options)
        if dequantize and getattr(model, "is_quantized", False):
            model.dequantize(model.dtype)
        keep_quantized_layout(model)
        return self._with_adapter(model, **adapter_options)

    def load_for_sampling(self, dtype: str = "auto") -> Any:
        """On the device that serves it best. `auto` is float32 on a CPU, and elsewhere the checkpoint's own."""
        import torch

        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        options: dict[str, Any] = {"dtype": "float32" if device.type == "cpu" and dtype == "auto" else dtype}
        if device.type in ("cpu", "mps"):
            # On Apple silicon, a device map crashes while it casts weights.
            model = self.load_model(options).to(device)
        else:
            free = [torch.accelerator.get_memory_info(index)[0] for index in range(torch.accelerator.device_count())]
            model = self.load_model(options | {"device_map": device_map(self._weight_bytes(dtype), free)})
        # Merging is faster, but in 16 bits or fewer it would round a small update away.
        merges = self.adapter and model.dtype == torch.float32 and not self.quantization
        return model.merge_and_unload() if merges else model

    def _weight_bytes(self, dtype: str) -> int:
        import torch

        kind = getattr(torch, dtype, None) or self.load_config().dtype or torch.float32
        return sum(parameter.numel() for parameter in self.skeleton().parameters()) * kind.itemsize

    def skeleton(self, **adapter_options: Any) -> Any:
        """The model's layers with no weights in them, and its adapter, which must fit them."""
        import torch
        import transformers

        config, model_class = self.load_config(), getattr(transformers, self._model_class())
        with torch.device("meta"):
            if hasattr(model_class, "from_config"):
                model = model_class.from_config(config, trust_remote_code=self.trust_remote_code)
            else:
                model = model_class(config)
        return self._with_adapter(model, low_cpu_mem_usage=True, torch_device="cpu", **adapter_options)

    def adapts_text_model_alone(self) -> bool:
        """Whether the adapter was made on a multimodal model's `AutoModelForCausalLM`, whose layers are named apart."""
        from peft import load_peft_weights

        if not self.adapter or (config := self.load_config()).get_text_config() is config:
            return False
        return not any("language_model" in name for name in load_peft_weights(str(self.adapter), "cpu"))

    def _model_class(self) -> str:
        """TRL trains the class that the config names. For a multimodal model, that is not the auto class's choice."""
        import transformers

        config = self.load_config()
        named = (config.architectures or [""])[0]
        is_multimodal = config.get_text_config() is not config and hasattr(transformers, named)
        return named if is_multimodal and not self.adapts_text_model_alone() else "AutoModelForCausalLM"

    def _with_adapter(self, model: Any, **options: Any) -> Any:
        if not self.adapter:
            return model
        from peft import PeftModel

        if not any(self.adapter.glob("adapter_model.*")):
            raise InputError(f"{self.adapter} holds no adapter_model.safetensors")
        try:
            model = PeftModel.from_pretrained(model, str(self.adapter), strict_adapter_check="error", **options)
        except (RuntimeError, ValueError, SafetensorError) as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"the adapter {self.adapter} does not load onto {self.weights}: {cause}") from error
        model.active_peft_config.revision = self.revision
        return model

    def fingerprint(self) -> str:
        """Changes when the weights do, as when training goes on in the same folder, and survives a copy."""
        folder = self.config_file.parent
        # A Hub model's folder is named after its commit, and may not be downloaded yet.
        parts = [model_fingerprint(folder) if Path(self.weights).is_dir() else folder.name]
        if self.adapter:
            parts.append(model_fingerprint(self.adapter))
        return "+".join(parts)


def _is_base(name: str, trained_on: Mapping[str, str]) -> bool:
    return Path(name).is_dir() and model_fingerprint(Path(name)) == trained_on["fingerprint"]


def require_bitsandbytes() -> None:
    if not find_spec("bitsandbytes"):
        raise InputError('a model in 4 or 8 bits needs bitsandbytes: install it with `pip install ".[qlora]"`')


def keep_quantized_layout(model: Any) -> None:
    """On a CPU with bf16, bitsandbytes repacks 4-bit weights for an inference kernel at the first validation."""
    for layer in model.modules():
        if getattr(layer, "support_avx512bf16_for_cpu", False):
            layer.support_avx512bf16_for_cpu = False


def device_map(weight_bytes: int, free_bytes: Sequence[int]) -> dict[str, int] | str:
    """The GPU with the most free memory, if the model fits on it. Spread over several, it decodes far more slowly."""
    roomiest = max(range(len(free_bytes)), key=free_bytes.__getitem__)
    return {"": roomiest} if weight_bytes <= _MOST_FOR_WEIGHTS * free_bytes[roomiest] else "auto"


def plain_model(model: Any) -> Any:
    """The transformers model inside PEFT's wrapper. PEFT changes it in place, and it is what a merge returns."""
    from accelerate.utils import is_peft_model

    return model.get_base_model() if is_peft_model(model) else model


def load_like(model: Any, folder: Path) -> Any:
    """A checkpoint of `model`, on the CPU, with its tensors named as they are in memory."""
    return _load_whole(type(model), str(folder), dtype=model.dtype)


def load_tokenizer(name: str, revision: str | None = None, **options: Any) -> Any:
    return _load("AutoTokenizer", name, revision=revision, **options)


def _load_whole(model_class: type | str, name: str, **options: Any) -> Any:
    model, found = _load(model_class, name, output_loading_info=True, **options)
    # transformers fills them with random numbers.
    if missing := found["missing_keys"]:
        raise InputError(f"{name} has no weights for {len(missing)} of its tensors, such as {min(missing)}")
    return model


def _load(loader: Any, name: str, **options: Any) -> Any:
    """`loader` is a class, or the name of one of transformers'."""
    import transformers

    try:
        return (getattr(transformers, loader) if isinstance(loader, str) else loader).from_pretrained(name, **options)
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise InputError(f"cannot load the model {name}: {str(error).strip().splitlines()[0]}") from error
