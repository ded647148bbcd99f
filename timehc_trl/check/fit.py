"""Whether a run fits a machine and would start on it, and the fewest changes after which it would."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from transformers import BitsAndBytesConfig, PreTrainedModel

from timehc_trl.check.machine import Machine, MachineFlags
from timehc_trl.check.memory import ENGINES, GB, Workload, device_bytes, disk_bytes, host_bytes, vllm_bytes
from timehc_trl.check.sizing import Settings, Sizer, quantized_bytes
from timehc_trl.ranges import one_of
from timehc_trl.training.plan import Plan
from timehc_trl.training.run_config import launched_engine

# The estimate has been a fifth below a measured peak.
_TIGHT = 0.8
_LORA_RANK = 16
# The T4, the P100 and the smaller V100 have no bf16. A described card that is larger is taken to have it.
_LARGEST_WITHOUT_BF16 = 17.2 * GB


@dataclass(frozen=True)
class Need:
    resource: str
    parts: dict[str, float]
    available: float | None

    @property
    def total(self) -> float:
        return sum(self.parts.values())

    @property
    def fits(self) -> bool:
        return self.available is None or self.total <= self.available

    @property
    def rating(self) -> str:
        if self.available is None:
            return "unknown"
        if not self.fits:
            return "TOO MUCH"
        return "tight" if self.total > _TIGHT * self.available else "fits"

    def __str__(self) -> str:
        available = "" if self.available is None else f" of {self.available / GB:,.1f}"
        amount = f"{self.total / GB:,.1f}{available} GB"
        if len(self.parts) == 1:
            return amount
        return f"{amount} ({', '.join(f'{name} {size / GB:,.1f}' for name, size in self.parts.items() if size)})"


@dataclass(frozen=True)
class Verdict:
    run: Workload
    needs: list[Need]
    remedy: str
    """Empty if the run fits and would start."""


def judge_fit(
    plan: Plan,
    args: Settings,
    skeleton: PreTrainedModel,
    flags: MachineFlags | None = None,
    quantization: BitsAndBytesConfig | None = None,
) -> Verdict:
    """For the run as it was launched, or on the machine that `flags` describe."""
    flags = flags or MachineFlags()
    machine = Machine.here(args).described_by(flags)
    elsewhere = flags.gpus is not None or flags.engine is not None
    processes = max(machine.gpus, 1) if elsewhere else args.world_size
    engines = [one_of("engine", flags.engine, ENGINES)] if flags.engine else [launched_engine(args)]
    if elsewhere and not flags.engine and machine.gpus > 1 and engines == ["ddp"]:
        engines = list(ENGINES)
    sizer = Sizer(plan, args, skeleton, machine, quantization)
    runs = [sizer.workload(engine, processes) for engine in engines]
    runs = [run for run in runs if not sizer.obstacle(run)] or runs
    fitting = [run for run in runs if _fits(run, machine)] or [run for run in runs if _needs(run, machine)[0].fits]
    run = fitting[0] if fitting else next((run for run in runs if run.engine == "zero3"), runs[0])
    obstacle = sizer.obstacle(run)
    remedy = f"{obstacle} {_remedy(run, sizer)}".strip() if obstacle or not _fits(run, machine) else ""
    return Verdict(run, _needs(run, machine), remedy)


def _needs(run: Workload, machine: Machine) -> list[Need]:
    needs = []
    if run.on_gpu:
        needs.append(Need("GPU memory", device_bytes(run, machine.gpu_memory), machine.gpu_memory))
        if run.vllm_share:
            needs.append(Need("vLLM's share", {"": vllm_bytes(run)}, run.vllm_share * machine.gpu_memory))
    host = host_bytes(run, min(run.processes, machine.processes_on_it))
    return [
        *needs,
        Need("Host memory", {"": host}, machine.host_memory),
        Need("Disk", disk_bytes(run), machine.disk_space),
    ]


def _fits(run: Workload, machine: Machine) -> bool:
    return all(need.fits for need in _needs(run, machine))


class _Change(NamedTuple):
    flags: str
    to_workload: dict[str, Any]


def _remedy(run: Workload, sizer: Sizer) -> str:
    """Changes that keep the update come before LoRA, LoRA before QLoRA, more GPUs before fewer, and few before many."""
    if sizer.args.bf16 and sizer.machine.has_bf16 is False:
        return "Use --bf16 false --fp16 true."
    remedies = []
    for launch, launched in _launches(run, sizer):
        for changes in product(*([_Change("", {}), *values] for values in _knobs(launched, sizer))):
            changed = replace(launched, **{name: value for _, change in changes for name, value in change.items()})
            if _fits(changed, sizer.machine) and not sizer.obstacle(changed):
                flags = [change.flags for change in changes if change.flags]
                adds = (changed.is_adapter != run.is_adapter, changed.quantized_bytes != run.quantized_bytes)
                cost = (*adds[::-1], max(run.processes - changed.processes, 0), bool(launch) + len(flags))
                remedies.append((cost, " and ".join(filter(None, (launch, " ".join(flags))))))
    if not remedies:
        return "No change of batch, engine or adapter is enough: use a smaller model or a larger machine."
    (quantizes, adds_adapter, *_), advice = min(remedies, key=lambda remedy: remedy[0])
    if quantizes:
        return f"It would fit with {advice}, which trains an adapter on a base in 4 bits."
    if adds_adapter:
        return f"It would fit with {advice}, which trains an adapter and not all weights."
    return f"It would fit with {advice}."


def _launches(run: Workload, sizer: Sizer) -> Iterator[tuple[str, Workload]]:
    """The run's own, and each engine on as many of the GPUs as can share a step."""
    yield "", run
    if not sizer.machine.gpus:
        return
    gpus = max(count for count in range(1, sizer.machine.gpus + 1) if sizer.replies_a_step % count == 0)
    for engine in ENGINES if gpus > 1 else ("ddp", "zero3_offload"):
        # No engine that shards has been run on a quantized base.
        if engine == "ddp" or not run.quantized_bytes:
            config = "single_gpu" if (engine, gpus) == ("ddp", 1) else engine
            command = f"accelerate launch --config_file accelerate_configs/{config}.yaml --num_processes {gpus}"
            yield f"`{command}`", sizer.workload(engine, gpus)


def _knobs(run: Workload, sizer: Sizer) -> list[list[_Change]]:
    """For each setting that saves memory, its other values."""
    return [
        list(_smaller_batches(run, sizer)),
        [_Change("--gradient_checkpointing true", {"checkpointing": True})],
        list(_vllm_shares(run, sizer.machine)),
        [_Change(f"--save_total_limit {kept}", {"save_total_limit": kept}) for kept in (2, 1)],
        list(_adapters(run, sizer)),
    ]


def _smaller_batches(run: Workload, sizer: Sizer) -> Iterator[_Change]:
    for size in range(run.batch - 1, 0, -1):
        flags = f"--per_device_train_batch_size {size}"
        if sizer.replies_a_step:  # GRPO derives its accumulation.
            yield _Change(flags, {"batch": size})
        elif run.batch % size == 0:
            accumulation = (sizer.args.gradient_accumulation_steps or 1) * run.batch // size
            yield _Change(f"{flags} --gradient_accumulation_steps {accumulation}", {"batch": size})


def _vllm_shares(run: Workload, machine: Machine) -> Iterator[_Change]:
    if run.vllm_share and run.on_gpu:
        # Room for the cache of some more sequences, in twentieths of the card.
        share = math.ceil(1.2 * vllm_bytes(run) / machine.gpu_memory * 20) / 20
        flag = f"--vllm_gpu_memory_utilization {share:g}"
        yield _Change(flag, {"vllm_share": share})
        yield _Change(f"{flag} --vllm_enable_sleep_mode", {"vllm_share": share, "vllm_sleeps": True})


def _adapters(run: Workload, sizer: Sizer) -> Iterator[_Change]:
    """LoRA, on a GPU with its base in 16 bits, and then QLoRA."""
    args, machine = sizer.args, sizer.machine
    if any(getattr(args, name, None) for name in ("sync_ref_model", "muon_learning_rate", "freeze_embeddings")):
        return
    flags: list[str] = []
    changes: dict[str, Any] = {}
    if not run.is_adapter:
        trained = _LORA_RANK * sum(sum(layer.weight.shape) for layer in sizer.linear_layers)
        flags.append("--use_peft --lora_target_modules all-linear")
        changes |= {"is_adapter": True, "trained": trained, "weights": run.weights + trained, "has_reference": False}
    if run.on_gpu and run.loaded_bytes == 4:
        has_bf16 = machine.gpu_memory > _LARGEST_WITHOUT_BF16 if machine.has_bf16 is None else machine.has_bf16
        in_bf16 = args.bf16 or (has_bf16 and not args.fp16)
        flags.append("--dtype bfloat16 --bf16 true" if in_bf16 else "--dtype float16 --fp16 true")
        changes |= {"loaded_bytes": 2, "mixed_precision": True}
    yield _Change(" ".join(flags), changes)
    if run.on_gpu and run.engine == "ddp" and not run.quantized_bytes:
        flags.append("--load_in_4bit")
        changes = changes | {"quantized_bytes": quantized_bytes(BitsAndBytesConfig(load_in_4bit=True))}
        if run.vllm_share:  # Its own copy would not be quantized.
            flags.append("--use_vllm false")
            twins = 1 + sizer.plan.prompter.paradigm.rewards_order
            changes |= {"vllm_share": 0, "rollouts": sizer.replies_a_step // run.processes * twins}
        yield _Change(" ".join(flags), changes)
