"""The time of a run's second step, and the peak memory of its first two."""

import threading
import time
from typing import Any

import psutil
import torch
from accelerate.utils import gather_object
from transformers import TrainerCallback

from timehc_trl.check.memory import GB
from timehc_trl.check.results import Result, judged

NAME = "timed step"
STEPS = 2
"""The first warms kernels up, and has no optimizer state yet."""
_FULLEST = 0.97


class PeakMemory:
    """Within this, `bytes` follows the peak of what is in use: on the GPU, or else by the whole process."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._done = device, threading.Event()
        self.bytes = 0

    def __enter__(self) -> "PeakMemory":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(0.02 if self._device.type == "cuda" else 0.005):
            self.bytes = max(self.bytes, bytes_in_use(self._device))


def bytes_in_use(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.Process().memory_info().rss
    # Only the driver knows that a sleeping vLLM has unmapped its pool, and only torch which of its blocks lie idle.
    free, total = torch.cuda.mem_get_info(device)
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return total - free - idle


class StepTimer(TrainerCallback):
    def __init__(self, peak: PeakMemory, memory: float, total_steps: int) -> None:
        """`memory` is what one process may fill."""
        self._peak, self._memory, self._total_steps = peak, memory, total_steps
        self._started = self._seconds = 0.0
        self.result: Result | None = None

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.device.type != "cpu":
            torch.accelerator.synchronize()
        self._seconds, self._started = time.perf_counter() - self._started, time.perf_counter()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if state.global_step != STEPS or self.result:
            return
        seconds, peak = max(gather_object([self._seconds])), max(gather_object([self._peak.bytes]))
        longest, hours = logs.get("completions/max_length"), seconds * self._total_steps / 3600
        detail = f"{seconds:.2f} s" + (f" with replies of up to {longest:.0f} tokens" if longest else "")
        detail += (
            f", so {hours:.1f} h for {self._total_steps:,} steps; peak {peak / GB:.1f} of {self._memory / GB:.1f} GB"
        )
        remedy = "A longer reply would not fit. Lower per_device_train_batch_size or vllm_gpu_memory_utilization."
        figures = {"seconds": seconds, "peak_bytes": peak, "longest_reply": longest}
        self.result = judged(NAME, peak <= _FULLEST * self._memory, detail, remedy, **figures)
