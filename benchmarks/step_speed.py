"""Time a GRPO step against stock TRL's, on a CPU or one GPU.

python benchmarks/step_speed.py --model_name_or_path outputs/sft --dataset_name data/paper --source tomi
python benchmarks/step_speed.py --dataset_name data/paper --source tomi --replies 12 96 mixed

Each row runs in its own process, on the same prompts. By default the model writes its own replies, and stock TRL is
then held to their lengths, which are all that its cost depends on.

With --replies, replies have set lengths and are sampled at so high a temperature that they differ from their first
token, which leaves only prompts to share. Each is scored as a stand-in, right half of the time and well formed at
--format_rate.

"Best possible" is the tokens that stock computes over the fewest that give our update and our twins: each distinct
prefix once in generation, once for the reference and once for training, where a token counts as three, or as four
under gradient checkpointing.
"""

import argparse
import multiprocessing
import operator
import os
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, takewhile
from statistics import fmean
from typing import Any

from timehc_trl import Example, load_examples
from timehc_trl.report.table import Table
from timehc_trl.report.terminal import print_table
from timehc_trl.task.twins import has_twin

VARIANTS: dict[str, dict[str, Any]] = {
    "always": {},
    "deferred": {"twins": "deferred"},
    "share_prompt_off": {"share_prompt": False},
}
MIXED = [256, 12, 12, 12]
"""The lengths of a group's replies, and of its twin's, in turn."""
GROUP = 8

Row = tuple[list[int], list[int]]
"""A prompt and its reply."""


@dataclass
class Work:
    """What one step of ours sampled and trained on."""

    generated: list[Row] = field(default_factory=list)
    advantages: list[float] = field(default_factory=list)

    @property
    def trained(self) -> list[Row]:
        return self.generated[: len(self.advantages)]


@dataclass(frozen=True)
class Result:
    seconds: list[float]
    """Of each step."""
    phases: list[float]
    """The mean seconds of generation, of rewards and the reference, of the passes, and of the rest."""
    peak_bytes: int
    hardware: str
    work: list[Work]
    prompts: list[Any]
    """As messages."""


def make_config(folder: str, longest: int, is_real: bool, flags: argparse.Namespace, **settings: Any) -> Any:
    import torch

    from timehc_trl import TimeHCConfig

    return TimeHCConfig(
        output_dir=folder,
        max_steps=flags.steps,
        prompts_per_step=flags.prompts_per_step,
        max_completion_length=longest,
        temperature=1.0 if is_real else 2.0 if flags.use_vllm else 100.0,  # vLLM takes no more than 2.
        beta=flags.beta,
        bf16=flags.bf16 or None,
        use_cpu=not torch.accelerator.is_available(),
        system_prompt=flags.system_prompt,
        use_vllm=flags.use_vllm,
        gradient_checkpointing=not flags.no_checkpointing,
        shuffle_dataset=False,
        eval_strategy="no",
        save_strategy="no",
        disable_tqdm=True,
        **settings,
    )


def measure_ours(variant: str, lengths: list[int], examples: list[Example], flags: argparse.Namespace) -> Result:
    """Without `lengths`, the replies are the model's own."""
    from timehc_trl import TimeHCTrainer
    from timehc_trl.training.grpo import engine

    with tempfile.TemporaryDirectory() as folder:
        longest = max(lengths, default=flags.max_completion_length)
        args = make_config(folder, longest, not lengths, flags, **VARIANTS[variant])
        trainer = TimeHCTrainer(flags.model_name_or_path, args=args, train_dataset=examples)
        solved = {row.id for index, row in enumerate(examples) if index % flags.prompts_per_step < flags.solved}
        work = [Work() for _ in range(flags.steps)]
        generate, deal, judge, decode = (
            trainer.engine.generate,
            trainer.micro_batches.deal,
            trainer.sampler.judge,
            engine.generate,
        )

        def noting_rows(prompts: list[list[int]], *options: Any) -> Any:
            replies = generate(prompts, *options)
            work[trainer.state.global_step].generated += zip(prompts, (reply.ids for reply in replies), strict=True)
            return replies

        def noting_advantages(batch: Any) -> None:
            work[trainer.state.global_step].advantages = batch["advantages"].tolist()
            deal(batch)

        def as_stand_in(example: Example, reply: Any, *options: Any) -> Any:
            draw, is_solved = random.Random(reply.text), example.id in solved
            text = f"<answer>{example.answer_text if is_solved or draw.random() < 0.5 else 'nowhere'}</answer>"
            text = text if is_solved or draw.random() < flags.format_rate else f"So {text}"
            return judge(example, replace(reply, text=text), *options)

        def with_lengths(model: Any, prompts: list[list[int]], *config: Any, **options: Any) -> Any:
            processor = partial(end_on_time, trainer.eos_token_ids, lengths, max(map(len, prompts)))
            return decode(model, prompts, *config, **options, logits_processor=processor)

        vars(trainer.engine)["generate"], vars(trainer.micro_batches)["deal"] = noting_rows, noting_advantages
        if lengths:
            vars(trainer.sampler)["judge"], vars(engine)["generate"] = as_stand_in, with_lengths
            hold_vllm_to(trainer, lambda: lengths)
        result = train(trainer, (trainer.engine, "generate"), flags)
    return replace(result, work=work, prompts=[trainer.plan.prompter.messages(example) for example in examples])


def measure_stock(ours: Result, flags: argparse.Namespace) -> Result:
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer
    from trl.generation import vllm_generation

    by_step = [[len(reply) for _, reply in step.trained] for step in ours.work]
    with tempfile.TemporaryDirectory() as folder:
        args = make_config(folder, max(map(max, by_step)), True, flags)
        names = GRPOConfig.__dataclass_fields__.keys() - {"generation_batch_size"}
        stock_args = GRPOConfig(**{name: getattr(args, name) for name in names})
        if flags.use_vllm:
            # Left alone, stock's vLLM would take 16 bits beside an fp32 trainer, and ours would not.
            vllm_generation.LLM = partial(vllm_generation.LLM, dtype="bfloat16" if args.bf16 else "float32")
        rows = Dataset.from_dict({"prompt": ours.prompts})
        trainer = GRPOTrainer(flags.model_name_or_path, by_turns, stock_args, rows)
        generate = trainer.model.generate

        def lengths() -> list[int]:
            return by_step[trainer.state.global_step]

        def with_lengths(input_ids: Any, **options: Any) -> Any:
            processor = partial(end_on_time, trainer.eos_token_ids, lengths(), input_ids.size(1))
            return generate(input_ids=input_ids, logits_processor=[processor], **options)

        trainer.model.generate = with_lengths
        hold_vllm_to(trainer, lengths)
        return train(trainer, (trainer, "_generate_single_turn"), flags)


def by_turns(prompts: list[Any], **_: Any) -> list[float]:
    return [float(row % 2) for row in range(len(prompts))]


def end_on_time(end_ids: list[int], lengths: list[int], width: int, input_ids: Any, scores: Any) -> Any:
    """Ends row n's reply after `lengths[n % len(lengths)]` tokens."""
    scores[:, end_ids] = -float("inf")
    due = [row for row in range(len(input_ids)) if input_ids.size(1) - width + 1 == lengths[row % len(lengths)]]
    scores[due, end_ids[0]] = 1e9
    return scores


def hold_vllm_to(trainer: Any, lengths: Callable[[], list[int]]) -> None:
    if not trainer.use_vllm:
        return
    generate = trainer.vllm_generation.llm.generate

    def with_lengths(prompts: list[Any], sampling_params: Any, **options: Any) -> Any:
        by_row = [sampling_params.clone() for _ in prompts]
        for row, parameters in enumerate(by_row):
            parameters.max_tokens, parameters.ignore_eos = lengths()[row % len(lengths())], True
        return generate(prompts, by_row, **options)

    trainer.vllm_generation.llm.generate = with_lengths


def train(trainer: Any, generation: tuple[Any, str], flags: argparse.Namespace) -> Result:
    import torch
    from transformers import TrainerCallback

    on_gpu = trainer.args.device.type == "cuda"
    times: list[float] = []
    spent: Counter[str] = Counter()

    def now() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.process_time() if flags.cpu_time else time.perf_counter()

    class Clock(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            times.append(now())

        on_step_end = on_step_begin

    def timed(name: str, method: Any, *arguments: Any, **options: Any) -> Any:
        start, result = now(), method(*arguments, **options)
        spent[name] += now() - start
        return result

    # Each of these holds the one before.
    nested = [generation, (trainer, "_prepare_inputs"), (trainer, "training_step")]
    for owner, name in nested:
        vars(owner)[name] = partial(timed, name, getattr(owner, name))
    trainer.add_callback(Clock())
    trainer.train()
    seconds = [end - start for start, end in zip(times[::2], times[1::2], strict=True)]
    totals = [0, *(spent[name] for _, name in nested), sum(seconds)]
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    device = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} thread(s)"
    return Result(
        seconds,
        [(outer - inner) / flags.steps for inner, outer in pairwise(totals)],
        torch.cuda.max_memory_allocated() if on_gpu else resident,
        f"{device}, {'bf16' if trainer.args.bf16 else 'fp32'}",
        work=[],
        prompts=[],
    )


def distinct_prefixes(rows: Iterable[Sequence[int]]) -> int:
    ordered = sorted(map(list, rows))
    shared = sum(sum(takewhile(bool, map(operator.eq, *neighbours))) for neighbours in pairwise(ordered))
    return sum(map(len, ordered)) - shared


def fewest_tokens(step: Work, flags: argparse.Namespace) -> int:
    def once(rows: Iterable[Row]) -> int:
        """A reply's last token is read by no pass."""
        return distinct_prefixes([*prompt, *reply[:-1]] for prompt, reply in rows)

    with_gradient = [
        row for row, advantage in zip(step.trained, step.advantages, strict=True) if advantage or flags.beta
    ]
    reference = once(step.trained) if flags.beta else 0
    return once(step.generated) + reference + (3 if flags.no_checkpointing else 4) * once(with_gradient)


def stock_tokens(step: Work, flags: argparse.Namespace) -> int:
    prompts, lengths = [prompt for prompt, _ in step.trained], sorted(len(reply) for _, reply in step.trained)
    width = max(map(len, prompts))
    padded = len(prompts) * (width + lengths[-1])
    # vLLM caches prefixes and pads nothing. TRL sorts replies by length, and pads a pass to its longest.
    generation = distinct_prefixes(prompts) + sum(lengths) if flags.use_vllm else padded
    passes = sum(GROUP * (width + longest) for longest in lengths[GROUP - 1 :: GROUP])
    return generation + (padded if flags.beta else 0) + (3 if flags.no_checkpointing else 4) * passes


def cells(result: Result, stock: Result, baseline: Result, flags: argparse.Namespace) -> list[str]:
    """Stock was held to the lengths of `baseline`."""
    by_step = [theirs / ours for theirs, ours in zip(stock.seconds, result.seconds, strict=True)]
    comparison = ["", "", ""]
    if result.work:
        best = sum(stock_tokens(step, flags) for step in baseline.work)
        best /= sum(fewest_tokens(step, flags) for step in result.work)  # type: ignore[assignment]
        speed_up = sum(stock.seconds) / sum(result.seconds)
        comparison = [f"{speed_up:.2f}×", f"{min(by_step):.2f}-{max(by_step):.2f}", f"{best:.2f}×"]
    phases = [f"{seconds:.2f}" for seconds in result.phases]
    return [f"{fmean(result.seconds):.2f}", *comparison, *phases, f"{result.peak_bytes / 1e9:.1f}"]


def compare(lengths: list[int], examples: list[Example], flags: argparse.Namespace) -> Table:
    results = {name: in_new_process(measure_ours, name, lengths, examples, flags) for name in flags.variants}
    first = results[flags.variants[0]]
    stock = in_new_process(measure_stock, first, flags)
    rows = [row for step in first.work for row in step.trained]
    replies = [len(reply) for _, reply in rows]
    return Table.of(
        [
            "Variant",
            "Step",
            "Speed-up",
            "By step",
            "Best possible",
            "Generate",
            "Reference",
            "Train",
            "Rest",
            "Peak GB",
        ],
        [[name, *cells(result, stock, first, flags)] for name, result in ({"stock": stock} | results).items()],
        title=f"{'Set' if lengths else 'Real'} replies of {fmean(replies):.0f} tokens, {max(replies)} at most",
        note=f"{'CPU seconds' if flags.cpu_time else 'Seconds'} a step, over {flags.steps} steps of "
        f"{flags.prompts_per_step} prompts of {fmean(len(prompt) for prompt, _ in rows):.0f} tokens × {GROUP} replies. "
        f"{first.hardware}, {'vLLM' if flags.use_vllm else 'transformers'}, beta {flags.beta:g}.",
    )


def save_tiny_copy(model: str, folder: str) -> None:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    sizes = {"hidden_size": 128, "intermediate_size": 384, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model("qwen2", num_hidden_layers=2, vocab_size=len(tokenizer), **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def in_new_process(function: Any, *arguments: Any) -> Any:
    """Its output goes to stderr, which leaves stdout to the tables."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.dup2, (2, 1)) as pool:
        return pool.submit(function, *arguments).result()


def read_flags() -> tuple[argparse.Namespace, list[Example]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dataset_name", required=True)
    parser.add_argument("--source", help="use only this source's prompts")
    parser.add_argument("--model_name_or_path", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tiny", action="store_true", help="a random two-layer Qwen2 with that model's tokenizer")
    parser.add_argument("--system_prompt", help="by default the one that the model was taught with, or else timehc's")
    parser.add_argument(
        "--replies",
        nargs="+",
        type=lambda text: {"real": [], "mixed": MIXED}.get(text) if text.isalpha() else [int(text)],
        default=[[]],
        help="real (the default), lengths in tokens, or mixed: 256 for one reply in four, and 12 for the rest",
    )
    parser.add_argument("--max_completion_length", type=int, default=512, help="of real replies")
    parser.add_argument("--prompts_per_step", type=int, default=2)
    parser.add_argument("--steps", type=int, default=2, help="the repeats; all are timed, the first included")
    parser.add_argument("--format_rate", type=float, default=0.95)
    parser.add_argument("--solved", type=int, default=0, help="questions of a step to which every stand-in is right")
    parser.add_argument("--beta", type=float, default=0.001)
    parser.add_argument("--bf16", action="store_true", help="on a CPU too")
    parser.add_argument("--use_vllm", action="store_true", help="colocated, for stock too")
    parser.add_argument("--no_checkpointing", action="store_true")
    parser.add_argument("--cpu_time", action="store_true", help="for a shared machine; set OMP_NUM_THREADS=1 too")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["always"])
    flags = parser.parse_args()
    if None in flags.replies:
        parser.error("--replies takes real, mixed or a number of tokens")
    usable = [row for row in load_examples(flags.dataset_name) if has_twin(row) and flags.source in (None, row.source)]
    if len(usable) < flags.steps * flags.prompts_per_step:
        parser.error(f"only {len(usable)} examples have a twin and that source")
    return flags, random.Random(0).sample(usable, flags.steps * flags.prompts_per_step)


def main() -> None:
    flags, examples = read_flags()
    with tempfile.TemporaryDirectory() as tiny:
        if flags.tiny:
            in_new_process(save_tiny_copy, flags.model_name_or_path, tiny)
            flags.model_name_or_path = tiny
        for lengths in flags.replies:
            print_table(compare(lengths, examples, flags))


if __name__ == "__main__":
    main()
