"""A checkpoint's files: writing them to last, and whether they hold all that resuming needs. Only headers are read."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import is_zipfile

from safetensors import SafetensorError, safe_open

from timehc_trl.errors import InputError
from timehc_trl.store.records import read_json

# transformers marks its own unfinished checkpoints with this name.
INCOMPLETE_FILE = "checkpoint-is-incomplete.txt"

# Each file, and what stands in for it under DeepSpeed or FSDP. transformers resumes without the last three.
_NEEDED = {
    "model.safetensors": ("*model*.safetensors", "pytorch_model*", "global_step*/*model_states.pt"),
    "optimizer.pt": ("optimizer*", "global_step*/*optim_states.pt"),
    "scheduler.pt": ("scheduler.pt", "global_step*"),
    "rng_state.pth": ("rng_state*.pth",),
}


def finished_checkpoints(folder: Path) -> list[Path]:
    """Newest first."""
    numbered = [path for path in folder.glob("checkpoint-*") if path.name.partition("-")[2].isdecimal()]
    return sorted(filter(is_finished, numbered), key=lambda path: -int(path.name.partition("-")[2]))


def is_finished(checkpoint: Path) -> bool:
    return (checkpoint / "trainer_state.json").is_file() and not (checkpoint / INCOMPLETE_FILE).exists()


def refuse_damaged(checkpoint: Path) -> None:
    """A finished checkpoint can still be cut short by a copy, or thinned out to save room."""
    if damage := _damage(checkpoint):
        whole = next((other for other in finished_checkpoints(checkpoint.parent) if not _damage(other)), None)
        advice = f"The last whole checkpoint is {whole}: pass it as --resume_from_checkpoint"
        raise InputError(f"cannot resume: {damage}. {advice if whole else 'There is no whole checkpoint beside it'}")


@contextmanager
def explaining_write_errors(folder: Path, advice: str = "Make room, and run it again") -> Iterator[None]:
    try:
        yield
    # torch.save reports a full disk as a RuntimeError about a position in its archive.
    except (OSError, SafetensorError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "inline_container" not in str(error):
            raise
        free = shutil.disk_usage(nearest_existing(folder)).free
        raise InputError(
            f"could not write {folder}; its disk has {free / 1e9:.1f} GB free, or a quota is spent ({error}). {advice}"
        ) from error


def flush_to_disk(folder: Path) -> None:
    """So that a machine that loses power does not keep the folder's name and lose its contents."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def check_writable(folder: Path) -> None:
    nearest = nearest_existing(folder)
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to output_dir {folder}: {nearest} is not a writable folder")


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def _damage(checkpoint: Path) -> str | None:
    for file in sorted(checkpoint.rglob("*")):
        if not _opens(file):
            return f"{file} is cut short or damaged"
    shards = [name for index in checkpoint.glob("*.index.json") for name in read_json(index)["weight_map"].values()]
    for name, patterns in (_NEEDED | {shard: (shard,) for shard in shards}).items():
        if not any(any(checkpoint.glob(pattern)) for pattern in patterns):
            return f"{checkpoint / name} is missing"
    return None


def _opens(file: Path) -> bool:
    try:
        if file.suffix == ".safetensors":
            safe_open(file, "pt")
        elif file.name.endswith(("state.json", "index.json", "config.json", "run.json")):
            read_json(file)
    except (SafetensorError, InputError):
        return False
    # What torch saves is a zip archive, whose directory comes last.
    return file.suffix not in (".pt", ".pth", ".bin") or is_zipfile(file)
