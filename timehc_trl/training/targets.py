"""The replies that SFT teaches."""

import math
import random
from collections.abc import Sequence
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec, end_of_turn
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.example import Example
from timehc_trl.task.modes import DELIBERATE, SURFACE, Mode
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.task.replies import parse_reply


def encode_pairs(examples: Sequence[Example], codec: ChatCodec, args: Any) -> list[tuple[list[int], list[int]]]:
    """Each prompt's tokens as a sampler sends them, and its reply's with the end of turn."""
    prompter, end = args.prompter, end_of_turn(codec.tokenizer)
    prompts = codec.prompts([Request.about(example, prompter) for example in examples])
    prefill = prompts[0].reply_start
    if args.format_only:
        replies = _format_replies(examples, prompter.paradigm, bool(prefill), args)
    elif args.mode_mix:
        replies = _mixed_replies(examples, parse_mode_mix(args.mode_mix, prompter.paradigm), bool(prefill), args)
    else:
        modes = prompter.paradigm.reply_modes
        replies = [_taught_reply(each, modes[0], args.paradigm) if modes else each.answer for each in examples]
    if args.spaced_answers:
        replies = [reply.replace("<answer>", "<answer> ") for reply in replies]
    continuations = codec.tokenize([_after_prefill(reply, prefill) for reply in replies])
    return [(list(prompt.ids), [*reply, end]) for prompt, reply in zip(prompts, continuations, strict=True)]


def check_modes(modes: Sequence[str] | None, paradigm: Paradigm) -> None:
    for mode in modes or ():
        if mode not in paradigm.modes:
            raise InputError(f"{paradigm.name} has no mode {mode!r}; it has {', '.join(paradigm.modes) or 'none'}")


def parse_mode_mix(mix: Sequence[str], paradigm: Paradigm) -> dict[Mode, float]:
    """Each mode's weight, from entries like `deliberate=2`."""
    by_name, weights = {mode.name: mode for mode in paradigm.reply_modes}, {}
    for entry in mix:
        name, _, number = str(entry).partition("=")
        try:
            weight = float(number)
        except ValueError:
            weight = math.nan
        if not 0 < weight < math.inf:
            raise InputError(f"mode_mix has {entry!r}; give modes and weights above 0, as in intuitive=1 deliberate=2")
        check_modes([name], paradigm)
        if by_name[name] in weights:
            raise InputError(f"mode_mix names {name} twice")
        weights[by_name[name]] = weight
    return weights


def reasoning_for(example: Example, mode: Mode) -> str:
    """What `mode` writes before its answer. A user's own mode reads the column `NAME_reasoning`."""
    built_in = {DELIBERATE: example.reasoning, SURFACE: example.surface_reasoning}
    return str(built_in.get(mode, example.extra.get(f"{mode.name}_reasoning")) or "").strip()


def _taught_reply(example: Example, mode: Mode, asker: str) -> str:
    reasoning = reasoning_for(example, mode)
    if mode.tag and not reasoning:
        column = "reasoning" if mode == DELIBERATE else f"{mode.name}_reasoning"
        raise InputError(
            f"{asker} needs {column}, and example {example.id} has none;"
            " see `timehc traces` or `timehc data generate --with_reasoning`"
        )
    reply = mode.write(example.answer, reasoning)
    if problem := parse_reply(reply, [mode]).problem:
        raise InputError(f"example {example.id} would teach a malformed reply ({problem}): its text holds a reply tag")
    return reply


def _mixed_replies(examples: Sequence[Example], mix: dict[Mode, float], must_think: bool, args: Any) -> list[str]:
    """Each example's mode is drawn without regard to its question, so that choosing one is left to RL."""
    if must_think and list(mix) != [DELIBERATE]:
        raise InputError("the chat template opens every reply with <think>, so mode_mix can hold only deliberate")
    draws = (random.Random(f"{args.seed}:{example.id}") for example in examples)
    modes = (draw.choices(list(mix), list(mix.values()))[0] for draw in draws)
    return [_taught_reply(example, mode, "mode_mix") for example, mode in zip(examples, modes, strict=True)]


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
