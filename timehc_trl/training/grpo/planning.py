"""All that a GRPO run checks and works out before it loads any weights."""

from collections.abc import Sequence
from typing import Any

import torch

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.example import Example
from timehc_trl.task.judging import judge
from timehc_trl.task.twins import draw_twin
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.grpo.advantages import advantages
from timehc_trl.training.grpo.options.mode_choice import opening_tokens, starts
from timehc_trl.training.grpo.rewards import run_rewards
from timehc_trl.training.grpo.step import Step
from timehc_trl.training.plan import Plan, make_plan


def plan_grpo(
    model: Any,
    args: TimeHCConfig,
    train_dataset: Any,
    eval_dataset: Any = None,
    tokenizer: Any = None,
    reward_funcs: Sequence[Any] = (),
    peft_config: Any = None,
) -> Plan:
    reward_names = run_rewards(args, reward_funcs)[1]
    plan = make_plan("grpo", model, args, train_dataset, eval_dataset, tokenizer, peft_config, fit_prompts)
    plan.record["settings"]["reward_funcs"] = reward_names
    examples, paradigm = plan.train.examples, plan.prompter.paradigm
    needed = max(args.prompts_per_step or 0, args.generation_batch_size // args.num_generations)
    if len(examples) < needed:
        raise InputError(
            f"a step takes {needed} prompts (prompts_per_step), but there are only {plan.train.describe()}"
        )
    if paradigm.rewards_order:
        twins = [draw_twin(args.twin_function, example, args.seed) for example in examples]
        if not any(twins):
            plan.warnings.append("No story has a twin, so no temporal bonus is paid and timehc trains as hc.")
        # A group without a twin goes last, if there is one, since that is what a rule most often forgets.
        order = sorted(range(len(twins)), key=lambda at: twins[at] is None)
        tried = [*order[: needed - 1], order[-1]]
        _try_rule([examples[at] for at in tried], [twins[at] for at in tried], reward_names, args)
    if plan.codec.render(Request.about(examples[0], plan.prompter))[1] and paradigm.modes != ("deliberate",):
        only_thinks = "The chat template opens every reply with <think>, so only the deliberate mode is possible."
        if starts(args):
            raise InputError(f"{only_thinks} mode_choice cannot be trained.")
        plan.warnings.append(only_thinks)
    opening_tokens(starts(args), plan.codec)
    return plan


def fit_prompts(examples: Sequence[Example], codec: ChatCodec, args: TimeHCConfig) -> Corpus:
    prompter = args.prompter
    lengths = [len(prompt.ids) for prompt in codec.prompts([Request.about(each, prompter) for each in examples])]
    return Corpus.within(examples, lengths, args.max_prompt_length, "max_prompt_length")


def _try_rule(examples: list[Example], twins: list[Example | None], rewards: list[str], args: TimeHCConfig) -> None:
    """Run the temporal rule on a made-up step, so that one that fails does so before the model loads."""
    target, size = args.prompter.paradigm.target, args.num_generations
    replies = [
        [judge(target(each.answer if at % 2 else "?", "?"), each.answer, each.choices, tokens=1) for at in range(size)]
        for each in examples
    ]
    values = {name: (torch.arange(size) % 2.0).repeat(len(examples), 1) for name in rewards}
    twin_replies = [group if twin else [] for group, twin in zip(replies, twins, strict=True)]
    advantages(Step(examples, replies, values, twins, twin_replies, [mode.name for mode in starts(args)]), args)
