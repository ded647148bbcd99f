"""`timehc push`: upload a trained model, traces or generated stories to the Hub."""

import argparse
import sys
from pathlib import Path

from timehc_trl.errors import InputError
from timehc_trl.hub.example_sets import preview_dataset, push_dataset
from timehc_trl.hub.models import preview_model, push_model
from timehc_trl.hub.upload import Files
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.task.prompts import PROMPT_FILE

_MODEL_FLAGS = ("merge", "evaluations", "base_model")
_DATASET_FLAGS = ("include_benchmark_rows",)


def main(argv: list[str]) -> None:
    arguments = _parser().parse_args(argv)
    path = arguments.path.expanduser()
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    is_model = any((path / name).is_file() for name in (RUN_FILE, PROMPT_FILE, "config.json", ADAPTER_CONFIG))
    for name in _DATASET_FLAGS if is_model else _MODEL_FLAGS:
        if getattr(arguments, name):
            raise InputError(f"--{name} does not apply to {path}, which is {'' if is_model else 'not '}a model")
    options = {name: getattr(arguments, name) for name in (_MODEL_FLAGS if is_model else _DATASET_FLAGS)}
    repo_id, revision = arguments.repo_id, arguments.revision
    if not arguments.dry_run:
        push = push_model if is_model else push_dataset
        print(push(path, repo_id, private=arguments.private, revision=revision, **options))
    elif is_model:
        _show(preview_model(path, repo_id, revision=revision, **options))
        if arguments.merge:
            print("Merged weights would take the place of the adapter's files.", file=sys.stderr)
    else:
        _show(preview_dataset(path, repo_id, **options))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="timehc push",
        description="Upload a model or a data set with its card. The token comes from `hf auth login` or HF_TOKEN.",
    )
    add = parser.add_argument
    add("path", type=Path, help="a finished run's folder, a file of examples or traces, or a folder of splits")
    add("--repo_id", "--hub_model_id", required=True, help="owner/name, or a name under your own account")
    add("--revision", help="the branch to write, which is made if need be (default: main)")
    add("--dry_run", action="store_true", help="print the card and the list of files, and upload nothing")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--private", action="store_const", const=True, help="create it private, and refuse one that is public")
    add("--public", action="store_const", const=False, dest="private", help="create it public")
    add = parser.add_argument_group("models").add_argument
    add("--merge", action="store_true", help="fold a LoRA adapter into its base model")
    add("--evaluations", nargs="+", action="extend", default=[], metavar="FOLDER", help="outputs of `timehc eval`")
    add("--base_model", help="the Hub id of a base model that was loaded from a local folder")
    add = parser.add_argument_group("data sets").add_argument
    add("--include_benchmark_rows", action="store_true", help="allow third-party rows; private unless --public")
    return parser


def _show(files: Files) -> None:
    for name, content in files.items():
        if name == "README.md" and isinstance(content, bytes):
            print(content.decode(), end="")
    print("Would upload:", file=sys.stderr)
    for name, content in files.items():
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        print(f"{size:>16,}  {name}", file=sys.stderr)
