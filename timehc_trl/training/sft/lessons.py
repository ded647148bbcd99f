"""Examples as tokens: each one's prompt, and the replies that it is taught."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.chat_frame import Frame
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.example import Example
from timehc_trl.task.modes import DELIBERATE, INTUITIVE, Mode
from timehc_trl.training.corpus import Corpus
from timehc_trl.training.sft.config import TimeHCSFTConfig
from timehc_trl.training.targets import (
    format_reply,
    named_modes,
    parse_mode_mix,
    reasoning_column,
    reasoning_for,
    taught_reply,
)

Modes = Sequence[Mode | None]
"""None stands for the bare answer of a paradigm without modes."""


@dataclass(frozen=True)
class Lesson:
    """One example. Each of its replies makes a row of a batch."""

    example: Example
    prompt_ids: Sequence[int]
    """As a sampler sends them."""
    reply_ids: list[list[int]]
    """For each mode, with the end of turn."""
    modes: Modes
    lacks_reasoning: bool
    """Whether the intuitive mode stands in for one whose reasoning the example lacks."""

    @property
    def longest_row(self) -> int:
        return len(self.prompt_ids) + max(map(len, self.reply_ids))


@dataclass(frozen=True)
class LessonCorpus(Corpus):
    lessons: list[Lesson] = field(default_factory=list)
    """One for each of `examples`."""

    @property
    def end_of_turn(self) -> int:
        return self.lessons[0].reply_ids[0][-1]

    @property
    def longest_reply(self) -> int:
        """In tokens, with the end of turn."""
        return max(len(reply) for lesson in self.lessons for reply in lesson.reply_ids)

    @property
    def without_reasoning(self) -> int:
        return sum(lesson.lacks_reasoning for lesson in self.lessons)

    def lesson_record(self) -> dict[str, Any]:
        modes = Counter(mode.name for lesson in self.lessons for mode in lesson.modes if mode)
        return {"replies_by_mode": dict(modes), "without_reasoning": self.without_reasoning}


def fit_lessons(
    examples: Sequence[Example], codec: ChatCodec, args: TimeHCSFTConfig, spaced_answers: bool = True
) -> LessonCorpus:
    """The lessons that fit `max_length`. Only a resumed run that began without `spaced_answers` goes without."""
    lessons = _encode(examples, codec, args, spaced_answers)
    corpus = Corpus.within(examples, [lesson.longest_row for lesson in lessons], args.max_length, "max_length")
    kept = [lesson for lesson in lessons if args.max_length is None or lesson.longest_row <= args.max_length]
    return LessonCorpus(**vars(corpus), lessons=kept)


def check_reasoning(examples: Sequence[Example], args: TimeHCSFTConfig) -> None:
    """Refuse a mode that no example can teach, since that is the wrong file."""
    for mode in () if args.format_only else _asked_modes(args):
        if mode and not any(_can_teach(example, mode) for example in examples):
            raise InputError(
                f"the {mode.name} mode needs {reasoning_column(mode)}, and no example has any;"
                " see `timehc traces`, or --with_reasoning in `timehc data`"
            )


def _encode(examples: Sequence[Example], codec: ChatCodec, args: TimeHCSFTConfig, spaced_answers: bool) -> list[Lesson]:
    prompter = args.prompter
    prompts = codec.prompts([Request.about(example, prompter) for example in examples])
    frame = prompts[0].frame
    wanted = _wanted_modes(examples, args, frame)
    taught: list[Modes]
    if args.format_only:
        taught, answers = wanted, [example.answer_text for example in examples]
        replies = [format_reply(row, modes[0], answers, args.seed) for row, modes in zip(examples, taught, strict=True)]
    else:
        taught = [_teachable(example, modes) for example, modes in zip(examples, wanted, strict=True)]
        replies = [taught_reply(row, mode) for row, modes in zip(examples, taught, strict=True) for mode in modes]
    if not spaced_answers:
        replies = [reply.replace("<answer> ", "<answer>") for reply in replies]
    reply_ids = iter(codec.taught_ids(frame, replies, has_tags=bool(prompter.paradigm.modes)))
    return [
        Lesson(example, prompt.ids, [next(reply_ids) for _ in modes], modes, modes != wanted_modes)
        for example, prompt, modes, wanted_modes in zip(examples, prompts, taught, wanted, strict=True)
    ]


def _asked_modes(args: TimeHCSFTConfig) -> Modes:
    """Every mode that the settings teach."""
    paradigm = args.prompter.paradigm
    if args.format_only:
        return named_modes(args.format_modes or paradigm.modes, paradigm) or [None]
    if args.mode_mix:
        return list(parse_mode_mix(args.mode_mix, paradigm))
    return named_modes(args.taught_modes or paradigm.modes[:1], paradigm) or [None]


def _wanted_modes(examples: Sequence[Example], args: TimeHCSFTConfig, frame: Frame) -> list[Modes]:
    """Each example's modes. They never depend on its question, so that choosing a mode is left to RL."""
    modes = _asked_modes(args)
    if args.format_only:
        modes = [DELIBERATE] if frame.prefill and any(modes) else modes
        return [[modes[turn % len(modes)]] for turn in range(len(examples))]
    if frame.prefill and (args.mode_mix or args.taught_modes) and modes != [DELIBERATE]:
        raise InputError("the chat template opens every reply with <think>, so only the deliberate mode can be taught")
    if frame.has_closed_thinking and DELIBERATE in modes:
        raise InputError(
            "the chat template closes <think> before every reply, so the deliberate mode would be a second think"
            """ block; turn its thinking on, as with chat_template_kwargs '{"enable_thinking": true}'"""
        )
    if args.mode_mix:
        weights = list(parse_mode_mix(args.mode_mix, args.prompter.paradigm).values())
        return [random.Random(f"{args.seed}:{example.id}").choices(modes, weights) for example in examples]
    return [modes] * len(examples)


def _teachable(example: Example, modes: Modes) -> Modes:
    return list(dict.fromkeys(mode if _can_teach(example, mode) else INTUITIVE for mode in modes))


def _can_teach(example: Example, mode: Mode | None) -> bool:
    return mode is None or not mode.tag or bool(reasoning_for(example, mode))
