"""GRPO for the paper's four RL paradigms."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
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
from timehc_trl.hub.publisher import Publisher
from timehc_trl.replacing import replacing
from timehc_trl.task.example import Example
from timehc_trl.task.plug_ins import plug_in_name
from timehc_trl.task.twins import draw_twin
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.advantages import advantages, choice_weights, twins_that_matter, with_bonus
from timehc_trl.training.grpo.data_order import EpochSampler
from timehc_trl.training.grpo.groups import Group, step_of
from timehc_trl.training.grpo.idle_rows import without_idle_rows
from timehc_trl.training.grpo.metrics import Watchdog, step_metrics, twin_columns, validation_metrics
from timehc_trl.training.grpo.options.dynamic_sampling import fill_with_signal
from timehc_trl.training.grpo.options.mode_choice import START, WEIGHT, opening_log_probs, opening_tokens, starts
from timehc_trl.training.grpo.planning import fit_prompts, plan_grpo
from timehc_trl.training.grpo.rewards import reward_columns, run_rewards
from timehc_trl.training.grpo.rollouts import Rollout, RolloutSampler, in_groups
from timehc_trl.training.grpo.shared_prompt.sharing import ROW, Batch, SharedPrompt
from timehc_trl.training.grpo.step import Step
from timehc_trl.training.grpo.vllm_engine import fitted_vllm, require_vllm
from timehc_trl.training.plan import Plan, load_validation
from timehc_trl.training.policy import model_for_trl
from timehc_trl.training.runs.checkpoints import DurableTrainer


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
        Publisher(args).check_access()
        self._examples = [*plan.train.examples, *(plan.validation.examples if plan.validation else ())]
        self._extra_columns = dict.fromkeys(name for example in plan.train.examples for name in example.extra)
        # Rows point at examples, since a user's columns need not fit one Arrow type.
        prompts = [plan.prompter.messages(example) for example in self._examples]
        rows = Dataset.from_dict({"prompt": prompts, "example_index": range(len(prompts))})
        if plan.validation is None:
            args.eval_strategy = "no"
        with fitted_vllm(args, plan.record, rows_per_reply=2 if plan.prompter.paradigm.rewards_order else 1):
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
        self._starts = [mode.name for mode in starts(args)]
        self._openings = opening_tokens(starts(args), plan.codec)

    @property
    def shares_prompt(self) -> bool:
        return self.shared_prompt.is_on

    def make_twin(self, example: Example) -> Example | None:
        """The hook for what an ordered story is compared with. It must give the same on every process."""
        return draw_twin(self.args.twin_function, example, self.args.seed, self.state.global_step)

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> Batch:
        """One step of the method. All that it decides rests on gathered values, so every process decides alike."""
        examples = [self._examples[at] for at in gather_object([row["example_index"] for row in inputs])]
        drawn = self._sample(examples[:: self.num_generations])
        seed = f"{self.args.seed}:{self.state.global_step}:{examples[0].id}"
        groups, rounds = fill_with_signal(
            drawn, self._sample, self.plan.train.examples, self.args.sampling_rounds, seed
        )
        step = self._with_twin_replies(step_of(groups, self._starts))
        trained = advantages(step, self.args)
        batch = self._batch_for_loss(groups, step, trained)
        self._log_step(step, trained, step_of(drawn, self._starts), rounds)
        return batch

    def _sample(self, examples: list[Example]) -> list[Group]:
        twins = [self.make_twin(each) if self.plan.prompter.paradigm.rewards_order else None for each in examples]
        # A vLLM server is sent every G-th row of all ranks' prompts, which twins among them would put out of step.
        at_once = self.args.twins != "deferred" and not (self.use_vllm and self.vllm_mode == "server")
        asked = twins if at_once and self.args.sampling_rounds == 1 else [None] * len(twins)
        rollouts, twin_replies = self.rollouts.with_twins(examples, asked, self.num_generations, self._openings)
        return list(map(Group, examples, rollouts, self._rewards(examples, rollouts), twins, twin_replies))

    def _rewards(self, examples: list[Example], groups: list[list[Rollout]]) -> list[dict[str, torch.Tensor]]:
        rows = self.rollouts.own([(each, row) for each, group in zip(examples, groups, strict=True) for row in group])
        values = self._calculate_rewards(
            [reward_columns(example, row.judgement, self._extra_columns) for example, row in rows],
            [self.plan.prompter.messages(example) for example, _ in rows],
            [[{"role": "assistant", "content": row.judgement.reply}] for _, row in rows],
            [row.reply_ids for _, row in rows],
        )
        # Two lambdas have one name.
        given = self.reward_func_names
        names = [f"{name}#{at}" if name in given[:at] else name for at, name in enumerate(given)]
        return [dict(zip(names, group.T, strict=True)) for group in values.cpu().split(self.num_generations)]

    def _with_twin_replies(self, step: Step) -> Step:
        """Ask about the twins that were not sampled beside their stories."""
        wanted = step.twins if self.args.twins == "always" else twins_that_matter(step, self.args)
        due = {at: twin for at, twin in enumerate(step.twins) if twin and wanted[at] and not step.twin_replies[at]}
        replies = dict(
            zip(due, self.rollouts.groups([*due.values()], self.num_generations, self._openings), strict=True)
        )
        return replace(step, twin_replies=[replies.get(at, known) for at, known in enumerate(step.twin_replies)])

    def _batch_for_loss(self, groups: list[Group], step: Step, trained: torch.Tensor) -> Batch:
        """TRL pads the finished step, runs the reference model on it and logs it. Its own advantages go unused."""
        own, device = self.rollouts.own, self.accelerator.device
        everyones = [row for group in groups for row in group.rollouts]
        rows, prompts = own(everyones), [self.plan.prompter.messages(each) for each in step.examples]
        outputs = zip(*((row.reply_ids, row.log_probs, row.candidates) for row in rows), strict=True)
        paid = torch.stack(list(with_bonus(step, self.args).rewards.values()), dim=2).flatten(0, 1)
        if self.args.sampling_rounds > 1:
            self._pending_extra_logs.clear()  # A reward's own columns would describe the groups that were left out.
        if self.log_completions and self.args.paradigm == "timehc":
            for name, column in twin_columns(step).items():
                self._log_completion_extra(name, own(column))
        with replacing(
            self,
            _tokenize_prompts=lambda _: ([row.prompt_ids for row in rows], None, {}),
            _generate_single_turn=lambda *_: [None if each[0] is None else list(each) for each in outputs],
            _calculate_rewards=lambda *_: paid.to(device),
        ):
            inputs = own([{"prompt": prompt} for prompt in prompts for _ in range(self.num_generations)])
            batch = super()._generate_and_score_completions(inputs)
        columns = {"advantages": own(trained.flatten())}
        if self.shared_prompt.regroups and self.model.training:
            columns[ROW] = torch.arange(len(rows))
        if self._starts:
            forced = torch.tensor([row.forced for row in rows])
            columns["tool_mask"] = (torch.arange(batch["completion_ids"].size(1)) >= forced[:, None]).long()
            columns[WEIGHT] = own(choice_weights(step, self.args).flatten())
            columns[START] = own(
                torch.tensor([*map(self.plan.prompter.paradigm.modes.index, self._starts)] * len(groups))
            )
        return batch | {name: column if name == ROW else column.to(device) for name, column in columns.items()}

    def _log_step(self, step: Step, trained: torch.Tensor, drawn: Step, rounds: int) -> None:
        # These logs hold one step, so the new rows push TRL's out.
        self._logs["advantages"].extend(trained.flatten().tolist())
        self._logs["completion"].extend([{"role": "assistant", "content": each.reply}] for each in chain(*step.replies))
        logged = self._metrics["train" if self.model.training else "eval"]
        logged["frac_reward_zero_std"].pop()
        metrics = step_metrics(step, trained, self.args, drawn)
        for name, value in (metrics | ({"sampling_rounds": rounds} if self.args.sampling_rounds > 1 else {})).items():
            logged[name].append(value)
        for warning in self._watchdog.warnings(metrics, logged["completions/clipped_ratio"][-1]):
            self.warn(warning)

    def _compute_loss(self, model: Any, inputs: Batch) -> torch.Tensor:
        """TRL's loss on what the policy sampled and, from the same pass, ours on any forced openings."""
        if self.shared_prompt.skips_idle_rows:
            # TRL averages some figures over processes, so each needs a reply. It would wait for the others anyway.
            inputs = without_idle_rows(inputs, keep_one=self.accelerator.num_processes > 1)
        if WEIGHT not in inputs:
            return self._replies_loss(model, inputs)
        ids, mask = (
            torch.cat([inputs[f"prompt_{each}"], inputs[f"completion_{each}"]], dim=1) for each in ("ids", "mask")
        )
        options = {"compute_entropy": True, "compute_aux_loss": self.aux_loss_enabled}
        scores = self._get_per_token_logps_and_entropies(model, ids, mask, inputs["completion_ids"].size(1), **options)
        with replacing(self, _get_per_token_logps_and_entropies=lambda *_, **__: scores):
            loss = self._replies_loss(model, inputs)
        openings = opening_log_probs(scores[0], inputs)
        kept = torch.stack([inputs[START], openings.detach().exp()], dim=1)[inputs["completion_mask"].any(dim=1)]
        for start, probability in gather_object(kept.tolist()):
            self._metrics["train"][f"modes/{self.plan.prompter.paradigm.modes[int(start)]}/share"].append(probability)
        return (
            loss
            - self.args.choice_weight * (inputs[WEIGHT] * openings).mean() / self.current_gradient_accumulation_steps
        )

    def _replies_loss(self, model: Any, inputs: Batch) -> torch.Tensor:
        alone = self.shared_prompt.skips_idle_rows and self.accelerator.num_processes == 1
        if not alone or (inputs["completion_mask"] * inputs.get("tool_mask", 1)).any():
            return super()._compute_loss(model, inputs)
        # TRL would log an entropy of zero for a batch without tokens.
        with replacing(self, _metrics=defaultdict(lambda: defaultdict(list))):
            return super()._compute_loss(model, inputs)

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
