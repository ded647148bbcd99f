"""Whether a checkpoint holds all that resuming needs. Only headers are read."""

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
        whole = next((each for each in finished_checkpoints(checkpoint.parent) if not _damage(each)), None)
        advice = f"The last whole checkpoint is {whole}: pass it as --resume_from_checkpoint"
        raise InputError(f"cannot resume: {damage}. {advice if whole else 'There is no whole checkpoint beside it'}")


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
