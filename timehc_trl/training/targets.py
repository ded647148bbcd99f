"""The replies that SFT teaches, as text."""

import math
import random
from collections.abc import Sequence

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.modes import DELIBERATE, SURFACE, Mode
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.task.prompts import question_text
from timehc_trl.task.replies import parse_reply


def named_modes(names: Sequence[str], paradigm: Paradigm) -> list[Mode]:
    """The paradigm's modes of these names."""
    by_name = {mode.name: mode for mode in paradigm.reply_modes}
    for name in names:
        if name not in by_name:
            raise InputError(f"{paradigm.name} has no mode {name!r}; it has {', '.join(by_name) or 'none'}")
        if names.count(name) > 1:
            raise InputError(f"the mode {name} is named twice")
    return [by_name[name] for name in names]


def parse_mode_mix(mix: Sequence[str], paradigm: Paradigm) -> dict[Mode, float]:
    """Each mode's weight, from entries like `deliberate=2`."""
    names, weights = [], []
    for entry in mix:
        name, _, number = str(entry).partition("=")
        try:
            weight = float(number)
        except ValueError:
            weight = math.nan
        if not 0 < weight < math.inf:
            raise InputError(f"mode_mix has {entry!r}; give modes and weights above 0, as in intuitive=1 deliberate=2")
        names.append(name)
        weights.append(weight)
    return dict(zip(named_modes(names, paradigm), weights, strict=True))


def reasoning_column(mode: Mode) -> str:
    return "reasoning" if mode == DELIBERATE else f"{mode.name}_reasoning"


def reasoning_for(example: Example, mode: Mode) -> str:
    """What `mode` writes before its answer. A user's own mode reads the column `NAME_reasoning`."""
    built_in = {DELIBERATE: example.reasoning, SURFACE: example.surface_reasoning}
    return str(built_in.get(mode, example.extra.get(reasoning_column(mode))) or "").strip()


def taught_reply(example: Example, mode: Mode | None) -> str:
    """The example's right reply. Without a mode it is the bare answer."""
    if mode is None:
        return example.answer_text
    reply = mode.write(_as_in_the_prompt(example.answer_text, example), reasoning_for(example, mode))
    if problem := parse_reply(reply, [mode]).problem:
        raise InputError(f"example {example.id} would teach a malformed reply ({problem}): its text holds a reply tag")
    return reply


def format_reply(example: Example, mode: Mode | None, any_answer: Sequence[str], seed: int) -> str:
    """A well-formed reply whose answer is drawn without regard to the label."""
    answer = random.Random(f"{seed}:{example.id}").choice(example.choices or example.candidates or any_answer)
    return answer if mode is None else mode.write(_as_in_the_prompt(answer, example), mode.filler)


def _as_in_the_prompt(answer: str, example: Example) -> str:
    """With the space that the prompt has before it, since ` satchel` and `satchel` are different tokens.

    A small model can copy a word only in the tokens that it read. Chinese, for one, has no such space.
    """
    prompt = question_text(example)
    return answer if answer in prompt and f" {answer}" not in prompt else f" {answer}"
