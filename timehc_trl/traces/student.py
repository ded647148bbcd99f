"""How long a trace is for the model that will learn from it."""

import math
from collections.abc import Callable

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import Prompter
from timehc_trl.task.replies import prefilled_tag

_PROMPTER = Prompter.named("long_thought_sft")
_BYTES_PER_TOKEN = 4


def token_counter(student_name_or_path: str | None) -> Callable[[Example], int]:
    """Counts the prompt, reply and end of turn of a kept trace. With no student named, it estimates them."""
    if student_name_or_path is None:
        return _estimate
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(student_name_or_path)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the tokenizer of the student {student_name_or_path}: {error}") from error
    if not tokenizer.chat_template:
        raise InputError(f"the student {student_name_or_path} has no chat template")

    def count(trace: Example) -> int:
        prompt = tokenizer.apply_chat_template(_PROMPTER.messages(trace), add_generation_prompt=True, tokenize=False)
        text = prompt.removesuffix(prefilled_tag(prompt)) + _target(trace)
        return len(tokenizer.encode(text, add_special_tokens=False, verbose=False)) + 1

    return count


def _estimate(trace: Example) -> int:
    text = "".join(message["content"] for message in _PROMPTER.messages(trace)) + _target(trace)
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)


def _target(trace: Example) -> str:
    return _PROMPTER.paradigm.target(trace.answer, trace.reasoning)
