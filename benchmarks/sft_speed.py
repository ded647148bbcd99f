"""Time an SFT step on the questions about one story, against stock TRL's on the same rows, on one CPU thread.

python benchmarks/sft_speed.py --dataset_name data/paper --source hitom

Each trainer runs in its own process, in fp32, and its last step is timed in CPU seconds, with the optimizer.
The best possible speed-up is the ratio of the two trainers' multiplications by a weight. Stock needs about 11 GB.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from transformers import TrainerCallback
from trl import SFTConfig, SFTTrainer

from timehc_trl import Example, TimeHCSFTConfig, TimeHCSFTTrainer, load_examples
from timehc_trl.sampling.shared_prompt.tree import PrefixTree
from timehc_trl.training.sft import plan_sft


class Measured(NamedTuple):
    seconds: float
    peak_gb: float
    loss: float
    tokens: int
    """That the pass holds, with any padding."""
    arithmetic: int
    """Multiplications by a weight, in the passes forward and back."""


class StepTimer(TrainerCallback):
    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.started = time.process_time()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds = time.process_time() - self.started


def median_story(flags: argparse.Namespace) -> list[Example]:
    """The first questions about the story of median length."""
    stories = defaultdict(list)
    # Hi-ToM's two deepest questions about a story are in the test split.
    for example in (row for split in ("train", "test") for row in load_examples(flags.dataset_name, split=split)):
        if example.source == flags.source:
            stories[tuple(example.story)].append(example)
    usable = sorted((story for story in stories if len(stories[story]) >= flags.questions), key=lambda s: len(str(s)))
    if not usable:
        raise SystemExit(f"no story of {flags.source} has {flags.questions} questions")
    return stories[usable[len(usable) // 2]][: flags.questions]


def measure(trainer_name: str, examples: list[Example], flags: argparse.Namespace) -> Measured:
    torch.set_num_threads(1)
    model, timer = flags.model_name_or_path, StepTimer()
    with tempfile.TemporaryDirectory() as folder:
        common: dict[str, Any] = {"output_dir": folder, "max_steps": flags.steps, "save_strategy": "no"}
        common |= {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "disable_tqdm": True}
        common |= {"learning_rate": 1e-5, "lr_scheduler_type": "constant", "warmup_steps": 0, "max_length": None}
        lessons = {"paradigm": "hc", "system_prompt": "", "taught_modes": flags.modes} if flags.modes else {}
        args = TimeHCSFTConfig(**common, **lessons, batch_by_story=True)
        plan: Any = plan_sft(model, args, examples)
        pairs = [(list(lesson.prompt_ids), reply) for lesson in plan.train.lessons for reply in lesson.reply_ids]
        rows = [prompt + reply for prompt, reply in pairs]
        if trainer_name == "stock":
            data = Dataset.from_dict({"input_ids": rows, "labels": [[-100] * len(p) + reply for p, reply in pairs]})
            config = SFTConfig(**common, per_device_train_batch_size=len(rows))
            trainer = SFTTrainer(model, config, train_dataset=data, callbacks=[timer])
            tokens = scored = len(rows) * max(map(len, rows))  # On a CPU, TRL computes logits at every position.
        else:
            trainer = TimeHCSFTTrainer(model, args, plan=plan, callbacks=[timer])
            tokens = len(PrefixTree([row[:-1] for row in rows], torch.device("cpu")).tokens)
            scored = sum(len(reply) for _, reply in pairs)
        # A layer takes three products a token. The head takes four, since TRL computes its logits twice.
        layers, head = trainer.model.base_model.num_parameters(exclude_embeddings=True), trainer.model.lm_head.weight
        arithmetic = 3 * layers * tokens + 4 * head.numel() * scored
        loss = trainer.train().training_loss
    return Measured(timer.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, loss, tokens, arithmetic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model_name_or_path", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dataset_name", required=True, help="a prepared folder, with reasoning for --modes")
    parser.add_argument("--source", default="hitom")
    parser.add_argument("--questions", type=int, default=5)
    parser.add_argument("--modes", nargs="+", help="teach each question in these; by default, its bare answer")
    parser.add_argument("--steps", type=int, default=2)
    flags = parser.parse_args()

    examples, results = median_story(flags), {}
    for name in ("stock", "timehc"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[name] = process.submit(measure, name, examples, flags).result()
    print(f"{'':8}{'CPU s a step':>14}{'peak GB':>10}{'mean loss':>12}{'tokens':>9}")
    for name, result in results.items():
        print(f"{name:8}{result.seconds:14.1f}{result.peak_gb:10.1f}{result.loss:12.5f}{result.tokens:9,}")
    stock, ours = results.values()
    print(f"Speed-up: {stock.seconds / ours.seconds:.2f}. Best possible: {stock.arithmetic / ours.arithmetic:.2f}.")


if __name__ == "__main__":
    main()
