"""Push a trained model or adapter."""

import json
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.hub.card_edits import EarlierCard
from timehc_trl.hub.finished_run import FinishedRun
from timehc_trl.hub.model_card import model_card
from timehc_trl.hub.scores import read_scores
from timehc_trl.hub.upload import CARD_FILE, Repository, Upload, check_repo_id
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, Checkpoint
from timehc_trl.store.records import read_json
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.task.prompts import PROMPT_FILE

# Only what is listed leaves the machine: logs, a run's samples and its checkpoints all quote the training data.
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors", "adapter_model.safetensors")
_SHARD_INDEX = "model.safetensors.index.json"
_MODEL_FILES = (*_WEIGHTS, _SHARD_INDEX, "config.json", "generation_config.json", ADAPTER_CONFIG)
_CODE_FILES = ("modeling_*.py", "configuration_*.py", "tokenization_*.py")
_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "chat_template.jinja", "additional_chat_templates/*.jinja"),
)
# Where transformers notes the files that it read. It needs none of them to load a model.
_PATH_KEYS = ("_name_or_path", "name_or_path", "tokenizer_file", "vocab_file", "merges_file", "special_tokens_map_file")


def push_model(
    folder: str | Path,
    repo_id: str,
    *,
    token: str | None = None,
    private: bool | None = True,
    merge: bool = False,
    evaluations: Sequence[str | Path] = (),
    revision: str | None = None,
    base_model: str | None = None,
) -> str:
    """Upload a finished run with its card, and return the commit's address. Nothing in `folder` changes.

    Only `private=False` publishes it. `merge` folds a LoRA adapter into its base model. `base_model` is the Hub id of
    a base that was loaded from a local folder. `revision` is a branch, which is made if need be.
    """
    push = ModelPush(folder, merge=merge, evaluations=evaluations, base_model=base_model)
    repository = Repository.open(repo_id, "model", token=token, private=private, branch=revision)
    card_file = repository.download(CARD_FILE)
    on_hub = EarlierCard.read(card_file, f"the card of {repository.repo_id}") if card_file else None
    with TemporaryDirectory(prefix="timehc-merged-") as scratch:
        if merge:
            push.merge_into(Path(scratch))
        return repository.send(push.upload(repository.repo_id, revision, on_hub, repository.file_names))


class ModelPush:
    """What would go up. Making one checks all the input, and needs no network."""

    def __init__(
        self, folder: str | Path, *, merge: bool, evaluations: Sequence[str | Path], base_model: str | None
    ) -> None:
        if base_model is not None:
            check_repo_id(base_model)
        self._run = run = FinishedRun.read(folder, base_model)
        if merge and not run.is_adapter:
            raise InputError(f"{folder} holds a whole model, so there is no adapter to merge")
        self._merge = merge
        self._files = _collect(run.path, (*_MODEL_FILES, *_CODE_FILES, *_TOKENIZER_FILES, PROMPT_FILE), run)
        _check_weights(run.path, self._files)
        self._scores = read_scores(evaluations, run)

    def merge_into(self, scratch: Path) -> None:
        """Put merged weights in the place of the adapter's files."""
        from timehc_trl.sampling.merging import save_merged  # Nothing else in a push needs torch.

        save_merged(Checkpoint.find(str(self._run.path)), scratch)
        kept = {name: content for name, content in self._files.items() if not _is_model_file(name)}
        self._files = kept | _collect(scratch, _MODEL_FILES + _CODE_FILES, self._run)

    def upload(
        self, repo_id: str, revision: str | None, on_hub: EarlierCard | None = None, present: Sequence[str] = ()
    ) -> Upload:
        """`on_hub` and `present` are the card and the names of the files that the repository has already."""
        run = self._run
        card = model_card(run, self._scores, repo_id, revision, self._merge, on_hub)
        files = self._files | {RUN_FILE: _encode(run.record), CARD_FILE: card.encode()}
        notes = []
        if self._merge and ADAPTER_CONFIG in files:
            notes.append("Merged weights would take the place of the adapter's files.")
        elif ADAPTER_CONFIG in files and not run.base:
            notes.append(
                "The adapter's base model is not on the Hub. For others to use it, add --merge or --base_model."
            )
        # An earlier push's adapter or shards would be loaded in place of these weights.
        return Upload(files, [name for name in present if _is_model_file(name) and name not in files], notes)


def _is_model_file(name: str) -> bool:
    return "/" not in name and any(fnmatchcase(name, pattern) for pattern in _MODEL_FILES)


def _collect(folder: Path, patterns: Sequence[str], run: FinishedRun) -> dict[str, Path | bytes]:
    files: dict[str, Path | bytes] = {}
    for file in sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file()):
        name = file.relative_to(folder).as_posix()
        files[name] = _public_config(file, run) if name.endswith("config.json") else file
    return files


def _public_config(file: Path, run: FinishedRun) -> Path | bytes:
    config = read_json(file)
    public = _without_paths(config)
    if file.name == ADAPTER_CONFIG:
        public["base_model_name_or_path"] = run.base
        if commit := run.record.get("adapter_base", {}).get("commit"):
            public["revision"] = commit  # So that PEFT loads the very weights that the adapter was trained on.
    return file if public == config else _encode(public)


def _without_paths(config: Mapping[str, Any]) -> dict[str, Any]:
    """At any depth, since a multimodal model's config holds one for each of its parts."""
    return {
        key: _without_paths(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in _PATH_KEYS
    }


def _check_weights(folder: Path, files: Mapping[str, Path | bytes]) -> None:
    if not any(fnmatchcase(name, pattern) for name in files for pattern in _WEIGHTS):
        raise InputError(f"{folder} holds no weights; did the run finish?")
    shards = read_json(folder / _SHARD_INDEX).get("weight_map", {}).values() if _SHARD_INDEX in files else ()
    if missing := sorted(set(shards) - set(files)):
        raise InputError(f"{folder} lacks {missing[0]}, which {_SHARD_INDEX} names")


def _encode(record: Mapping[str, Any]) -> bytes:
    return (json.dumps(record, indent=2) + "\n").encode()
