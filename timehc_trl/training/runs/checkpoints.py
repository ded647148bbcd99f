"""What both trainers do to lose nothing: guarded starts, whole checkpoints, a save on SIGTERM, and Hub pushes."""

import logging
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object, is_peft_model
from safetensors import SafetensorError
from transformers import Trainer, TrainerCallback
from transformers.trainer_utils import rotate_checkpoints

from timehc_trl.errors import InputError
from timehc_trl.hub.publisher import Publisher
from timehc_trl.replacing import replacing
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG
from timehc_trl.store.records import write_json
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.training.plan import Plan
from timehc_trl.training.policy import precision_warning, strict_loading
from timehc_trl.training.runs import folder as run_folder
from timehc_trl.training.runs.checkpoint_files import INCOMPLETE_FILE
from timehc_trl.training.runs.divergence import DivergenceGuard
from timehc_trl.training.runs.log import install_log

logger = logging.getLogger(__name__)


class DurableTrainer(Trainer):
    """Listed before a TRL trainer among a class's bases."""

    plan: Plan
    terminated = False
    """Whether SIGTERM ended the last `train` early."""
    _waiting: Path | None = None
    """Where this run writes for as long as it has nothing to replace the run in `output_dir` with."""

    def __init__(self, model: Any, *, args: Any, peft_config: Any = None, **kwargs: Any) -> None:
        if args.model_revision and peft_config is not None:
            peft_config = copy(peft_config)
            peft_config.revision = args.model_revision
        with strict_loading():
            super().__init__(model, args=args, peft_config=peft_config, **kwargs)
        # TRL reads the reference from disk, though a loaded model may have been changed or trained since.
        reference = getattr(self, "ref_model", None)
        if reference and not isinstance(model, str) and not (self.is_deepspeed_enabled or self.is_fsdp_enabled):
            self.accelerator.unwrap_model(reference, keep_torch_compile=False).load_state_dict(model.state_dict())
        self._guard = DivergenceGuard()
        self.add_callback(self._guard)
        install_log(self)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `Trainer.train`. True resumes from the newest complete checkpoint, or starts if there is none yet."""
        resume = self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        checkpoint = run_folder.starting_point(self.args, self.plan.record, resume, self.plan.inputs)
        folder = run_folder.first_folder(self.args)
        self._waiting = None if folder == Path(self.args.output_dir) else folder
        self.accelerator.wait_for_everyone()
        if self.args.should_save:
            run_folder.tidy(self.args)
            folder.mkdir(parents=True, exist_ok=True)
            if getattr(self.args, "log_completions", False):
                (folder / "completions").mkdir(exist_ok=True)
            write_json(folder / RUN_FILE, self.plan.record)
        self.accelerator.wait_for_everyone()
        if resume:
            self.warn(f"Resuming from {checkpoint}." if checkpoint else "There is no checkpoint yet; starting anew.")
        for warning in (*self.plan.warnings, precision_warning(self)):
            self.warn(warning)
        with self._saving_on_sigterm():
            return super().train(checkpoint and str(checkpoint), *args, **kwargs)

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        return self._guard.watch(super().training_step(*args, **kwargs))

    def log(self, *args: Any, **kwargs: Any) -> None:
        with self._sparing_the_old_run():
            super().log(*args, **kwargs)

    def save_state(self) -> None:
        with self._sparing_the_old_run():
            super().save_state()

    def warn(self, message: str | None) -> None:
        if message and self.is_world_process_zero():
            logger.warning(message)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """As `Trainer.save_model`, with the prompt and the run's record beside the weights."""
        folder = Path(output_dir or self.args.output_dir)
        replaces = self._waiting is not None and folder.resolve() == self._waiting.parent.resolve()
        written = self._waiting if self._waiting and replaces else folder
        # transformers pickles the settings beside the weights, and would include the token and the user's functions.
        with _explaining_write_errors(folder), replacing(self.args, hub_token=None, **self.args.stored_plug_ins()):
            super().save_model(str(written), _internal_call=True)
            if self.args.should_save:
                self.plan.prompter.save(written)
                write_json(written / RUN_FILE, self.plan.record)
        if replaces:
            self._take_over()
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

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """Checkpoints stay local: their folder also holds sample replies, which quote benchmark rows."""

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """TRL calls this at each checkpoint. The card is written with the model, by `save_model`."""

    def _run_epoch(self, *args: Any, **kwargs: Any) -> None:
        # Resumed at its last step, transformers would take one more.
        if self.state.global_step < self.state.max_steps:
            super()._run_epoch(*args, **kwargs)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        if self.is_fsdp_enabled:
            super()._load_from_checkpoint(resume_from_checkpoint, model)
        elif is_peft_model(self.model):
            super()._load_from_checkpoint(resume_from_checkpoint, model)
            # Given an adapter in a subfolder, such as TRL's reference, transformers loads no other.
            if (Path(resume_from_checkpoint) / ADAPTER_CONFIG).is_file():
                self.model.load_adapter(resume_from_checkpoint, "default", is_trainable=True)
        else:
            # Some models' tensors are saved under other names than they have in memory, and Trainer passes those over.
            saved = type(self.model).from_pretrained(resume_from_checkpoint, dtype=self.model.dtype)
            self.model.load_state_dict(saved.state_dict())

    def _get_output_dir(self, trial: Any) -> str:
        return str(self._waiting or super()._get_output_dir(trial))

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """A checkpoint counts, and older ones are rotated out, only once every process has written its part."""
        folder = Path(self._get_output_dir(trial)) / f"checkpoint-{self.state.global_step}"
        with _explaining_write_errors(folder), replacing(self.args, save_total_limit=None):
            if self.args.should_save:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / INCOMPLETE_FILE).touch()
            self.accelerator.wait_for_everyone()
            super()._save_checkpoint(model, trial)
            self.accelerator.wait_for_everyone()
            if self.is_local_process_zero():
                _flush_to_disk(folder)
        self.accelerator.wait_for_everyone()
        if self.args.should_save:
            (folder / INCOMPLETE_FILE).unlink()
            limit, best = self.args.save_total_limit, self.state.best_model_checkpoint
            rotate_checkpoints(str(folder.parent), limit, best, use_mtime=True)
        if self._waiting:
            if self.state.best_model_checkpoint:
                self.state.best_model_checkpoint = str(self._waiting.parent / folder.name)
                if self.args.should_save:
                    self.state.save_to_json(str(folder / "trainer_state.json"))
            self._take_over()

    def _sparing_the_old_run(self) -> AbstractContextManager[None]:
        return replacing(self.args, output_dir=str(self._waiting or self.args.output_dir))

    def _take_over(self) -> None:
        self.accelerator.wait_for_everyone()
        if self._waiting and self.args.should_save:
            _flush_to_disk(self._waiting)
            run_folder.take_over(self._waiting)
        self._waiting = None
        self.accelerator.wait_for_everyone()

    @contextmanager
    def _saving_on_sigterm(self) -> Iterator[None]:
        stopper = _Stopper()
        # Only the main thread may listen, and a scheduler's signal goes to it.
        listens = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGTERM, lambda *_: stopper.asked.set()) if listens else None
        self.add_callback(stopper)
        try:
            yield
        finally:
            self.remove_callback(stopper)
            if listens:
                signal.signal(signal.SIGTERM, previous)
            self.terminated = stopper.stopped


class _Stopper(TrainerCallback):
    """Ends the run with a checkpoint after the current step, on all processes, if any of them was asked to."""

    def __init__(self) -> None:
        self.asked, self.stopped = threading.Event(), False

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if any(gather_object([self.asked.is_set()])):
            self.stopped = control.should_save = control.should_training_stop = True
            control.should_evaluate = False


@contextmanager
def _explaining_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    # torch.save reports a full disk as a RuntimeError about a position in its archive.
    except (OSError, SafetensorError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "inline_container" not in str(error):
            raise
        free = shutil.disk_usage(run_folder.nearest_existing(folder)).free
        raise InputError(
            f"could not write {folder}; its disk has {free / 1e9:.1f} GB free, or a quota is spent ({error}). "
            "Earlier checkpoints are whole: make room, and run again with --resume_from_checkpoint true"
        ) from error


def _flush_to_disk(folder: Path) -> None:
    """So that a machine that loses power does not keep the folder's name and lose its contents."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
