"""`timehc train grpo` and `timehc train sft`."""

import os
import signal
import sys
from dataclasses import asdict
from typing import Any

import psutil
import torch
from trl import ModelConfig, get_peft_config, get_quantization_config

from timehc_trl.check.fit import Verdict, judge_fit
from timehc_trl.commands import quickstart
from timehc_trl.commands.dry_run import describe_grpo, describe_sft
from timehc_trl.commands.train_flags import GRPOFlags, ScriptFlags, parse
from timehc_trl.data.loading import has_split, load_examples, parse_columns
from timehc_trl.errors import InputError
from timehc_trl.hub.publisher import Publisher
from timehc_trl.ranges import check_ranges
from timehc_trl.store.writing import refuse_replacing
from timehc_trl.task.example import Example
from timehc_trl.task.plug_ins import find_plug_in
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.planning import plan_grpo
from timehc_trl.training.grpo.trainer import TimeHCTrainer
from timehc_trl.training.grpo.vllm_engine import require_vllm
from timehc_trl.training.plan import Plan, data_files, load_validation
from timehc_trl.training.policy import check_policy, policy_skeleton
from timehc_trl.training.runs.folder import starting_point
from timehc_trl.training.sft import TimeHCSFTConfig, TimeHCSFTTrainer, plan_sft
from timehc_trl.training.warmup import WarmupSettings, check_warmup, warm_up_format, warmup_folder

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETTINGS: dict[str, list[type]] = {
    "grpo": [GRPOFlags, WarmupSettings, ModelConfig, TimeHCConfig],
    "sft": [ScriptFlags, ModelConfig, TimeHCSFTConfig],
}


def train_grpo(argv: list[str]) -> None:
    flags, warmup, model_flags, args = parse("grpo", SETTINGS["grpo"], argv, default_recipe="quickstart")
    model, options = resolve(model_flags, args)
    demo = quickstart.Quickstart.generate(args.seed) if flags.dataset_name == quickstart.DATASET else None
    if demo:
        _say(args, quickstart.NOTICE)
        args.output_dir = quickstart.free_output_dir(args)
    train, validation = (demo.train, None) if demo else read_examples(flags, args)
    rewards = [find_plug_in("reward_funcs", name, {}) for name in flags.reward_funcs or ()]
    plan = plan_grpo(model, args, train, validation, reward_funcs=rewards, peft_config=options["peft_config"])
    plan.inputs.extend([] if demo else data_files(flags.dataset_name, flags.eval_dataset_name))
    if warmup.format_warmup_steps:
        check_warmup(warmup, args)
        refuse_replacing([warmup_folder(args)], plan.inputs)
        plan.record["started_from"] = str(warmup_folder(args).resolve())
        plan.record["settings"].update(asdict(warmup))
    starting_point(args, plan.record, args.resume_from_checkpoint, plan.inputs)
    if flags.dry_run:
        _say(args, describe_grpo(plan, args, model, _verdict(plan, args, model, options, flags)))
        return

    require_vllm(args)
    if warmup.format_warmup_steps:
        Publisher(args).check_access()
        _say(args, f"Format warm-up: {warmup.format_warmup_steps} SFT steps on the tags, with answers drawn at random.")
        folder = warm_up_format(model, plan.train.examples, args, warmup, **options)
        _stop_if_terminated(folder is None, args)
        model, options["peft_config"] = str(folder), None
        args.model_init_kwargs.pop("revision", None)
    trainer = TimeHCTrainer(model, rewards, args, plan=plan, **options)
    before = demo.score(trainer) if demo else None
    _train(trainer, flags)
    if demo and before:
        _say(args, demo.table(before, demo.score(trainer)))


def train_sft(argv: list[str]) -> None:
    flags, model_flags, args = parse("sft", SETTINGS["sft"], argv)
    model, options = resolve(model_flags, args)
    train, validation = read_examples(flags, args)
    plan = plan_sft(model, args, train, validation, peft_config=options["peft_config"])
    plan.inputs.extend(data_files(flags.dataset_name, flags.eval_dataset_name))
    starting_point(args, plan.record, args.resume_from_checkpoint, plan.inputs)
    if flags.dry_run:
        _say(args, describe_sft(plan, args, model, _verdict(plan, args, model, options, flags)))
    else:
        _train(TimeHCSFTTrainer(model, args, plan=plan, **options), flags)


def resolve(flags: ModelConfig, args: Any) -> tuple[str, dict[str, Any]]:
    """Complete `args` from the flags. Returns the model's name, and the trainer's arguments for its adapter."""
    _use_every_core(args)
    check_ranges(**vars(flags))
    if flags.model_name_or_path is None:
        _say(args, f"No --model_name_or_path was given, so the model is {SMALL_MODEL}.")
    loading = {"revision": flags.model_revision, "attn_implementation": flags.attn_implementation, "dtype": flags.dtype}
    given = {name: value for name, value in loading.items() if value is not None}
    args.model_init_kwargs = given | (args.model_init_kwargs or {})
    options = {"peft_config": get_peft_config(flags), "quantization_config": get_quantization_config(flags)}
    model = os.path.expanduser(flags.model_name_or_path or SMALL_MODEL)  # noqa: PTH111
    if options["peft_config"]:
        check_policy(model, args, options["peft_config"])
        policy_skeleton(model, args, options["peft_config"])
    return model, options


def _verdict(plan: Plan, args: Any, model: str, options: dict[str, Any], flags: ScriptFlags) -> Verdict:
    skeleton = policy_skeleton(model, args, options["peft_config"])
    return judge_fit(plan, args, skeleton, flags, options["quantization_config"])


def _use_every_core(args: Any) -> None:
    """Without `--cpu`, `accelerate launch` expects a GPU and leaves the process one thread."""
    expected_gpu = os.environ.get("ACCELERATE_USE_CPU") == "False" and os.environ.get("OMP_NUM_THREADS") == "1"
    if expected_gpu and args.device.type == "cpu" and args.world_size == 1:
        torch.set_num_threads(cores := psutil.cpu_count(logical=False) or 1)
        _say(args, f"Training on {cores} CPU cores. For fewer, set OMP_NUM_THREADS and use `accelerate launch --cpu`.")


def read_examples(flags: ScriptFlags, args: Any) -> tuple[list[Example], list[Example] | None]:
    if not flags.dataset_name:
        raise InputError("--dataset_name is missing: name a file, a Hub id or a folder from `timehc data prepare`")
    columns = parse_columns(flags.columns or [])
    train, held_out = load_examples(flags.dataset_name, columns=columns), flags.eval_dataset_name
    if held_out is None and args.eval_strategy != "no" and has_split(flags.dataset_name, "validation"):
        held_out = flags.dataset_name
    return train, load_validation(held_out, columns) if held_out else None


def _train(trainer: Any, flags: ScriptFlags) -> None:
    trainer.plan.record["data"]["name"] = flags.dataset_name
    trainer.train()
    _stop_if_terminated(trainer.terminated, trainer.args)
    trainer.save_state()
    trainer.save_model()
    _say(trainer.args, f"The model is in {trainer.args.output_dir}.")


def _stop_if_terminated(terminated: bool, args: Any) -> None:
    if terminated:
        _say(args, "Stopped by SIGTERM after saving a checkpoint. Continue with --resume_from_checkpoint true.")
        sys.exit(128 + signal.SIGTERM)


def _say(args: Any, text: str) -> None:
    if args.process_index == 0:
        print(text, flush=True)
