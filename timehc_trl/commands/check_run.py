"""The part of `timehc check` that plans a run as `timehc train` would, and then tries it in a scratch folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import Any

import torch
from accelerate.utils import broadcast_object_list, gather_object, is_peft_model
from transformers.utils import logging as transformers_logging

from timehc_trl.check import probes, resuming, timing
from timehc_trl.check.fit import Machine, judge_fit, total_steps
from timehc_trl.check.results import Result, Results, crashed, judged, skipped
from timehc_trl.check.software import check_devices, vllm_runs_here
from timehc_trl.check.tiny_model import save_tiny_model, short_stories, varied_reward
from timehc_trl.commands import quickstart
from timehc_trl.commands.train_flags import parse
from timehc_trl.commands.train_runs import SETTINGS, read_examples, resolve
from timehc_trl.errors import InputError
from timehc_trl.hub.privacy import public_settings
from timehc_trl.store.names import public_name
from timehc_trl.task.example import Example
from timehc_trl.task.plug_ins import find_plug_in
from timehc_trl.training.grpo.planning import plan_grpo
from timehc_trl.training.policy import policy_skeleton
from timehc_trl.training.run_config import launched_processes
from timehc_trl.training.runs.folder import nearest_existing
from timehc_trl.training.sft import TimeHCSFTTrainer, plan_sft
from timehc_trl.training.warmup import check_warmup

_TRIED = (resuming.NAME, timing.NAME, *probes.NAMES)
_REPORT = "Report this with --output_file."
# A trial leaves no trace, on disk or anywhere else.
_TRIAL = (
    "--save_strategy no --eval_strategy no --load_best_model_at_end false --eval_on_start false --push_to_hub false"
    " --report_to none --resume_from_checkpoint false --logging_strategy steps --logging_steps 1 --disable_tqdm true"
)


@dataclass(frozen=True)
class _Run:
    trainer: str
    argv: list[str]
    model: str
    options: dict[str, Any]
    examples: list[Example]
    rewards: list[Any]
    with_adapter: bool
    steps: int


def check_run(trainer: str, argv: list[str], results: Results) -> None:
    named = {flag.partition("=")[0].replace("-", "_") for flag in argv}
    is_tiny = named.isdisjoint({"__config", "__model_name_or_path"})
    argv = [*_tiny_flags(trainer), *argv] if is_tiny else argv
    with ExitStack() as stack:
        try:
            settings = parse(trainer, SETTINGS[trainer], argv)
        except (
            RuntimeError
        ) as error:  # Settings set the devices up, and a process without a GPU of its own fails there.
            results.add(crashed("devices", error, "Launch one process for each GPU, with --num_processes."))
            return
        args = settings[-1]
        results.attempt("devices", lambda: check_devices(args), "Put that right, and check again.")
        try:
            scratch = stack.enter_context(_scratch_folder(args))
        except InputError as error:
            results.add(crashed("disk", error, "Choose another output_dir."), *skipped(_TRIED, "disk failed"))
            return
        if is_tiny:
            settings[-2].model_name_or_path = str(scratch / "tiny")
        run = _plan(trainer, argv, settings, results)
        _agree(results)
        if blocking := [name for name in results.failed if name not in ("data", "disk")]:
            results.add(*skipped(_TRIED, f"{blocking[0]} failed"))
        elif run:
            _try(run, args, scratch, results)


def _tiny_flags(trainer: str) -> list[str]:
    flags = [
        "--output_dir",
        str(Path(gettempdir(), "timehc-check")),
        "--system_prompt",
        "Answer.",
        "--max_steps",
        "100",
    ]
    sharded = "true" in (os.environ.get("ACCELERATE_USE_DEEPSPEED"), os.environ.get("ACCELERATE_USE_FSDP"))
    flags += ["--use_cpu", str(not (sharded or torch.accelerator.is_available()))]
    if trainer == "grpo":
        flags += ["--prompts_per_step", str(launched_processes()), "--num_generations", "4"]
        flags += ["--max_prompt_length", "512", "--max_completion_length", "32"]
        flags += ["--use_vllm", str(vllm_runs_here())]
    return flags


@contextmanager
def _scratch_folder(args: Any) -> Iterator[Path]:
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


def _plan(trainer: str, argv: list[str], settings: Any, results: Results) -> _Run | None:
    """All that needs no weights."""
    flags, *_, model_flags, args = settings
    examples = _examples(flags, args, results)
    try:
        model, options = resolve(model_flags, args)
        rewards = [find_plug_in("reward_funcs", name, {}) for name in getattr(flags, "reward_funcs", None) or ()]
        adapter = options["peft_config"]
        if trainer == "grpo":
            plan = plan_grpo(model, args, examples, reward_funcs=rewards, peft_config=adapter)
            if settings[1].format_warmup_steps:
                check_warmup(settings[1], args)
        else:
            plan = plan_sft(model, args, examples, examples[:1], peft_config=adapter)
        skeleton = policy_skeleton(model, args, adapter)
        verdict = judge_fit(plan, args, skeleton, quantization=options["quantization_config"])
    except Exception as error:
        results.add(crashed("recipe", error, "`timehc train` would stop here too."))
        results.add(*skipped(["memory", "disk"], "recipe failed"))
        return None
    results.settings = public_settings(plan.record["settings"])
    size = f"{verdict.run.weights:,} parameters, {verdict.run.trained:,} trained"
    results.add(Result("recipe", "pass", f"{args.paradigm} on {public_name(model)}: {size}"))
    for name, needs in (("memory", verdict.needs[:-1]), ("disk", verdict.needs[-1:])):
        detail = "estimated: " + "; ".join(f"{need.resource} {need}" for need in needs)
        results.add(judged(name, all(need.fits for need in needs), detail, verdict.remedy))
    steps = total_steps(plan, args, args.world_size)[0]
    return _Run(trainer, argv, model, options, plan.train.examples, rewards, is_peft_model(skeleton), steps)


def _examples(flags: Any, args: Any, results: Results) -> list[Example]:
    """The recipe's. Generated stories stand in if it has none, so that the machine is still tried."""
    if flags.dataset_name == quickstart.DATASET:
        examples = quickstart.Quickstart.generate(args.seed).train
    elif not flags.dataset_name:
        results.add(*skipped(["data"], "no dataset_name, so generated stories are used"))
        return _stand_ins(args)
    else:
        try:
            examples = read_examples(flags, args)[0]
        except (InputError, OSError) as error:
            remedy = "A shipped recipe's second line makes its data. Short generated stories stand in below."
            results.add(crashed("data", error, remedy))
            return _stand_ins(args)
    results.add(Result("data", "pass", f"{len(examples):,} examples"))
    return examples


def _stand_ins(args: Any) -> list[Example]:
    return [
        replace(each, reasoning="It moved.") for each in short_stories(4 * (vars(args).get("prompts_per_step") or 8))
    ]


def _agree(results: Results) -> None:
    """What failed on any process has failed on all, or some would go on to wait for the others."""
    for line in gather_object([line for line in results.lines if line.status == "fail"]):
        if line.name not in results.failed:
            results.add(line)


def _try(run: _Run, args: Any, scratch: Path, results: Results) -> None:
    """A crash is laid at the first check that has no line yet."""
    found: list[Result] = []
    try:
        with _quiet():
            resumed = resuming.check_resuming(scratch / "tiny", scratch, args, run.with_adapter)
        results.add(resumed)
        with _quiet():
            _train(run, scratch, found)
        results.add(*found)
        args.distributed_state.wait_for_everyone()
    except Exception as error:
        # The other processes cannot be told, since they wait in some other call. The launcher ends them.
        results.speaks = True
        reached = {line.name for line in (*results.lines, *found)}
        first, *rest = [name for name in _TRIED if name not in reached] or [timing.NAME]
        results.add(*found, crashed(first, error, _REPORT), *skipped(rest, f"{first} failed"))


def _train(run: _Run, scratch: Path, found: list[Result]) -> None:
    """The recipe itself, on its own model. It adds to `found` whatever it has learnt when it ends."""
    is_grpo = run.trainer == "grpo"
    own = ["--output_dir", str(scratch / "run"), "--max_steps", str(probes.MOST_STEPS if is_grpo else timing.STEPS)]
    *_, model_flags, args = parse(run.trainer, SETTINGS[run.trainer], [*run.argv, *_TRIAL.split(), *own])
    model_flags.model_name_or_path = run.model
    resolve(model_flags, args)
    machine = Machine.here(args)
    memory = machine.gpu_memory or (machine.host_memory or 0) / machine.processes_on_it
    trainer: Any = None
    with timing.PeakMemory(args.device) as peak:
        timer = timing.StepTimer(peak, memory, run.steps)
        options = {"args": args, "train_dataset": run.examples, "callbacks": [timer], **run.options}
        try:
            if is_grpo:
                args.reward_weights = args.reward_weights and [*args.reward_weights, 1.0]
                trainer = probes.ProbingTrainer(run.model, [*run.rewards, varied_reward], **options)
            else:
                trainer = TimeHCSFTTrainer(run.model, **options)
            with suppress(probes.ProbesDone):
                trainer.train()
        finally:
            found += [timer.result] if timer.result else []
            found += getattr(trainer, "results", ())
    found += [] if is_grpo else skipped(probes.NAMES, "SFT draws no replies")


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
