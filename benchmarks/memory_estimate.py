"""The dry run's estimate against the measured peak of two training steps, on a CPU or one GPU.

MALLOC_MMAP_THRESHOLD_=65536 python benchmarks/memory_estimate.py

The model is a random Qwen2, and every reply runs to its limit. On a CPU the peak is the growth of the process, and the
variable makes glibc give freed tensors back.
"""

import gc
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from peft import LoraConfig
from transformers import Qwen2Config, Qwen2ForCausalLM

from timehc_trl import TimeHCConfig, TimeHCSFTConfig, TimeHCSFTTrainer, TimeHCTrainer
from timehc_trl.check.fit import judge_fit
from timehc_trl.check.memory import device_bytes
from timehc_trl.check.timing import PeakMemory
from timehc_trl.check.tiny_model import save_tiny_model, short_stories, varied_reward
from timehc_trl.training.policy import policy_skeleton

SHAPE = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6, "vocab_size": 16384}
REPLIES = {"prompts_per_step": 1, "num_generations": 4, "max_completion_length": 48}
REPLIES |= {"generation_kwargs": {"min_new_tokens": 48}}
CASES: dict[str, dict[str, Any]] = {
    "(warming up)": REPLIES,
    "SFT": {"per_device_train_batch_size": 2},
    "SFT, no checkpointing": {"per_device_train_batch_size": 2, "gradient_checkpointing": False},
    "GRPO": REPLIES,
    "GRPO, no checkpointing, no shared prompt": REPLIES | {"gradient_checkpointing": False, "share_prompt": False},
    "GRPO, LoRA": REPLIES,
}


def measure(model: Path, name: str, settings: dict[str, Any]) -> tuple[float, float]:
    examples = [replace(example, story=(example.story * 9)[:12]) for example in short_stories(4)]
    usual = {"max_steps": 2, "save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True, "system_prompt": ""}
    args = (TimeHCSFTConfig if "SFT" in name else TimeHCConfig)(str(model.with_name(name)), **usual | settings)
    adapter = LoraConfig(target_modules="all-linear") if "LoRA" in name else None
    options = {"args": args, "train_dataset": examples, "peft_config": adapter}
    gc.collect()
    before = psutil.Process().memory_info().rss if args.device.type == "cpu" else 0
    with PeakMemory(args.device) as peak:
        trainer = (
            TimeHCSFTTrainer(model, **options) if "SFT" in name else TimeHCTrainer(model, varied_reward, **options)
        )
        trainer.train()
    run = judge_fit(trainer.plan, args, policy_skeleton(str(model), args, adapter)).run
    return sum(device_bytes(run, 0).values()), peak.bytes - before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        save_tiny_model(folder := Path(scratch, "model"))
        Qwen2ForCausalLM(Qwen2Config(**SHAPE, num_attention_heads=6, num_key_value_heads=2)).save_pretrained(folder)
        rows = {name: measure(folder, name, settings) for name, settings in CASES.items()}
    print("| Run | Estimated, MB | Measured, MB | Ratio |\n|---|--:|--:|--:|")
    for name, (estimated, measured) in list(rows.items())[1:]:
        print(f"| {name} | {estimated / 1e6:,.0f} | {measured / 1e6:,.0f} | {estimated / measured:.2f} |")
