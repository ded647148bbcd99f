"""Time a training step against stock TRL's, on a CPU or one GPU.

python benchmarks/step_speed.py --dataset_name data/paper --source tomi --replies 12 96 mixed 512

Each row runs in its own process, on the same prompts, and is printed when it ends. Replies have set lengths and are
sampled at so high a temperature that they differ from their first token, which leaves only prompts to share. Each is
then scored as a stand-in text, right half of the time and well formed at --format_rate.
"""

import argparse
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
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
    "deferred": {"twins": "deferred"},
}
MIXED = [256, 12, 12, 12]
"""The lengths of a group's replies, and of its twin's, in turn."""
COLUMNS = ("replies", "variant", "s a step", "speed-up", "by step", "tokens allow", "peak GB", "twins", "equal groups")
PHASES = ("generation", "reference", "passes", "optimizer")


def stand_in(reply: list[int], answer: str, solved: bool, format_rate: float) -> str:
    draw = random.Random(str(reply))
    block = f"<answer>{answer if solved or draw.random() < 0.5 else 'nowhere'}</answer>"
    return block if solved or draw.random() < format_rate else f"So {block}"


def build_trainer(variant: str, longest: int, examples: list[Example], folder: str, flags: argparse.Namespace) -> Any:
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer
    from trl.generation import vllm_generation

    from timehc_trl import TimeHCConfig, TimeHCTrainer, accuracy_reward, format_reward
    from timehc_trl.replacing import replacing

    args = TimeHCConfig(
        output_dir=folder,
        max_steps=flags.steps,
        prompts_per_step=flags.prompts_per_step,
        max_completion_length=longest,
        temperature=2.0 if flags.use_vllm else 100.0,  # vLLM takes no more
        beta=flags.beta,
        use_vllm=flags.use_vllm,
        gradient_checkpointing=not flags.no_checkpointing,
        shuffle_dataset=False,
        eval_strategy="no",
        save_strategy="no",
        logging_steps=1,
        disable_tqdm=True,
        **VARIANTS[variant],
    )
    solved = [at % flags.prompts_per_step < flags.solved for at in range(len(examples))]
    if variant != "stock":
        trainer = TimeHCTrainer(flags.model_name_or_path, args=args, train_dataset=examples)
        made, is_solved = trainer.rollouts._rollout, {each.id: it for each, it in zip(examples, solved, strict=True)}

        def rollout(example: Example, *rest: Any) -> Any:
            real = made(example, *rest)
            text = stand_in(real.reply_ids, example.answer, is_solved[example.id], flags.format_rate)
            return replace(real, judgement=judge(text, example.answer, example.choices))

        vars(trainer.rollouts)["_rollout"] = rollout
        return trainer

    def reward(completion_ids: list[list[int]], answer: list[str], solved: list[bool], **_: Any) -> list[float]:
        texts = [stand_in(*row, flags.format_rate) for row in zip(completion_ids, answer, solved, strict=True)]
        return [sum(pair) for pair in zip(format_reward(texts), accuracy_reward(texts, answer), strict=True)]

    same = {name: getattr(args, name) for name in GRPOConfig.__dataclass_fields__ if name != "generation_batch_size"}
    prompts = [Prompter.named("timehc").messages(each) for each in examples]
    rows = Dataset.from_dict({"prompt": prompts, "answer": [each.answer for each in examples], "solved": solved})
    # Left alone, stock's vLLM would take 16 bits beside an fp32 trainer, and ours would not.
    engine = partial(vllm_generation.LLM, dtype="bfloat16" if args.bf16 else "float32") if flags.use_vllm else None
    with replacing(vllm_generation, LLM=engine):
        return GRPOTrainer(flags.model_name_or_path, reward, GRPOConfig(**same), rows)


def set_lengths(trainer: Any, lengths: list[int]) -> None:
    """Ends row n's reply after `lengths[n % len(lengths)]` tokens."""
    if trainer.use_vllm:
        llm, generate = trainer.vllm_generation.llm, trainer.vllm_generation.llm.generate

        def with_lengths(prompts: list[Any], sampling_params: Any, **options: Any) -> Any:
            each = [sampling_params.clone() for _ in prompts]
            for row, own in enumerate(each):
                own.max_tokens, own.ignore_eos = lengths[row % len(lengths)], True
            return generate(prompts, each, **options)

        llm.generate = with_lengths
        return
    ends, generate = trainer.eos_token_ids, trainer.model.generate

    def end_on_time(width: int, ids: Any, scores: Any) -> Any:
        scores[:, ends] = -float("inf")
        last = [row for row in range(len(ids)) if ids.size(1) - width + 1 == lengths[row % len(lengths)]]
        scores[last, ends[0]] = 1e9
        return scores

    trainer.model.generate = lambda input_ids, **options: generate(
        input_ids=input_ids, logits_processor=[partial(end_on_time, input_ids.size(1))], **options
    )


def count_work(trainer: Any, work: Counter[str]) -> None:
    """In tokens through a forward pass. A backward pass counts as two, and checkpointing's repeat as one."""
    import torch

    def through_model(_module: Any, ids: Any, _output: Any) -> None:
        work["tokens"] += ids[0].numel() * (3 + trainer.args.gradient_checkpointing if torch.is_grad_enabled() else 1)

    for model in filter(None, (trainer.model, trainer.ref_model)):
        model.get_input_embeddings().register_forward_hook(through_model)
    if trainer.use_vllm:
        scheduler = trainer.vllm_generation.llm.llm_engine.engine_core.engine_core.scheduler
        schedule = scheduler.schedule

        def through_vllm(*arguments: Any, **options: Any) -> Any:
            planned = schedule(*arguments, **options)
            work["tokens"] += planned.total_num_scheduled_tokens
            return planned

        scheduler.schedule = through_vllm


def measure(variant: str, lengths: list[int], examples: list[Example], flags: argparse.Namespace) -> dict[str, Any]:
    import torch
    from transformers import PrinterCallback, TrainerCallback

    def now() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    times: list[float] = []
    spent: Counter[Any] = Counter()

    class Clock(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            times.append(now())

        on_step_end = on_step_begin

    def timed(method: Any, *arguments: Any, **options: Any) -> Any:
        start, result = now(), method(*arguments, **options)
        spent[method.__name__] += now() - start
        return result

    methods = ("_generate_single_turn", "_prepare_inputs", "training_step")
    with tempfile.TemporaryDirectory() as folder:
        trainer = build_trainer(variant, max(lengths), examples, folder, flags)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Clock())
        set_lengths(trainer, lengths)
        count_work(trainer, spent)
        vars(trainer).update({name: partial(timed, getattr(trainer, name)) for name in methods})
        trainer.train()
    logs = trainer.state.log_history[: flags.steps]
    steps = [end - start for start, end in zip(times[::2], times[1::2], strict=True)]
    # Each of these holds the one before.
    nested = [0, *(spent[name] for name in methods), sum(steps)]
    on_gpu = trainer.args.device.type == "cuda"
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    assert all(log["completions/mean_length"] == fmean(lengths) for log in logs)
    return {
        "steps": steps,
        "phases": [(outer - inner) / flags.steps for inner, outer in pairwise(nested)],
        "tokens": spent["tokens"],
        "memory": torch.cuda.max_memory_allocated() if on_gpu else resident,
        "twins": 1 - fmean(log.get("temporal/twins_skipped", 1) for log in logs),
        "equal": fmean(log["frac_reward_zero_std"] for log in logs),
        "prompt": logs[-1]["num_tokens"] / (8 * len(examples)) - fmean(lengths),
        "device": torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads",
        "precision": "bf16" if trainer.args.bf16 else "fp32",
    }


def cells(result: dict[str, Any], first: dict[str, Any]) -> list[str]:
    by_step = [theirs / ours for theirs, ours in zip(first["steps"], result["steps"], strict=True)]
    return [
        f"{fmean(result['steps']):.1f}",
        f"{sum(first['steps']) / sum(result['steps']):.2f}×",
        f"{min(by_step):.2f}-{max(by_step):.2f}",
        f"{first['tokens'] / result['tokens']:.2f}×",
        f"{result['memory'] / 1e9:.2f}",
        f"{result['twins']:.0%}",
        f"{result['equal']:.0%}",
        *(f"{seconds:.1f}" for seconds in result["phases"]),
    ]


def print_row(*row: str) -> None:
    print("".join(f"{cell:>{18 if at == 1 else 13}}" for at, cell in enumerate(row)), flush=True)


def save_tiny_copy(model: str, folder: str) -> None:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    sizes = {"hidden_size": 128, "intermediate_size": 384, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model("qwen2", num_hidden_layers=2, vocab_size=len(tokenizer), **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def in_new_process(function: Any, *arguments: Any) -> Any:
    """Its output goes to stderr, which leaves stdout to the table."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.dup2, (2, 1)) as pool:
        return pool.submit(function, *arguments).result()


def read_flags() -> tuple[argparse.Namespace, list[Example]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dataset_name", required=True)
    parser.add_argument("--source", help="use only this source's prompts")
    parser.add_argument("--model_name_or_path", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tiny", action="store_true", help="a random two-layer Qwen2 with that model's tokenizer")
    parser.add_argument(
        "--replies",
        "--reply_tokens",
        nargs="+",
        type=lambda text: MIXED if text == "mixed" else [int(text)],
        default=[[12]],
        help="lengths in tokens, or mixed: 256 for one reply in four, and 12 for the rest",
    )
    parser.add_argument("--prompts_per_step", type=int, default=2)
    parser.add_argument("--steps", type=int, default=2, help="the repeats; all are timed, the first included")
    parser.add_argument("--format_rate", type=float, default=0.95)
    parser.add_argument("--solved", type=int, default=0, help="questions of a step to which every reply is right")
    parser.add_argument("--beta", type=float, default=0.001)
    parser.add_argument("--use_vllm", action="store_true", help="colocated, for stock too")
    parser.add_argument("--no_checkpointing", action="store_true")
    parser.add_argument(
        "--variants", nargs="+", choices=VARIANTS, default=["stock", "timehc", "when_needed", "deferred"]
    )
    flags = parser.parse_args()
    usable = [
        each for each in load_examples(flags.dataset_name) if has_twin(each) and flags.source in (None, each.source)
    ]
    if len(usable) < flags.steps * flags.prompts_per_step:
        parser.error(f"only {len(usable)} examples have a twin and that source")
    return flags, random.Random(0).sample(usable, flags.steps * flags.prompts_per_step)


def main() -> None:
    flags, examples = read_flags()
    print_row(*COLUMNS, *PHASES)
    with tempfile.TemporaryDirectory() as tiny:
        if flags.tiny:
            in_new_process(save_tiny_copy, flags.model_name_or_path, tiny)
            flags.model_name_or_path = tiny
        for lengths in flags.replies:
            results = []
            for variant in flags.variants:
                results.append(in_new_process(measure, variant, lengths, examples, flags))
                print_row("mixed" if lengths == MIXED else str(lengths[0]), variant, *cells(results[-1], results[0]))
    last = results[-1]
    print(
        f"{last['device']}, {last['precision']}, {'vLLM' if flags.use_vllm else 'transformers'}, beta {flags.beta:g}; "
        f"{flags.prompts_per_step} prompts of {last['prompt']:.0f} tokens × 8 replies; mean of {flags.steps} steps"
    )


if __name__ == "__main__":
    main()
