"""A run's log: a short line in the terminal, and every figure in a file."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerCallback

METRICS_FILE = "timehc_metrics.jsonl"

_SHARE = ".1%"
_NARROWEST = 6
# Both are over the groups whose twin was answered, while `accuracy` is over all groups.
_TWIN_COLUMNS = {"temporal/ordered_accuracy": ("story", _SHARE), "temporal/twin_accuracy": ("twin", _SHARE)}


def install_log(trainer: Trainer, folder: Callable[[], Path]) -> None:
    """In place of the callbacks that print dictionaries. A notebook keeps transformers' own table."""
    trainer.add_callback(_MetricsFile(folder))
    if any([trainer.pop_callback(ProgressCallback), trainer.pop_callback(PrinterCallback)]):
        trainer.add_callback(_TerminalLog(_columns(trainer.args)))


def _columns(args: Any) -> dict[str, tuple[str, str]]:
    """Each metric's heading and format."""
    if not hasattr(args, "num_generations"):
        return {
            "loss": ("loss", ".4f"),
            "mean_token_accuracy": ("tokens right", _SHARE),
            **({"accuracy": ("answers right", _SHARE)} if args.eval_strategy != "no" else {}),
            "grad_norm": ("grad norm", ".3g"),
            "learning_rate": ("learning rate", ".2e"),
        }
    paradigm = args.prompter.paradigm
    return {
        "reward": ("reward", ".2f"),
        "accuracy": ("right", _SHARE),
        **(_TWIN_COLUMNS if paradigm.rewards_order else {}),
        "format_rate": ("format", _SHARE),
        **{f"modes/{mode}/share": (mode, _SHARE) for mode in paradigm.modes if len(paradigm.modes) > 1},
        "completions/mean_length": ("tokens", ".1f"),
        **({"kl": ("KL", ".4f")} if args.beta else {}),
    }


class _TerminalLog(ProgressCallback):
    def __init__(self, columns: Mapping[str, tuple[str, str]]) -> None:
        super().__init__()
        self._columns, self._has_heading = columns, False

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.current_step, self._has_heading = state.global_step, False
        if state.is_world_process_zero:
            # None hides the bar where output goes to a file, which each redrawing would add to.
            hidden = args.disable_tqdm or None
            self.training_bar = tqdm(
                total=state.max_steps, initial=state.global_step, unit="step", dynamic_ncols=True, disable=hidden
            )

    def on_prediction_step(self, args: Any, *others: Any, **kwargs: Any) -> None:
        if not args.disable_tqdm:
            super().on_prediction_step(args, *others, **kwargs)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if not state.is_world_process_zero:
            return
        if "train_runtime" in logs:
            tqdm.write(f"Reached step {state.global_step:,} in {tqdm.format_interval(logs['train_runtime'])}.")
            return
        # `evaluate` puts a prefix of its caller's choice before each name.
        always = "loss" if "loss" in self._columns else "format_rate"
        prefix = min((name.removesuffix(always) for name in logs if name.endswith(always)), key=len, default="")
        step = prefix.rstrip("_") or f"{state.global_step}/{state.max_steps}"
        figures = [(logs.get(prefix + name), spec) for name, (_, spec) in self._columns.items()]
        if all(value is None for value, _ in figures):
            return
        if not self._has_heading:
            self._write("step", [heading for heading, _ in self._columns.values()], state)
            self._has_heading = True
        self._write(step, ["-" if value is None else format(value, spec) for value, spec in figures], state)

    def _write(self, label: str, cells: list[str], state: Any) -> None:
        widths = (max(len(heading), _NARROWEST) for heading, _ in self._columns.values())
        first = label.rjust(max(2 * len(str(state.max_steps)) + 1, len("step")))
        tqdm.write("  ".join([first, *map(str.rjust, cells, widths)]))


class _MetricsFile(TrainerCallback):
    """`trainer_state.json` has the same rows, but is written only with a checkpoint."""

    def __init__(self, folder: Callable[[], Path]) -> None:
        self._folder = folder
        self._written: int | None = None
        """How many rows the file has. None before training, when the folder may hold another run."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._written = 0

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._written is None or not state.is_world_process_zero:
            return
        # A resumed run starts the file anew from its checkpoint's history, since it takes the later steps again.
        with (self._folder() / METRICS_FILE).open("a" if self._written else "w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, default=str) + "\n" for row in state.log_history[self._written :])
        self._written = len(state.log_history)
