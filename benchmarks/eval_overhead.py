"""How much longer evaluation through vLLM takes than a bare `LLM.generate`, on one engine and the same prompts.

Evaluation is timed from the data file to summary.json. The bare call is handed its prompts already rendered. Starting
the engine is left out of both.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
from vllm import SamplingParams

from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.data.writing import write_examples
from timehc_trl.evaluation.run import evaluate_model
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Request, SamplingSettings
from timehc_trl.sampling.vllm_sampler import VllmSampler
from timehc_trl.task.prompts import Prompter

PARADIGM = "system1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model_name_or_path", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--examples", type=int, default=16)
    parser.add_argument("--max_new_tokens", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=4)
    arguments = parser.parse_args()

    examples = list(generate_examples(arguments.examples, StorySettings(min_events=6, max_events=8, max_depth=1)))
    conversations = [Prompter.named(PARADIGM).messages(example) for example in examples]
    limit = arguments.max_new_tokens
    sampler = VllmSampler(ModelSettings(arguments.model_name_or_path, "vllm"))
    with closing(sampler), tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "examples.jsonl")
        write_examples(examples, data)
        requests = [Request(example.id, messages) for example, messages in zip(examples, conversations, strict=True)]
        sampler.prepare(requests, SamplingSettings(max_new_tokens=limit))
        llm = sampler.llm
        prompts = llm.get_tokenizer().apply_chat_template(conversations, tokenize=False, add_generation_prompt=True)
        greedy = SamplingParams(temperature=0, max_tokens=limit)

        def bare() -> int:
            outputs = llm.generate(prompts, greedy, tokenization_kwargs={"add_special_tokens": False})
            return sum(len(output.outputs[0].token_ids) for output in outputs)

        def evaluation() -> int:
            run = evaluate_model(sampler, data, tempfile.mkdtemp(dir=scratch), paradigm=PARADIGM, max_new_tokens=limit)
            return sum(prediction.tokens or 0 for prediction in run.predictions)

        llm.generate(prompts[:4], greedy)
        seconds, cpu_seconds = {bare: [], evaluation: []}, {bare: [], evaluation: []}
        for repeat in range(arguments.repeats):
            # Turns alternate, so that a drift in the machine's speed favours neither.
            for job in (bare, evaluation)[:: -1 if repeat % 2 else 1]:
                llm.reset_prefix_cache()
                started, cpu_started, own_started = time.perf_counter(), cpu_time(), time.process_time()
                tokens = job()
                seconds[job].append(time.perf_counter() - started)
                cpu_seconds[job].append(cpu_time() - cpu_started)
                own = time.process_time() - own_started
                print(f"{job.__name__}: {seconds[job][-1]:.2f} s, {tokens} tokens, {own:.2f} CPU s outside the engine")
    for name, times in (("wall", seconds), ("CPU", cpu_seconds)):
        ours, theirs = statistics.median(times[evaluation]), statistics.median(times[bare])
        print(f"Median {name} time: evaluation {ours:.2f} s, bare {theirs:.2f} s, ratio {ours / theirs:.3f}")


def cpu_time() -> float:
    """Of this process and the engine's."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in [own, *own.children(recursive=True)])


if __name__ == "__main__":
    main()
