"""What makes a stage's output: its resolved settings, the content of its inputs, the judge and its plug-ins."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.data.loading import has_split, load_examples, parse_columns, source_files
from timehc_trl.errors import InputError
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.store.code_fingerprint import code_fingerprint
from timehc_trl.store.provenance import (
    JUDGE,
    UNKNOWN,
    as_stored,
    file_fingerprint,
    folder_fingerprint,
    value_fingerprint,
)
from timehc_trl.store.recipes import read_recipe
from timehc_trl.studies.launcher import Launcher
from timehc_trl.studies.stage import TRAIN_COMMANDS, Flag, FlagTable, Stage, as_list, is_inside
from timehc_trl.task.judging import JUDGE_VERSION
from timehc_trl.task.plug_ins import find_plug_in
from timehc_trl.task.prompts import PROMPT_FILE

MISSING = "<missing>"

_JUDGED = ("eval", "traces", "train grpo")
_DATA_FLAGS = ("dataset_name", "eval_dataset_name")
_MODEL_FLAGS = ("model_name_or_path", "student_name_or_path")
_PLUG_IN_FLAGS = ("control", "twin", "temporal_mode", "modes", "reward_funcs")
# Where a stage writes, how fast it runs and what it logs. The recipe and the revision count by what they lead to.
_OPERATIONAL = {
    *("output_dir", "output_file", "overwrite", "resume_from_checkpoint", "config", "model_revision"),
    *("batch_size", "concurrency", "max_retries", "timeout", "api_key_env", "tensor_parallel_size"),
    *("gpu_memory_utilization", "report_to", "run_name", "project", "disable_tqdm", "num_completions_to_print"),
    *("save_total_limit", "dataset_num_proc", "per_device_eval_batch_size", "activation_offloading", "push_to_hub"),
}
_OPERATIONAL_PREFIXES = (
    *("log_", "logging_", "hub_", "trackio_", "dataloader_num", "dataloader_pin", "ddp_", "gradient_checkpointing"),
    *("vllm_server", "vllm_group", "vllm_gpu", "vllm_tensor", "vllm_enable"),
)
# Once GRPO is told the prompts of a step, these only split that step to fit in memory.
_SPLITTING = ("per_device_train_batch_size", "gradient_accumulation_steps")


def is_operational(name: str) -> bool:
    return name in _OPERATIONAL or name.startswith(_OPERATIONAL_PREFIXES)


def resolved_settings(stage: Stage, flags: Mapping[str, Flag]) -> dict[str, Any]:
    """Its flags over its recipe's, over the defaults, each spelled in one way: YAML reads 1e-4 as text."""
    has_recipe = stage.command in TRAIN_COMMANDS and "config" in stage.flags
    given = (read_recipe(str(stage.flags["config"])) if has_recipe else {}) | stage.flags
    defaults = {name: flag.default for name, flag in flags.items()}
    return defaults | {name: _typed(value, flags.get(name, Flag())) for name, value in given.items()}


def _typed(value: Any, flag: Flag) -> Any:
    if flag.takes_list and value is not None:
        return [_typed(item, flag._replace(takes_list=False)) for item in as_list(value)]
    if flag.kind in (int, float) and isinstance(value, str):
        try:
            return flag.kind(value)
        except ValueError:  # The command's own check names it.
            return value
    return value


@dataclass(frozen=True)
class Witness:
    """Says what would make a stage's output if it ran now."""

    flags: FlagTable
    folder: Path
    launcher: Launcher | None
    isolated: Callable[..., Any]
    """Calls a function where importing a user's code does no harm."""

    def provenance(self, stage: Stage, pending: Collection[Path] = ()) -> dict[str, Any]:
        """An input in `pending` is about to be written, so its content is unknown."""
        flags = self.flags[stage.command]
        settings = resolved_settings(stage, flags)
        provenance: dict[str, Any] = {"command": stage.command}
        for name, value in settings.items():
            if is_operational(name) or (name in _SPLITTING and settings.get("prompts_per_step")):
                continue
            if name in stage.open_flags or any(is_inside(item, pending) for item in as_list(value)):
                provenance[name] = UNKNOWN
            else:
                provenance[name] = self._content(stage, name, settings, flags.get(name, Flag())) if value else value
        if "config" in stage.open_flags:
            return {"command": stage.command}
        if stage.command in TRAIN_COMMANDS:
            provenance["processes"] = self.launcher.processes if self.launcher else 1
            # It may hold a key.
            provenance["env"] = value_fingerprint(settings.get("env") or {})
        if stage.command in _JUDGED:
            provenance[JUDGE] = JUDGE_VERSION
        return as_stored(provenance)

    def _content(self, stage: Stage, name: str, settings: Mapping[str, Any], flag: Flag) -> Any:
        """What a setting's value stands for. Where an input lies does not matter."""
        value = settings[name]
        if name in _PLUG_IN_FLAGS:
            contents = [self.isolated(_plug_in, name, item) if _is_import(item) else item for item in as_list(value)]
        elif name in _DATA_FLAGS or name in _MODEL_FLAGS or flag.kind is Path:
            contents = [self._input(stage, name, os.path.expanduser(str(item)), settings) for item in as_list(value)]  # noqa: PTH111
        elif name == "model_init_kwargs" and isinstance(value, dict):
            return {option: setting for option, setting in value.items() if option != "token"}
        else:
            return value
        return contents[0] if len(contents) == 1 else contents

    def _input(self, stage: Stage, name: str, source: str, settings: Mapping[str, Any]) -> str:
        try:
            return _input_fingerprint(stage, name, source, settings)
        except InputError:
            # An earlier stage's output may be deleted or half written. That stage is then run first.
            if is_inside(source, [self.folder]):
                return MISSING
            raise


def _input_fingerprint(stage: Stage, name: str, source: str, settings: Mapping[str, Any]) -> str:
    """Or the name, where nothing more can be known."""
    exists = os.path.exists(source)  # noqa: PTH110 (Path.exists raises on a name that is too long)
    if name in _DATA_FLAGS and (exists or source != "quickstart"):
        return f"data {_data_fingerprint(source, _splits(stage, name, settings), settings.get('columns'))}"
    is_served = settings.get("base_url") or settings.get("backend") == "openai"
    if name == "model_name_or_path" and (exists or not is_served):
        return f"model {_model_fingerprint(source, settings.get('model_revision'))}"
    if not exists:
        return source
    if name == "student_name_or_path":
        return f"tokenizer {folder_fingerprint(Path(source), ['tokenizer*', 'chat_template.*'])}"
    return folder_fingerprint(Path(source)) if Path(source).is_dir() else file_fingerprint(Path(source))


def _splits(stage: Stage, name: str, settings: Mapping[str, Any]) -> list[str]:
    """The parts of a data set that the stage reads. A change to another part does not concern it."""
    if given := settings.get("split"):
        return [part.strip() for value in as_list(given) for part in str(value).split(",")]
    if stage.command == "eval":
        return ["test", "ood"]
    if name == "eval_dataset_name":
        return ["validation"]
    return ["train", "validation"] if stage.command in TRAIN_COMMANDS else ["train"]


def _data_fingerprint(source: str, splits: Sequence[str], columns: Sequence[str] | None) -> str:
    present = [split for split in splits if has_split(source, split)] or ["train"]
    if os.path.exists(source):  # noqa: PTH110
        files = sorted(file for split in present for file in source_files(source, split) if file.is_file())
        return value_fingerprint([file_fingerprint(file) for file in files])
    rows = (load_examples(source, split=split, columns=parse_columns(columns or [])) for split in present)
    return value_fingerprint([example.to_dict() for examples in rows for example in examples])


def _model_fingerprint(source: str, revision: str | None) -> str:
    fingerprint, prompt = Checkpoint.find(source, revision).fingerprint(), Path(source) / PROMPT_FILE
    return f"{fingerprint}, prompt {file_fingerprint(prompt)[:8]}" if prompt.is_file() else fingerprint


def _is_import(value: Any) -> bool:
    return isinstance(value, str) and (":" in value or "." in value)


def _plug_in(setting: str, name: str) -> str:
    return f"{name} {code_fingerprint(find_plug_in(setting, name, {}, object))}"
