"""Push a trained model or adapter."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from timehc_trl.errors import InputError
from timehc_trl.hub.finished_run import FinishedRun
from timehc_trl.hub.model_card import model_card
from timehc_trl.hub.results import read_results
from timehc_trl.hub.upload import Files, check_push_access, commit, naming_the_retry
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, Checkpoint, adapter_base
from timehc_trl.store.names import hub_id, public_name
from timehc_trl.store.records import read_json
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.task.prompts import PROMPT_FILE

logger = logging.getLogger(__name__)

# Only what is listed leaves the machine: logs, sample replies and checkpoints may all hold benchmark rows.
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors", "adapter_model.safetensors")
_SHARD_INDEX = "model.safetensors.index.json"
_MODEL_FILES = (*_WEIGHTS, _SHARD_INDEX, "config.json", "generation_config.json", ADAPTER_CONFIG)
_CODE_FILES = ("modeling_*.py", "configuration_*.py", "tokenization_*.py")
_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "chat_template.jinja", "additional_chat_templates/*.jinja"),
)
_PATH_KEYS = ("base_model_name_or_path", "_name_or_path", "name_or_path", "tokenizer_file", "vocab_file", "merges_file")


def push_model(
    folder: str | Path,
    repo_id: str,
    *,
    token: str | None = None,
    private: bool | None = None,
    merge: bool = False,
    evaluations: Sequence[str | Path] = (),
    revision: str | None = None,
    base_model: str | None = None,
) -> str:
    """Upload a finished run with a fresh card, and return the commit's address. Nothing in `folder` changes.

    `merge` folds a LoRA adapter into its base model. `base_model` is the Hub id of a base that was loaded from a
    local folder. `revision` is a branch, which is made if need be.
    """
    preview_model(folder, repo_id, merge=merge, evaluations=evaluations, base_model=base_model)  # Checks the input.
    flags = {"private": private, "public": private is False, "merge": merge, "revision": revision}
    flags |= {"base_model": base_model}
    with naming_the_retry(folder, repo_id, flags | {"evaluations": [Path(each).absolute() for each in evaluations]}):
        repo_id = check_push_access(repo_id, token, private)
        files = preview_model(folder, repo_id, merge, evaluations, revision, base_model)
        with TemporaryDirectory(prefix="timehc-merged-") as scratch:
            if merge:
                _merge(Path(folder), Path(scratch), base_model)
                kept = {name: content for name, content in files.items() if not _is_model_file(name)}
                files = kept | _collect(Path(scratch), _MODEL_FILES + _CODE_FILES, base_model)
            elif ADAPTER_CONFIG in files and not (base_model or hub_id(adapter_base(Path(folder))[0])):
                logger.warning("The adapter's base model is not on the Hub. Push with --merge or --base_model.")
            # An earlier push's adapter or shards would be loaded in place of these weights.
            return commit(files, repo_id, repo_type="model", token=token, revision=revision, replaces=_is_model_file)


def preview_model(
    folder: str | Path,
    repo_id: str,
    merge: bool = False,
    evaluations: Sequence[str | Path] = (),
    revision: str | None = None,
    base_model: str | None = None,
) -> Files:
    """What `push_model` would upload, except that an adapter is not merged yet. It needs no network."""
    run = FinishedRun.read(folder)
    if merge and not run.is_adapter:
        raise InputError(f"{folder} holds a whole model, so there is no adapter to merge")
    if base_model is not None:
        if hub_id(base_model) != base_model:
            raise InputError(f"base_model is {base_model!r}; it must be a Hub id such as Qwen/Qwen2.5-7B-Instruct-1M")
        run = replace(run, record=run.record | {"base_model": base_model, "started_from": base_model})
    files = _collect(run.path, (*_MODEL_FILES, *_CODE_FILES, *_TOKENIZER_FILES, PROMPT_FILE), base_model)
    _check_weights(run.path, files)
    card = model_card(run, read_results(evaluations, run, repo_id), repo_id, revision, merged=merge)
    return files | {RUN_FILE: _encode(run.record), "README.md": card.encode()}


def _is_model_file(name: str) -> bool:
    return "/" not in name and any(fnmatchcase(name, pattern) for pattern in _MODEL_FILES)


def _collect(folder: Path, patterns: Sequence[str], base_model: str | None) -> dict[str, Path | bytes]:
    files: dict[str, Path | bytes] = {}
    for file in sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file()):
        name = file.relative_to(folder).as_posix()
        files[name] = _without_paths(file, base_model) if name.endswith("config.json") else file
    return files


def _without_paths(file: Path, base_model: str | None) -> Path | bytes:
    config = read_json(file)
    public = {key: public_name(config[key]) for key in _PATH_KEYS if isinstance(config.get(key), str)}
    if base_model and file.name == ADAPTER_CONFIG:
        public["base_model_name_or_path"] = base_model
    return file if config | public == config else _encode(config | public)


def _check_weights(folder: Path, files: Files) -> None:
    if not any(fnmatchcase(name, pattern) for name in files for pattern in _WEIGHTS):
        raise InputError(f"{folder} holds no weights; did the run finish?")
    shards = read_json(folder / _SHARD_INDEX).get("weight_map", {}).values() if _SHARD_INDEX in files else ()
    if missing := sorted(set(shards) - set(files)):
        raise InputError(f"{folder} lacks {missing[0]}, which {_SHARD_INDEX} names")


def _merge(adapter: Path, destination: Path, base_model: str | None) -> None:
    trained_on, revision = adapter_base(adapter)
    source = trained_on if Path(trained_on).is_dir() else base_model or trained_on
    # In bfloat16, the small updates that GRPO makes would be rounded away as they are added.
    checkpoint = Checkpoint(source, revision if source == trained_on else None, adapter / ADAPTER_CONFIG, adapter)
    merged = checkpoint.load_model({"dtype": "float32"}, torch_device="cpu").merge_and_unload(safe_merge=True)
    merged.save_pretrained(destination)


def _encode(record: dict) -> bytes:
    return (json.dumps(record, indent=2) + "\n").encode()
