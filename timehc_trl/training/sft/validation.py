"""Validation by the model's own greedy replies, since a low loss on taught reasoning does not mean right answers."""

from collections.abc import Sequence
from statistics import fmean

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from transformers import PreTrainedTokenizerBase
from trl.distributed import DistributedBackend
from trl.models.utils import unwrap_model_for_generation

from timehc_trl.sampling.sampler import Request, SamplingSettings
from timehc_trl.sampling.transformers_sampler import TransformersSampler
from timehc_trl.task.judging import Judgement, judge
from timehc_trl.training.run_config import launched_engine
from timehc_trl.training.sft.config import TimeHCSFTConfig
from timehc_trl.training.sft.lessons import Lesson


def judged_replies(
    model: torch.nn.Module,
    accelerator: Accelerator,
    tokenizer: PreTrainedTokenizerBase,
    args: TimeHCSFTConfig,
    lessons: Sequence[Lesson],
    max_new_tokens: int,
) -> list[Judgement]:
    """A reply to each lesson's prompt, decoded and judged as by `timehc eval`. Every process must call this."""
    prompter, numbers = args.prompter, list(range(len(lessons)))
    # Processes that hold shards of the model must make the same passes.
    divides_work = launched_engine(args) in ("ddp", "zero2")
    if divides_work:
        share = -(-len(lessons) // args.world_size)
        numbers = numbers[args.process_index * share :][:share]
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(accelerator.mixed_precision)
    with (
        unwrap_model_for_generation(
            model, accelerator, gradient_checkpointing_kwargs=args.gradient_checkpointing_kwargs
        ) as unwrapped,
        DistributedBackend(accelerator).summon_full_params(model, recurse=False),
    ):
        sampler = TransformersSampler(unwrapped, tokenizer, args.per_device_eval_batch_size, mixed_precision=dtype)
        requests = [
            Request.about(lesson.example, prompter, max_new_tokens=_room(lesson, max_new_tokens, sampler.context))
            for lesson in (lessons[number] for number in numbers)
        ]
        completions = dict(sampler.sample(requests, SamplingSettings()))
    judgements = []
    for index, number in enumerate(numbers):
        example, (reply,) = lessons[number].example, completions[index]
        verdict = judge(
            reply.text,
            example.answer,
            example.choices,
            prompter.paradigm,
            reply.tokens,
            reply.finish_reason,
            tags_optional=True,
        )
        judgements.append(verdict)
    return gather_object(judgements) if divides_work else judgements


def reply_metrics(replies: Sequence[Judgement]) -> dict[str, float]:
    return {
        "accuracy": fmean(reply.correct for reply in replies),
        "format_rate": fmean(reply.mode is not None for reply in replies),
    }


def _room(lesson: Lesson, wanted: int, context: int | None) -> int:
    return min(wanted, context - len(lesson.prompt_ids)) if context else wanted
