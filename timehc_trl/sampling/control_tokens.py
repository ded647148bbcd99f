"""Keeps a user's text from being read as a chat template's control tokens, such as `<|im_end|>`."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer

from timehc_trl.errors import InputError
from timehc_trl.task.modes import MODES

# Unicode sets these two aside for a program's own use. One breaks up a user's token, the other renames a real one.
_BREAK, _REAL = "\ufdd0", "\ufdd1"
REPLY_TAGS = {f"<{slash}{mode.tag or 'answer'}>" for mode in MODES.values() for slash in ("", "/")}


class ControlTokens:
    """`escape` a user's text, put it through the template, and `encode` the result."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, template = tokenizer, str(tokenizer.chat_template)
        # Not all are marked as special: DeepSeek's <｜User｜> is not.
        self._tokens = {
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if len(token.content) > 1 and (token.special or (token.content[0] in "<[" and token.content in template))
        } - REPLY_TAGS
        self._any = re.compile("|".join(map(re.escape, sorted(self._tokens, key=len, reverse=True))) or "(?!)")

    def occur_in(self, text: str) -> bool:
        return bool(self._any.search(text))

    def escape(self, text: str) -> str:
        text = unescape(text).replace(_REAL, "")
        while self._any.search(text):
            text = self._any.sub(lambda token: token[0][0] + _BREAK + token[0][1:], text)
        return text

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The template has written any BOS already."""
        plain = self._tokenizer(list(map(unescape, texts)), add_special_tokens=False, verbose=False)["input_ids"]
        return [self._spelled(text) if _BREAK in text else ids for text, ids in zip(texts, plain, strict=True)]

    def _spelled(self, text: str) -> list[int]:
        """In one call, since a text that is tokenised in pieces gains spaces under SentencePiece."""
        speller, real_ids = self._speller
        renamed = unescape(self._any.sub(lambda token: _REAL + token[0], text))
        return [real_ids.get(token, token) for token in speller.encode(renamed, add_special_tokens=False).ids]

    @cached_property
    def _speller(self) -> tuple[Tokenizer, dict[int | None, int]]:
        """A copy of the tokenizer that knows the control tokens only by their new names, and its ids' true values."""
        if not getattr(self._tokenizer, "is_fast", False):
            raise InputError(f"the data holds a control token, which {type(self._tokenizer).__name__} cannot spell out")
        parts = json.loads(self._tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
        for token in parts["added_tokens"]:
            if token["content"] in self._tokens:
                token.update(content=_REAL + token["content"], normalized=False)
        # The model under the added tokens may know them too, as pieces or as the result of a merge.
        model, renamed = parts["model"], {token: _REAL + token for token in self._tokens}
        if isinstance(model["vocab"], dict):
            model["vocab"] = {renamed.get(piece, piece): number for piece, number in model["vocab"].items()}
        else:
            model["vocab"] = [[renamed.get(piece, piece), score] for piece, score in model["vocab"]]
        model["merges"] = [pair for pair in model.get("merges", ()) if self._tokens.isdisjoint([*pair, "".join(pair)])]
        model["unk_token"] = renamed.get(model.get("unk_token"), model.get("unk_token"))
        speller = Tokenizer.from_str(json.dumps(parts))
        return speller, {speller.token_to_id(token["content"]): token["id"] for token in parts["added_tokens"]}


def unescape(text: str) -> str:
    return text.replace(_BREAK, "")
