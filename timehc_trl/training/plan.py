"""What any run checks and works out before it loads weights. Planning creates no folder and no repository."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from timehc_trl.data.loading import has_split, load_examples, source_files
from timehc_trl.data.sources import SOURCES
from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.checkpoint import HubUnreachable
from timehc_trl.store.run_record import taught_reply_tokens
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import Prompter
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.policy import check_policy, model_files, model_name, policy_tokenizer
from timehc_trl.training.runs.record import new_record, parent_record

_ADAPTER_SETTINGS = ("peft_type", "r", "lora_alpha", "lora_dropout", "target_modules", "use_rslora", "use_dora")


@dataclass(frozen=True)
class Plan:
    """A run that is ready to start."""

    prompter: Prompter
    codec: ChatCodec
    train: Corpus
    validation: Corpus | None
    record: dict[str, Any]
    warnings: list[str]
    inputs: list[Any]
    """The files and folders that it reads."""


def make_plan(
    trainer: str,
    model: Any,
    args: Any,
    train_dataset: Any,
    eval_dataset: Any,
    tokenizer: Any,
    peft_config: Any,
    fit: Callable[[Sequence[Example], ChatCodec, Any], Corpus],
) -> Plan:
    """`fit` measures examples as this trainer does, and drops those that are too long."""
    if train_dataset is None:
        raise InputError("train_dataset is missing: pass examples, a datasets.Dataset, a file or a prepared folder")
    examples, held_out = load_examples(train_dataset), None if eval_dataset is None else load_validation(eval_dataset)
    check_policy(model, args, peft_config)
    prompter, codec = args.prompter, ChatCodec(policy_tokenizer(model, args) if tokenizer is None else tokenizer)
    train, validation = fit(examples, codec, args), fit(held_out, codec, args) if held_out else None
    adapter = peft_config and {name: getattr(peft_config, name, None) for name in _ADAPTER_SETTINGS}
    method = {"system_prompt": prompter.system_prompt, "adapter": adapter}
    warnings, name = [*_data_warnings(train, validation), *_device_warnings(args)], model_name(model)
    try:
        parent = parent_record(name, args.model_revision, is_loaded=not isinstance(model, str | os.PathLike))
    except HubUnreachable as error:
        parent = {}
        warnings.append(f"If this package trained the model before, the card will lack that run's terms: {error}.")
    record = new_record(trainer, name, parent, args, train.record(train_dataset), **method)
    lengths = (train.longest_reply, taught_reply_tokens(record), taught_reply_tokens(parent))
    record["reply_tokens"] = max(filter(None, lengths), default=None)
    inputs = [*model_files(model, args), *data_files(train_dataset, eval_dataset)]
    return Plan(prompter, codec, train, validation, record, warnings, inputs)


def data_files(*sources: Any) -> list[Any]:
    named = [os.fspath(each) for each in sources if isinstance(each, str | os.PathLike)]
    return [file for name in named for split in ("train", "validation") for file in source_files(name, split)]


def load_validation(source: Any, columns: Mapping[str, str] | None = None) -> list[Example]:
    """A prepared folder gives its validation split, never its training rows."""
    has_splits = has_split(source, "validation") or has_split(source, "train")
    return load_examples(source, split="validation" if has_splits else None, columns=columns)


def _device_warnings(args: Any) -> list[str]:
    if args.device.type != "cuda" or args.world_size > 1 or (gpus := torch.cuda.device_count()) < 2:
        return []
    return [
        f"One process trains on one of the {gpus} GPUs. To use them all, start it with `accelerate launch "
        f"--config_file accelerate_configs/ddp.yaml --num_processes {gpus}`, or with zero3.yaml for a large model."
    ]


def _data_warnings(train: Corpus, validation: Corpus | None) -> list[str]:
    parts = {"Training": train, "Validation": validation}
    warnings = [f"{name} data: {part.describe()}." for name, part in parts.items() if part and part.dropped]
    for name in dict.fromkeys(example.source for example in train.examples):
        if name in SOURCES and SOURCES[name].evaluation_only:
            warnings.append(f"{SOURCES[name].display_name} is for evaluation only, and this run trains on it.")
    return warnings
