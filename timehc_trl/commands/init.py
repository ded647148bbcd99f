"""`timehc init`: a small model with random weights, and a tokenizer for one data set's words."""

import argparse
from pathlib import Path

from timehc_trl.data.loading import load_examples, parse_columns
from timehc_trl.errors import InputError

_SIZE = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 3, "num_attention_heads": 4}
_FILES = {
    *("config.json", "generation_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"),
}


def main(argv: list[str]) -> None:
    args = _parser().parse_args(argv)
    folder = Path(args.output_dir)
    _check_folder(folder, args.overwrite)
    examples = load_examples(args.dataset_name, columns=parse_columns(args.columns))

    from timehc_trl.training.scratch.model import ModelSize, scratch_model
    from timehc_trl.training.scratch.tokenizer import UNMARKED_TEMPLATE

    model, tokenizer = scratch_model(examples, ModelSize(**{name: getattr(args, name) for name in _SIZE}), args.seed)
    if args.no_reply_marker:
        tokenizer.chat_template = UNMARKED_TEMPLATE
    try:
        tokenizer.save_pretrained(folder)
        model.save_pretrained(folder)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror or error}") from error
    print(f"Wrote a model of {model.num_parameters():,} parameters and {len(tokenizer):,} tokens to {folder}")


def _check_folder(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a model needs a folder")
    contents = {path.name for path in folder.glob("*")}
    if others := contents - _FILES:
        raise InputError(f"{folder} holds {min(others)}, which `timehc init` did not write; choose another output_dir")
    if contents and not overwrite:
        raise InputError(f"{folder} already holds a model; choose another output_dir, or pass --overwrite")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="timehc init", description="Make a small Llama with random weights, to train from scratch."
    )
    add = parser.add_argument
    add("--dataset_name", required=True, help="the training data, whose words become the tokens")
    add("--output_dir", required=True, help="the folder to write")
    add("--columns", nargs="+", metavar="FIELD=COLUMN", help="your file's names, as in story=context")
    add("--seed", type=int, default=0, help="the same seed gives the same weights (default: 0)")
    add("--overwrite", action="store_true", help="replace a model that this command wrote")
    add("--no_reply_marker", action="store_true", help="put no token between a question and its reply")
    for name, default in _SIZE.items():
        add(f"--{name}", type=int, default=default, help=f"as in LlamaConfig (default: {default})")
    return parser
