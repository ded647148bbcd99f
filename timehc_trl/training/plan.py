"""All that a run checks and works out before it loads any weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trl.trainer.utils import get_callable_name

from timehc_trl.data.loading import has_split, load_examples
from timehc_trl.data.sources import SOURCES
from timehc_trl.errors import InputError
from timehc_trl.hub import check_push_access
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import Prompter
from timehc_trl.task.twins import has_twin
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.grpo.reward_set import paradigm_rewards
from timehc_trl.training.policy import check_adapters, load_tokenizer, model_name
from timehc_trl.training.prompt_codec import PromptCodec
from timehc_trl.training.run_record import new_record


@dataclass(frozen=True)
class Plan:
    """A run that is ready to start."""

    codec: PromptCodec
    train: Corpus
    validation: Corpus | None
    record: dict[str, Any]
    warnings: list[str]


def plan_grpo(
    model: Any,
    args: TimeHCConfig,
    train_dataset: Any,
    eval_dataset: Any = None,
    tokenizer: Any = None,
    reward_funcs: Sequence[Any] = (),
    peft_config: Any = None,
) -> Plan:
    examples, held_out = read_examples(train_dataset, eval_dataset)
    reward_names = _reward_names(args, reward_funcs)
    codec = open_codec(model, args, tokenizer, peft_config, args.chat_template_kwargs)
    train = fit_prompts(examples, codec, args)
    validation = fit_prompts(held_out, codec, args) if held_out else None
    needed = max(args.prompts_per_step or 0, args.generation_batch_size // args.num_generations)
    if len(train.examples) < needed:
        raise InputError(f"a step takes {needed} prompts (prompts_per_step), but there are only {train.describe()}")
    warnings = data_warnings(train, validation)
    if codec.prompter.paradigm.rewards_order and not any(map(has_twin, train.examples)):
        warnings.append("No story has an order to shuffle, so no temporal bonus is paid and timehc trains as hc.")
    if codec.prefill and codec.prompter.paradigm.modes != ("deliberate",):
        warnings.append("The chat template opens every reply with <think>, so only the deliberate mode is possible.")
    method = {"reward_funcs": reward_names, "system_prompt": codec.prompter.system_prompt}
    record = new_record("grpo", model_name(model), args, train.record(train_dataset), **method, **lora(peft_config))
    return Plan(codec, train, validation, record, warnings)


def read_examples(train_dataset: Any, eval_dataset: Any) -> tuple[list[Example], list[Example]]:
    if train_dataset is None:
        raise InputError("train_dataset is missing: pass examples, a datasets.Dataset, a file or a prepared folder")
    return load_examples(train_dataset), [] if eval_dataset is None else load_validation(eval_dataset)


def load_validation(source: Any, columns: Mapping[str, str] | None = None) -> list[Example]:
    """A prepared folder gives its validation split, never its training rows."""
    has_splits = has_split(source, "validation") or has_split(source, "train")
    return load_examples(source, split="validation" if has_splits else None, columns=columns)


def open_codec(model: Any, args: Any, tokenizer: Any, peft_config: Any, template_kwargs: Any = None) -> PromptCodec:
    """Check what every run needs of the Hub and of its model, and load the tokenizer."""
    if args.push_to_hub:
        repository = args.hub_model_id or Path(args.output_dir).resolve().name
        args.hub_model_id = check_push_access(repository, args.hub_token, args.hub_private_repo)
    check_adapters(model, args, peft_config)
    prompter = replace(Prompter.named(args.paradigm, args.system_prompt), chat_template_kwargs=template_kwargs or {})
    return PromptCodec(load_tokenizer(model, args) if tokenizer is None else tokenizer, prompter)


def fit_prompts(examples: Sequence[Example], codec: PromptCodec, args: TimeHCConfig) -> Corpus:
    lengths = [len(ids) for ids in codec.encode_prompts(examples)]
    return Corpus.within(examples, lengths, args.max_prompt_length, "max_prompt_length")


def data_warnings(train: Corpus, validation: Corpus | None) -> list[str]:
    parts = {"Training": train, "Validation": validation}
    warnings = [f"{name} data: {part.describe()}." for name, part in parts.items() if part and part.dropped]
    for name in dict.fromkeys(example.source for example in train.examples):
        if name in SOURCES and SOURCES[name].evaluation_only:
            warnings.append(f"{SOURCES[name].display_name} is for evaluation only, and this run trains on it.")
    return warnings


def lora(peft_config: Any) -> dict[str, Any]:
    """The adapter's settings, for the record."""
    kept = ("peft_type", "r", "lora_alpha", "lora_dropout", "target_modules", "use_rslora", "use_dora")
    return {"adapter": peft_config and {name: getattr(peft_config, name, None) for name in kept}}


def _reward_names(args: TimeHCConfig, reward_funcs: Sequence[Any]) -> list[str]:
    own = [get_callable_name(function) for function in paradigm_rewards(args)]
    extra = [each if isinstance(each, str) else get_callable_name(each) for each in reward_funcs]
    if repeated := sorted(set(own) & set(extra)):
        raise InputError(f"paradigm {args.paradigm} pays {repeated[0]} already; reward_funcs adds other rewards to it")
    names = [*own, *extra]
    if args.reward_weights is not None and len(args.reward_weights) != len(names):
        raise InputError(f"reward_weights needs one weight for each of {', '.join(names)}")
    return names
