"""Between examples and one model's tokens."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from trl.chat_template_utils import get_chat_template_end_of_turn_token_id

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import Prompter
from timehc_trl.task.replies import prefilled_tag


class PromptCodec:
    """Renders prompts through the tokenizer's own chat template, and reads replies back whole."""

    def __init__(self, tokenizer: Any, prompter: Prompter) -> None:
        if not getattr(tokenizer, "chat_template", None):
            raise InputError(f"{tokenizer.name_or_path or 'the tokenizer'} has no chat template; use a chat model")
        self.tokenizer, self.prompter = tokenizer, prompter
        try:
            rendered = self.render(Example(id="probe", story=["-"], question="-", answer="-"))
        except Exception as error:  # A template raises whatever its author chose.
            hint = "; if it takes no system message, pass an empty system_prompt" if prompter.system_prompt else ""
            raise InputError(f"the chat template refuses the prompt ({error}){hint}") from error
        self.prefill = prefilled_tag(rendered)
        """What the template writes of the reply."""

    def render(self, example: Example) -> str:
        messages = self.prompter.messages(example)
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, **self.prompter.chat_template_kwargs
        )

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The template has written any BOS already."""
        return self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"] if texts else []

    def encode_prompts(self, examples: Sequence[Example]) -> list[list[int]]:
        """An example that is repeated, as for a group, is encoded once."""
        distinct = {id(example): example for example in examples}
        encoded = dict(zip(distinct, self.encode([self.render(each) for each in distinct.values()]), strict=True))
        return [encoded[id(example)] for example in examples]

    def decode_reply(self, ids: Sequence[int], end_tokens: Collection[int]) -> str:
        """Special tokens stay, since a tokenizer may count the tags among them."""
        body = ids[:-1] if ids and ids[-1] in end_tokens else ids
        return self.prefill + self.tokenizer.decode(body, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    @cached_property
    def end_of_turn(self) -> int:
        token = get_chat_template_end_of_turn_token_id(self.tokenizer)
        return self.tokenizer.eos_token_id if token is None else token
