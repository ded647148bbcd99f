"""`timehc push`: upload a trained model, traces or generated stories to the Hub."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timehc_trl.commands.flags import flag, parse
from timehc_trl.data.loading import parse_columns
from timehc_trl.errors import InputError
from timehc_trl.hub.example_sets import DatasetPush, push_dataset
from timehc_trl.hub.models import ModelPush, push_model
from timehc_trl.hub.upload import CARD_FILE, Upload, check_repo_id
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.store.terminal import printable
from timehc_trl.task.prompts import PROMPT_FILE

_MODELS, _DATA_SETS = "models", "data sets"


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Upload a model or a data set with its card. The token comes from `hf auth login` or HF_TOKEN."""

    path: Path = flag("a finished run's folder, a file of examples or traces, or a folder of splits", positional=True)
    repo_id: str = flag("owner/name, or a name under your own account")
    revision: str | None = flag("the branch to write, which is made if need be (default: main)", None)
    dry_run: bool = flag("print the card and what would be sent, and ask nothing of the Hub", False)
    private: bool = flag("make it private, and refuse a repository that is public (the default)", False)
    public: bool = flag("make it public, or accept a repository that is", False)
    merge: bool = flag("fold a LoRA adapter into its base model", False, group=_MODELS)
    evaluations: list[Path] = flag("outputs of `timehc eval` on these weights", [], metavar="FOLDER", group=_MODELS)
    base_model: str | None = flag("the Hub id of a base model that was loaded from a folder", None, group=_MODELS)
    split: str | None = flag(
        "the split of a file (default: the one that its name gives, else train)", None, group=_DATA_SETS
    )
    columns: list[str] = flag("your names, such as story=context", [], metavar="FIELD=COLUMN", group=_DATA_SETS)
    extra_columns: list[str] = flag("other columns of yours to send", [], metavar="COLUMN", group=_DATA_SETS)
    include_benchmark_rows: bool = flag("allow rows of third-party benchmarks", False, group=_DATA_SETS)


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "push"))


def run(flags: Flags) -> None:
    path, repo_id = flags.path, flags.repo_id
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    if flags.private and flags.public:
        raise InputError("pass either --private or --public")
    check_repo_id(repo_id)
    is_model = any((path / name).is_file() for name in (RUN_FILE, PROMPT_FILE, "config.json", ADAPTER_CONFIG))
    options = _options(flags, is_model)
    if not flags.dry_run:
        push = push_model if is_model else push_dataset
        print(push(path, repo_id, private=not flags.public, revision=flags.revision, **options))
    elif is_model:
        _show(ModelPush(path, **options).upload(repo_id, flags.revision), flags)
    else:
        _show(DatasetPush(path, **options).upload(repo_id), flags)


def _options(flags: Flags, is_model: bool) -> dict[str, Any]:
    """Those for this kind of push. It is an error to give one of the other kind."""
    for_model = {"merge": flags.merge, "evaluations": flags.evaluations, "base_model": flags.base_model}
    for_data = {
        "split": flags.split,
        "columns": parse_columns(flags.columns),
        "extra_columns": flags.extra_columns,
        "include_benchmark_rows": flags.include_benchmark_rows,
    }
    own, others = (for_model, for_data) if is_model else (for_data, for_model)
    for name, value in others.items():
        if value:
            raise InputError(f"--{name} does not apply to {flags.path}, which is {'' if is_model else 'not '}a model")
    return own


def _show(upload: Upload, flags: Flags) -> None:
    card = upload.files[CARD_FILE]
    if isinstance(card, bytes):
        print(printable(card.decode()), end="")
    visibility = "PUBLIC" if flags.public else "private"
    print(f"Would send to the {visibility} repository {flags.repo_id}:\n{upload.describe()}", file=sys.stderr)
