"""GRPO for the paper's four RL paradigms."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from peft import PeftModel
from torch.utils.data import DataLoader
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerState
from trl.models.utils import disable_gradient_checkpointing
from trl.trainer.grpo_trainer import RewardFunc
from trl.trainer.utils import use_adapter

from timehc_trl.data.loading import DataSource
from timehc_trl.errors import InputError
from timehc_trl.hub.publisher import Publisher
from timehc_trl.task.example import Example
from timehc_trl.task.twins import draw_twin
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.data_sets import load_validation
from timehc_trl.training.grpo.advantages import with_bonus
from timehc_trl.training.grpo.batches import MicroBatches, pad_rollouts, sampled_tokens, whole_rows
from timehc_trl.training.grpo.data_order import index_loader
from timehc_trl.training.grpo.dropout import disable_dropout_rates
from timehc_trl.training.grpo.engine import Engine, Stops, TransformersEngine
from timehc_trl.training.grpo.metrics import completions_table, reward_metrics, validation_metrics
from timehc_trl.training.grpo.monitor import Monitor
from timehc_trl.training.grpo.options.mode_choice import mode_choice
from timehc_trl.training.grpo.options.temporal_rules import advantage_rule
from timehc_trl.training.grpo.planning import fit_prompts, plan_grpo, record_twin_hook
from timehc_trl.training.grpo.rewards import RewardInputs, by_name, run_rewards
from timehc_trl.training.grpo.rollouts import Rollout, RolloutSampler, in_groups
from timehc_trl.training.grpo.settings import best_is_by_reward, refuse_lost_reference
from timehc_trl.training.grpo.shared_prompt import SharedPrompt
from timehc_trl.training.grpo.step import Step
from timehc_trl.training.grpo.twins import TwinSchedule
from timehc_trl.training.grpo.vllm_engine import VllmEngine, fitted_vllm, require_vllm, vllm_dtype
from timehc_trl.training.plan import Plan
from timehc_trl.training.trl_adapter.grpo import Batch, GRPOAdapter, RewardOutputs
from timehc_trl.training.trl_adapter.trainer import DurableTrainer


class TimeHCTrainer(DurableTrainer, GRPOAdapter):
    """A `GRPOTrainer` that takes examples, pays `args.paradigm`'s rewards and compares each story with its twin.

    `train_dataset` and `eval_dataset` are anything that `load_examples` reads. `reward_funcs` are paid on top of the
    paradigm's; they get each whole reply, and every field and column of its example. Other arguments are TRL's.
    """

    args: TimeHCConfig

    def __init__(
        self,
        model: str | os.PathLike[str] | PreTrainedModel | PeftModel,
        reward_funcs: RewardFunc | Sequence[RewardFunc] | None = None,
        args: TimeHCConfig | None = None,
        train_dataset: DataSource | None = None,
        eval_dataset: DataSource | None = None,
        processing_class: PreTrainedTokenizerBase | None = None,
        *,
        plan: Plan | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(reward_funcs, TimeHCConfig) or not isinstance(args, TimeHCConfig | None):
            raise InputError("pass the settings by name, as args=TimeHCConfig(...)")
        args = args or TimeHCConfig()
        if unsupported := [name for name in ("tools", "rollout_func", "environment_factory") if kwargs.get(name)]:
            raise InputError(f"{unsupported[0]} is not supported: a reply is one turn from the trainer's own sampler")
        listed = reward_funcs if isinstance(reward_funcs, list | tuple) else [reward_funcs]
        users_rewards = [reward for reward in listed if reward is not None]
        require_vllm(args)
        self.plan = plan = plan or plan_grpo(
            model, args, train_dataset, eval_dataset, processing_class, users_rewards, kwargs.get("peft_config")
        )
        record_twin_hook(plan, None if type(self).make_twin is TimeHCTrainer.make_twin else type(self).make_twin)
        Publisher(args).check_access()
        if plan.validation is None:
            args.eval_strategy = "no"
        with fitted_vllm(args):
            super().__init__(
                model,
                reward_funcs=run_rewards(args, users_rewards)[0],
                args=args,
                train_dataset=_prompts(plan, plan.train.examples),
                eval_dataset=plan.validation and _prompts(plan, plan.validation.examples),
                processing_class=plan.codec.tokenizer,
                **kwargs,
            )
        self._assemble()

    def _assemble(self) -> None:
        """The parts of a step, which need the models and the engine that TRL has built."""
        args, codec = self.args, self.plan.codec
        models = [model for model in (self.model, self.ref_model) if model is not None]
        if args.disable_dropout:
            disable_dropout_rates(models)
        scores_candidates = args.use_vllm and self.vllm_generation.return_sampling_mask
        self.shared_prompt = SharedPrompt(args, self.accelerator, models, scores_candidates)
        if obstacle := self.shared_prompt.obstacle:
            self.warn(f"share_prompt is off, since {obstacle}. The update is the same, and takes longer.")
        codec.end_ids = {*self.eos_token_ids, *Stops.of(args).token_ids}
        self.engine = self._engine()
        self.mode_choice = mode_choice(args, self.plan)
        self.sampler = RolloutSampler(self.engine, codec, args, self.accelerator, self.mode_choice.openings)
        self.twin_schedule = TwinSchedule(self.sampler, args)
        self.advantage_rule = advantage_rule(args)
        self.micro_batches = MicroBatches(args, self.shared_prompt.keeps_groups_together)
        self.monitor = Monitor(args, self.warn, lambda: self.run_folder)
        self.add_callback(self.monitor)
        self._reward_inputs = RewardInputs(self.plan.prompter, self.plan.train.examples)

    def _engine(self) -> Engine:
        args, end_ids = self.args, self.eos_token_ids
        if not args.use_vllm:
            tokenizer = self.processing_class
            return TransformersEngine(
                lambda: self.model_wrapped, self.accelerator, args, tokenizer, end_ids, self.shares_prompt
            )
        if args.vllm_mode == "colocate":
            self.plan.record["effective"]["vllm_dtype"] = str(vllm_dtype(args, self.model)).removeprefix("torch.")
        return VllmEngine(self.vllm_generation, args, end_ids, lambda: self.state.global_step)

    @property
    def shares_prompt(self) -> bool:
        return self.shared_prompt.is_on

    def make_twin(self, example: Example) -> Example | None:
        """The hook for what an ordered story is compared with. It must give the same on every process."""
        return draw_twin(self.args.twin_function, example, self.args.seed, self.state.global_step)

    def next_micro_batch(self, rows: list[int]) -> Batch:
        if self.micro_batches.is_used_up:
            indices = gather_object(rows)[:: self.num_generations]
            self.micro_batches.deal(self.generate_batch([self.plan.train.examples[index] for index in indices]))
        return self.micro_batches.take()

    def generate_batch(self, examples: list[Example]) -> Batch:
        """One step of the method. All that it decides rests on gathered values, so every process decides alike."""
        has_twins = self.plan.prompter.paradigm.rewards_order
        twins = [self.make_twin(example) if has_twins else None for example in examples]
        rollouts, replies, twin_replies = self.twin_schedule.sample(examples, twins)
        outputs = self._score(rollouts)
        rewards = by_name(self.reward_func_names, outputs.values.unflatten(0, (-1, self.num_generations)))
        step = Step(examples, replies, rewards, twins, twin_replies, self.mode_choice.forced_modes)
        step = self.twin_schedule.complete(step)
        advantages = self.advantage_rule(step, self.args)
        self._report(with_bonus(step, self.args), advantages, outputs)
        return self._batch_for_loss(rollouts, {"advantages": advantages.flatten(), **self.mode_choice.columns(step)})

    def compute_loss(self, model: Any, inputs: Batch, return_outputs: bool = False, **_: Any) -> torch.Tensor:
        """TRL's loss on what the policy sampled and, from the same pass, that of the choice of mode."""
        batch = self.shared_prompt.without_idle_rows(inputs)
        alone = self.accelerator.num_processes == 1
        if alone and self.shared_prompt.skips_idle_rows and not sampled_tokens(batch).any():
            # TRL would log an entropy of zero. The optimizer still needs its gradient of zero.
            log_probs = self.completion_log_probs(model, *whole_rows(batch))
            loss = 0 * log_probs.sum()
        else:
            loss, log_probs = self.trl_loss(model, batch)
        choice_loss, figures = self.mode_choice.loss(log_probs, batch)
        self.monitor.add(figures)
        return loss + choice_loss / self.current_gradient_accumulation_steps

    def completion_log_probs(
        self, model: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, completion_length: int, **options: Any
    ) -> torch.Tensor:
        """Of the last columns, on the path that this run trains with."""
        rows = model, input_ids, attention_mask, completion_length
        scores = self.score_completions(*rows)
        return scores[0] if scores else self.trl_log_probs(*rows, **options)

    def score_completions(
        self, model: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, completion_length: int
    ) -> tuple[torch.Tensor, torch.Tensor | None] | None:
        if not self.shares_prompt:
            return None
        return self.shared_prompt.score(model, input_ids, attention_mask, completion_length)

    def _score(self, rollouts: list[Rollout]) -> RewardOutputs:
        return self.run_reward_funcs(*self._reward_inputs.of(rollouts))

    def _report(self, step: Step, advantages: torch.Tensor, outputs: RewardOutputs) -> None:
        self.monitor.observe_step(step, advantages, self.state)
        self.monitor.add(outputs.metrics.items())
        if self.log_completions:
            self.fill_completions_table(*completions_table(step, advantages, self.plan.prompter, outputs.columns))

    def _batch_for_loss(self, rollouts: list[Rollout], columns: Batch) -> Batch:
        """`columns` have a row for each reply of all processes."""
        args = self.args
        batch = pad_rollouts(rollouts, self.processing_class.pad_token_id, args)
        batch |= {name: self.sampler.local_slice(column) for name, column in columns.items()}
        batch = {name: column.to(self.accelerator.device) for name, column in batch.items()}
        tokens_read = sum(len(rollout.prompt_ids) + len(rollout.completion.ids) for rollout in rollouts)
        counts = torch.stack([sampled_tokens(batch).sum(), batch["prompt_ids"].new_tensor(tokens_read)])
        batch["num_items_in_batch"], tokens_read_by_all = self.accelerator.reduce(counts, "sum")
        self.state.num_input_tokens_seen += int(tokens_read_by_all)

        rows, candidates = whole_rows(batch), batch.get("sampling_mask")
        with torch.no_grad(), disable_gradient_checkpointing(self.model, args.gradient_checkpointing_kwargs):
            if args.reuses_replies:
                batch["old_per_token_logps"] = self.completion_log_probs(self.model, *rows, sampling_mask=candidates)
            if args.beta:
                with self._as_reference() as model:
                    batch["ref_per_token_logps"] = self.completion_log_probs(model, *rows, sampling_mask=candidates)
        return batch

    @contextmanager
    def _as_reference(self) -> Iterator[Any]:
        """With an adapter, the reference is the policy without it, or with TRL's copy of it as it started."""
        if self.ref_model is not None:
            yield self.ref_model
            return
        policy = self.accelerator.unwrap_model(self.model)
        with use_adapter(policy, "ref" if "ref" in policy.peft_config else None):
            yield self.model

    def evaluate(
        self,
        eval_dataset: DataSource | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> dict[str, float]:
        """Greedy accuracy, overall and by source, as `timehc eval` would score it."""
        corpus = self.plan.validation
        if eval_dataset is not None and eval_dataset is not self.eval_dataset:
            corpus = fit_prompts(load_validation(eval_dataset), self.plan.codec, self.args)
        if corpus is None:
            raise InputError("there is nothing to validate on: pass eval_dataset")
        self.model.eval()
        self.engine.forget_weights()
        size = self.args.per_device_eval_batch_size * self.accelerator.num_processes
        replies, rewards = [], []
        for examples in in_groups(corpus.examples, len(corpus.examples) if self.use_vllm else size):
            rollouts, judgements = self.sampler.answer_greedily(examples)
            replies += judgements
            # A user's reward may be slow or keep state, so it sees validation replies only if asked to.
            if best_is_by_reward(self.args):
                rewards.append(self._score(rollouts).values[: len(examples)])
        figures = validation_metrics(corpus.examples, replies, self.plan.prompter.paradigm)
        if rewards:
            figures |= reward_metrics(by_name(self.reward_func_names, torch.cat(rewards)), self.args)
        if corpus is self.plan.validation:
            self.monitor.observe_validation(corpus.examples, replies, self.state)
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in figures.items()}
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if self.model.training and (means := self.monitor.take_means()):
            logs.update(means, num_tokens=self.state.num_input_tokens_seen)
        super().log(logs, start_time)

    def get_train_dataloader(self) -> DataLoader[int]:
        loader = index_loader(len(self.plan.train.examples), self.args, lambda: int(self.state.epoch or 0))
        return self.accelerator.prepare(loader)

    def save_progress(self, folder: Path) -> None:
        super().save_progress(folder)
        self.micro_batches.save(folder)

    def load_progress(self, checkpoint: Path | None) -> None:
        super().load_progress(checkpoint)
        step = TrainerState.load_from_json(checkpoint / "trainer_state.json").global_step if checkpoint else 0
        refuse_lost_reference(self.args, step)
        self.micro_batches.restart(checkpoint, step, len(self.plan.train.examples))
        self.engine.forget_weights()


def _prompts(plan: Plan, examples: Sequence[Example]) -> Dataset:
    """What TRL takes for a data set. A step reads the examples themselves, whose columns need not fit Arrow."""
    return Dataset.from_dict({"prompt": [plan.prompter.messages(example) for example in examples]})
