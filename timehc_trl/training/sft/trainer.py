"""The SFT trainer, and the plan of its run."""

import os
from pathlib import Path
from typing import Any, cast

import torch
from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerState
from transformers.trainer_utils import EvalLoopOutput
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

from timehc_trl.data.loading import DataSource
from timehc_trl.errors import InputError
from timehc_trl.hub.publisher import Publisher
from timehc_trl.sampling.checkpoint import plain_model
from timehc_trl.sampling.sampler import Request
from timehc_trl.sampling.shared_prompt.attention import enable_shared_prompts
from timehc_trl.store.run_record import read_record
from timehc_trl.store.run_samples import SampleWriter
from timehc_trl.store.terminal import one_line
from timehc_trl.task.collapse import find_collapse
from timehc_trl.task.judging import Judgement
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.data_sets import load_validation
from timehc_trl.training.plan import Plan, make_plan
from timehc_trl.training.scratch.optimizer import MuonWithAdamW
from timehc_trl.training.sft.batches import ItemCollator, batch_items, to_dataset
from timehc_trl.training.sft.config import TimeHCSFTConfig
from timehc_trl.training.sft.lessons import LessonCorpus, check_reasoning, fit_lessons
from timehc_trl.training.sft.sharing import SharedPass, why_rows_stay_apart
from timehc_trl.training.sft.validation import judged_replies, reply_metrics
from timehc_trl.training.trl_adapter.sft import PreparedSFTTrainer
from timehc_trl.training.trl_adapter.trainer import DurableTrainer

_REPLY_HEADROOM = 2
"""A validation reply may be this many times as long as the longest that is taught."""


class TimeHCSFTTrainer(DurableTrainer, PreparedSFTTrainer):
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
        adapter, has_own_metrics = kwargs.get("peft_config"), bool(kwargs.get("compute_metrics"))
        self.plan = plan or plan_sft(
            model, args, train_dataset, eval_dataset, processing_class, adapter, has_own_metrics=has_own_metrics
        )
        Publisher(args).check_access()
        codec, validation = self.plan.codec, self.plan.validation
        super().__init__(
            model,
            args=args,
            train_dataset=_to_dataset(self.plan.train, args, args.packing),
            eval_dataset=validation and _to_dataset(validation, args, args.eval_packing),
            processing_class=codec.tokenizer,
            **kwargs,
        )
        ends = self.model.generation_config.eos_token_id
        ends = [ends] if isinstance(ends, int) else ends or []
        if (end := _lessons(self.plan.train).end_of_turn) not in ends:
            self.model.generation_config.eos_token_id = [*ends, end]
        # TRL's collator for `packing` and `padding_free` joins rows, and some models' layers then read across them.
        padded = DataCollatorForLanguageModeling(
            codec.tokenizer.pad_token_id, pad_to_multiple_of=args.pad_to_multiple_of
        )
        self.data_collator = ItemCollator(kwargs.get("data_collator") or padded)
        if args.freeze_embeddings:
            self.model.get_input_embeddings().requires_grad_(False)
            self.model.get_output_embeddings().requires_grad_(False)
        self.shares_prompts = args.share_prompt and "data_collator" not in kwargs and self._start_sharing()
        self._validated: Corpus | None = None
        """What the evaluation under way is about."""

    def load_progress(self, checkpoint: Path | None) -> None:
        """A run from an earlier release goes on with the replies that it began with."""
        if checkpoint is None:
            return
        self.count_tokens_from(TrainerState.load_from_json(checkpoint / "trainer_state.json").num_input_tokens_seen)
        if not (stored := read_record(checkpoint)):
            return
        examples, codec = self.plan.train.examples, self.plan.codec
        if "lessons" not in stored:
            frame = codec.frame(Request.about(examples[0], self.plan.prompter))
            if self.args.packing or (frame.opening + frame.closing).strip():
                raise InputError(
                    f"{checkpoint} was packed or framed in a way that this release has corrected, so it cannot be"
                    " resumed; pass it as model_name_or_path to train on from its weights"
                )
        if not stored.get("lessons", stored["settings"]).get("spaced_answers"):
            self.plan.record["lessons"]["spaced_answers"] = False
            corpus = fit_lessons(examples, codec, self.args, spaced_answers=False)
            self.train_dataset = _to_dataset(corpus, self.args, self.args.packing)

    def evaluate(self, eval_dataset: DataSource | None = None, *args: Any, **kwargs: Any) -> dict[str, float]:
        """As `Trainer.evaluate`, with `accuracy` and `format_rate` of greedy replies beside the loss."""
        corpus = self.plan.validation
        if eval_dataset is not None:
            corpus = fit_lessons(load_validation(eval_dataset), self.plan.codec, self.args)
        if corpus is None:
            raise InputError("there is nothing to evaluate: pass eval_dataset")
        self._validated = corpus
        try:
            given = None if eval_dataset is None else _to_dataset(corpus, self.args, self.args.eval_packing)
            # A data loader draws a seed, and a resumed run may have gone without this validation.
            with torch.random.fork_rng(devices=[]):
                return super().evaluate(given, *args, **kwargs)
        finally:
            self._validated = None

    def evaluation_loop(self, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> EvalLoopOutput:
        output = super().evaluation_loop(*args, metric_key_prefix=metric_key_prefix, **kwargs)
        if self._validated and self.args.eval_accuracy:
            metrics = reply_metrics(self._validate_replies(_lessons(self._validated)))
            output.metrics.update({f"{metric_key_prefix}_{name}": value for name, value in metrics.items()})
        return output

    def compute_loss(self, model: Any, *args: Any, **kwargs: Any) -> Any:
        return super().compute_loss(SharedPass(model) if self.shares_prompts else model, *args, **kwargs)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        if self.args.muon_learning_rate and self.optimizer is None:
            self.optimizer: Any = MuonWithAdamW(self.model, self.args)
        return super().create_optimizer(*args, **kwargs)

    def _validate_replies(self, corpus: LessonCorpus) -> list[Judgement]:
        limit = _REPLY_HEADROOM * max(corpus.longest_reply, _lessons(self.plan.train).longest_reply)
        tokenizer = self.plan.codec.tokenizer
        replies = judged_replies(self.model_wrapped, self.accelerator, tokenizer, self.args, corpus.lessons, limit)
        if collapse := find_collapse(corpus.examples, [reply.answer for reply in replies]):
            self.warn(one_line(f"At step {self.state.global_step} the model has collapsed: {collapse}."))
        if self.is_in_train and self.is_world_process_zero() and corpus is self.plan.validation:
            step = self.state.global_step
            SampleWriter(self.run_folder, resumed_step=step - 1).add_validation(step, corpus.examples, replies)
        return replies

    def _start_sharing(self) -> bool:
        reason = why_rows_stay_apart(self.model, self.args, self.accelerator)
        if reason is None:
            enable_shared_prompts(plain_model(self.model))
        elif self.args.batch_by_story:
            self.warn(f"A story is read once for each reply, since {reason}. The update is the same, and takes longer.")
        return reason is None


def plan_sft(
    model: Any,
    args: TimeHCSFTConfig,
    train_dataset: Any,
    eval_dataset: Any = None,
    tokenizer: Any = None,
    peft_config: Any = None,
    has_own_metrics: bool = False,
) -> Plan:
    if not has_own_metrics:
        args.check_best_metric()
    plan = make_plan("sft", model, args, train_dataset, eval_dataset, tokenizer, peft_config, fit_lessons)
    corpus = _lessons(plan.train)
    check_reasoning(corpus.examples, args)
    plan.record["lessons"] = corpus.lesson_record() | {"spaced_answers": True}
    if corpus.without_reasoning:
        plan.warnings.append(
            f"{corpus.without_reasoning:,} of {len(corpus.examples):,} examples have no reasoning for their mode,"
            " and are taught in the intuitive mode."
        )
    return plan


def _lessons(corpus: Corpus) -> LessonCorpus:
    """A plan holds what `fit_lessons` gave it."""
    return cast(LessonCorpus, corpus)


def _to_dataset(corpus: Corpus, args: TimeHCSFTConfig, packing: bool | None) -> Dataset:
    """Tokenised by us, since a template such as R1's deletes the reasoning from an assistant's turn."""
    dataset = to_dataset(batch_items(_lessons(corpus).lessons, args, packing))
    return dataset.shuffle(seed=args.seed) if args.shuffle_dataset else dataset
