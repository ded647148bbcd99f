"""The three reply formats: reading them and writing them."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

Mode = Literal["intuitive", "surface", "deliberate"]
MODES: tuple[Mode, ...] = get_args(Mode)
Problem = Literal["no_answer", "unclosed_tag", "repeated_tag", "wrong_order", "stray_text", "empty_block"]
PROBLEMS: tuple[Problem, ...] = get_args(Problem)

REASONING_TAGS: dict[Mode, str] = {"surface": "social context understanding", "deliberate": "think"}

_TAG = re.compile(f"<(/?(?:answer|{'|'.join(REASONING_TAGS.values())}))>")
_MODE_OF_TAGS: dict[tuple[str, ...], Mode] = {
    ("answer", "/answer"): "intuitive",
    **{(tag, f"/{tag}", "answer", "/answer"): mode for mode, tag in REASONING_TAGS.items()},
}


@dataclass(frozen=True)
class Reply:
    """A parsed reply. A malformed one has a `problem` and no `mode`, and may still have an `answer`."""

    mode: Mode | None
    reasoning: str
    answer: str | None
    problem: Problem | None


def parse_reply(text: str) -> Reply:
    """Parse a whole reply, including any tag that the chat template wrote (see `prefilled_tag`)."""
    pieces = _TAG.split(text)
    tags, texts = pieces[1::2], [piece.strip() for piece in pieces[::2]]
    problem = _find_problem(tags, texts)
    reasoning = texts[1] if tags and tags[0] in REASONING_TAGS.values() else ""
    mode = None if problem else _MODE_OF_TAGS[tuple(tags)]
    return Reply(mode, reasoning, _find_answer(tags, texts), problem)


def write_reply(mode: Mode, answer: str, reasoning: str = "") -> str:
    """The well-formed reply in `mode`."""
    block = f"<answer>{answer}</answer>"
    if mode == "intuitive":
        return block
    return f"<{REASONING_TAGS[mode]}>\n{reasoning}\n</{REASONING_TAGS[mode]}>\n{block}"


def prefilled_tag(rendered_prompt: str) -> str:
    """The end of a rendered prompt that belongs to the reply: an open `<think>`, as in R1's template, or ""."""
    opening = "<think>"
    return rendered_prompt[rendered_prompt.rindex(opening) :] if rendered_prompt.rstrip().endswith(opening) else ""


def _find_problem(tags: list[str], texts: list[str]) -> Problem | None:
    if tuple(tags) in _MODE_OF_TAGS:
        if any(texts[::2]):
            return "stray_text"
        return None if all(texts[1::2]) else "empty_block"
    present = set(tags)
    if any(tag.lstrip("/") not in present or f"/{tag.lstrip('/')}" not in present for tag in present):
        return "unclosed_tag"
    if "answer" not in present:
        return "no_answer"
    return "repeated_tag" if len(present) < len(tags) or len(tags) > 4 else "wrong_order"


def _find_answer(tags: list[str], texts: list[str]) -> str | None:
    """Blocks after the reasoning outrank drafts inside it. Blocks that disagree are a hedge, not an answer."""
    blocks = [at for at in range(len(tags) - 1) if tags[at] == "answer" and tags[at + 1] == "/answer"]
    reasoning_end = max((at for at, tag in enumerate(tags) if tag[1:] in REASONING_TAGS.values()), default=-1)
    final = [at for at in blocks if at > reasoning_end] or blocks
    answers = {texts[at + 1] for at in final} - {""}
    return answers.pop() if len(answers) == 1 else None
