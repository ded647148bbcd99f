"""Reading a reply: its mode, its reasoning and its answer, or what is wrong with its form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Literal, get_args

from timehc_trl.task.modes import Mode, with_built_in

Problem = Literal["no_answer", "unclosed_tag", "repeated_tag", "wrong_order", "stray_text", "empty_block"]
PROBLEMS: tuple[Problem, ...] = get_args(Problem)

# How some models fence off reasoning of their own: what opens the reply, and what starts the part that counts.
_OWN_REASONING = tuple(
    (re.compile(rf"\s*{opening}"), re.compile(closing))
    for opening, closing in (
        (r"(?=<\|channel\|>)", r"<\|channel\|>final\b[^<]*(?:<\|constrain\|>[^<]*)?<\|message\|>"),  # gpt-oss
        (r"analysis(?=[A-Z])", "assistantfinal"),  # gpt-oss, from a service that drops special tokens
        (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
        (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    )
)
_TORN_TAG = re.compile(r"</\w*$")
_HARMONY_HEADER = re.compile(r"<\|(?:start|channel|constrain)\|>[^<]*|<\|(?:message|end|return|call)\|>")


@dataclass(frozen=True)
class Reply:
    """A parsed reply. A malformed one has a `problem` and no `mode`, and may still have an `answer`."""

    mode: str | None
    reasoning: str
    answer: str | None
    problem: Problem | None


def parse_reply(text: str, modes: Sequence[Mode] = (), cut_off: bool | None = None) -> Reply:
    """Parse a whole reply, with any tag that the chat template wrote. `modes` are known beside the paper's three.

    An answer block that is left open may be a stump, so it counts only if `cut_off` is known to be False.
    """
    any_tag, mode_of_tags = _grammar(tuple(modes))
    pieces = any_tag.split(split_own_reasoning(text)[1])
    tags, texts = pieces[1::2], [piece.strip() for piece in pieces[::2]]
    mode = mode_of_tags.get(tuple(tags))
    problem = _problem_of_texts(texts) if mode else _problem_of_tags(tags)
    reasoning = texts[1] if tags and tags[0] != "answer" and tags[0][0] != "/" else ""
    answer = _find_answer(tags, texts, bool(cut_off)) or (_unclosed_answer(tags, texts) if cut_off is False else None)
    return Reply(None if problem else mode, reasoning, answer, problem)


def outside_reasoning(text: str, modes: Sequence[Mode] = ()) -> str:
    """What a reply says after its last block of reasoning has closed, and before another opens."""
    tags = "|".join(mode.tag for mode in with_built_in(modes) if mode.tag)
    after = re.split(f"</(?:{tags})>", split_own_reasoning(text)[1])[-1]
    return re.split(f"<(?:{tags})>", after)[0].strip()


def split_own_reasoning(text: str) -> tuple[str, str]:
    """What a model wrote in a channel of its own, such as gpt-oss's `analysis`, and the reply proper."""
    for opening, closing in _OWN_REASONING:
        if opened := opening.match(text):
            reasoning, *replies = closing.split(text[opened.end() :])
            reply = _HARMONY_HEADER.split(replies[-1])[0] if replies else ""
            return _HARMONY_HEADER.sub("", reasoning).strip(), reply
    return "", text


def prefilled_tag(rendered_prompt: str) -> str:
    """The end of a rendered prompt that belongs to the reply: an open `<think>`, as in R1's template, or ""."""
    opening = "<think>"
    return rendered_prompt[rendered_prompt.rindex(opening) :] if rendered_prompt.rstrip().endswith(opening) else ""


@cache
def _grammar(modes: tuple[Mode, ...]) -> tuple[re.Pattern[str], dict[tuple[str, ...], str]]:
    known = with_built_in(modes)
    any_tag = re.compile(f"<(/?(?:{'|'.join(mode.tag or 'answer' for mode in known)}))>")
    return any_tag, {tuple(any_tag.findall(mode.write(""))): mode.name for mode in known}


def _problem_of_texts(texts: list[str]) -> Problem | None:
    return "stray_text" if any(texts[::2]) else None if all(texts[1::2]) else "empty_block"


def _problem_of_tags(tags: list[str]) -> Problem:
    present = set(tags)
    if any(tag.lstrip("/") not in present or f"/{tag.lstrip('/')}" not in present for tag in present):
        return "unclosed_tag"
    if "answer" not in present:
        return "no_answer"
    return "repeated_tag" if len(present) < len(tags) or len(tags) > 4 else "wrong_order"


def _find_answer(tags: list[str], texts: list[str], cut_off: bool) -> str | None:
    """Blocks after the reasoning outrank drafts inside it. Blocks that disagree are a hedge, not an answer."""
    blocks = [index for index in range(len(tags) - 1) if tags[index] == "answer" and tags[index + 1] == "/answer"]
    if not blocks:
        return None
    # A model that misplaces its closing tag still answers, if it then says no more.
    if cut_off or "answer" in tags[blocks[-1] + 2 :] or re.search(r"\w", "".join(texts[blocks[-1] + 2 :])):
        inside = _inside_reasoning(tags)
        blocks = [index for index in blocks if not inside[index]]
    reasoning_end = max((index for index, tag in enumerate(tags) if tag[0] == "/" and tag != "/answer"), default=-1)
    final = [index for index in blocks if index > reasoning_end] or blocks
    answers = {texts[index + 1] for index in final} - {""}
    return answers.pop() if len(answers) == 1 else None


def _unclosed_answer(tags: list[str], texts: list[str]) -> str | None:
    """A model that ends its turn in an answer block, or halfway through the closing tag, has finished the block."""
    if tags[-1:] != ["answer"]:
        return None
    return _find_answer([*tags, "/answer"], [*texts[:-1], _TORN_TAG.sub("", texts[-1]).strip(), ""], cut_off=False)


def _inside_reasoning(tags: list[str]) -> list[bool]:
    """For each tag. Reasoning that is closed and was never opened began with the reply."""
    marks = [None if tag.lstrip("/") == "answer" else tag[0] != "/" for tag in tags]
    at_first = next((not opens for opens in marks if opens is not None), False)
    return list(map(bool, accumulate(marks, lambda was, now: was if now is None else now, initial=at_first)))
