"""A run described in words, without its weights."""

from statistics import median
from typing import Any, cast

from timehc_trl.check.fit import Verdict
from timehc_trl.check.sizing import total_steps
from timehc_trl.commands.train_plan import PlannedRun
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.twins import draw_twin
from timehc_trl.training.plan import Plan
from timehc_trl.training.sft.lessons import LessonCorpus

Sections = dict[str, str]


def describe_run(run: PlannedRun, verdict: Verdict) -> str:
    plan, args = run.plan, run.args
    sections = (_grpo_sections if run.flags.trainer == "grpo" else _sft_sections)(plan, args)
    effective = plan.record["effective"]
    heading = (
        f"Dry run: {args.paradigm} on {run.model}, on {effective['device']} in {effective['precision']},"
        f" into {args.output_dir}."
    )
    blocks = [f"── {title} ──\n{text.rstrip()}" for title, text in (sections | {"Memory": _fit(verdict)}).items()]
    return "\n\n".join([heading, *blocks, *plan.warnings, "No weights were loaded, and nothing was written."])


def _grpo_sections(plan: Plan, args: Any) -> Sections:
    examples = plan.train.examples
    twins = [draw_twin(args.twin_function, row, args.seed) for row in examples if plan.prompter.paradigm.rewards_order]
    pairs = [(example, twin) for example, twin in zip(examples, twins, strict=False) if twin]
    shown = pairs[0] if pairs else examples[:1]
    texts = (plan.codec.render(Request.about(example, plan.prompter))[0] for example in shown)
    prompts, group = args.prompts_per_step, args.num_generations
    batch = [
        f"{prompts} prompts × {group} replies = {prompts * group} replies a step = {_split(args)}",
        _steps(plan, args),
        f"Rewards: {', '.join(plan.record['settings']['reward_funcs'])}",
    ]
    return dict(zip((f"Prompt (label: {shown[0].answer_text})", "Its twin"), texts, strict=False)) | {
        "Data": f"{_data(plan, args, 'Prompt')}\nWith a twin: {len(pairs):,}",
        "Batch": "\n".join(batch),
    }


def _sft_sections(plan: Plan, args: Any) -> Sections:
    lesson, decode = cast(LessonCorpus, plan.train).lessons[0], plan.codec.tokenizer.decode
    sections = {f"Masked: {len(lesson.prompt_ids)} tokens with no loss": decode(list(lesson.prompt_ids))}
    for mode, reply in zip(lesson.modes, lesson.reply_ids, strict=True):
        in_mode = f" in the {mode.name} mode" if mode and len(lesson.modes) > 1 else ""
        sections[f"Labels{in_mode}: {len(reply)} tokens with loss"] = decode(reply)
    items = "packs" if args.packing else "stories" if args.batch_by_story else "examples"
    batch = f"{plan.record['settings']['rows_per_step']} {items} a step = {_split(args)}\n{_steps(plan, args)}"
    return sections | {"Data": _data(plan, args, "Example"), "Batch": batch}


def _data(plan: Plan, args: Any, measured: str) -> str:
    lines = [f"Training: {plan.train.describe()}"]
    parts = plan.record["data"]["parts"]
    if len(parts) > 1 or parts[0]["rows"] != parts[0]["available"]:
        lines += [f"  {part['rows']:,} taken from the {part['available']:,} of {part['name']}" for part in parts]
    lines.append(f"Validation: {plan.validation.describe() if plan.validation else 'none'}")
    if plan.validation and args.load_best_model_at_end:
        lines.append(f"  The checkpoint with the best {args.metric_for_best_model} becomes the model.")
    lines.append(f"{measured} tokens: median {median(plan.train.lengths):.0f}, longest {max(plan.train.lengths)}")
    return "\n".join(lines)


def _split(args: Any) -> str:
    return (
        f"{args.world_size} processes × {args.per_device_train_batch_size} per device "
        f"× {args.gradient_accumulation_steps} accumulated"
    )


def _steps(plan: Plan, args: Any) -> str:
    total, per_epoch = total_steps(plan, args, args.world_size)
    return f"{total:,} steps, at {per_epoch:,} an epoch"


def _fit(verdict: Verdict) -> str:
    run = verdict.run
    one, several = ("GPU", "GPUs") if run.on_gpu else ("CPU process", "CPU processes")
    where = f"1 {one}" if run.processes == 1 else f"{run.processes} {several}"
    if run.processes > 1 or run.engine != "ddp":
        where += f" under {run.engine}.yaml"
    lines = [
        f"An estimate, not a measurement, for {where}, and rows of {run.prompt_tokens + run.reply_tokens:,} tokens.",
        f"Parameters: {run.weights:,}, of which {run.trained:,} trained.",
        *(f"{need.resource:<14}{need.rating:<10}{need}" for need in verdict.needs),
    ]
    if verdict.remedy:
        return "\n".join([*lines, f"Verdict: it does not fit. {verdict.remedy}"])
    is_open = any(need.available is None for need in verdict.needs)
    condition = ", given that much host memory and disk" if is_open else ""
    return "\n".join([*lines, f"Verdict: it fits{condition}. `timehc check` measures it."])
