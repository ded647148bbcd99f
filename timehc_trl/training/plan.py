"""What any run checks and works out before it loads weights. Planning creates no folder and no repository."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from timehc_trl.data.loading import has_split, load_examples
from timehc_trl.data.sources import SOURCES
from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import Prompter
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.policy import check_adapters, model_name, policy_tokenizer
from timehc_trl.training.run_record import new_record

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
    check_adapters(model, args, peft_config)
    prompter, codec = args.prompter, ChatCodec(policy_tokenizer(model, args) if tokenizer is None else tokenizer)
    train, validation = fit(examples, codec, args), fit(held_out, codec, args) if held_out else None
    adapter = peft_config and {name: getattr(peft_config, name, None) for name in _ADAPTER_SETTINGS}
    method = {"system_prompt": prompter.system_prompt, "adapter": adapter}
    record = new_record(trainer, model_name(model), args, train.record(train_dataset), **method)
    return Plan(prompter, codec, train, validation, record, _data_warnings(train, validation))


def load_validation(source: Any, columns: Mapping[str, str] | None = None) -> list[Example]:
    """A prepared folder gives its validation split, never its training rows."""
    has_splits = has_split(source, "validation") or has_split(source, "train")
    return load_examples(source, split="validation" if has_splits else None, columns=columns)


def _data_warnings(train: Corpus, validation: Corpus | None) -> list[str]:
    parts = {"Training": train, "Validation": validation}
    warnings = [f"{name} data: {part.describe()}." for name, part in parts.items() if part and part.dropped]
    for name in dict.fromkeys(example.source for example in train.examples):
        if name in SOURCES and SOURCES[name].evaluation_only:
            warnings.append(f"{SOURCES[name].display_name} is for evaluation only, and this run trains on it.")
    return warnings
