"""What any run checks and works out before it loads weights. Planning creates no folder and no repository."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.store.provenance import JUDGE
from timehc_trl.store.run_record import taught_reply_tokens
from timehc_trl.task.example import Example
from timehc_trl.task.judging import JUDGE_VERSION
from timehc_trl.task.prompts import Prompter
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.data_sets import TrainingData, is_test_set, read_training_data
from timehc_trl.training.origin import Origin
from timehc_trl.training.policy import check_policy, model_files, policy_quantization, policy_tokenizer
from timehc_trl.training.runs.lock import FolderLock
from timehc_trl.training.runs.record import new_record, plug_in_fingerprints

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
    parent_record: dict[str, Any]
    """Of the run that made the model that this one starts from. Empty if there was none."""
    lock: FolderLock = field(default_factory=FolderLock)

    def holding_folder(self, args: Any) -> AbstractContextManager[None]:
        """Refuses to go on while another run writes to `output_dir`."""
        return self.lock.holding(Path(args.output_dir), args.process_index == 0)


def make_plan(
    trainer: str,
    model: Any,
    args: Any,
    train_dataset: Any,
    eval_dataset: Any,
    tokenizer: Any,
    peft_config: Any,
    fit: Callable[[Sequence[Example], ChatCodec, Any], Corpus],
    plug_ins: Mapping[str, Any] | None = None,
) -> Plan:
    """`fit` measures examples as this trainer does, and drops those that are too long.

    `args` takes over the model's own modes and prompt, where it names none. `plug_ins` holds the user's functions.
    """
    if train_dataset is None:
        raise InputError("train_dataset is missing: pass examples, a datasets.Dataset, a file or a prepared folder")
    is_read = isinstance(train_dataset, TrainingData)
    data = train_dataset if is_read else read_training_data([train_dataset], args, eval_dataset)
    warnings = [*check_validation(args, bool(data.validation)), *_device_warnings(args)]
    check_policy(model, args, peft_config)
    origin = Origin.of(model, args)
    warnings += origin.pass_on_prompt(args)
    prompter, codec = args.prompter, ChatCodec(policy_tokenizer(model, args) if tokenizer is None else tokenizer)
    train, validation = fit(data.train, codec, args), fit(data.validation, codec, args) if data.validation else None
    train = replace(train, dropped=data.dropped | train.dropped)

    record = new_record(
        trainer,
        origin.name,
        origin.record,
        args,
        system_prompt=prompter.system_prompt,
        number_lines=prompter.number_lines,
        adapter=peft_config and {name: getattr(peft_config, name, None) for name in _ADAPTER_SETTINGS},
        quantization=policy_quantization(model, args),
    )
    origin.describe_in(record, args, peft_config)
    record["hub_ids"] |= data.hub_ids
    record |= {JUDGE: JUDGE_VERSION, "plug_ins": plug_in_fingerprints(plug_ins or {})}
    record |= {"data": data.record() | train.record()} | ({"validation": validation.summary()} if validation else {})
    # The format warm-up's replies hold no reasoning, so their length says nothing.
    taught = None if getattr(args, "format_only", False) else train.longest_reply
    lengths = (taught, taught_reply_tokens(record), taught_reply_tokens(origin.record))
    record["reply_tokens"] = max(filter(None, lengths), default=None)
    warnings += [*origin.warnings, *_data_warnings(train, validation)]
    inputs = [*model_files(model, args), *data.files]
    return Plan(prompter, codec, train, validation, record, warnings, inputs, origin.record)


def check_validation(args: Any, has_data: bool) -> list[str]:
    """Validation that was asked for happens or is refused. Where it is only the default, its absence is announced."""
    if args.eval_strategy == "no":
        asked = args.validation_share or args.load_best_model_at_end
        return ["eval_strategy is no, so nothing is held out and the last step is kept."] if asked else []
    if has_data:
        return []
    remedy = "hold some out with validation_share 0.1, or name it with eval_dataset_name"
    if args.load_best_model_at_end or args.save_strategy == "best":
        raise InputError(f"keeping the best checkpoint needs validation data: {remedy}")
    if type(args).eval_strategy is None:
        raise InputError(f"eval_strategy needs validation data: {remedy}")
    return [f"The run has no validation data, so it is not validated. To change that, {remedy}."]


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
    if test_sets := [name for name in dict.fromkeys(example.source for example in train.examples) if is_test_set(name)]:
        warnings.append(f"This run trains on {', '.join(test_sets)}, whose authors meant it for testing alone.")
    return warnings
