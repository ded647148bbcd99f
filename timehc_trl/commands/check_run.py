"""The part of `timehc check` that plans a run as `timehc train` would, and then tries it in a scratch folder."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import fields
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import Any

import torch
from accelerate.utils import broadcast_object_list, gather_object, is_peft_model
from transformers.utils import logging as transformers_logging

from timehc_trl.check import evaluating, probes, resuming, timing
from timehc_trl.check.fit import judge_fit
from timehc_trl.check.machine import Machine
from timehc_trl.check.results import Result, Results, crashed, judged, skipped
from timehc_trl.check.sizing import Settings, total_steps
from timehc_trl.check.software import check_devices, vllm_runs_here
from timehc_trl.check.tiny_model import save_tiny_model, short_stories, varied_reward
from timehc_trl.commands.train_flags import SETTINGS, TrainFlags, parse_flags
from timehc_trl.commands.train_plan import PlannedRun, build_trainer, plan_run, read_data
from timehc_trl.errors import InputError
from timehc_trl.hub.public_settings import public_settings
from timehc_trl.store.names import hub_id
from timehc_trl.task.example import Example
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.training.run_config import launched_processes
from timehc_trl.training.runs.checkpoint_files import nearest_existing

_TRIED = (evaluating.NAME, resuming.NAME, timing.NAME, *probes.NAMES)
_NO_DATA = "(none)"
_REPORT = "Report this with --output_file."
# A trial leaves no trace, on disk or anywhere else.
_TRIAL = (
    "--save_strategy no --eval_strategy no --load_best_model_at_end false --eval_on_start false --validation_share 0"
    " --push_to_hub false --report_to none --resume_from_checkpoint false"
    " --logging_strategy steps --logging_steps 1 --disable_tqdm true"
)
_GRPO_TRIAL = f"--max_steps {probes.MOST_STEPS} --format_warmup_steps 0 --log_completions false"
_SFT_TRIAL = f"--max_steps {timing.STEPS}"


def check_run(paradigm: Paradigm, recipe: Mapping[str, Any], argv: list[str], results: Results) -> None:
    named = {*recipe, *(flag[2:].partition("=")[0].replace("-", "_") for flag in argv if flag.startswith("--"))}
    trainer = _trainer(paradigm, named)
    # A recipe that names its data and no model means training's default model.
    is_tiny = "model_name_or_path" not in named and "dataset_name" not in recipe
    if is_tiny:
        argv = [*_tiny_flags(trainer, recipe), *argv]
        if "dataset_name" not in named:  # Without any, training would take the quickstart's recipe.
            argv.append(f"--dataset_name={_NO_DATA}")
    try:
        flags = parse_flags(trainer, argv, sets_environment=True)
    except RuntimeError as error:  # Settings set the devices up, and a process without a GPU of its own fails there.
        results.add(crashed("devices", error, "Launch one process for each GPU, with --num_processes."))
        return
    results.attempt("devices", lambda: check_devices(flags.args), "Put that right, and check again.")
    with ExitStack() as stack:
        try:
            scratch = stack.enter_context(_scratch_folder(flags.args))
        except InputError as error:
            results.add(crashed("disk", error, "Choose another output_dir."), *skipped(_TRIED, "disk failed"))
            return
        if is_tiny:
            flags.model.model_name_or_path = str(scratch / "tiny")
        run = _check_recipe(flags, is_tiny, results)
        _agree(results)
        if blocking := [name for name in results.failed if name not in ("data", "disk")]:
            results.add(*skipped(_TRIED, f"{blocking[0]} failed"))
        elif run:
            _try(run, argv, scratch, results)


def _trainer(paradigm: Paradigm, named: set[str]) -> str:
    """SFT can teach a GRPO paradigm's modes, and then the recipe or the flags have a setting that only SFT has."""
    grpo, sft = ({field.name for settings in SETTINGS[name] for field in fields(settings)} for name in ("grpo", "sft"))
    return "sft" if named & (sft - grpo) and not named & (grpo - sft) else paradigm.trainer


def _tiny_flags(trainer: str, recipe: Mapping[str, Any]) -> list[str]:
    """Settings that suit the tiny model, where the recipe has none of its own."""
    sharded = "true" in (os.environ.get("ACCELERATE_USE_DEEPSPEED"), os.environ.get("ACCELERATE_USE_FSDP"))
    settings = {
        "output_dir": Path(gettempdir(), "timehc-check"),
        "system_prompt": "Answer.",
        "max_steps": 100,
        "use_cpu": not (sharded or torch.accelerator.is_available()),
    }
    if trainer == "grpo" and not recipe:
        settings |= {"prompts_per_step": launched_processes(), "num_generations": 4, "max_completion_length": 32}
        settings |= {"use_vllm": vllm_runs_here()}
    flags = [f"--{name}={value}" for name, value in settings.items() if name not in recipe]
    # Its tokenizer spends a token on every byte, so the recipe's limit would drop every prompt.
    return [*flags, "--max_prompt_length=1536"] if trainer == "grpo" else flags


@contextmanager
def _scratch_folder(args: Settings) -> Iterator[Path]:
    """On the run's own disk, with the tiny model in it."""
    made: list[Any] = [None]
    try:
        if args.process_index == 0:
            try:
                made = [Path(mkdtemp(prefix="timehc-check-", dir=nearest_existing(Path(args.output_dir))))]
                with _quiet():
                    save_tiny_model(made[0] / "tiny")
            except OSError as error:
                made = [InputError(f"cannot write beside {args.output_dir}: {error.strerror}")]
        if isinstance(broadcast_object_list(made)[0], InputError):
            raise made[0]
        yield made[0]
    finally:
        if isinstance(made[0], Path):
            shutil.rmtree(made[0], ignore_errors=True)


def _check_recipe(flags: TrainFlags, is_tiny: bool, results: Results) -> PlannedRun | None:
    """All that needs no weights."""
    stand_ins = _stand_ins_if_no_data(flags, results)
    try:
        run = plan_run(flags, stand_ins)
        verdict = judge_fit(run.plan, run.args, run.skeleton, quantization=run.quantization)
    except Exception as error:
        results.add(crashed("recipe", error, "`timehc train` would stop here too."))
        results.add(*skipped(["memory", "disk"], "recipe failed"))
        return None
    results.settings = public_settings(run.plan.record["settings"])
    model = "a tiny model" if is_tiny else hub_id(run.model) or "a local model"
    size = f"{verdict.run.weights:,} parameters, {verdict.run.trained:,} trained"
    results.add(Result("recipe", "pass", f"{flags.trainer.upper()} for {run.args.paradigm} on {model}: {size}"))
    for name, needs in (("memory", verdict.needs[:-1]), ("disk", verdict.needs[-1:])):
        detail = "estimated: " + "; ".join(f"{need.resource} {need}" for need in needs)
        results.add(judged(name, all(need.fits for need in needs), detail, verdict.remedy))
    return run


def _stand_ins_if_no_data(flags: TrainFlags, results: Results) -> list[Example] | None:
    """Generated stories, so that the machine is still tried."""
    if flags.script.dataset_name in (None, [_NO_DATA]):
        results.add(*skipped(["data"], "no dataset_name, so generated stories are used"))
    else:
        try:
            results.add(Result("data", "pass", f"{len(read_data(flags).train):,} examples"))
            return None
        except (InputError, OSError) as error:
            remedy = "A shipped recipe's second line makes its data. Short generated stories stand in below."
            results.add(crashed("data", error, remedy))
    args = flags.args
    rows_a_step = args.per_device_train_batch_size * args.gradient_accumulation_steps * args.world_size
    return short_stories(
        4 * (args.generation_batch_size // args.num_generations if flags.trainer == "grpo" else rows_a_step)
    )


def _agree(results: Results) -> None:
    """What failed on any process has failed on all, or some would go on to wait for the others."""
    for line in gather_object([line for line in results.lines if line.status == "fail"]):
        if line.name not in results.failed:
            results.add(line)


def _try(run: PlannedRun, argv: list[str], scratch: Path, results: Results) -> None:
    """A crash is laid at the first check that has no line yet."""
    args, tiny = run.args, scratch / "tiny"
    if args.process_index == 0:
        with_vllm = getattr(args, "use_vllm", False)
        results.attempt(evaluating.NAME, lambda: evaluating.check_evaluation(tiny, scratch, with_vllm), _REPORT)
    found: list[Result] = []
    try:
        with _quiet():
            resumed = resuming.check_resuming(tiny, scratch, args, is_peft_model(run.skeleton))
        results.add(resumed)
        with _quiet():
            _train(run, argv, scratch, found)
        results.add(*found)
        args.distributed_state.wait_for_everyone()
    except Exception as error:
        # The other processes cannot be told, since they wait in some other call. The launcher ends them.
        results.speaks = True
        reached = {evaluating.NAME, *(line.name for line in (*results.lines, *found))}
        first, *rest = [name for name in _TRIED if name not in reached] or [timing.NAME]
        results.add(*found, crashed(first, error, _REPORT), *skipped(rest, f"{first} failed"))


def _train(run: PlannedRun, argv: list[str], scratch: Path, found: list[Result]) -> None:
    """The recipe itself, on its own model. It adds to `found` whatever it has learnt when it ends."""
    is_grpo = run.flags.trainer == "grpo"
    places = [f"--output_dir={scratch / 'run'}", f"--model_name_or_path={run.model}"]
    flags = parse_flags(
        run.flags.trainer, [*argv, *f"{_TRIAL} {_GRPO_TRIAL if is_grpo else _SFT_TRIAL}".split(), *places]
    )
    trial, args = plan_run(flags, run.plan.train.examples), flags.args
    machine, peak = Machine.here(args), timing.PeakMemory(args.device)
    memory = machine.gpu_memory or (machine.host_memory or 0) / machine.processes_on_it
    timer = timing.StepTimer(peak, memory, total_steps(run.plan, run.args, args.world_size)[0])
    if is_grpo:
        args.reward_weights = args.reward_weights and [*args.reward_weights, 1.0]
        trainer = build_trainer(trial, probes.ProbingTrainer, [*trial.rewards, varied_reward], callbacks=[timer])
    else:
        trainer = build_trainer(trial, callbacks=[timer])
    try:
        # Only from here on, since asking the driver for its memory could disturb vLLM's capture of its graphs.
        with peak, suppress(probes.ProbesDone):
            trainer.train()
    finally:
        found += [timer.result] if timer.result else []
        found += trainer.results if is_grpo else []
    if not is_grpo:
        found += skipped(probes.NAMES, "only GRPO's are compared")


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the trainers' logs and bars among the lines. Their warnings stay."""
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
            yield
    finally:
        if had_bars:
            transformers_logging.enable_progress_bar()
