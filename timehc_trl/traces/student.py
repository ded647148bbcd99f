"""How long a trace is for the model that will learn from it."""

import math
from collections.abc import Callable

from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.checkpoint import load_tokenizer
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import Prompter

_PROMPTER = Prompter.named("long_thought_sft")
_BYTES_PER_TOKEN = 4


def token_counter(student_name_or_path: str | None) -> Callable[[Example], int]:
    """Counts the prompt, reply and end of turn of a kept trace. With no student named, it estimates them."""
    codec = None if student_name_or_path is None else ChatCodec(load_tokenizer(student_name_or_path))

    def count(trace: Example) -> int:
        whole = Request.about(trace, _PROMPTER, prefix=_PROMPTER.paradigm.target(trace.answer_text, trace.reasoning))
        if codec:
            return len(codec.prompts([whole])[0].ids) + 1
        text = "".join(message["content"] for message in whole.messages) + whole.prefix
        return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)

    return count
