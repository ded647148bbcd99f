"""From the flags of `timehc train` to a run that is ready to start. Nothing here writes a file or loads weights."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers import BitsAndBytesConfig
from trl import get_peft_config, get_quantization_config

from timehc_trl.commands import quickstart
from timehc_trl.commands.flags import Upcoming
from timehc_trl.commands.train_flags import TrainFlags
from timehc_trl.data.loading import parse_columns, source_files
from timehc_trl.errors import InputError
from timehc_trl.hub.publisher import Publisher
from timehc_trl.ranges import check_ranges
from timehc_trl.store.writing import refuse_replacing
from timehc_trl.task.example import Example
from timehc_trl.task.plug_ins import find_plug_in
from timehc_trl.training.data_sets import TrainingData, read_training_data
from timehc_trl.training.grpo.planning import plan_grpo
from timehc_trl.training.grpo.rewards import run_rewards
from timehc_trl.training.grpo.trainer import TimeHCTrainer
from timehc_trl.training.grpo.vllm_engine import require_vllm
from timehc_trl.training.plan import Plan, check_validation
from timehc_trl.training.policy import (
    check_policy,
    model_name,
    policy_checkpoint,
    policy_quantization,
    policy_skeleton,
    policy_tokenizer,
)
from timehc_trl.training.runs.checkpoint_files import check_writable
from timehc_trl.training.runs.folder import starting_point
from timehc_trl.training.runs.lock import refuse_if_held
from timehc_trl.training.sft import TimeHCSFTTrainer, plan_sft
from timehc_trl.training.warmup import check_warmup, warmup_folder

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class PlannedRun:
    flags: TrainFlags
    model: str
    peft_config: Any
    rewards: list[Any]
    """The user's own."""
    plan: Plan

    @property
    def args(self) -> Any:
        return self.flags.args

    @property
    def quantization(self) -> BitsAndBytesConfig | None:
        settings = policy_quantization(self.model, self.args)
        return BitsAndBytesConfig.from_dict(settings) if settings else None

    @cached_property
    def skeleton(self) -> Any:
        """The model as it will be trained, with no weights in it."""
        return policy_skeleton(self.model, self.args, self.peft_config)


def plan_run(flags: TrainFlags, examples: Sequence[Example] | None = None) -> PlannedRun:
    """Makes every check that rests on settings, data and the model's files. `examples` stand in for the data."""
    args = flags.args
    model, peft_config, rewards = _resolve(flags)
    if examples is None:
        data = read_data(flags)
    else:
        data = read_training_data([examples], args, None if args.eval_strategy == "no" else examples[:1])
    _check_model(model, args, peft_config)
    if flags.trainer == "grpo":
        plan = plan_grpo(model, args, data, reward_funcs=rewards, peft_config=peft_config)
    else:
        plan = plan_sft(model, args, data, peft_config=peft_config)
    if flags.model.model_name_or_path is None:
        plan.warnings.append(f"No --model_name_or_path was given, so the model is {SMALL_MODEL}.")
    if flags.warmup.format_warmup_steps:
        check_warmup(flags.warmup, args)
        refuse_replacing([warmup_folder(args)], plan.inputs)
        plan.record["warmed_up_from"] = plan.record["started_from"]
        plan.record["started_from"] = str(warmup_folder(args).resolve())
        plan.record["settings"].update(asdict(flags.warmup))
    return PlannedRun(flags, model, peft_config, rewards, plan)


def check_folder(run: PlannedRun) -> None:
    if run.args.process_index == 0:
        refuse_if_held(Path(run.args.output_dir))
    starting_point(run.args, run.plan.record, run.args.resume_from_checkpoint, run.plan.inputs)


def check_machine(flags: TrainFlags) -> None:
    check_writable(Path(flags.args.output_dir))
    if flags.trainer == "grpo":
        require_vllm(flags.args)
    Publisher(flags.args).check_token()


def check_without(flags: TrainFlags, upcoming: Upcoming) -> None:
    """The checks of `plan_run` that can be made while an earlier stage of a study has yet to write an input."""
    args, script = flags.args, flags.script
    model, peft_config, rewards = _resolve(flags)
    if flags.trainer == "grpo":
        run_rewards(args, rewards)
    if flags.warmup.format_warmup_steps:
        check_warmup(flags.warmup, args)
    if model not in upcoming:
        _check_model(model, args, peft_config)
        policy_tokenizer(model, args)
    if not any(name in upcoming for name in data_names(flags)):
        check_validation(args, bool(read_data(flags).validation))
        return
    parse_columns(script.columns or [])
    _ = script.amounts
    for name in data_names(flags):
        if name not in upcoming:
            source_files(name)


def build_trainer(
    run: PlannedRun, trainer_class: Any = None, rewards: Sequence[Any] | None = None, **options: Any
) -> Any:
    """Loads the weights. `options` go to the trainer."""
    options |= {"args": run.args, "plan": run.plan, "peft_config": run.peft_config}
    if run.flags.trainer == "sft":
        return (trainer_class or TimeHCSFTTrainer)(run.model, **options)
    return (trainer_class or TimeHCTrainer)(run.model, run.rewards if rewards is None else rewards, **options)


def data_names(flags: TrainFlags) -> list[str]:
    return [*(flags.script.dataset_name or ()), *filter(None, [flags.script.eval_dataset_name])]


def read_data(flags: TrainFlags) -> TrainingData:
    script = flags.script
    if not script.dataset_name:
        raise InputError("--dataset_name is missing: name a file, a Hub id or a folder from `timehc data prepare`")
    sources: Sequence[Any] = script.dataset_name
    if quickstart.is_asked_for(flags.trainer, script.dataset_name):
        sources = [quickstart.stories("train", flags.args.seed)]
    columns = parse_columns(script.columns or [])
    return read_training_data(sources, flags.args, script.eval_dataset_name, columns, script.amounts)


def _resolve(flags: TrainFlags) -> tuple[str, Any, list[Any]]:
    """The model's name, its new adapter and the user's rewards. How to load the model goes into `args`."""
    model, args = flags.model, flags.args
    check_ranges(**vars(model))
    if model.load_in_4bit and model.load_in_8bit:
        raise InputError("load_in_4bit and load_in_8bit contradict each other; keep one")
    quantization = get_quantization_config(model)
    loading = {
        "revision": model.model_revision,
        "attn_implementation": model.attn_implementation,
        "dtype": model.dtype,
        "quantization_config": quantization and quantization.to_dict(),
    }
    given = {name: value for name, value in loading.items() if value is not None}
    args.model_init_kwargs = given | (args.model_init_kwargs or {})
    rewards = [find_plug_in("reward_funcs", name, {}) for name in getattr(flags.script, "reward_funcs", None) or ()]
    return model_name(model.model_name_or_path or SMALL_MODEL), get_peft_config(model), rewards


def _check_model(model: str, args: Any, peft_config: Any) -> None:
    check_policy(model, args, peft_config)
    policy_checkpoint(model, args).check_loadable()
    policy_skeleton(model, args, peft_config)
