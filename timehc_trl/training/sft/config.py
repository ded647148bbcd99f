"""The settings of an SFT run."""

import json
from dataclasses import dataclass, field
from functools import partial

from trl import SFTConfig

from timehc_trl.errors import InputError
from timehc_trl.ranges import one_of
from timehc_trl.task.paradigms import get_paradigm
from timehc_trl.training.run_config import RunConfig, launched_engine, new_default
from timehc_trl.training.targets import named_modes, parse_mode_mix

_default = partial(new_default, SFTConfig)

_REPLY_METRICS = ("accuracy", "format_rate")
_LOSS_METRICS = ("loss", "entropy", "mean_token_accuracy")


@dataclass
class TimeHCSFTConfig(RunConfig, SFTConfig):
    """An `SFTConfig` with the paper's settings as defaults."""

    paradigm: str = field(
        default="direct_sft",
        metadata={"help": "direct_sft or long_thought_sft; with format_only, mode_mix or taught_modes, any paradigm."},
    )
    format_only: bool = field(
        default=False, metadata={"help": "Teach the paradigm's tags and not the task: answers are drawn at random."}
    )
    format_modes: list[str] | None = field(
        default=None, metadata={"help": "The modes that format_only teaches. By default all of the paradigm's."}
    )
    chat_template_kwargs: dict | str | None = field(
        default=None, metadata={"help": 'The template\'s own switches, as in {"enable_thinking": false}.'}
    )
    mode_mix: list[str] | None = field(
        default=None,
        metadata={"help": "Teach each example in one mode, drawn by weight, as in intuitive=3 surface=1 deliberate=4."},
    )
    taught_modes: list[str] | None = field(
        default=None, metadata={"help": "Teach each example in every one of these modes, as in deliberate intuitive."}
    )
    batch_by_story: bool = field(
        default=False,
        metadata={"help": "Keep a story's questions in one batch, and count the batch size in stories."},
    )
    share_prompt: bool = field(
        default=True,
        metadata={"help": "Read once what the rows of a batch share, such as their story. The update is the same."},
    )
    freeze_embeddings: bool = field(
        default=False, metadata={"help": "Leave the input embeddings and the output head as they are."}
    )
    eval_accuracy: bool = field(
        default=True, metadata={"help": "At each validation, also generate greedy replies and judge them."}
    )
    muon_learning_rate: float | None = field(
        default=None,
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
        if isinstance(self.chat_template_kwargs, str):
            try:
                self.chat_template_kwargs = json.loads(self.chat_template_kwargs)
            except ValueError as error:
                raise InputError(f"chat_template_kwargs is not JSON: {error}") from error
        ways = [name for name in ("format_only", "mode_mix", "taught_modes") if getattr(self, name)]
        if len(ways) > 1:
            raise InputError(f"{' and '.join(ways)} each decide which replies are taught; keep one")
        get_paradigm(self.paradigm, None if ways else "sft")
        parse_mode_mix(self.mode_mix or (), self.prompter.paradigm)
        named_modes(self.format_modes or (), self.prompter.paradigm)
        named_modes(self.taught_modes or (), self.prompter.paradigm)
        self._refuse_what_does_not_apply()
        self._choose_best_metric()
        super().__post_init__()
        if self.muon_learning_rate and launched_engine(self) != "ddp":
            raise InputError("Muon needs whole matrices, so muon_learning_rate cannot run under DeepSpeed or FSDP")

    def _refuse_what_does_not_apply(self) -> None:
        for name in ("chat_template_path", "eos_token"):
            if getattr(self, name):
                raise InputError(f"{name} does not apply: the tokenizer's own template and end of turn are taught")
        if self.assistant_only_loss:
            raise InputError("assistant_only_loss does not apply: the loss is on the reply alone without it")
        if self.completion_only_loss is False:
            raise InputError("completion_only_loss cannot be false: the loss is on the reply alone")
        if (self.packing or self.eval_packing) and self.max_length is None:
            raise InputError("packing fills max_length tokens, so max_length cannot be None")

    def _choose_best_metric(self) -> None:
        # The format warm-up teaches random answers, so its accuracy says nothing.
        judges_answers = self.eval_accuracy and not self.format_only
        if self.metric_for_best_model is None and (self.load_best_model_at_end or self.save_strategy == "best"):
            self.metric_for_best_model = "accuracy" if judges_answers else "loss"

    def check_best_metric(self) -> None:
        """Refuse a metric that validation will not report."""
        known = (*_REPLY_METRICS, *_LOSS_METRICS) if self.eval_accuracy else _LOSS_METRICS
        if self.metric_for_best_model:
            one_of("metric_for_best_model", self.metric_for_best_model.removeprefix("eval_"), known)
