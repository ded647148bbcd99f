"""Settings that a GRPO run cannot honour, which it refuses, and settings that do nothing in it, which it names."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.modes import with_built_in
from timehc_trl.task.replies import PROBLEMS
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.run_config import launched_engine

# The loss, the lengths or the groups rest on these, and would not follow a change that only the engine saw.
_OWN_SETTING_FOR = {
    **dict.fromkeys(("max_new_tokens", "max_tokens", "max_length"), "max_completion_length"),
    **dict.fromkeys(("num_return_sequences", "n"), "num_generations"),
    **dict.fromkeys(("temperature", "do_sample"), "temperature"),
    "seed": "seed",
}


def refuse_unsupported(args: TimeHCConfig) -> None:
    generates_from_shards = launched_engine(args).startswith("zero3") and not args.ds3_gather_for_generation
    refusals = {
        "ds3_gather_for_generation: false is not supported, since DeepSpeed then fails in the backward pass; leave it "
        "out, or generate with use_vllm": generates_from_shards and not args.use_vllm,
        "use_transformers_continuous_batching is not supported, since TRL casts the trained weights to 16 bits for "
        "it; leave it out, and finished replies leave the batch anyway": args.use_transformers_continuous_batching,
        "neftune_noise_alpha is not supported, since the noise would make the policy that trains differ from the one "
        "that sampled": args.neftune_noise_alpha,
    }
    for name in _OWN_SETTING_FOR.keys() & (args.generation_kwargs or {}):
        is_redundant = name == "do_sample" and args.generation_kwargs[name]
        refusals[f"generation_kwargs has {name}; set {_OWN_SETTING_FOR[name]} in its place"] = not is_redundant
    if args.mode_choice == "trained":
        refusals |= {f"mode_choice is trained, but {cause}": holds for cause, holds in _choice_obstacles(args).items()}
    for message, holds in refusals.items():
        if holds:
            raise InputError(message)


def refuse_lost_reference(args: TimeHCConfig, resumed_step: int) -> None:
    if args.sync_ref_model and resumed_step >= args.ref_model_sync_steps:
        raise InputError(
            "sync_ref_model has moved this run's reference model, which no checkpoint holds, so it cannot be resumed. "
            "To train on from its weights, start a new run with its checkpoint as model_name_or_path"
        )


def best_is_by_reward(args: TimeHCConfig) -> bool:
    return _best_metric(args).startswith("reward")


def refuse_unknown_metric(args: TimeHCConfig, validation: Sequence[Example], reward_names: Collection[str]) -> None:
    """Only a figure that every validation has can choose the best checkpoint."""
    known = ["accuracy", "format_rate", "reward", "completions/mean_length", "completions/clipped_ratio"]
    known += [f"accuracy/{source}" for source in dict.fromkeys(example.source for example in validation)]
    known += [f"rewards/{name}/mean" for name in reward_names]
    known += [f"modes/{mode.name}/share" for mode in with_built_in(args.prompter.paradigm.reply_modes)]
    if _best_metric(args) not in (*known, *(f"malformed/{problem}" for problem in PROBLEMS)):
        raise InputError(f"metric_for_best_model is {args.metric_for_best_model!r}; validation has {', '.join(known)}")


def idle_settings(args: TimeHCConfig) -> list[str]:
    """A sentence for each group of settings that were changed from their defaults, and change nothing in this run."""
    has_twins = args.prompter.paradigm.rewards_order
    one_update = "each generation makes one update, so every probability ratio is 1; raise num_iterations"
    groups = [
        ("token_price choice_weight", args.mode_choice != "trained", "mode_choice is not trained"),
        ("temporal_mode temporal_alpha temporal_mu twin twins", not has_twins, f"{args.paradigm} has no twins"),
        (
            "temporal_alpha temporal_mu",
            has_twins and args.temporal_mode in ("discount", "disagree"),
            f"temporal_mode {args.temporal_mode} pays no bonus",
        ),
        ("importance_sampling_level epsilon epsilon_high delta", not args.reuses_replies, one_update),
        ("off_policy_mask_threshold", not (args.reuses_replies or args.use_vllm), one_update),
        ("sapo_temperature_neg sapo_temperature_pos", args.loss_type != "sapo", "loss_type is not sapo"),
        (
            "vespo_k_pos vespo_lambda_pos vespo_k_neg vespo_lambda_neg",
            args.loss_type != "vespo",
            "loss_type is not vespo",
        ),
        (
            "entropy_coef_min entropy_coef_max entropy_coef_delta entropy_target",
            not args.use_adaptive_entropy,
            "use_adaptive_entropy is off",
        ),
        ("ref_model_mixup_alpha ref_model_sync_steps", not args.sync_ref_model, "sync_ref_model is off"),
        ("use_bias_correction_kl", args.beta == 0, "beta is 0"),
        (
            "scale_rewards",
            args.multi_objective_aggregation == "normalize_then_sum",
            "normalize_then_sum has a scale of its own",
        ),
        ("vllm_structured_outputs_regex", not args.use_vllm, "use_vllm is off"),
        ("cache_implementation", args.use_vllm, "vLLM has its own cache"),
        ("transformers_continuous_batching_config", True, "continuous batching is not used"),
        ("max_tool_calling_iterations", True, "a reply calls no tools"),
        ("label_smoothing_factor", True, "GRPO has no labels"),
        ("data_seed train_sampling_strategy", True, "seed and shuffle_dataset order the examples"),
        ("num_generations_eval", True, "validation draws one greedy reply"),
    ]
    defaults: dict[str, Any] = {field.name: field.default for field in fields(args)} | {"num_generations_eval": 1}
    if args.loss_type == "cispo":
        defaults["epsilon_high"] = 5.0  # TRL fills it in.
    sentences = []
    for names, is_idle, reason in groups:
        if is_idle and (changed := [name for name in names.split() if getattr(args, name) != defaults[name]]):
            sentences.append(f"{' and '.join(changed)} {'has' if len(changed) == 1 else 'have'} no effect: {reason}.")
    same_as = {"cispo": "dapo", "sapo": "grpo"}.get(args.loss_type)
    if same_as and not args.reuses_replies:
        sentences.append(f"loss_type {args.loss_type} trains as {same_as} does: {one_update}.")
    return sentences


def _best_metric(args: TimeHCConfig) -> str:
    return (args.metric_for_best_model or "accuracy").removeprefix("eval_")


def _choice_obstacles(args: TimeHCConfig) -> dict[str, Any]:
    modes = len(args.prompter.paradigm.modes)
    is_limited = (args.top_k or 0) > 0 or args.top_p < 1 or args.min_p
    is_structured = args.vllm_structured_outputs_regex or "structured_outputs" in (args.generation_kwargs or {})
    return {
        f"{args.paradigm} has one mode; use hc or timehc": modes < 2,
        f"two replies in each mode need num_generations of {2 * modes} or more": args.num_generations < 2 * modes,
        "vLLM cannot correct a forced token under top_k, top_p or min_p": args.use_vllm and is_limited,
        "vLLM would match its structured output only against what follows the opening": args.use_vllm and is_structured,
    }
