"""The rules for starting, resuming and overwriting in a run's folder."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from timehc_trl.errors import InputError
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG
from timehc_trl.store.records import read_json
from timehc_trl.store.run_record import RUN_FILE, RunRecord, read_record
from timehc_trl.store.run_samples import SAMPLES_FILE
from timehc_trl.store.writing import refuse_replacing
from timehc_trl.task.prompts import PROMPT_FILE
from timehc_trl.training.runs.checkpoint_files import (
    INCOMPLETE_FILE,
    check_writable,
    finished_checkpoints,
    is_finished,
    refuse_damaged,
)
from timehc_trl.training.runs.log import METRICS_FILE
from timehc_trl.training.runs.resuming import check_same_run

# A run that overwrites another writes here, until it has a whole checkpoint or model.
_WAITING = ".timehc-replacement"
# TRL's log of replies.
_COMPLETIONS = "completions"

_WEIGHTS = ("model*.safetensors", "adapter_model.safetensors", "pytorch_model*.bin")
# A folder that has any of these holds a run or a model.
_RUN_CONTENTS = (
    *(RUN_FILE, PROMPT_FILE, "checkpoint-[0-9]*", _COMPLETIONS, "README.md", "trainer_state.json"),
    *(*_WEIGHTS, "model.safetensors.index.json", "config.json", ADAPTER_CONFIG),
    *("generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"),
)
# These go too when a run is overwritten.
_SIDE_FILES = (
    *(METRICS_FILE, SAMPLES_FILE, "training_args.bin", "additional_chat_templates"),
    *("tokenizer.model", "special_tokens_map.json", "added_tokens.json", "vocab.json", "merges.txt"),
)
# The reference adapter and the format warm-up, each known by a file in it.
_SIDE_MODELS = (f"ref/{ADAPTER_CONFIG}", f"warmup/{RUN_FILE}")


@dataclass(frozen=True)
class Start:
    checkpoint: Path | None = None
    """None starts anew."""
    unverified: list[str] = field(default_factory=list)
    """What the checkpoint's record lacks, so that it may differ from this run's."""
    best: Path | None = None
    """The checkpoint of the best validation so far, if there is one."""

    def describe(self) -> str:
        if self.checkpoint is None:
            return "There is no checkpoint yet; starting anew."
        unknown = f" Its record does not say whether these are the same: {', '.join(self.unverified)}."
        return f"Resuming from {self.checkpoint}.{unknown if self.unverified else ''}"


def holds_model(folder: Path) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in _WEIGHTS)


def checkpoint_to_resume(folder: Path, resume: str | os.PathLike[str] | Literal[True]) -> Path | None:
    """True takes the folder's newest complete checkpoint, if it has one."""
    return next(iter(finished_checkpoints(folder)), None) if resume is True else Path(resume).expanduser()


def starting_point(
    args: Any, record: RunRecord, resume: str | os.PathLike[str] | bool | None, inputs: Iterable[Any] = ()
) -> Start:
    """Refuses whatever would lose or mix up a run, and changes nothing."""
    folder = Path(args.output_dir)
    check_writable(folder)
    if resume and args.overwrite_output_dir:
        raise InputError("resume_from_checkpoint and overwrite_output_dir contradict each other; keep one")
    if not resume:
        _check_fresh_start(folder, args.overwrite_output_dir)
        replaced = _all_of_a_run(folder)
        started_from = record.get("warmed_up_from") or record["started_from"]
        if replaced and Path(started_from) in [path.resolve() for path in (folder, *replaced)]:
            raise InputError(f"overwriting {folder} would delete the model that training starts from")
        refuse_replacing([*replaced, folder / _WAITING], inputs)
        return Start()
    if (checkpoint := checkpoint_to_resume(folder, resume)) is None:
        # A run that died before its first checkpoint starts again; one that finished without any stays.
        if (earlier := read_record(folder)) and not holds_model(folder):
            check_same_run(earlier, record, folder)
        elif _run_contents(folder):
            raise InputError(f"{folder} has no complete checkpoint to resume from, and is not empty")
        return Start()
    if not is_finished(checkpoint) or not (checkpoint / RUN_FILE).is_file():
        raise InputError(f"{checkpoint} is not a complete checkpoint of this trainer")
    refuse_damaged(checkpoint)
    unverified = check_same_run(read_record(checkpoint) or {}, record, checkpoint)
    if checkpoint.resolve().parent != folder.resolve():
        _check_fresh_start(folder, overwrite=False)
    return Start(checkpoint, unverified, _best_so_far(checkpoint, args))


def first_folder(args: Any) -> Path:
    """Where a run writes until its first save: beside the run that it overwrites, if there is one."""
    folder = Path(args.output_dir)
    return folder / _WAITING if args.overwrite_output_dir and _run_contents(folder) else folder


def prepare(args: Any) -> None:
    """Make the first folder. Delete unfinished checkpoints, and what an earlier attempt to overwrite left behind."""
    folder, first = Path(args.output_dir), first_folder(args)
    _delete(marker.parent for marker in folder.glob(f"checkpoint-*/{INCOMPLETE_FILE}"))
    _delete([folder / _WAITING] if first == folder else _run_contents(first))
    first.mkdir(parents=True, exist_ok=True)
    if getattr(args, "log_completions", False):
        (first / _COMPLETIONS).mkdir(exist_ok=True)


def take_over(args: Any) -> None:
    """Delete what the old run wrote, and put the new one in its place. Other files stay."""
    folder = Path(args.output_dir)
    new = list((folder / _WAITING).iterdir())
    _delete([*_all_of_a_run(folder), *(folder / path.name for path in new)])
    for path in new:
        path.rename(folder / path.name)
    (folder / _WAITING).rmdir()


def _best_so_far(checkpoint: Path, args: Any) -> Path | None:
    state = read_json(checkpoint / "trainer_state.json")
    if not (step := state.get("best_global_step")):
        return None
    name = f"checkpoint-{step}"
    # It is where the state says if the run was once resumed into another folder.
    folders = (Path(args.output_dir), checkpoint.parent, Path(state["best_model_checkpoint"] or checkpoint).parent)
    best = next((folder / name for folder in folders if is_finished(folder / name)), None)
    if best is None and args.load_best_model_at_end:
        raise InputError(
            f"the run validated best at step {step}, and there is no {name} beside {checkpoint} to go back to. "
            "Put it there, or resume with --load_best_model_at_end false"
        )
    return best


def _delete(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _check_fresh_start(folder: Path, overwrite: bool) -> None:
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


def _run_contents(folder: Path) -> list[Path]:
    paths = [path for pattern in _RUN_CONTENTS for path in sorted(folder.glob(pattern))]
    return [path for path in paths if not path.is_dir() or any(path.iterdir())]


def _all_of_a_run(folder: Path) -> list[Path]:
    if not (contents := _run_contents(folder)):
        return []
    side_files = [folder / name for name in _SIDE_FILES if (folder / name).exists()]
    return [*contents, *side_files, *((folder / name).parent for name in _SIDE_MODELS if (folder / name).is_file())]
