"""The SFT trainer, and the plan of its run."""

import os
from typing import Any, cast

from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

from timehc_trl.data.loading import DataSource
from timehc_trl.errors import InputError
from timehc_trl.hub.publisher import Publisher
from timehc_trl.sampling.chat_codec import end_of_turn
from timehc_trl.sampling.shared_prompt.attention import enable_shared_prompts
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.plan import Plan, make_plan
from timehc_trl.training.policy import model_for_trl
from timehc_trl.training.runs.checkpoints import DurableTrainer
from timehc_trl.training.scratch.optimizer import MuonWithAdamW
from timehc_trl.training.sft.batches import ItemCollator, batch_items, to_dataset
from timehc_trl.training.sft.config import TimeHCSFTConfig
from timehc_trl.training.sft.lessons import LessonCorpus, check_reasoning, fit_lessons
from timehc_trl.training.sft.sharing import SharedPass, plain_model, why_rows_stay_apart
from timehc_trl.training.trl_adapter.sft import PreparedSFTTrainer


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
        adapter = kwargs.get("peft_config")
        self.plan = plan or plan_sft(model, args, train_dataset, eval_dataset, processing_class, adapter)
        Publisher(args).check_access()
        codec, validation = self.plan.codec, self.plan.validation
        super().__init__(
            model_for_trl(model, args),
            args=args,
            train_dataset=_to_dataset(self.plan.train, args, args.packing),
            eval_dataset=validation and _to_dataset(validation, args, args.eval_packing),
            processing_class=codec.tokenizer,
            **kwargs,
        )
        ends = self.model.generation_config.eos_token_id
        ends = [ends] if isinstance(ends, int) else ends or []
        if (end := end_of_turn(codec.tokenizer)) not in ends:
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

    def compute_loss(self, model: Any, *args: Any, **kwargs: Any) -> Any:
        return super().compute_loss(SharedPass(model) if self.shares_prompts else model, *args, **kwargs)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        if self.args.muon_learning_rate and self.optimizer is None:
            self.optimizer: Any = MuonWithAdamW(self.model, self.args)
        return super().create_optimizer(*args, **kwargs)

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
) -> Plan:
    if args.eval_strategy != "no" and eval_dataset is None:
        raise InputError("eval_strategy needs validation data: pass eval_dataset_name, or set eval_strategy to no")
    plan = make_plan("sft", model, args, train_dataset, eval_dataset, tokenizer, peft_config, fit_lessons)
    corpus = cast(LessonCorpus, plan.train)
    check_reasoning(corpus.examples, args)
    plan.record["lessons"] = corpus.lesson_record()
    if corpus.without_reasoning:
        plan.warnings.append(
            f"{corpus.without_reasoning:,} of {len(corpus.examples):,} examples have no reasoning for their mode,"
            " and are taught in the intuitive mode."
        )
    return plan


def _to_dataset(corpus: Corpus, args: TimeHCSFTConfig, packing: bool | None) -> Dataset:
    """Tokenised by us, since a template such as R1's deletes the reasoning from an assistant's turn."""
    return to_dataset(batch_items(cast(LessonCorpus, corpus).lessons, args, packing))
