"""GRPO for the paper's four RL paradigms."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from trl import GRPOTrainer
from trl.trainer.grpo_trainer import RewardFunc

from timehc_trl.data.loading import DataSource
from timehc_trl.errors import InputError
from timehc_trl.replacing import replacing
from timehc_trl.task.example import Example
from timehc_trl.task.plug_ins import plug_in_name
from timehc_trl.task.twins import draw_twin
from timehc_trl.training.checkpoints import DurableTrainer, publisher
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.advantages import advantages, twins_that_matter, with_bonus
from timehc_trl.training.grpo.data_order import EpochSampler
from timehc_trl.training.grpo.monitor import Watchdog, step_metrics, twin_columns, validation_metrics
from timehc_trl.training.grpo.planning import fit_prompts, plan_grpo
from timehc_trl.training.grpo.rewards import reward_columns, run_rewards
from timehc_trl.training.grpo.rollouts import Rollouts, RolloutSampler, in_groups
from timehc_trl.training.grpo.shared_prompt.sharing import ROW, Batch, SharedPrompt
from timehc_trl.training.grpo.step import Step
from timehc_trl.training.grpo.vllm_engine import fitted_vllm, require_vllm
from timehc_trl.training.plan import Plan, load_validation
from timehc_trl.training.policy import model_for_trl


class TimeHCTrainer(DurableTrainer, GRPOTrainer):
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
        extra = [reward for reward in listed if reward is not None]
        require_vllm(args)
        adapter = kwargs.get("peft_config")
        self.plan = plan = plan or plan_grpo(model, args, train_dataset, eval_dataset, processing_class, extra, adapter)
        hook = type(self).make_twin
        plan.record["settings"]["make_twin"] = None if hook is TimeHCTrainer.make_twin else plug_in_name(hook)
        publisher(args).check_access()
        self._examples = [*plan.train.examples, *(plan.validation.examples if plan.validation else ())]
        self._extra_columns = dict.fromkeys(name for example in plan.train.examples for name in example.extra)
        # Rows point at examples, since a user's columns need not fit one Arrow type.
        prompts = [plan.prompter.messages(example) for example in self._examples]
        rows = Dataset.from_dict({"prompt": prompts, "example_index": range(len(prompts))})
        if plan.validation is None:
            args.eval_strategy = "no"
        with fitted_vllm(args.model_revision, rows_per_reply=2 if plan.prompter.paradigm.rewards_order else 1):
            super().__init__(
                model_for_trl(model, args),
                reward_funcs=run_rewards(args, extra)[0],
                args=args,
                train_dataset=rows.take(len(plan.train.examples)),
                eval_dataset=plan.validation and rows.skip(len(plan.train.examples)),
                processing_class=plan.codec.tokenizer,
                **kwargs,
            )
        plan.codec.end_ids = set(self.eos_token_ids)
        self.shared_prompt, self.rollouts, self._watchdog = SharedPrompt(self), RolloutSampler(self), Watchdog()

    @property
    def shares_prompt(self) -> bool:
        return self.shared_prompt.is_on

    def make_twin(self, example: Example) -> Example | None:
        """The hook for what an ordered story is compared with. It must give the same on every process."""
        return draw_twin(self.args.twin_function, example, self.args.seed, self.state.global_step)

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> Batch:
        """One step of the method. All that it decides rests on gathered values, so every process decides alike."""
        size = self.num_generations if self.model.training else self.num_generations_eval
        own = slice(self.accelerator.process_index * len(inputs), (self.accelerator.process_index + 1) * len(inputs))
        rows = [self._examples[at] for at in gather_object([row["example_index"] for row in inputs])]
        examples = rows[::size]
        twins = [self.make_twin(each) if self.plan.prompter.paradigm.rewards_order else None for each in examples]

        # A vLLM server is sent every G-th row of all ranks' prompts, which twins among them would put out of step.
        at_once = self.args.twins == "always" and not (self.use_vllm and self.vllm_mode == "server")
        own_twins = [twin for twin in [each for each in twins for _ in range(size)][own] if twin and at_once]
        rollouts, twin_replies = self.rollouts.with_twins(rows[own], own_twins, size)

        replies = in_groups(gather_object(rollouts.judgements), size)
        step = Step(examples, replies, self._rewards(inputs, rollouts, size), twins, [[] for _ in twins])
        asked = twins_that_matter(step, self.args) if self.args.twins == "when_needed" else list(map(bool, twins))
        if not at_once:
            twin_replies = self.rollouts.groups([twin for twin in compress(twins, asked) if twin], size)
        step = replace(step, twin_replies=[twin_replies.pop(0) if ask else [] for ask in asked])

        return self._batch_for_loss(inputs, rollouts, step, advantages(step, self.args), own)

    def _rewards(self, inputs: list[dict[str, Any]], rollouts: Rollouts, size: int) -> dict[str, torch.Tensor]:
        columns = [reward_columns(self._examples[row["example_index"]], self._extra_columns) for row in inputs]
        completions = [[{"role": "assistant", "content": each.reply}] for each in rollouts.judgements]
        values = self._calculate_rewards(columns, [row["prompt"] for row in inputs], completions, rollouts.outputs[0])
        # Two lambdas have one name.
        names = [
            f"{name}#{at}" if name in self.reward_func_names[:at] else name
            for at, name in enumerate(self.reward_func_names)
        ]
        return dict(zip(names, values.cpu().unflatten(0, (-1, size)).unbind(dim=2), strict=True))

    def _batch_for_loss(
        self, inputs: list[dict[str, Any]], rollouts: Rollouts, step: Step, trained: torch.Tensor, own: slice
    ) -> Batch:
        """TRL pads the finished step, runs the reference model on it and logs it. Its own advantages go unused."""
        paid = torch.stack(list(with_bonus(step, self.args).rewards.values()), dim=2).flatten(0, 1)
        for name, column in (
            twin_columns(step).items() if self.log_completions and self.args.paradigm == "timehc" else ()
        ):
            self._log_completion_extra(name, column[own])
        with replacing(
            self,
            _tokenize_prompts=lambda _: (rollouts.prompt_ids, None, {}),
            _generate_single_turn=lambda *_: rollouts.outputs,
            _calculate_rewards=lambda *_: paid.to(self.accelerator.device),
        ):
            batch = super()._generate_and_score_completions(inputs)
        # These logs hold one step, so the new rows push TRL's out.
        self._logs["advantages"].extend(trained.flatten().tolist())
        self._logs["completion"].extend([{"role": "assistant", "content": each.reply}] for each in chain(*step.replies))
        logged = self._metrics["train" if self.model.training else "eval"]
        logged["frac_reward_zero_std"].pop()
        metrics = step_metrics(step, trained, self.args)
        for name, value in metrics.items():
            logged[name].append(value)
        for warning in self._watchdog.warnings(metrics, logged["completions/clipped_ratio"][-1]):
            self.warn(warning)
        places = {ROW: torch.arange(len(inputs))} if self.shared_prompt.regroups and self.model.training else {}
        return batch | places | {"advantages": trained.flatten()[own].to(self.accelerator.device)}

    def evaluate(
        self,
        eval_dataset: DataSource | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> dict[str, float]:
        """Greedy accuracy, overall and by source."""
        corpus = self.plan.validation
        if eval_dataset is not None and eval_dataset is not self.eval_dataset:
            corpus = fit_prompts(load_validation(eval_dataset), self.plan.codec, self.args)
        if corpus is None:
            raise InputError("there is nothing to validate on: pass eval_dataset")
        size = self.args.per_device_eval_batch_size * self.accelerator.num_processes
        self.model.eval()
        with self.rollouts.greedy():
            batches = [corpus.examples] if self.use_vllm else in_groups(corpus.examples, size)
            replies = [reply for batch in batches for (reply,) in self.rollouts.groups(batch, 1)]
        figures = validation_metrics(corpus.examples, replies, self.plan.prompter.paradigm)
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in figures.items()}
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _set_signature_columns_if_needed(self) -> None:
        self._signature_columns = ["prompt", "example_index"]

    def _get_train_sampler(self, dataset: Dataset | None = None) -> EpochSampler:
        return EpochSampler(super()._get_train_sampler(dataset), lambda: int(self.state.epoch or 0))

    def _prepare_inputs(self, generation_batch: Any) -> Batch:
        inputs = super()._prepare_inputs(generation_batch)
        if ROW not in inputs:
            return inputs
        self._buffered_inputs: list[Batch] = self.shared_prompt.regroup(self._buffered_inputs)
        return self._buffered_inputs[self._step % self.args.steps_per_generation]

    def _get_per_token_logps_and_entropies(
        self, *rows: Any, batch_size: int | None = None, compute_entropy: bool = False, **images: Any
    ) -> tuple[Any, ...]:
        if self.shares_prompt:
            return self.shared_prompt.score(*rows, size=batch_size, with_entropy=compute_entropy)
        return super()._get_per_token_logps_and_entropies(*rows, batch_size, compute_entropy, **images)
