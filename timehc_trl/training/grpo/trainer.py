"""GRPO for the paper's four RL paradigms."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.rewards import temporal_gate
from timehc_trl.task.twins import shuffled_twin
from timehc_trl.training.checkpoints import DurableTrainer
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.grpo.data_order import EpochSampler
from timehc_trl.training.grpo.monitor import Verdict, Watchdog, reply_metrics
from timehc_trl.training.grpo.reward_set import paradigm_rewards, reward_columns, temporal_reward
from timehc_trl.training.grpo.vllm_engine import fitted_vllm, require_vllm
from timehc_trl.training.plan import fit_prompts, load_validation, plan_grpo
from timehc_trl.training.policy import model_for_trl
from timehc_trl.training.side_sampling import SideSamplingTrainer, Tokens
from timehc_trl.training.temporal import ScoredStep


class TimeHCTrainer(DurableTrainer, SideSamplingTrainer):
    """A `GRPOTrainer` that takes examples, pays `args.paradigm`'s rewards and generates shuffled twins.

    `train_dataset` and `eval_dataset` are anything that `load_examples` reads. `reward_funcs` are paid on top of the
    paradigm's; they get each whole reply, and every field and column of its example. Other arguments are TRL's.
    """

    args: TimeHCConfig

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: TimeHCConfig | None = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(reward_funcs, TimeHCConfig) or not isinstance(args, TimeHCConfig | None):
            raise InputError("pass the settings by name, as args=TimeHCConfig(...)")
        args = args or TimeHCConfig()
        if unsupported := [name for name in ("tools", "rollout_func", "environment_factory") if kwargs.get(name)]:
            raise InputError(f"{unsupported[0]} is not supported: a reply is one turn from the trainer's own sampler")
        extra_rewards = list(reward_funcs) if isinstance(reward_funcs, list | tuple) else [reward_funcs]
        extra_rewards = [reward for reward in extra_rewards if reward is not None]
        require_vllm(args)
        self.plan = plan_grpo(
            model, args, train_dataset, eval_dataset, processing_class, extra_rewards, kwargs.get("peft_config")
        )
        self._codec, self._paradigm = self.plan.codec, self.plan.codec.prompter.paradigm
        self._examples: list[Example] = []
        self._extra_columns = dict.fromkeys(name for example in self.plan.train.examples for name in example.extra)
        self._watchdog = Watchdog()
        if self.plan.validation is None:
            args.eval_strategy = "no"
        revision = (args.model_init_kwargs or {}).get("revision")
        with fitted_vllm(revision, rows_per_reply=2 if self._paradigm.rewards_order else 1):
            super().__init__(
                model_for_trl(model, args),
                reward_funcs=[*paradigm_rewards(args), *extra_rewards],
                args=args,
                train_dataset=self._to_dataset(self.plan.train),
                eval_dataset=self.plan.validation and self._to_dataset(self.plan.validation),
                processing_class=self._codec.tokenizer,
                **kwargs,
            )

    def make_twin(self, example: Example) -> Example | None:
        """The hook for what an ordered story is compared with. It must give the same on every process."""
        return shuffled_twin(example, self.args.seed, self.state.global_step)

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: list[str] | None = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        """Greedy accuracy, overall and by source."""
        corpus = self.plan.validation
        if eval_dataset is not None and eval_dataset is not self.eval_dataset:
            corpus = fit_prompts(load_validation(eval_dataset), self._codec, self.args)
        if corpus is None:
            raise InputError("there is nothing to validate on: pass eval_dataset")
        prompts = self._codec.encode_prompts(corpus.examples)
        size = len(prompts) if self.use_vllm else self.args.per_device_eval_batch_size * self.accelerator.num_processes
        self.model.eval()
        with self.greedy():
            batches = [self.sample_groups(prompts[start : start + size], 1) for start in range(0, len(prompts), size)]
        verdicts = self._judge([reply for batch in batches for reply in batch], corpus.examples)
        by_source = defaultdict(list)
        for example, verdict in zip(corpus.examples, verdicts, strict=True):
            by_source[f"accuracy/{example.source}"].append(verdict.correct)
        figures = reply_metrics(verdicts, self._paradigm) | {name: fmean(each) for name, each in by_source.items()}
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in figures.items()}
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _to_dataset(self, corpus: Corpus) -> Dataset:
        """Rows point at examples, since a user's columns need not fit one Arrow type."""
        first = len(self._examples)
        self._examples += corpus.examples
        prompts = [self._codec.prompter.messages(example) for example in corpus.examples]
        return Dataset.from_dict({"prompt": prompts, "example_index": range(first, len(self._examples))})

    def _set_signature_columns_if_needed(self) -> None:
        self._signature_columns = ["prompt", "example_index"]

    def _get_train_sampler(self, dataset: Dataset | None = None) -> EpochSampler:
        return EpochSampler(super()._get_train_sampler(dataset), lambda: int(self.state.epoch or 0))

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        self._mode = "train" if self.model.training else "eval"
        self._group_size = self.num_generations if self.model.training else self.num_generations_eval
        first = self.accelerator.process_index * len(inputs)
        self._own_rows = slice(first, first + len(inputs))
        indices = gather_object([row["example_index"] for row in inputs])[:: self._group_size]
        self._twins = [self.make_twin(self._examples[at]) if self._paradigm.rewards_order else None for at in indices]
        self._late_bonus: torch.Tensor | None = None
        self._twins_ride = self.args.twins == "always" and self.takes_riders()
        own_twins = [twin for twin in self._per_row(self._twins)[self._own_rows] if twin and self._twins_ride]
        with self.riding_along(self._codec.encode_prompts(own_twins)):
            batch = super()._generate_and_score_completions(inputs)
        self._settle_advantages(batch["advantages"])
        clipped = self._metrics[self._mode]["completions/clipped_ratio"][-1]
        for warning in self._watchdog.warnings(self._step_metrics, bool(self._constant_rows.all()), clipped):
            self.warn(warning)
        return batch

    def _settle_advantages(self, own: torch.Tensor) -> None:
        """Amend TRL's advantages in place, in this process's rows and in its log of all of them."""
        logged = self._logs["advantages"]
        # Eight rewards of 3.4 differ from their fp32 mean, and TRL's scaling turns that into an advantage of 0.002.
        settled = own.new_tensor([logged.pop() for _ in self._constant_rows][::-1]).masked_fill(self._constant_rows, 0)
        if self._late_bonus is not None:
            settled += self._late_bonus
        logged.extend(settled.tolist())
        own.copy_(settled[self._own_rows])
        if self.scale_rewards != "batch" and self.multi_objective_aggregation == "sum_then_normalize":
            shares = self._metrics[self._mode]["frac_reward_zero_std"]
            shares[-1] = max(shares[-1], self._constant_rows.float().mean().item())

    def _calculate_rewards(
        self,
        inputs: list[dict[str, Any]],
        prompts: list[Any],
        completions: list[Any],
        completion_ids_list: list[Tokens],
    ) -> torch.Tensor:
        examples = [self._examples[row["example_index"]] for row in inputs]
        # In place, so that TRL also logs each reply as it was scored: whole, and not split by a response template.
        completions[:] = [[{"role": "assistant", "content": self._text(reply)}] for reply in completion_ids_list]
        columns = [reward_columns(example, self._extra_columns) for example in examples]
        rewards = super()._calculate_rewards(columns, prompts, completions, completion_ids_list)
        verdicts = gather_object(self._judge(completion_ids_list, examples))
        self._step_metrics = reply_metrics(verdicts, self._paradigm)
        if self._paradigm.rewards_order:
            rewards = self._pay_for_order(rewards, self._per_group([verdict.correct for verdict in verdicts]))
        by_group = rewards.unflatten(0, (-1, self._group_size)).nan_to_num()
        self._constant_rows = (by_group == by_group[:, :1]).flatten(1).all(dim=1).repeat_interleave(self._group_size)
        for name, value in self._step_metrics.items():
            self._metrics[self._mode][name].append(value)
        return rewards

    def _pay_for_order(self, rewards: torch.Tensor, correct: list[list[bool]]) -> torch.Tensor:
        """Gate each question. All that this reads is gathered, so every process decides alike."""
        column = self.reward_funcs.index(temporal_reward) if temporal_reward in self.reward_funcs else None
        by_group = rewards.unflatten(0, (-1, self._group_size))
        step = ScoredStep(self.args, by_group, self.reward_weights.to(rewards.device), correct, column)
        eligible = {group: twin for group, twin in enumerate(self._twins) if twin}
        matters = step.twin_matters() if self.args.twins == "when_needed" else [True] * len(correct)
        twins = {group: twin for group, twin in eligible.items() if matters[group]}
        replies = self._twin_replies(twins)
        twin_correct = {
            group: [verdict.correct for verdict in self._judge(replies[group], [twin] * self._group_size)]
            for group, twin in twins.items()
        }
        gates = {group: temporal_gate(correct[group], twin_correct[group], self.args.temporal_mu) for group in twins}
        passed = [gates.get(at, at in eligible and bool(step.gate_is_certain(at))) for at in range(len(correct))]

        shift = step.shift(passed)
        figures = {"bonus": step.bonus(passed).mean().item()}
        if eligible:
            figures |= {"advantage_shift": shift.abs().max().item(), "twins_skipped": 1 - len(twins) / len(eligible)}
        if twins:
            figures["ordered_accuracy"] = fmean(fmean(correct[group]) for group in twins)
            figures["twin_accuracy"] = fmean(map(fmean, twin_correct.values()))
            figures["gate_rate"] = fmean(gates.values())
        self._step_metrics |= {f"temporal/{name}": value for name, value in figures.items()}
        if self.log_completions:
            self._show_twins(replies)
        if column is None:
            self._late_bonus = shift.flatten()
        return step.rewards_with_bonus(passed).flatten(0, 1)

    def _twin_replies(self, twins: dict[int, Example]) -> dict[int, list[Tokens]]:
        if self._twins_ride:
            replies = self.gather_rider_replies()
        else:
            replies = self.sample_groups(self._codec.encode_prompts(list(twins.values())), self._group_size)
        return dict(zip(twins, self._per_group(replies), strict=True))

    def _show_twins(self, replies: dict[int, list[Tokens]]) -> None:
        stories: list[str] = []
        texts: list[str] = []
        for group, twin in enumerate(self._twins):
            stories.append("\n".join(twin.story) if twin and group in replies else "")
            texts += map(self._text, replies[group]) if group in replies else [""] * self._group_size
        self._log_completion_extra("twin_story", self._per_row(stories)[self._own_rows])
        self._log_completion_extra("twin_completion", texts[self._own_rows])

    def _judge(self, replies: Sequence[Tokens], examples: Sequence[Example]) -> list[Verdict]:
        pairs = zip(replies, examples, strict=True)
        return [Verdict.of(self._text(reply), len(reply), example) for reply, example in pairs]

    def _text(self, reply: Tokens) -> str:
        return self._codec.decode_reply(reply, self.eos_token_ids)

    def _per_row(self, per_group: Sequence[Any]) -> list[Any]:
        return [value for value in per_group for _ in range(self._group_size)]

    def _per_group(self, per_row: list[Any]) -> list[list[Any]]:
        return [per_row[start : start + self._group_size] for start in range(0, len(per_row), self._group_size)]
