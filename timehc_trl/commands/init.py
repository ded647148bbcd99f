"""`timehc init`: a small model with random weights, and a tokenizer for one data set's words."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from timehc_trl.commands.flags import NOTHING_UPCOMING, PathOrId, Upcoming, flag, parse
from timehc_trl.data.loading import load_examples, parse_columns
from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.store.provenance import model_fingerprint
from timehc_trl.store.records import open_record, write_json
from timehc_trl.store.writing import locked_folder
from timehc_trl.training.runs.checkpoint_files import check_writable, explaining_write_errors
from timehc_trl.training.scratch.size import ModelSize

INIT_FILE = "timehc_init.json"
_FORMAT_VERSION = 1
_FILES = {
    *(INIT_FILE, "config.json", "generation_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"),
}


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Make a small Llama with random weights, to train from scratch."""

    dataset_name: PathOrId = flag("the training data, whose words become the tokens")
    output_dir: Path = flag("the folder to write")
    columns: list[str] = flag("your file's names, as in story=context", [], metavar="FIELD=COLUMN")
    seed: int = flag("the same seed gives the same weights", 0)
    overwrite: bool = flag("replace a model that this command wrote", False)
    no_reply_marker: bool = flag("put no token between a question and its reply", False)
    hidden_size: int = flag("as in LlamaConfig", 64)
    intermediate_size: int = flag("as in LlamaConfig", 128)
    num_hidden_layers: int = flag("as in LlamaConfig", 3)
    num_attention_heads: int = flag("as in LlamaConfig", 4)

    @property
    def size(self) -> ModelSize:
        return ModelSize(self.hidden_size, self.intermediate_size, self.num_hidden_layers, self.num_attention_heads)


def main(argv: list[str]) -> None:
    run(parse(Flags, argv, "init"))


def check(flags: Flags, upcoming: Upcoming = NOTHING_UPCOMING) -> None:
    _check_settings(flags, upcoming)
    if flags.dataset_name not in upcoming:
        load_examples(flags.dataset_name, columns=parse_columns(flags.columns))


def run(flags: Flags) -> None:
    _check_settings(flags, NOTHING_UPCOMING)
    examples, folder = load_examples(flags.dataset_name, columns=parse_columns(flags.columns)), flags.output_dir

    from timehc_trl.training.scratch.model import scratch_model
    from timehc_trl.training.scratch.tokenizer import UNMARKED_TEMPLATE

    model, tokenizer = scratch_model(examples, flags.size, flags.seed)
    if flags.no_reply_marker:
        tokenizer.chat_template = UNMARKED_TEMPLATE
    with locked_folder(folder), explaining_write_errors(folder), TemporaryDirectory(prefix=".", dir=folder) as name:
        staged = Path(name)
        tokenizer.save_pretrained(staged)
        model.save_pretrained(staged)
        write_json(staged / INIT_FILE, {"format_version": _FORMAT_VERSION, "model": model_fingerprint(staged)})
        for file in list(staged.iterdir()):
            file.replace(folder / file.name)
    print(f"Wrote a model of {model.num_parameters():,} parameters and {len(tokenizer):,} tokens to {folder}")


def _check_settings(flags: Flags, upcoming: Upcoming) -> None:
    check_ranges(training_seed=flags.seed)
    parse_columns(flags.columns)
    flags.size.check()
    if flags.output_dir not in upcoming:
        _check_folder(flags.output_dir, flags.overwrite)


def _check_folder(folder: Path, overwrite: bool) -> None:
    check_writable(folder)
    contents = {path.name for path in folder.glob("[!.]*")}
    if others := contents - _FILES:
        raise InputError(f"{folder} holds {min(others)}, which `timehc init` did not write; choose another output_dir")
    if contents and not _is_as_written(folder):
        raise InputError(f"{folder} holds a model that `timehc init` did not write; choose another output_dir")
    if contents and not overwrite:
        raise InputError(f"{folder} already holds a model; choose another output_dir, or pass --overwrite")


def _is_as_written(folder: Path) -> bool:
    """Any model's files have these names, and a trained one may have been saved over ours."""
    if not (folder / INIT_FILE).is_file():
        return False
    with open_record(folder / INIT_FILE, _FORMAT_VERSION) as record:
        return record["model"] == model_fingerprint(folder)
