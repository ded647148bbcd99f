"""`timehc train grpo` and `timehc train sft`."""

import os
import signal
import sys
from dataclasses import replace
from typing import Any

import psutil
import torch

from timehc_trl.check.fit import judge_fit
from timehc_trl.commands import quickstart
from timehc_trl.commands.dry_run import describe_run
from timehc_trl.commands.flags import NOTHING_UPCOMING, Upcoming
from timehc_trl.commands.train_flags import TrainFlags
from timehc_trl.commands.train_plan import (
    PlannedRun,
    build_trainer,
    check_folder,
    check_machine,
    check_without,
    data_names,
    plan_run,
)
from timehc_trl.hub.publisher import Publisher
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.store.terminal import printable
from timehc_trl.training.runs.folder import starting_point
from timehc_trl.training.warmup import warm_up_format


def check(flags: TrainFlags, upcoming: Upcoming = NOTHING_UPCOMING) -> None:
    """Every refusal of a real start."""
    if any(name in upcoming for name in (flags.model.model_name_or_path, *data_names(flags))):
        check_without(flags, upcoming)
    elif (planned := plan_run(flags)) and flags.args.output_dir not in upcoming:
        check_folder(planned)
    check_machine(flags)


def run(flags: TrainFlags) -> None:
    args = flags.args
    _use_every_core(args)
    is_quickstart = quickstart.is_asked_for(flags.trainer, flags.script.dataset_name)
    if is_quickstart:
        _say(args, quickstart.NOTICE)
        args.output_dir = quickstart.free_output_dir(args)
    planned = plan_run(flags)
    check_folder(planned)
    if flags.script.dry_run:
        _dry_run(planned)
        return
    check_machine(flags)
    with planned.plan.holding_folder(args):
        trainer = build_trainer(_warmed_up(planned) if flags.warmup.format_warmup_steps else planned)
        before = quickstart.score(trainer) if is_quickstart else None
        trainer.train()
        _stop_if_terminated(trainer.terminated, args)
        trainer.save_state()
        trainer.save_model()
    _say(args, _where_the_model_is(trainer))
    if before:
        quickstart.finish(trainer, before)


def _dry_run(planned: PlannedRun) -> None:
    script = planned.flags.script
    verdict = judge_fit(planned.plan, planned.args, planned.skeleton, script, planned.quantization)
    _say(planned.args, describe_run(planned, verdict))
    # Last, so that a machine which could not start the run still shows what it would be.
    if not script.described_machine:
        check_machine(planned.flags)


def _warmed_up(planned: PlannedRun) -> PlannedRun:
    """The same run from the warmed-up model, which is also its reference."""
    args, warmup, plan = planned.args, planned.flags.warmup, planned.plan
    Publisher(args).check_access()
    _say(args, f"Format warm-up: {warmup.format_warmup_steps} SFT steps on the tags, with answers drawn at random.")
    folder = warm_up_format(planned.model, plan.train.examples, args, warmup, peft_config=planned.peft_config)
    _stop_if_terminated(folder is None, args)
    args.model_init_kwargs.pop("revision", None)
    plan.record["inputs"]["warmed_up_model"] = Checkpoint.find(str(folder)).fingerprint()
    starting_point(args, plan.record, args.resume_from_checkpoint, plan.inputs)
    return replace(planned, model=str(folder), peft_config=None)


def _where_the_model_is(trainer: Any) -> str:
    folder, best = trainer.args.output_dir, trainer.best_checkpoint
    if not best:
        return f"The model is in {folder}."
    return (
        f"The model is in {folder}. It is from step {best['step']:,}, where {best['metric']} was {best['value']:.4g}."
    )


def _use_every_core(args: Any) -> None:
    """Without `--cpu`, `accelerate launch` expects a GPU and leaves the process one thread."""
    expected_gpu = os.environ.get("ACCELERATE_USE_CPU") == "False" and os.environ.get("OMP_NUM_THREADS") == "1"
    if expected_gpu and args.device.type == "cpu" and args.world_size == 1:
        torch.set_num_threads(cores := psutil.cpu_count(logical=False) or 1)
        _say(args, f"Training on {cores} CPU cores. For fewer, set OMP_NUM_THREADS and use `accelerate launch --cpu`.")


def _stop_if_terminated(terminated: bool, args: Any) -> None:
    if terminated:
        _say(args, "Stopped by SIGTERM after saving a checkpoint. Continue with --resume_from_checkpoint true.")
        sys.exit(128 + signal.SIGTERM)


def _say(args: Any, text: str) -> None:
    if args.process_index == 0:
        print(printable(text), flush=True)
