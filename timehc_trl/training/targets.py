"""The replies that SFT teaches."""

import random
from collections.abc import Sequence
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.task.replies import Mode, parse_reply, write_reply
from timehc_trl.training.prompt_codec import PromptCodec

# They fill a block, and say nothing about any story.
_FILLERS: dict[Mode, str] = {"intuitive": "", "surface": "I note who is there.", "deliberate": "I follow the events."}


def encode_pairs(examples: Sequence[Example], codec: PromptCodec, args: Any) -> list[tuple[list[int], list[int]]]:
    """Each prompt's tokens as a sampler sends them, and its reply's with the end of turn."""
    if args.format_only:
        replies = _format_replies(examples, codec, args.format_modes, args.seed)
    else:
        replies = [_taught_reply(example, codec) for example in examples]
    continuations = codec.encode([_after_prefill(reply, codec.prefill) for reply in replies])
    pairs = zip(codec.encode_prompts(examples), continuations, strict=True)
    return [(prompt, [*reply, codec.end_of_turn]) for prompt, reply in pairs]


def check_modes(modes: Sequence[str] | None, paradigm: Paradigm) -> None:
    for mode in modes or ():
        if mode not in paradigm.modes:
            raise InputError(f"{paradigm.name} has no mode {mode!r}; it has {', '.join(paradigm.modes) or 'none'}")


def _taught_reply(example: Example, codec: PromptCodec) -> str:
    paradigm = codec.prompter.paradigm
    reply = paradigm.target(example.answer, example.reasoning.strip())
    if paradigm.modes and not example.reasoning.strip():
        raise InputError(f"{paradigm.name} needs reasoning, and example {example.id} has none; see `timehc traces`")
    if paradigm.modes and (problem := parse_reply(reply).problem):
        raise InputError(f"example {example.id} would teach a malformed reply ({problem}): its text holds a reply tag")
    return reply


def _format_replies(
    examples: Sequence[Example], codec: PromptCodec, chosen: Sequence[Mode] | None, seed: int
) -> list[str]:
    """The paradigm's modes in turn, each with an answer drawn without regard to the label."""
    paradigm = codec.prompter.paradigm
    modes: Sequence[Mode] = ("deliberate",) if codec.prefill and paradigm.modes else chosen or paradigm.modes
    any_answer = [example.answer for example in examples]
    replies = []
    for turn, example in enumerate(examples):
        answer = random.Random(f"{seed}:{example.id}").choice(example.choices or example.candidates or any_answer)
        mode = modes[turn % len(modes)] if modes else None
        replies.append(write_reply(mode, answer, _FILLERS[mode]) if mode else answer)
    return replies


def _after_prefill(reply: str, prefill: str) -> str:
    """A template that opens `<think>` has written the reply's start. A reply without reasoning closes it at once."""
    if not prefill:
        return reply
    opening = prefill.rstrip()
    return reply.removeprefix(opening).lstrip() if reply.startswith(opening) else f"</think>\n{reply}"
