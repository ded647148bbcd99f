"""The SFT baselines and the format warm-up, on TRL's `SFTTrainer`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from trl import SFTConfig, SFTTrainer

from timehc_trl.data.loading import DataSource
from timehc_trl.errors import InputError
from timehc_trl.hub.publisher import Publisher
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.task.example import Example
from timehc_trl.task.paradigms import get_paradigm
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.plan import Plan, make_plan
from timehc_trl.training.policy import model_for_trl
from timehc_trl.training.run_config import RunConfig, new_default
from timehc_trl.training.runs.checkpoints import DurableTrainer
from timehc_trl.training.scratch.optimizer import MuonWithAdamW
from timehc_trl.training.targets import check_modes, encode_pairs, end_of_turn, parse_mode_mix

_default = partial(new_default, SFTConfig)


@dataclass
class TimeHCSFTConfig(RunConfig, SFTConfig):
    """An `SFTConfig` with the paper's settings as defaults."""

    paradigm: str = field(
        default="direct_sft",
        metadata={"help": "direct_sft or long_thought_sft; with format_only or mode_mix, any paradigm."},
    )
    format_only: bool = field(
        default=False, metadata={"help": "Teach the paradigm's tags and not the task: answers are drawn at random."}
    )
    format_modes: list[str] | None = field(
        default=None, metadata={"help": "The modes that format_only teaches. By default all of the paradigm's."}
    )
    chat_template_kwargs: dict | str | None = field(
        default=None, kw_only=True, metadata={"help": 'The template\'s own switches, as in {"enable_thinking": false}.'}
    )
    _VALID_DICT_FIELDS = (*SFTConfig._VALID_DICT_FIELDS, "chat_template_kwargs")
    spaced_answers: bool = field(
        default=False,
        kw_only=True,
        metadata={"help": "Teach a space after <answer>, so that an answer has the tokens that it has in the story."},
    )
    mode_mix: list[str] | None = field(
        default=None,
        kw_only=True,
        metadata={"help": "Teach the task in these modes, by weight, as in intuitive=3 surface=1 deliberate=4."},
    )
    muon_learning_rate: float | None = field(
        default=None,
        kw_only=True,
        metadata={"help": "Train the hidden matrices with Muon at this rate, and the rest with AdamW."},
    )

    # From the paper.
    learning_rate: float = _default("learning_rate", 5e-5)
    per_device_train_batch_size: int = _default("per_device_train_batch_size", 1)
    max_length: int | None = field(default=16384, metadata={"help": "A longer example is dropped and counted."})
    # Ours, where the paper is silent.
    lr_scheduler_type: str = _default("lr_scheduler_type", "cosine")
    warmup_steps: float = _default("warmup_steps", 0.1)

    def __post_init__(self) -> None:
        get_paradigm(self.paradigm, None if self.format_only or self.mode_mix else "sft")
        if self.format_only and self.mode_mix:
            raise InputError("format_only teaches the tags alone, and mode_mix the task too; keep one")
        parse_mode_mix(self.mode_mix or (), self.prompter.paradigm)
        check_modes(self.format_modes, self.prompter.paradigm)
        for name in ("assistant_only_loss", "chat_template_path", "eos_token"):
            if getattr(self, name):
                raise InputError(
                    f"{name} does not apply: the tokenizer's own template is used, and replies are labelled"
                )
        super().__post_init__()
        sharded = self.deepspeed_plugin is not None or self.fsdp or os.environ.get("ACCELERATE_USE_FSDP") == "true"
        if self.muon_learning_rate and sharded:
            raise InputError("Muon needs whole matrices, so muon_learning_rate cannot run under DeepSpeed or FSDP")


class TimeHCSFTTrainer(DurableTrainer, SFTTrainer):
    """An `SFTTrainer` that takes examples, and puts the loss on the reply and its end of turn alone.

    `train_dataset` and `eval_dataset` are anything that `load_examples` reads. Other arguments are TRL's.
    """

    args: TimeHCSFTConfig

    def __init__(
        self,
        model: str | os.PathLike[str] | PreTrainedModel | PeftModel,
        args: TimeHCSFTConfig | None = None,
        *,
        train_dataset: DataSource | None = None,
        eval_dataset: DataSource | None = None,
        processing_class: PreTrainedTokenizerBase | None = None,
        plan: Plan | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(args, TimeHCSFTConfig | None):
            raise InputError("pass the settings as args=TimeHCSFTConfig(...)")
        args = args or TimeHCSFTConfig()
        adapter = kwargs.get("peft_config")
        self.plan = plan or plan_sft(model, args, train_dataset, eval_dataset, processing_class, adapter)
        Publisher(args).check_access()
        codec, validation = self.plan.codec, self.plan.validation
        super().__init__(
            model_for_trl(model, args),
            args=args,
            train_dataset=_to_dataset(self.plan.train, codec, args),
            eval_dataset=validation and _to_dataset(validation, codec, args),
            processing_class=codec.tokenizer,
            **kwargs,
        )
        ends = self.model.generation_config.eos_token_id
        ends = [ends] if isinstance(ends, int) else ends or []
        if (end := end_of_turn(codec.tokenizer)) not in ends:
            self.model.generation_config.eos_token_id = [*ends, end]

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        if self.args.muon_learning_rate and self.optimizer is None:
            self.optimizer: Any = MuonWithAdamW(self.model, self.args)
        return super().create_optimizer(*args, **kwargs)


def plan_sft(
    model: Any,
    args: TimeHCSFTConfig,
    train_dataset: Any,
    eval_dataset: Any = None,
    tokenizer: Any = None,
    peft_config: Any = None,
) -> Plan:
    if args.eval_strategy != "no" and eval_dataset is None:
        raise InputError("eval_strategy needs validation data: pass eval_dataset_name, or set eval_strategy to no")
    return make_plan("sft", model, args, train_dataset, eval_dataset, tokenizer, peft_config, _fit)


def _fit(examples: Sequence[Example], codec: ChatCodec, args: TimeHCSFTConfig) -> Corpus:
    lengths = [len(prompt) + len(reply) for prompt, reply in encode_pairs(examples, codec, args)]
    return Corpus.within(examples, lengths, args.max_length, "max_length")


def _to_dataset(corpus: Corpus, codec: ChatCodec, args: TimeHCSFTConfig) -> Dataset:
    """Tokenised here, since a template such as R1's deletes the reasoning from an assistant's turn."""
    pairs = encode_pairs(corpus.examples, codec, args)
    return Dataset.from_dict(
        {
            "input_ids": [prompt + reply for prompt, reply in pairs],
            "labels": [[-100] * len(prompt) + reply for prompt, reply in pairs],
        }
    )
