"""Whether a run fits a machine, and the fewest changes that would make it."""

import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import psutil
import torch

from timehc_trl.check.memory import (
    ENGINES,
    GB,
    Workload,
    device_bytes,
    disk_bytes,
    host_bytes,
    vllm_bytes,
)
from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges, one_of
from timehc_trl.sampling.shared_prompt.attention import why_unsupported
from timehc_trl.training.plan import Plan
from timehc_trl.training.run_config import launched_engine
from timehc_trl.training.runs.folder import nearest_existing

_GPUS_IN_A_MACHINE = 8
# The estimate has been a fifth below a measured peak.
_TIGHT = 0.8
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
    """In bytes. Memory and disk are None for another machine whose flags leave them out."""

    gpus: int
    gpu_memory: float
    host_memory: float | None
    disk_space: float | None
    processes_on_it: int = _GPUS_IN_A_MACHINE

    @classmethod
    def here(cls, args: Any) -> "Machine":
        gpus = torch.cuda.device_count() if args.device.type == "cuda" else 0
        card = torch.cuda.get_device_properties(args.device).total_memory if gpus else 0
        limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else ""
        host = min(psutil.virtual_memory().total, int(limit) if limit.isdecimal() else math.inf)
        folder = Path(args.output_dir)
        # A resumed run's checkpoints are among those that the plan counts.
        own = folder.glob("checkpoint-*/**/*") if args.resume_from_checkpoint else ()
        free = shutil.disk_usage(nearest_existing(folder)).free + sum(file.stat().st_size for file in own)
        local = int(os.environ.get("LOCAL_WORLD_SIZE", 0)) if args.world_size > 1 else gpus
        return cls(max(gpus, args.world_size) if gpus else 0, card, host, free, local or args.world_size)

    def described_by(self, flags: MachineFlags) -> "Machine":
        check_ranges(**vars(flags))
        machine = self
        if flags.gpus is not None or flags.gpu_memory:
            gpus = max(self.gpus, 1) if flags.gpus is None else flags.gpus
            machine = Machine(gpus, self.gpu_memory, None, None)
        sizes = {name: size * GB for name in ("gpu_memory", "host_memory", "disk_space") if (size := vars(flags)[name])}
        machine = replace(machine, **sizes)
        if machine.gpus and not machine.gpu_memory:
            raise InputError("gpus needs gpu_memory, in GB, since this machine has no GPU to go by")
        return machine


@dataclass(frozen=True)
class Need:
    resource: str
    parts: dict[str, float]
    available: float | None

    @property
    def fits(self) -> bool:
        return self.available is None or sum(self.parts.values()) <= self.available

    @property
    def rating(self) -> str:
        if self.available is None:
            return "unknown"
        return (
            "TOO MUCH" if not self.fits else "tight" if sum(self.parts.values()) > _TIGHT * self.available else "fits"
        )

    def __str__(self) -> str:
        parts = ", ".join(f"{name} {size / GB:,.1f}" for name, size in self.parts.items() if size)
        of = "" if self.available is None else f" of {self.available / GB:,.1f}"
        return f"{sum(self.parts.values()) / GB:,.1f}{of} GB" + f" ({parts})" * (len(self.parts) > 1)


@dataclass(frozen=True)
class Verdict:
    run: Workload
    needs: list[Need]
    remedy: str
    """Empty if the run fits."""


def judge_fit(
    plan: Plan, args: Any, skeleton: Any, flags: MachineFlags | None = None, quantization: Any = None
) -> Verdict:
    """For the run as it was launched, or on the machine that `flags` describe."""
    flags = flags or MachineFlags()
    machine = Machine.here(args).described_by(flags)
    elsewhere = flags.gpus is not None or flags.engine is not None
    processes = max(machine.gpus, 1) if elsewhere else args.world_size
    engines = [one_of("engine", flags.engine, ENGINES)] if flags.engine else [launched_engine(args)]
    if elsewhere and not flags.engine and machine.gpus > 1 and engines == ["ddp"]:
        engines = list(ENGINES)
    sizer = _Sizer(plan, args, skeleton, machine, quantization)
    runs = [sizer.workload(engine, processes) for engine in engines]
    run = next((each for each in runs if _fits(each, machine)), None)
    run = run or next((each for each in runs if needs(each, machine)[0].fits), runs[min(2, len(runs) - 1)])
    return Verdict(run, needs(run, machine), "" if _fits(run, machine) else sizer.remedy(run))


def needs(run: Workload, machine: Machine) -> list[Need]:
    found = []
    if run.on_gpu:
        found.append(Need("GPU memory", device_bytes(run, machine.gpu_memory), machine.gpu_memory))
        if run.vllm_share:
            found.append(Need("vLLM's share", {"": vllm_bytes(run)}, run.vllm_share * machine.gpu_memory))
    host = host_bytes(run, min(run.processes, machine.processes_on_it))
    return [
        *found,
        Need("Host memory", {"": host}, machine.host_memory),
        Need("Disk", disk_bytes(run), machine.disk_space),
    ]


def total_steps(plan: Plan, args: Any, processes: int) -> tuple[int, int]:
    """In all, and in an epoch."""
    examples = len(plan.train.examples)
    if plan.record["trainer"] == "grpo":
        per_epoch = examples // args.prompts_per_step * args.num_iterations
    else:
        per_epoch = math.ceil(
            examples / (args.per_device_train_batch_size * args.gradient_accumulation_steps * processes)
        )
    return args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * per_epoch), per_epoch


def _fits(run: Workload, machine: Machine) -> bool:
    return all(need.fits for need in needs(run, machine))


@dataclass(frozen=True)
class _Sizer:
    """Turns settings into a `Workload`."""

    plan: Plan
    args: Any
    skeleton: Any
    machine: Machine
    quantization: Any

    def workload(self, engine: str, processes: int) -> Workload:
        args, parameters = self.args, list(self.skeleton.parameters())
        weights = sum(each.numel() for each in parameters)
        trained = sum(each.numel() for each in parameters if each.requires_grad)
        steps, per_epoch = total_steps(self.plan, args, processes)
        interval = {"no": math.inf, "epoch": per_epoch, "best": args.eval_steps or per_epoch}.get(args.save_strategy)
        interval = interval or args.save_steps or math.inf
        optimizer, on_gpu = args.optim.value, self.machine.gpus > 0
        run = Workload(
            config=self.skeleton.config.get_text_config(),
            weights=weights,
            trained=trained,
            loaded_bytes=self._loaded_bytes(weights),
            # bf16 is picked on a GPU, so a machine without one has not picked it.
            mixed_precision=args.bf16 or (on_gpu and (args.fp16 or args.device.type != "cuda")),
            moment_bytes=0 if optimizer in ("sgd", "adafactor") else 2 if "8bit" in optimizer else 8,
            on_gpu=on_gpu,
            engine=engine,
            processes=processes,
            batch=args.per_device_train_batch_size,
            prompt_tokens=max(self.plan.train.lengths),
            checkpointing=args.gradient_checkpointing,
            saves=math.ceil(steps / (interval * steps if interval < 1 else interval)),
            save_total_limit=args.save_total_limit,
            warms_up=bool(self.plan.record["settings"].get("format_warmup_steps")),
        )
        return self._with_rollouts(run) if self.plan.record["trainer"] == "grpo" else run

    def remedy(self, run: Workload) -> str:
        """Changes that keep the update come before LoRA, which is another method, and few before many."""
        fitting = []
        for launch, base in self._launches(run):
            for knobs in product(*self._options(run)):
                flags = [flag for flag, _ in knobs if flag]
                changed = replace(base, **{name: value for _, each in knobs for name, value in each.items()})
                if changed.batch <= base.batch and _fits(changed, self.machine):
                    advice = " and ".join(filter(None, (launch, " ".join(flags))))
                    fitting.append((changed.trained < run.trained, bool(launch) + len(flags), advice))
        if not fitting:
            return "No change of batch, engine or adapter is enough: use a smaller model or a larger machine."
        is_lora, _, words = min(fitting, key=lambda each: each[:2])
        return f"It would fit with {words}" + (", which trains an adapter and not all weights." if is_lora else ".")

    def _launches(self, run: Workload) -> Iterator[tuple[str, Workload]]:
        yield "", run
        for engine in ENGINES if self.machine.gpus > 1 else ENGINES[-1:] * self.machine.gpus:
            config = f"--config_file accelerate_configs/{engine}.yaml --num_processes {self.machine.gpus}"
            yield f"`accelerate launch {config}`", self.workload(engine, self.machine.gpus)

    def _options(self, run: Workload) -> list[list[tuple[str, dict[str, Any]]]]:
        """For each knob, leaving it alone and then its other values, as flags and as changes to a workload."""
        batches = []
        for size in (size for size in range(run.batch - 1, 0, -1) if run.batch % size == 0):
            accumulation = self.args.gradient_accumulation_steps * run.batch // size
            same_step = f" --gradient_accumulation_steps {accumulation}" * (not run.reply_tokens)
            batches.append((f"--per_device_train_batch_size {size}{same_step}", {"batch": size}))
        vllm: list[tuple[str, dict[str, Any]]] = []
        if run.vllm_share and run.on_gpu:
            # Room for the cache of some more sequences, in twentieths of the card.
            share = math.ceil(1.2 * vllm_bytes(run) / self.machine.gpu_memory * 20) / 20
            vllm = [(f"--vllm_gpu_memory_utilization {share:g}", {"vllm_share": share})]
            vllm += [(f"{vllm[0][0]} --vllm_enable_sleep_mode", {"vllm_share": share, "vllm_sleeps": True})]
        saves = [(f"--save_total_limit {kept}", {"save_total_limit": kept}) for kept in (2, 1)]
        adapter = {
            "trained": 16 * sum(sum(each.weight.shape) for each in self._linear_layers()),
            "has_reference": False,
        }
        adapter |= {"loaded_bytes": 2} if run.on_gpu else {}
        half = f" --dtype {'float16' if self.args.fp16 else 'bfloat16'}" * run.on_gpu
        lora = [] if run.is_adapter else [(f"--use_peft --lora_target_modules all-linear{half}", adapter)]
        knobs: list[Any] = [batches, [("--gradient_checkpointing true", {"checkpointing": True})], vllm, saves, lora]
        return [[("", {}), *values] for values in knobs]

    def _with_rollouts(self, run: Workload) -> Workload:
        args = self.args
        replies = math.ceil(args.prompts_per_step * args.num_generations / run.processes)
        with_twins = self.plan.prompter.paradigm.rewards_order
        plain = self.skeleton.get_base_model() if run.is_adapter else self.skeleton
        return replace(
            run,
            batch=min(run.batch, replies),
            reply_tokens=args.max_completion_length,
            sharing=args.num_generations if args.share_prompt and not why_unsupported(plain) else 1,
            has_reference=args.beta > 0 and not run.is_adapter,
            rollouts=0 if args.use_vllm else replies * (1 + with_twins),
            vllm_share=args.vllm_gpu_memory_utilization if args.use_vllm and args.vllm_mode == "colocate" else 0,
            vllm_sleeps=args.vllm_enable_sleep_mode and run.on_gpu,
            vllm_shards=args.vllm_tensor_parallel_size,
        )

    def _loaded_bytes(self, weights: int) -> float:
        dtype = (self.args.model_init_kwargs or {}).get("dtype", "float32")
        size = 2 if str(self.skeleton.dtype if dtype == "auto" else dtype).endswith("16") else 4
        if self.quantization is None:
            return size
        quantized = sum(each.weight.numel() for each in self._linear_layers()) / weights
        return quantized * (0.55 if self.quantization.load_in_4bit else 1) + (1 - quantized) * size

    def _linear_layers(self) -> list[Any]:
        head = self.skeleton.get_output_embeddings()
        return [each for each in self.skeleton.modules() if isinstance(each, torch.nn.Linear) and each is not head]
