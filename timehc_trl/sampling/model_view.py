"""A view of a model that vLLM can load, without changing the model's own files."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import cached_assets_path, snapshot_download

from timehc_trl.sampling.checkpoint import find_file
from timehc_trl.store.records import read_json, write_json

_KEY = "dual_chunk_attention_config"
# vLLM reads this file into the same key.
_SPARSE_CONFIG = "sparse_attention_config.json"


def without_dual_chunk_attention(model_name_or_path: str, revision: str | None = None) -> str:
    """A local folder of links to the model whose config lacks dual chunk attention, or the name if it has none.

    vLLM cannot load Qwen2.5-7B-Instruct-1M with that key, which matters only past 262,144 tokens. The folder lies
    in the Hugging Face assets cache, is the same for every caller, and appears whole or not at all.
    """
    config_file = find_file(model_name_or_path, "config.json", revision)
    config = read_json(config_file) if config_file else {}
    if _KEY not in config:
        return model_name_or_path
    del config[_KEY]
    is_local = Path(model_name_or_path).is_dir()
    folder = model_name_or_path if is_local else snapshot_download(model_name_or_path, revision=revision)
    source = Path(folder).resolve()
    names = sorted(entry.name for entry in source.iterdir() if entry.name not in ("config.json", _SPARSE_CONFIG))
    digest = hashlib.sha256(json.dumps([str(source), names, config]).encode()).hexdigest()[:16]
    view = cached_assets_path("timehc-trl", "model-views", digest) / (source.name if is_local else "model")
    if not (view / "config.json").is_file():
        _build(view, source, names, config)
    return str(view)


def _build(view: Path, source: Path, names: list[str], config: dict[str, object]) -> None:
    with TemporaryDirectory(dir=view.parent) as scratch:
        (draft := Path(scratch) / "view").mkdir()
        for name in names:
            (draft / name).symlink_to(source / name)
        write_json(draft / "config.json", config)
        # Another process may have finished first, which is as good.
        with suppress(OSError):
            draft.rename(view)
