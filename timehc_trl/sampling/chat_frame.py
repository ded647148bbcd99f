"""What a chat template writes around a reply, found by rendering one."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.task.prompts import Messages
from timehc_trl.task.replies import prefilled_tag

_QUESTION, _REPLY, _THINK = "Some question?", "Some reply.", "<think>"

Render = Callable[[Messages, bool], str]
"""From messages, and whether a reply is to follow, to text. It raises `InputError` if the template refuses."""


@dataclass(frozen=True)
class Frame:
    """A reply is `opening`, then `no_thought` unless it has a block of its own, its text, `closing` and `end_id`."""

    prompt_end: str = ""
    """What follows the user's text in a prompt."""
    opening: str = ""
    """Such as gpt-oss's `<|channel|>final<|message|>`."""
    no_thought: str = ""
    """An empty think block, as Qwen3 writes one, or the end of the block that the prompt opened."""
    closing: str = ""
    """Such as Command R's `<|END_RESPONSE|>`."""
    end_id: int | None = None

    @property
    def prefill(self) -> str:
        """The `<think>` with which the prompt ends, if it does."""
        return prefilled_tag(self.prompt_end)

    @property
    def has_closed_thinking(self) -> bool:
        return self.prompt_end.rstrip().endswith("</think>")

    def around(self, reply: str, has_tags: bool) -> str:
        """What a model must write after the prompt to give `reply`, up to its end token.

        A reply in a mode's tags takes the place of an empty think block, which would make it malformed.
        """
        if self.prefill and reply.startswith(_THINK):
            return reply.removeprefix(_THINK).lstrip() + self.closing
        no_thought = "" if has_tags and not self.prefill else self.no_thought
        return self.opening + no_thought + reply + self.closing

    def removed_from(self, text: str) -> str:
        """What a model wrote, without the marks that belong to the frame."""
        text = text.removeprefix(self.opening) if self.opening.strip() else text
        return text.removesuffix(self.closing) if self.closing.strip() else text


def find_frame(render: Render, tokenizer: Any, system: Messages) -> Frame:
    question = [*system, {"role": "user", "content": _QUESTION}]
    answered = [*question, {"role": "assistant", "content": _REPLY}]
    _, has_question, prompt_end = render(question, True).rpartition(_QUESTION)
    if not has_question:
        raise InputError(f"the chat template of {tokenizer.name_or_path} leaves out a message that is plain text")
    before, has_reply, after = _or_nothing(render, answered).rpartition(_QUESTION)[2].partition(_REPLY)
    added = before.removeprefix(prompt_end) if has_reply and before.startswith(prompt_end) else ""
    if prefilled_tag(prompt_end):
        opening, no_thought = "", added or "</think>\n"
    else:
        opening = added.partition(_THINK)[0]
        no_thought = added.removeprefix(opening)
    before_next_turn = _or_nothing(render, [*answered, question[-1]]).partition(_REPLY)[2].partition(_QUESTION)[0]
    closing, end_id = _end_of_turn(tokenizer, after, before_next_turn, prompt_end)
    return Frame(prompt_end, opening, no_thought, closing, end_id)


def _or_nothing(render: Render, messages: Messages) -> str:
    try:
        return render(messages, False)
    except InputError:  # Some templates make prompts only.
        return ""


def _end_of_turn(tokenizer: Any, after: str, before_next_turn: str, prompt_end: str) -> tuple[str, int | None]:
    """The text before the token that ends a reply, and that token, from what follows a last and an earlier reply."""
    marks = {number for text, number in tokenizer.get_added_vocab().items() if text.strip()}
    last, earlier = (tokenizer.encode(text, add_special_tokens=False) for text in (after, before_next_turn))
    last_marks, earlier_marks = ([token for token in ids if token in marks] for ids in (last, earlier))
    # Phi-3 closes every turn with <|end|>, and then the whole conversation with another token.
    common = list(takewhile(lambda pair: pair[0] == pair[1], zip(last_marks, earlier_marks, strict=False)))
    if not last_marks:
        # GLM closes no turn. Its reply ends where it writes the next speaker's mark.
        ends_at_mark = not after.strip() and earlier_marks
        return after.rstrip(), earlier_marks[0] if ends_at_mark else tokenizer.eos_token_id
    end = common[-1][0] if common else last_marks[-1]
    if after == prompt_end:  # The template asks for another reply whatever it is told.
        end = last_marks[0]
    return after.partition(tokenizer.convert_ids_to_tokens(end))[0], end
