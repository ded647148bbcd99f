"""`timehc merge`: an adapter and its base as one model, with the record of how it was trained and prompted."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from timehc_trl.commands.flags import NOTHING_UPCOMING, PathOrId, Upcoming, flag, parse
from timehc_trl.errors import InputError
from timehc_trl.store.records import write_json
from timehc_trl.store.run_record import RUN_FILE, read_record
from timehc_trl.store.writing import locked_folder
from timehc_trl.task.prompts import PROMPT_FILE
from timehc_trl.training.runs.checkpoint_files import check_writable, explaining_write_errors

if TYPE_CHECKING:
    from timehc_trl.sampling.checkpoint import Checkpoint


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Fold a LoRA adapter into its base model, so that `vllm serve` or plain transformers can load it."""

    model_name_or_path: PathOrId = flag("the adapter: a run's folder, one of its checkpoints, or a Hub id")
    output_dir: Path = flag("a new or empty folder")
    model_revision: str | None = flag("the adapter's branch or commit on the Hub", None)
    trust_remote_code: bool = flag("run the base model's own code", False)


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "merge"))


def check(flags: Flags, upcoming: Upcoming = NOTHING_UPCOMING) -> None:
    if flags.output_dir not in upcoming:
        _check_folder(flags.output_dir)
    if flags.model_name_or_path not in upcoming:
        _find_adapter(flags)


def run(flags: Flags) -> None:
    _check_folder(folder := flags.output_dir)
    checkpoint, adapter = _find_adapter(flags)

    from timehc_trl.sampling.merging import save_merged

    with locked_folder(folder), explaining_write_errors(folder), TemporaryDirectory(prefix=".", dir=folder) as name:
        staged = Path(name)
        save_merged(checkpoint, staged)
        if (adapter / PROMPT_FILE).is_file():
            shutil.copyfile(adapter / PROMPT_FILE, staged / PROMPT_FILE)
        if record := read_record(adapter):
            record.pop("adapter_base", None)
            write_json(staged / RUN_FILE, record | {"merged_from": checkpoint.fingerprint()})
        # Without its config no loader takes the folder for a model, so that comes last.
        for file in sorted(staged.iterdir(), key=lambda file: file.name == "config.json"):
            file.replace(folder / file.name)
    print(f"The merged model is in {folder}. Serve it with: vllm serve {folder} --dtype float32")


def _check_folder(folder: Path) -> None:
    check_writable(folder)
    if any(folder.glob("[!.]*")):
        raise InputError(f"{folder} is not empty; choose another output_dir")


def _find_adapter(flags: Flags) -> tuple["Checkpoint", Path]:
    from timehc_trl.sampling.checkpoint import Checkpoint

    checkpoint = Checkpoint.find(flags.model_name_or_path, flags.model_revision, flags.trust_remote_code)
    if checkpoint.adapter is None:
        raise InputError(f"{flags.model_name_or_path} is a whole model, so there is no adapter to merge")
    checkpoint.check_loadable()
    checkpoint.skeleton()
    return checkpoint, checkpoint.adapter
