"""The transformers backend against batched `model.generate`, on the same prompts, greedy, in fp32.

python benchmarks/transformers_sampler.py --dataset_name data/paper --source hitom
"""

import argparse
import time

from transformers import AutoModelForCausalLM, AutoTokenizer

from timehc_trl import load_examples
from timehc_trl.sampling.sampler import Request, SamplingSettings
from timehc_trl.sampling.transformers_sampler import TransformersSampler
from timehc_trl.task.prompts import Prompter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model_name_or_path", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dataset_name", required=True, help="a prepared folder or a file")
    parser.add_argument("--source", default="hitom")
    parser.add_argument("--examples", type=int, default=15, help="whole stories of the training split, as one batch")
    parser.add_argument("--max_new_tokens", type=int, default=32)
    arguments = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(arguments.model_name_or_path, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(arguments.model_name_or_path, padding_side="left")
    examples = [example for example in load_examples(arguments.dataset_name) if example.source == arguments.source]
    examples = sorted(examples, key=lambda example: example.story_id)[: arguments.examples]
    requests = [Request(example.id, Prompter.named("timehc").messages(example)) for example in examples]

    def generate() -> list[str]:
        conversations = [request.messages for request in requests]
        batch = tokenizer.apply_chat_template(
            conversations, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        output = model.generate(**batch, max_new_tokens=arguments.max_new_tokens, do_sample=False)
        return tokenizer.batch_decode(output[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)

    def sampler() -> list[str]:
        settings = SamplingSettings(max_new_tokens=arguments.max_new_tokens)
        results = dict(TransformersSampler(model, tokenizer, len(requests)).sample(requests, settings))
        return [results[index][0].text for index in range(len(requests))]

    print(f"{len(examples)} questions about {len({example.story_id for example in examples})} stories")
    replies = []
    for job in (sampler, generate):
        started, cpu_started = time.perf_counter(), time.process_time()
        replies.append(job())
        print(f"{job.__name__}: {time.perf_counter() - started:.1f} s, {time.process_time() - cpu_started:.1f} CPU s")
    print(f"{sum(ours == theirs for ours, theirs in zip(*replies, strict=True))} of {len(requests)} replies are equal")


if __name__ == "__main__":
    main()
