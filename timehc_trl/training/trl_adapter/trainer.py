"""What both trainers need of `Trainer` to lose nothing: guarded starts, whole checkpoints, and a record with each."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import is_peft_model
from peft import load_peft_weights, set_peft_model_state_dict
from transformers import Trainer
from transformers.trainer_utils import rotate_checkpoints

from timehc_trl.hub.publisher import Publisher
from timehc_trl.replacing import replacing
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, load_like
from timehc_trl.sampling.teaching import note_teaching
from timehc_trl.store.records import write_json
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.training.plan import Plan
from timehc_trl.training.policy import (
    adapter_weights,
    check_policy,
    load_policy,
    policy_quantization,
    precision_warning,
    widen_adapter,
)
from timehc_trl.training.runs import folder as folders
from timehc_trl.training.runs.callbacks import KeepBest, SaveOnSigterm, best_metric_name
from timehc_trl.training.runs.checkpoint_files import (
    INCOMPLETE_FILE,
    check_writable,
    explaining_write_errors,
    flush_to_disk,
)
from timehc_trl.training.runs.divergence import DivergenceGuard
from timehc_trl.training.runs.log import install_log
from timehc_trl.training.trl_adapter.fused_head import head_tiles_for

logger = logging.getLogger(__name__)

_STATE_FILE = "trainer_state.json"
_AFTER_A_FULL_DISK = "Earlier checkpoints are whole: make room, and run again with --resume_from_checkpoint true"


class DurableTrainer(Trainer):
    """Listed before a TRL trainer among a class's bases. Set `plan` before calling `__init__`."""

    plan: Plan
    _has_opened_folder = False
    _waiting: Path | None = None
    """Where this run writes for as long as it has nothing to replace the run in `output_dir` with."""
    best_checkpoint: dict[str, Any] | None = None
    """The checkpoint that `load_best_model_at_end` went back to."""

    def __init__(
        self, model: Any, *, args: Any, peft_config: Any = None, quantization_config: Any = None, **kwargs: Any
    ) -> None:
        # TRL loads the reference with these. Its default would spread a model over all visible GPUs.
        args.model_init_kwargs = {"device_map": None, **(args.model_init_kwargs or {})}
        if quantization_config is not None:
            args.model_init_kwargs["quantization_config"] = quantization_config.to_dict()
            check_policy(model, args, peft_config)
            self.plan.record["settings"]["quantization"] = policy_quantization(model, args)
        if args.model_revision and peft_config is not None:
            peft_config = copy(peft_config)
            peft_config.revision = args.model_revision
        policy = load_policy(model, args, peft_config)
        exact = adapter_weights(policy)
        with _without_trls_notice():
            super().__init__(policy, args=args, peft_config=peft_config, **kwargs)
        widen_adapter(self.model, args, exact)
        # TRL reads the reference from disk, though a loaded model may have been changed or trained since.
        reference = getattr(self, "ref_model", None)
        if reference and policy is model and not self._is_sharded:
            self.accelerator.unwrap_model(reference, keep_torch_compile=False).load_state_dict(model.state_dict())
        self._guard, self._sigterm, self._keep_best = DivergenceGuard(), SaveOnSigterm(), KeepBest()
        for callback in (self._guard, self._sigterm, self._keep_best):
            self.add_callback(callback)
        install_log(self, lambda: self.run_folder)
        # It is prompted as this run prompts it, and has seen this run's stories only once training begins.
        note_teaching(self.model, self.plan.prompter, self.plan.parent_record)

    @property
    def run_folder(self) -> Path:
        """Where the run writes. One that overwrites another moves into `output_dir` with its first whole save."""
        return self._waiting or Path(self.args.output_dir)

    @property
    def terminated(self) -> bool:
        """Whether SIGTERM ended the last `train` early."""
        return self._sigterm.stopped

    def warn(self, message: str | None) -> None:
        if message and self.is_world_process_zero():
            logger.warning(message)

    def save_progress(self, folder: Path) -> None:
        """A hook, called on every process, for whatever else a checkpoint must hold before it counts as whole."""

    def load_progress(self, checkpoint: Path | None) -> None:
        """A hook, called on every process before training and before anything is written. None is a fresh start."""

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `Trainer.train`. True resumes from the newest complete checkpoint, or starts if there is none yet."""
        resume = self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        check_writable(Path(self.args.output_dir))
        with self.plan.holding_folder(self.args), self._sigterm.listening():
            start = folders.starting_point(self.args, self.plan.record, resume, self.plan.inputs)
            self.load_progress(start.checkpoint)
            self._keep_best.best_so_far = start.best
            self._open_folder(start)
            note_teaching(self.model, self.plan.prompter, self.plan.record)
            if resume:
                self.warn(start.describe())
            has_master_weights = self.is_deepspeed_enabled or (
                self.is_fsdp_enabled and (self.args.bf16 or self.args.fp16)
            )
            for warning in (*self.plan.warnings, precision_warning(self.model, self.args, has_master_weights)):
                self.warn(warning)
            return super().train(start.checkpoint and str(start.checkpoint), *args, **kwargs)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> tuple[list[Any], Any]:
        # Resumed at its last step, transformers would take one more.
        if self.state.global_step >= self.state.max_steps:
            self.control.should_training_stop = True
            return [], None
        return super().get_batch_samples(*args, **kwargs)

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        with head_tiles_for(self.args.device):
            return self._guard.watch(super().training_step(*args, **kwargs))

    def log(self, *args: Any, **kwargs: Any) -> None:
        # TRL writes `log_completions` straight into `output_dir`, which may still hold the run being overwritten.
        with replacing(self.args, output_dir=str(self._waiting)) if self._waiting else nullcontext():
            super().log(*args, **kwargs)

    def save_state(self) -> None:
        if self.is_world_process_zero():
            self.state.save_to_json(str(self.run_folder / _STATE_FILE))

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """As `Trainer.save_model`, with the prompt and the run's record beside the weights."""
        folder = Path(output_dir or self.args.output_dir).expanduser()
        if folder.resolve() == Path(self.args.output_dir).resolve():
            with self.plan.holding_folder(self.args):
                if not self._has_opened_folder:
                    # As after a `train` that was refused: the folder may hold another run's model.
                    self._open_folder(folders.starting_point(self.args, self.plan.record, None, self.plan.inputs))
                self._write_model(self.run_folder)
                self._take_over()
        else:
            self._write_model(folder)
        if _internal_call:
            return
        if self.is_world_process_zero():
            Publisher(self.args).publish(folder)
        self.accelerator.wait_for_everyone()

    def push_to_hub(self, *_: Any, token: str | None = None, revision: str | None = None, **__: Any) -> Any:
        """Save the model and upload it with its card, to `hub_model_id` or a repository named after the folder."""
        self.save_model(_internal_call=True)
        folder = Path(self.args.output_dir)
        return Publisher(self.args).push(folder, token, revision) if self.is_world_process_zero() else None

    def init_hf_repo(self, token: str | None = None) -> None:
        """Access has been checked. Only the final model is pushed."""
        self.hub_model_id = self.args.hub_model_id

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """TRL calls this at each checkpoint. The card is written with the model, by `save_model`."""

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        if self.is_fsdp_enabled:
            super()._load_from_checkpoint(resume_from_checkpoint, model)
        else:
            self._restore_weights(Path(resume_from_checkpoint))

    def _finalize_training(self, *args: Any, **kwargs: Any) -> Any:
        # With a limit of 1, transformers would keep the best checkpoint and delete the one to resume from.
        with replacing(self.args, save_total_limit=None):
            return super()._finalize_training(*args, **kwargs)

    def _load_best_model(self) -> None:
        if self.terminated:
            return
        if self._is_sharded:
            super()._load_best_model()
        else:
            self._restore_weights(Path(self.state.best_model_checkpoint))
        metric, value = best_metric_name(self.args), self.state.best_metric
        self.best_checkpoint = {"step": self.state.best_global_step, "metric": metric, "value": value}

    def _get_output_dir(self, trial: Any) -> str:
        return str(self.run_folder)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """A checkpoint counts, and older ones are rotated out, only once every process has written its part."""
        folder = self.run_folder / f"checkpoint-{self.state.global_step}"
        # transformers would rotate as soon as the first process is done.
        with explaining_write_errors(folder, _AFTER_A_FULL_DISK), replacing(self.args, save_total_limit=None):
            if self.args.should_save:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / INCOMPLETE_FILE).touch()
            self.accelerator.wait_for_everyone()
            super()._save_checkpoint(model, trial)
            self.save_progress(folder)
            self.accelerator.wait_for_everyone()
            if self.is_local_process_zero():
                flush_to_disk(folder)
        self.accelerator.wait_for_everyone()
        if self.args.should_save:
            (folder / INCOMPLETE_FILE).unlink()
            limit, best = self.args.save_total_limit, self.state.best_model_checkpoint
            rotate_checkpoints(str(folder.parent), limit, best)
        if self._waiting and self.state.best_model_checkpoint:
            self.state.best_model_checkpoint = str(Path(self.args.output_dir, folder.name))
            if self.args.should_save:
                self.state.save_to_json(str(folder / _STATE_FILE))
        self._take_over()

    @property
    def _is_sharded(self) -> bool:
        return self.is_deepspeed_enabled or self.is_fsdp_enabled

    def _open_folder(self, start: folders.Start) -> None:
        folder = folders.first_folder(self.args)
        self._waiting, self.best_checkpoint = None if folder == Path(self.args.output_dir) else folder, None
        self._has_opened_folder = True
        if start.unverified:
            self.plan.record["unverified"] = start.unverified
        self.accelerator.wait_for_everyone()
        if self.args.should_save:
            folders.prepare(self.args)
            write_json(folder / RUN_FILE, self.plan.record)
        self.accelerator.wait_for_everyone()

    def _write_model(self, folder: Path) -> None:
        # transformers pickles the settings beside the weights, and would include the token and the user's functions.
        with (
            explaining_write_errors(folder, _AFTER_A_FULL_DISK),
            replacing(self.args, hub_token=None, **self.args.stored_plug_ins()),
        ):
            super().save_model(str(folder), _internal_call=True)
            if self.args.should_save:
                self.plan.prompter.save(folder)
                chosen = (
                    {"step": self.best_checkpoint["step"], "best_checkpoint": self.best_checkpoint}
                    if self.best_checkpoint
                    else {}
                )
                write_json(folder / RUN_FILE, self.plan.record | {"step": self.state.global_step} | chosen)

    def _restore_weights(self, checkpoint: Path) -> None:
        """Trainer passes over tensors that are saved under other names than they have in memory, such as experts."""
        if not is_peft_model(self.model):
            self.model.load_state_dict(load_like(self.model, checkpoint).state_dict())
            return
        for name in self.model.peft_config:
            folder = checkpoint if name == "default" else checkpoint / name
            if (folder / ADAPTER_CONFIG).is_file():
                set_peft_model_state_dict(self.model, load_peft_weights(str(folder), "cpu"), name)

    def _take_over(self) -> None:
        if not self._waiting:
            return
        self.accelerator.wait_for_everyone()
        if self.args.should_save:
            flush_to_disk(self._waiting)
            folders.take_over(self.args)
        self._waiting = None
        self.accelerator.wait_for_everyone()


@contextmanager
def _without_trls_notice() -> Iterator[None]:
    """Handed a loaded model, TRL says that `model_init_kwargs` will be ignored. We have loaded it with them."""

    def is_true(record: logging.LogRecord) -> bool:
        return "The `model_init_kwargs` will be ignored" not in record.getMessage()

    loggers = [logging.getLogger(f"trl.trainer.{module}") for module in ("grpo_trainer", "sft_trainer")]
    for trl_logger in loggers:
        trl_logger.addFilter(is_true)
    try:
        yield
    finally:
        for trl_logger in loggers:
            trl_logger.removeFilter(is_true)
