"""The rules for starting, resuming and overwriting in a run's folder."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from timehc_trl.errors import InputError
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG
from timehc_trl.store.records import refuse_other_settings
from timehc_trl.store.run_record import RUN_FILE, read_record
from timehc_trl.store.writing import refuse_replacing
from timehc_trl.task.prompts import PROMPT_FILE
from timehc_trl.training.runs.checkpoint_files import INCOMPLETE_FILE, finished_checkpoints, is_finished, refuse_damaged

# A run that overwrites another writes here, until it has a whole checkpoint or model.
_WAITING = ".timehc-replacement"

_WEIGHTS = ("model*.safetensors", "adapter_model.safetensors", "pytorch_model*.bin")
_RUN_CONTENTS = (
    *(RUN_FILE, PROMPT_FILE, "checkpoint-[0-9]*", "completions", "README.md", "trainer_state.json"),
    *(*_WEIGHTS, "model.safetensors.index.json", "config.json", ADAPTER_CONFIG),
    *("generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"),
)
# Of transformers' settings these shape the update. Of TRL's and ours all do, except those that start as listed next.
_OPTIMIZER_SETTINGS = frozenset(
    {"learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "weight_decay", "max_grad_norm"}
    | {"optim_args", "adam_beta1", "adam_beta2", "adam_epsilon", "seed", "data_seed", "ignore_data_skip"}
)
_OPERATIONAL = (
    *("overwrite_output_dir", "share_prompt", "twins", "steps_per_generation", "num_generations_eval", "log_"),
    *("num_completions_to_print", "model_init_kwargs", "trust_remote_code", "pad_to_multiple_of", "ds3_gather"),
    *("use_vllm", "vllm_mode", "vllm_server", "vllm_group", "vllm_gpu", "vllm_max", "vllm_tensor", "vllm_enable"),
    *("cache_implementation", "dataset_num_proc", "activation_offloading", "eval_", "vllm_dtype"),
)
_ADDED_SETTINGS: dict[str, Any] = {"twin": "shuffled", "modes": None, "chat_template_kwargs": None}
_ADDED_SETTINGS |= {"mode_choice": "sampled", "sampling_rounds": 1}
_ADDED_SETTINGS |= {"mode_mix": None, "muon_learning_rate": None, "spaced_answers": False}


def holds_model(folder: Path) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in _WEIGHTS)


def nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.absolute().parents) if each.exists())


def starting_point(
    args: Any, record: Mapping[str, Any], resume: str | os.PathLike[str] | bool | None, inputs: Iterable[Any] = ()
) -> Path | None:
    """The checkpoint to resume from, or None to start anew. Refuses whatever would lose or mix up a run."""
    folder = Path(args.output_dir)
    nearest = nearest_existing(folder)
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to output_dir {folder}: {nearest} is not a writable folder")
    if resume and args.overwrite_output_dir:
        raise InputError("resume_from_checkpoint and overwrite_output_dir contradict each other; keep one")
    if not resume:
        _check_fresh_start(folder, record, args.overwrite_output_dir)
        refuse_replacing([*_run_contents(folder), folder / _WAITING], inputs)
        return None
    checkpoint = next(iter(finished_checkpoints(folder)), None) if resume is True else Path(resume).expanduser()
    if checkpoint is None:
        # A run that died before its first checkpoint starts again; one that finished without any stays.
        if (earlier := read_record(folder)) and not holds_model(folder):
            _check_same_run(earlier, record, folder)
        elif _run_contents(folder):
            raise InputError(f"{folder} has no complete checkpoint to resume from, and is not empty")
        return None
    if not is_finished(checkpoint) or not (checkpoint / RUN_FILE).is_file():
        raise InputError(f"{checkpoint} is not a complete checkpoint of this trainer")
    refuse_damaged(checkpoint)
    _check_same_run(read_record(checkpoint) or {}, record, checkpoint)
    if checkpoint.resolve().parent != folder.resolve():
        _check_fresh_start(folder, record, overwrite=False)
    return checkpoint


def first_folder(args: Any) -> Path:
    """Where a run writes until its first save: beside the run that it overwrites, if there is one."""
    folder = Path(args.output_dir)
    return folder / _WAITING if args.overwrite_output_dir and _run_contents(folder) else folder


def tidy(args: Any) -> None:
    """Delete unfinished checkpoints, and what an earlier attempt to overwrite left behind."""
    folder = Path(args.output_dir)
    _delete(marker.parent for marker in folder.glob(f"checkpoint-*/{INCOMPLETE_FILE}"))
    if first_folder(args) != folder:
        _delete(_run_contents(folder / _WAITING))
    elif (folder / _WAITING).is_dir():
        _delete([folder / _WAITING])


def take_over(waiting: Path) -> None:
    """Delete what the old run wrote, and put the new one in its place. Other files stay."""
    folder, new = waiting.parent, list(waiting.iterdir())
    _delete([*_run_contents(folder), *(folder / path.name for path in new)])
    for path in new:
        path.rename(folder / path.name)
    waiting.rmdir()


def _delete(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _check_fresh_start(folder: Path, record: Mapping[str, Any], overwrite: bool) -> None:
    contents = _run_contents(folder)
    if not contents:
        return
    if not (folder / RUN_FILE).is_file():
        raise InputError(f"{folder} holds {contents[0].name}, which a run would overwrite; choose another output_dir")
    if not overwrite:
        raise InputError(
            f"{folder} already holds a run. Choose another output_dir, continue it with "
            "--resume_from_checkpoint true, or replace it with --overwrite_output_dir"
        )
    if Path(record["started_from"]) in [path.resolve() for path in (folder, *contents)]:
        raise InputError(f"overwriting {folder} would delete the model that training starts from")


def _check_same_run(earlier: Mapping[str, Any], record: Mapping[str, Any], where: Path) -> None:
    stored, wanted = _method(earlier), _method(record)
    # A record from before a setting existed ran with its default. Any other that one version lacks cannot differ.
    stored = _ADDED_SETTINGS | stored
    common = [name for name in wanted if name in stored]
    refuse_other_settings({name: stored[name] for name in common}, {name: wanted[name] for name in common}, where)


def _method(record: Mapping[str, Any]) -> dict[str, Any]:
    general = {each.name for each in fields(TrainingArguments)} - _OPTIMIZER_SETTINGS
    settings = {
        name: value
        for name, value in record["settings"].items()
        if name not in general and not name.startswith(_OPERATIONAL)
    }
    data = f"{record['data']['rows']} rows with hash {record['data']['sha256'][:12]}"
    # The base of a model on the Hub is known only if the Hub could be asked.
    names = ("trainer", "started_from", *["base_model"] * Path(record["started_from"]).is_absolute())
    return {name: record[name] for name in names} | {"data": data} | settings


def _run_contents(folder: Path) -> list[Path]:
    paths = [path for pattern in _RUN_CONTENTS for path in sorted(folder.glob(pattern))]
    return [path for path in paths if not path.is_dir() or any(path.iterdir())]
