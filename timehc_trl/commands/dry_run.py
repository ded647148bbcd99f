"""A run described in words, without its weights."""

from statistics import median
from typing import Any

from timehc_trl.check.fit import Verdict, total_steps
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.twins import draw_twin
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.plan import Plan
from timehc_trl.training.targets import encode_pairs


def describe_grpo(plan: Plan, args: TimeHCConfig, model: str, verdict: Verdict) -> str:
    examples, has_twins = plan.train.examples, plan.prompter.paradigm.rewards_order
    with_twin = [
        (each, twin) for each in examples if has_twins and (twin := draw_twin(args.twin_function, each, args.seed))
    ]
    shown = with_twin[0] if with_twin else examples[:1]
    texts = (plan.codec.render(Request.about(each, plan.prompter))[0] for each in shown)
    parts = dict(zip((f"Prompt (label: {shown[0].answer_text})", "Its twin"), texts, strict=False))
    prompts, group = args.prompts_per_step or 0, args.num_generations
    parts["Data"] = _data(plan, "Prompt") + f"\nWith a twin: {len(with_twin):,}"
    parts["Batch"] = "\n".join(
        [
            f"{prompts} prompts × {group} replies = {prompts * group} replies a step = {_split(args)}",
            _steps(plan, args),
            f"Rewards: {', '.join(plan.record['settings']['reward_funcs'])}",
        ]
    )
    return _page(parts | {"Memory": _fit(verdict)}, plan, args, model)


def describe_sft(plan: Plan, args: Any, model: str, verdict: Verdict) -> str:
    prompt, reply = encode_pairs(plan.train.examples, plan.codec, args)[0]
    rows = plan.record["settings"]["rows_per_step"]
    parts = {
        f"Masked: {len(prompt)} tokens with no loss": plan.codec.tokenizer.decode(prompt),
        f"Labels: {len(reply)} tokens with loss": plan.codec.tokenizer.decode(reply),
        "Data": _data(plan, "Example"),
        "Batch": f"{rows} examples a step = {_split(args)}\n{_steps(plan, args)}",
        "Memory": _fit(verdict),
    }
    return _page(parts, plan, args, model)


def _data(plan: Plan, measured: str) -> str:
    return "\n".join(
        [
            f"Training: {plan.train.describe()}",
            f"Validation: {plan.validation.describe() if plan.validation else 'none'}",
            f"{measured} tokens: median {median(plan.train.lengths):.0f}, longest {max(plan.train.lengths)}",
        ]
    )


def _split(args: Any) -> str:
    return (
        f"{args.world_size} processes × {args.per_device_train_batch_size} per device "
        f"× {args.gradient_accumulation_steps} accumulated"
    )


def _fit(verdict: Verdict) -> str:
    run = verdict.run
    where = (
        f"{run.processes} {'GPU' if run.on_gpu else 'CPU process'}{('s' if run.on_gpu else 'es') * (run.processes > 1)}"
    )
    where += f" under {run.engine}.yaml" * (run.processes > 1 or run.engine != "ddp")
    lines = [
        f"An estimate, not a measurement, for {where}, and rows of {run.prompt_tokens + run.reply_tokens:,} tokens.",
        f"Parameters: {run.weights:,}, of which {run.trained:,} trained.",
    ]
    for need in verdict.needs:
        lines.append(f"{need.resource:<14}{need.rating:<10}{need}")
    if verdict.remedy:
        return "\n".join([*lines, f"Verdict: it does not fit. {verdict.remedy}"])
    open_ends = ", given that much host memory and disk" * any(need.available is None for need in verdict.needs)
    return "\n".join([*lines, f"Verdict: it fits{open_ends}. `timehc check` measures it."])


def _steps(plan: Plan, args: Any) -> str:
    total, per_epoch = total_steps(plan, args, args.world_size)
    return f"{total:,} steps, at {per_epoch:,} an epoch"


def _page(parts: dict[str, str], plan: Plan, args: Any, model: str) -> str:
    precision = "bf16" if args.bf16 else "fp16" if args.fp16 else "fp32"
    heading = f"Dry run: {args.paradigm} on {model}, on {args.device.type} in {precision}, into {args.output_dir}."
    sections = [f"── {title} ──\n{text.rstrip()}" for title, text in parts.items()]
    return "\n\n".join([heading, *sections, *plan.warnings, "No weights were loaded, and nothing was written."])
