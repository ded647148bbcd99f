"""The replies that SFT teaches."""

import random
from collections.abc import Sequence
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec, end_of_turn
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.example import Example
from timehc_trl.task.modes import DELIBERATE
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.task.replies import parse_reply


def encode_pairs(examples: Sequence[Example], codec: ChatCodec, args: Any) -> list[tuple[list[int], list[int]]]:
    """Each prompt's tokens as a sampler sends them, and its reply's with the end of turn."""
    prompter, end = args.prompter, end_of_turn(codec.tokenizer)
    prompts = codec.prompts([Request.about(example, prompter) for example in examples])
    prefill = prompts[0].reply_start
    if args.format_only:
        replies = _format_replies(examples, prompter.paradigm, bool(prefill), args)
    else:
        replies = [_taught_reply(example, prompter.paradigm) for example in examples]
    continuations = codec.tokenize([_after_prefill(reply, prefill) for reply in replies])
    return [(list(prompt.ids), [*reply, end]) for prompt, reply in zip(prompts, continuations, strict=True)]


def check_modes(modes: Sequence[str] | None, paradigm: Paradigm) -> None:
    for mode in modes or ():
        if mode not in paradigm.modes:
            raise InputError(f"{paradigm.name} has no mode {mode!r}; it has {', '.join(paradigm.modes) or 'none'}")


def _taught_reply(example: Example, paradigm: Paradigm) -> str:
    reply = paradigm.target(example.answer, example.reasoning.strip())
    if paradigm.modes and not example.reasoning.strip():
        raise InputError(f"{paradigm.name} needs reasoning, and example {example.id} has none; see `timehc traces`")
    if paradigm.modes and (problem := parse_reply(reply).problem):
        raise InputError(f"example {example.id} would teach a malformed reply ({problem}): its text holds a reply tag")
    return reply


def _format_replies(examples: Sequence[Example], paradigm: Paradigm, must_think: bool, args: Any) -> list[str]:
    """The paradigm's modes in turn, each with an answer drawn without regard to the label."""
    by_name = {mode.name: mode for mode in paradigm.reply_modes}
    modes = [DELIBERATE] if must_think and by_name else [by_name[name] for name in args.format_modes or by_name]
    any_answer = [example.answer for example in examples]
    replies = []
    for turn, example in enumerate(examples):
        answer = random.Random(f"{args.seed}:{example.id}").choice(example.choices or example.candidates or any_answer)
        mode = modes[turn % len(modes)] if modes else None
        replies.append(mode.write(answer, mode.filler) if mode else answer)
    return replies


def _after_prefill(reply: str, prefill: str) -> str:
    """A template that opens `<think>` has written the reply's start. A reply without reasoning closes it at once."""
    if not prefill:
        return reply
    opening = prefill.rstrip()
    return reply.removeprefix(opening).lstrip() if reply.startswith(opening) else f"</think>\n{reply}"
