"""The checkpoints that no schedule foresees: one on SIGTERM, and one at each best validation."""

import operator
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from transformers import TrainerCallback


class SaveOnSigterm(TrainerCallback):
    """Ends the run with a checkpoint after the current step, on all processes, if any of them was asked to."""

    def __init__(self) -> None:
        self._asked, self.stopped = threading.Event(), False
        self._saved_step: int | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        self._asked.clear()
        self.stopped, self._saved_step = False, None
        # Only the main thread may listen, and a scheduler's signal goes to it.
        listens = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGTERM, lambda *_: self._asked.set()) if listens else None
        try:
            yield
        finally:
            if listens:
                signal.signal(signal.SIGTERM, previous)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if any(gather_object([self._asked.is_set()])):
            self.stopped = control.should_save = control.should_training_stop = True
            # Time is short, but a validation that was skipped could have chosen the final model.
            control.should_evaluate &= args.load_best_model_at_end

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._saved_step = state.global_step

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """transformers calls this for an epoch that was cut short too."""
        if self.stopped:
            control.should_evaluate &= args.load_best_model_at_end and float(state.epoch).is_integer()
            # Under `save_strategy: best`, a validation that was no better has called the save off.
            control.should_save = self._saved_step != state.global_step


class KeepBest(TrainerCallback):
    """transformers can go back only to a checkpoint, and on its own saves none for a best step that lies between."""

    best_so_far: Path | None = None
    """Of the run that is being resumed."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """A resumed state holds the best checkpoint's path, which is wrong once the run's folder has moved."""
        state.best_model_checkpoint = self.best_so_far and str(self.best_so_far)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **kwargs: Any) -> None:
        if not args.load_best_model_at_end:
            return
        value = metrics.get(best_metric_name(args))
        beats = operator.gt if args.greater_is_better else operator.lt
        if value is not None and (state.best_metric is None or beats(value, state.best_metric)):
            control.should_save = True


def best_metric_name(args: Any) -> str:
    return f"eval_{args.metric_for_best_model.removeprefix('eval_')}"
