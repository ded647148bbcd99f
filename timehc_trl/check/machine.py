"""The machine that a run is judged on: this one, or one that flags describe."""

import math
import os
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil
import torch
from transformers import TrainingArguments

from timehc_trl.check.memory import ENGINES, GB
from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.sampling.precision import has_native_bf16
from timehc_trl.training.runs.checkpoint_files import nearest_existing

_GPUS_IN_A_MACHINE = 8
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass
class MachineFlags:
    """Another machine, for `--dry_run` to judge."""

    gpus: int | None = field(default=None, metadata={"help": "With dry_run: the GPUs to plan for; 0 is a CPU."})
    gpu_memory: float | None = field(default=None, metadata={"help": "With dry_run: GB on each GPU."})
    host_memory: float | None = field(default=None, metadata={"help": "With dry_run: GB of each machine's RAM."})
    disk_space: float | None = field(default=None, metadata={"help": "With dry_run: GB free for output_dir."})
    engine: str | None = field(
        default=None, metadata={"help": f"With dry_run: {', '.join(ENGINES)}. By default the first that fits."}
    )


@dataclass(frozen=True)
class Machine:
    """Sizes are in bytes. What the flags of another machine leave out is None."""

    gpus: int
    gpu_memory: float
    host_memory: float | None = None
    disk_space: float | None = None
    has_bf16: bool | None = None
    processes_on_it: int = _GPUS_IN_A_MACHINE

    @classmethod
    def here(cls, args: TrainingArguments) -> "Machine":
        limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else ""
        host = min(psutil.virtual_memory().total, int(limit) if limit.isdecimal() else math.inf)
        folder = Path(args.output_dir)
        # A resumed run's checkpoints are among those that the plan counts.
        own = folder.glob("checkpoint-*/**/*") if args.resume_from_checkpoint else ()
        free = shutil.disk_usage(nearest_existing(folder)).free + sum(file.stat().st_size for file in own)
        launched_here = int(os.environ.get("LOCAL_WORLD_SIZE", args.world_size))
        if args.device.type != "cuda":
            return cls(0, 0, host, free, processes_on_it=launched_here)
        gpus, card = torch.cuda.device_count(), torch.cuda.get_device_properties(args.device).total_memory
        processes = launched_here if args.world_size > 1 else gpus
        return cls(max(gpus, args.world_size), card, host, free, has_native_bf16("cuda"), processes)

    def described_by(self, flags: MachineFlags) -> "Machine":
        check_ranges(**{name: getattr(flags, name) for name in MachineFlags.__annotations__})
        machine = self
        if flags.gpus is not None or flags.gpu_memory:
            machine = Machine(max(self.gpus, 1) if flags.gpus is None else flags.gpus, self.gpu_memory)
        sizes = {name: size * GB for name in ("gpu_memory", "host_memory", "disk_space") if (size := vars(flags)[name])}
        machine = replace(machine, **sizes)
        if machine.gpus and not machine.gpu_memory:
            raise InputError("gpus needs gpu_memory, in GB, since this machine has no GPU to go by")
        return machine
