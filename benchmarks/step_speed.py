"""Time a training step against stock TRL's, on a CPU or one GPU.

python benchmarks/step_speed.py --dataset_name data/paper --source tomi --reply_tokens 12

Each variant runs in its own process, on the same prompts. Replies have a fixed length and are sampled at so high a
temperature that they differ from their first token, which leaves only prompts to share. Each is then scored as a
stand-in text, right half of the time and well formed at --format_rate, so that `when_needed` has twins to generate.
"""

import argparse
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean
from typing import Any

from timehc_trl import Example, load_examples
from timehc_trl.task.judging import judge
from timehc_trl.task.prompts import Prompter
from timehc_trl.task.twins import has_twin

VARIANTS: dict[str, dict[str, Any]] = {
    "stock": {},
    "share_prompt_off": {"share_prompt": False},
    "timehc": {},
    "when_needed": {"twins": "when_needed"},
}


def stand_in(reply: object, answer: str, format_rate: float) -> str:
    draw = random.Random(str(reply))
    block = f"<answer>{answer if draw.random() < 0.5 else 'nowhere'}</answer>"
    return block if draw.random() < format_rate else f"So {block}"


def build_trainer(variant: str, model: str, examples: list[Example], folder: str, flags: argparse.Namespace) -> Any:
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    from timehc_trl import TimeHCConfig, TimeHCTrainer, accuracy_reward, format_reward
    from timehc_trl.training.grpo import rollouts

    args = TimeHCConfig(
        output_dir=folder,
        max_steps=flags.steps,
        prompts_per_step=flags.prompts_per_step,
        max_completion_length=flags.reply_tokens,
        generation_kwargs={"min_new_tokens": flags.reply_tokens},
        temperature=100.0,
        gradient_checkpointing=not flags.no_checkpointing,
        shuffle_dataset=False,
        eval_strategy="no",
        save_strategy="no",
        logging_steps=1,
        disable_tqdm=True,
        **VARIANTS[variant],
    )
    if variant != "stock":
        trainer = TimeHCTrainer(model, args=args, train_dataset=examples)
        rollouts.judge = lambda text, label, *rest: judge(stand_in(text, label, flags.format_rate), label, *rest)
        return trainer

    def reward(completion_ids: list[list[int]], answer: list[str], **_: Any) -> list[float]:
        texts = [stand_in(*pair, flags.format_rate) for pair in zip(completion_ids, answer, strict=True)]
        return [sum(pair) for pair in zip(format_reward(texts), accuracy_reward(texts, answer), strict=True)]

    same = {name: getattr(args, name) for name in GRPOConfig.__dataclass_fields__ if name != "generation_batch_size"}
    rows = [{"prompt": Prompter.named("timehc").messages(each), "answer": each.answer} for each in examples]
    return GRPOTrainer(model, reward, GRPOConfig(**same), Dataset.from_list(rows))


def measure(variant: str, model: str, examples: list[Example], flags: argparse.Namespace) -> dict[str, Any]:
    import torch
    from transformers import PrinterCallback, TrainerCallback

    times, tokens = [], []

    class Clock(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times.append(time.perf_counter())

        on_step_end = on_step_begin

    with tempfile.TemporaryDirectory() as folder:
        trainer = build_trainer(variant, model, examples, folder, flags)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Clock())
        for each in (trainer.model, trainer.ref_model):
            each.get_input_embeddings().register_forward_hook(lambda _, ids, __: tokens.append(ids[0].numel()))
        trainer.train()
    logs = trainer.state.log_history[: flags.steps]
    on_gpu = trainer.args.device.type == "cuda"
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "seconds": fmean(end - start for start, end in zip(times[::2], times[1::2], strict=True)),
        "tokens": sum(tokens) / flags.steps,
        "memory": torch.cuda.max_memory_allocated() if on_gpu else resident,
        "skipped": fmean(log.get("temporal/twins_skipped", 1) for log in logs),
        "prompt": logs[-1]["num_tokens"] / (8 * len(examples)) - flags.reply_tokens,
        "device": torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads",
        "precision": "bf16" if trainer.args.bf16 else "fp32",
    }


def save_tiny_copy(model: str, folder: str) -> None:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    sizes = {"hidden_size": 128, "intermediate_size": 384, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model("qwen2", num_hidden_layers=2, vocab_size=len(tokenizer), **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def in_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dataset_name", required=True)
    parser.add_argument("--source", help="use only this source's prompts")
    parser.add_argument("--model_name_or_path", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tiny", action="store_true", help="a random two-layer Qwen2 with that model's tokenizer")
    parser.add_argument("--reply_tokens", type=int, default=12)
    parser.add_argument("--prompts_per_step", type=int, default=2)
    parser.add_argument("--steps", type=int, default=2, help="all are timed, the first included")
    parser.add_argument("--format_rate", type=float, default=0.95)
    parser.add_argument("--no_checkpointing", action="store_true")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    flags = parser.parse_args()
    usable = [
        each for each in load_examples(flags.dataset_name) if has_twin(each) and flags.source in (None, each.source)
    ]
    if len(usable) < flags.steps * flags.prompts_per_step:
        parser.error(f"only {len(usable)} examples have a twin and that source")
    examples = random.Random(0).sample(usable, flags.steps * flags.prompts_per_step)

    with tempfile.TemporaryDirectory() as tiny:
        if flags.tiny:
            in_new_process(save_tiny_copy, flags.model_name_or_path, tiny)
        model = tiny if flags.tiny else flags.model_name_or_path
        results = {variant: in_new_process(measure, variant, model, examples, flags) for variant in flags.variants}
    first = results[flags.variants[0]]
    print(
        f"{first['device']}, {first['precision']}; {flags.prompts_per_step} prompts of {first['prompt']:.0f} tokens "
        f"× 8 replies of {flags.reply_tokens}; mean of {flags.steps} steps"
    )
    print(f"{'':<18}{'s a step':>10}{'speed-up':>10}{'tokens':>10}{'peak GB':>10}{'twins made':>12}")
    for variant, result in results.items():
        print(
            f"{variant:<18}{result['seconds']:>10.1f}{first['seconds'] / result['seconds']:>9.2f}×"
            f"{result['tokens']:>10,.0f}{result['memory'] / 1e9:>10.2f}{1 - result['skipped']:>12.0%}"
        )


if __name__ == "__main__":
    main()
