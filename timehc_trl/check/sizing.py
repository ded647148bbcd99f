"""From a run's settings to the `Workload` that `memory.py` weighs, and to what a real start would refuse of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from accelerate.utils import is_peft_model
from transformers import BitsAndBytesConfig, PreTrainedModel

from timehc_trl.check.machine import Machine
from timehc_trl.check.memory import Workload
from timehc_trl.errors import InputError
from timehc_trl.sampling.checkpoint import plain_model
from timehc_trl.sampling.shared_prompt.attention import why_unsupported
from timehc_trl.training.config import TimeHCConfig, derive_batch
from timehc_trl.training.plan import Plan
from timehc_trl.training.sft import TimeHCSFTConfig
from timehc_trl.training.sft.batches import batch_items, padded_tokens, shared_tokens

Settings = TimeHCConfig | TimeHCSFTConfig


def total_steps(plan: Plan, args: Settings, processes: int) -> tuple[int, int]:
    """In all, and in an epoch."""
    if isinstance(args, TimeHCConfig):
        per_epoch = len(plan.train.examples) // (args.prompts_per_step or 1) * args.num_iterations
    else:
        items_a_step = args.per_device_train_batch_size * args.gradient_accumulation_steps * processes
        per_epoch = math.ceil(len(_items(plan, args)) / items_a_step)
    return args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * per_epoch), per_epoch


def quantized_bytes(quantization: BitsAndBytesConfig) -> float:
    """Of one weight, with its share of the scale that each 64 of them have in 4 bits."""
    if not quantization.load_in_4bit:
        return 1
    return 0.5 + (1 + 4 / 256 if quantization.bnb_4bit_use_double_quant else 4) / 64


@dataclass(frozen=True)
class Sizer:
    plan: Plan
    args: Settings
    skeleton: PreTrainedModel
    """The model as it will be trained, with no weights in it."""
    machine: Machine
    quantization: BitsAndBytesConfig | None

    def workload(self, engine: str, processes: int) -> Workload:
        args, optimizer, on_gpu = self.args, self.args.optim.value, self.machine.gpus > 0
        dtype = (args.model_init_kwargs or {}).get("dtype", "float32")
        run = Workload(
            config=self.skeleton.config.get_text_config(),
            weights=sum(parameter.numel() for parameter in self.skeleton.parameters()),
            trained=self._trained_weights,
            is_adapter=is_peft_model(self.skeleton),
            in_linear_layers=sum(layer.weight.numel() for layer in self.linear_layers),
            loaded_bytes=2 if str(self.skeleton.dtype if dtype == "auto" else dtype).endswith("16") else 4,
            quantized_bytes=self.quantization and quantized_bytes(self.quantization),
            # bf16 is picked on a GPU, so a machine without one has not picked it.
            mixed_precision=args.bf16 or (on_gpu and (args.fp16 or args.device.type != "cuda")),
            moment_bytes=0 if optimizer in ("sgd", "adafactor") else 2 if "8bit" in optimizer else 8,
            on_gpu=on_gpu,
            engine=engine,
            processes=processes,
            batch=args.per_device_train_batch_size or 1,
            prompt_tokens=max(self.plan.train.lengths),
            checkpointing=args.gradient_checkpointing,
            saves=self._most_saves(processes),
            save_total_limit=args.save_total_limit,
            spares_best=self._validates and args.metric_for_best_model is not None,
            warms_up=bool(self.plan.record["settings"].get("format_warmup_steps")),
        )
        return self._for_grpo(run, args) if isinstance(args, TimeHCConfig) else self._for_sft(run, args)

    def obstacle(self, run: Workload) -> str:
        """Why a real start would refuse this launch, which may not be the one that the settings were checked for."""
        args = self.args
        if run.on_gpu and args.bf16 and self.machine.has_bf16 is False:
            return "This GPU has no bf16."
        if run.engine != "ddp" and (run.warms_up or getattr(args, "muon_learning_rate", None)):
            return f"{'A format warm-up' if run.warms_up else 'Muon'} cannot run under DeepSpeed or FSDP."
        if not isinstance(args, TimeHCConfig):
            return ""
        try:
            derive_batch(args.prompts_per_step, args.num_generations, run.batch, None, run.processes)
        except InputError as refusal:
            return f"A real start would stop: {refusal}."
        if run.vllm_share and run.processes % run.vllm_shards:
            return f"vllm_tensor_parallel_size {run.vllm_shards} does not divide {run.processes} processes."
        return ""

    @property
    def replies_a_step(self) -> int:
        """Over all processes. SFT has none."""
        args = self.args
        return (args.prompts_per_step or 0) * args.num_generations if isinstance(args, TimeHCConfig) else 0

    @cached_property
    def linear_layers(self) -> list[torch.nn.Linear]:
        """Those that LoRA adapts and bitsandbytes quantizes: not the head, and not an adapter's own."""
        head = self.skeleton.get_output_embeddings()
        return [
            layer
            for name, layer in self.skeleton.named_modules()
            if isinstance(layer, torch.nn.Linear) and layer is not head and ".lora_" not in name
        ]

    @property
    def _trained_weights(self) -> int:
        trained = {parameter for parameter in self.skeleton.parameters() if parameter.requires_grad}
        if getattr(self.args, "freeze_embeddings", False):
            trained -= {self.skeleton.get_input_embeddings().weight, self.skeleton.get_output_embeddings().weight}
        return sum(parameter.numel() for parameter in trained)

    @property
    def _shares_prompt(self) -> bool:
        return self.args.share_prompt and not why_unsupported(plain_model(self.skeleton))

    @property
    def _validates(self) -> bool:
        return self.plan.validation is not None and self.args.eval_strategy != "no"

    def _most_saves(self, processes: int) -> int:
        """If every validation is a new best."""
        args, (steps, per_epoch) = self.args, total_steps(self.plan, self.args, processes)

        def interval(strategy: Any, every: float | None) -> int:
            if strategy == "epoch":
                return per_epoch
            return math.ceil(every * steps if every < 1 else every) if every else steps

        intervals = [interval(args.save_strategy, args.save_steps)] if args.save_strategy in ("steps", "epoch") else []
        if self._validates and (args.load_best_model_at_end or args.save_strategy == "best"):
            intervals.append(interval(args.eval_strategy, args.eval_steps))
        if not intervals:
            return 0
        on_both = (steps - 1) // math.lcm(*intervals) if len(intervals) > 1 else 0
        return sum((steps - 1) // every for every in intervals) - on_both + 1

    def _for_grpo(self, run: Workload, args: TimeHCConfig) -> Workload:
        replies = math.ceil(self.replies_a_step / run.processes)
        with_twins = self.plan.prompter.paradigm.rewards_order
        return replace(
            run,
            reply_tokens=args.max_completion_length,
            sharing=args.num_generations if self._shares_prompt else 1,
            has_reference=args.beta > 0 and not run.is_adapter,
            rollouts=0 if args.use_vllm else replies * (1 + with_twins),
            vllm_share=args.vllm_gpu_memory_utilization if args.use_vllm and args.vllm_mode == "colocate" else 0,
            vllm_sleeps=args.vllm_enable_sleep_mode and run.on_gpu,
            vllm_shards=args.vllm_tensor_parallel_size,
        )

    def _for_sft(self, run: Workload, args: TimeHCSFTConfig) -> Workload:
        """A row of the batch is an item, which may be a whole story's questions or a pack."""
        tokens_of = shared_tokens if self._shares_prompt else padded_tokens
        samples = self._validates and args.eval_accuracy
        return replace(
            run,
            prompt_tokens=max(map(tokens_of, _items(self.plan, args))),
            rollouts=args.per_device_eval_batch_size if samples else 0,
        )


def _items(plan: Plan, args: TimeHCSFTConfig) -> list[Any]:
    return batch_items(plan.train.lessons, args)  # type: ignore[attr-defined]
