"""All that a GRPO run checks and works out before it loads any weights."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.sampler import Request
from timehc_trl.store.code_fingerprint import code_fingerprint
from timehc_trl.task.example import Example
from timehc_trl.task.plug_ins import find_plug_in, plug_in_name
from timehc_trl.task.twins import TWINS, draw_twin
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.grpo.options.mode_choice import mode_choice
from timehc_trl.training.grpo.options.temporal_rules import TEMPORAL_RULES
from timehc_trl.training.grpo.rewards import distinct_names, run_rewards
from timehc_trl.training.grpo.settings import idle_settings, refuse_unknown_metric, refuse_unsupported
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
    plug_ins = {"reward_funcs": list(reward_funcs), "twin": _users_twin(args), "temporal_mode": _users_rule(args)}
    plan = make_plan("grpo", model, args, train_dataset, eval_dataset, tokenizer, peft_config, fit_prompts, plug_ins)
    plan.record["settings"]["reward_funcs"] = reward_names
    refuse_unsupported(args)
    plan.warnings.extend(idle_settings(args))
    if plan.validation and args.eval_strategy != "no":
        refuse_unknown_metric(args, plan.validation.examples, distinct_names(reward_names))

    examples, paradigm = plan.train.examples, plan.prompter.paradigm
    needed = max(args.prompts_per_step or 0, args.generation_batch_size // args.num_generations)
    if len(examples) < needed:
        raise InputError(
            f"a step takes {needed} prompts (prompts_per_step), but there are only {plan.train.describe()}"
        )
    # Every twin is drawn, so that one that fails on a late example does so now.
    twins = [draw_twin(args.twin_function, example, args.seed) for example in examples if paradigm.rewards_order]
    if paradigm.rewards_order and not any(twins):
        plan.warnings.append("No story has a twin, so no temporal bonus is paid and timehc trains as hc.")
    if plan.codec.render(Request.about(examples[0], plan.prompter))[1] and paradigm.modes != ("deliberate",):
        only_thinks = "The chat template opens every reply with <think>, so only the deliberate mode is possible."
        if args.mode_choice == "trained":
            raise InputError(f"{only_thinks} mode_choice cannot be trained.")
        plan.warnings.append(only_thinks)
    mode_choice(args, plan)  # It refuses a tokenizer that cannot tell the modes apart.
    return plan


def record_twin_hook(plan: Plan, make_twin: Callable[..., Any] | None) -> None:
    """A subclass's `make_twin` is a plug-in that only the trainer knows of."""
    plan.record["settings"]["make_twin"] = make_twin and plug_in_name(make_twin)
    plan.record["plug_ins"]["make_twin"] = make_twin and code_fingerprint(make_twin)


def fit_prompts(examples: Sequence[Example], codec: ChatCodec, args: TimeHCConfig) -> Corpus:
    prompter = args.prompter
    requests = [Request.about(example, prompter) for example in examples]
    lengths = [len(prompt.ids) for prompt in codec.prompts(requests)]
    return Corpus.within(examples, lengths, args.max_prompt_length, "max_prompt_length")


def _users_twin(args: TimeHCConfig) -> Callable[..., Any] | None:
    return None if args.twin_function in TWINS.values() else args.twin_function


def _users_rule(args: TimeHCConfig) -> Callable[..., Any] | None:
    """It is not tried out, since a rule may keep state. Its first call is on the first real step."""
    rule = find_plug_in("temporal_mode", args.temporal_mode, TEMPORAL_RULES)
    if rule in TEMPORAL_RULES.values():
        return None
    try:
        signature(rule).bind("step", "args")
    except TypeError as error:
        raise InputError(f"the temporal_mode {plug_in_name(rule)} must take (step, args): {error}") from error
    return rule
