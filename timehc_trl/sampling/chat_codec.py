"""From requests to token ids and back. Training and both local backends use it, so they see the same text."""

import json
from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_frame import Frame, find_frame
from timehc_trl.sampling.checkpoint import Checkpoint, find_file, load_tokenizer
from timehc_trl.sampling.control_tokens import REPLY_TAGS, ControlTokens, unescape
from timehc_trl.sampling.sampler import Completion, Request, SamplingSettings
from timehc_trl.store.records import read_json
from timehc_trl.task.prompts import Messages

_TOKENIZED_AT_ONCE = 1024
# A continued reply is tokenised anew and holds inserted tags, so it can outgrow its count of generated tokens.
_CONTINUATION_HEADROOM = 256


@dataclass(frozen=True)
class Prompt:
    """A request, ready for a model."""

    ids: Sequence[int]
    reply_start: str
    """The part of the reply that is already in `ids`."""
    stop: tuple[str, ...]
    limit: int
    frame: Frame = field(default_factory=Frame)


class ChatCodec:
    def __init__(self, tokenizer: Any, config: Any = None, end_of_turn: int | Collection[int] | None = None) -> None:
        """`end_of_turn` is the generation config's `eos_token_id`, the one value taken from it."""
        if not getattr(tokenizer, "chat_template", None):
            raise InputError(f"{tokenizer.name_or_path or 'the tokenizer'} has no chat template; use an instruct model")
        self.tokenizer = tokenizer
        self.context: int | None = config and getattr(config.get_text_config(), "max_position_embeddings", None)
        self.window = 0
        """How many tokens a sequence may reach: what the prepared prompts need, within the model's context."""
        self._listed_ends = end_of_turn if isinstance(end_of_turn, Collection) else [end_of_turn]
        self._control = ControlTokens(tokenizer)
        self._frames: dict[str, Frame] = {}
        self._prepared: dict[str, tuple[Request, Prompt]] = {}

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "ChatCodec":
        generation = find_file(checkpoint.weights, "generation_config.json", checkpoint.revision)
        stored = read_json(generation or checkpoint.config_file)
        tokenizer = load_tokenizer(*checkpoint.tokenizer, trust_remote_code=checkpoint.trust_remote_code)
        return cls(tokenizer, checkpoint.load_config(), stored.get("eos_token_id"))

    @cached_property
    def end_ids(self) -> set[int]:
        """The tokens that end a reply. In a base model, the template's end of turn is not the `eos_token`."""
        try:
            end_of_turn = self.frame(Request("a probe", [])).end_id
        except InputError:  # It needs a system message, or takes no prompt at all, which `prompts` reports.
            end_of_turn = None
        ends = (*self._listed_ends, self.tokenizer.eos_token_id, end_of_turn)
        return {token for token in ends if token is not None}

    def frame(self, request: Request) -> Frame:
        """What the template writes around the reply, under this request's system prompt and switches."""
        system = [message for message in request.messages if message["role"] == "system"]
        key = json.dumps([system, request.chat_template_kwargs], default=repr)
        if key not in self._frames:
            self._frames[key] = find_frame(partial(self._apply_template, request), self.tokenizer, system)
        return self._frames[key]

    def prepare(self, requests: Sequence[Request], settings: SamplingSettings) -> None:
        """Tokenise ahead and set `window`. A prompt is never cut, so one that does not fit is an error."""
        prompts = self.prompts(requests, settings.max_new_tokens)
        self._prepared = {request.id: (request, prompt) for request, prompt in zip(requests, prompts, strict=True)}
        needs = [len(prompt.ids) + prompt.limit for prompt in prompts]
        most = max(needs, default=0)
        if self.context and most > self.context:
            longest = needs.index(most)
            room = self.context - len(prompts[longest].ids)
            raise InputError(
                f"{sum(need > self.context for need in needs)} prompt(s) leave no room for {prompts[longest].limit} new"
                f" tokens in the model's context of {self.context}; the longest, {requests[longest].id!r}, has"
                f" {len(prompts[longest].ids)} tokens. "
                + (f"Set max_new_tokens to {room} or less." if room > 0 else "Use a model with a longer context.")
            )
        self.window = max(self.window, most + _CONTINUATION_HEADROOM)
        self.window = min(self.window, self.context or self.window)

    def encode(self, requests: Sequence[Request], settings: SamplingSettings) -> list[Prompt]:
        """Each prompt's `limit` is cut to what the window leaves, which may be 0."""
        fresh = [request for request in requests if self._prepared.get(request.id, (None,))[0] != request]
        encoded = dict(zip(map(id, fresh), self.prompts(fresh), strict=True))
        prompts = []
        for request in requests:
            prompt = encoded.get(id(request)) or self._prepared[request.id][1]
            limit = min(request.max_new_tokens or settings.max_new_tokens, self.window - len(prompt.ids))
            prompts.append(replace(prompt, limit=max(limit, 0)))
        return prompts

    def is_finished(self, prompt: Prompt, new_ids: list[int]) -> bool:
        if new_ids[-1] in self.end_ids or len(new_ids) >= prompt.limit:
            return True
        # A stop string spans several tokens, but never more than it has bytes.
        return any(stop in self._text(new_ids[-len(stop.encode()) :]) for stop in prompt.stop)

    def decode(self, prompt: Prompt, new_ids: Sequence[int]) -> Completion:
        ended = bool(new_ids) and new_ids[-1] in self.end_ids
        # SentencePiece drops the first token's leading space, unless something is decoded before it.
        lead = list(prompt.ids[-4:]) if prompt.reply_start else []
        # A model may list </answer> among its end tokens, and that is part of the reply.
        written = new_ids[:-1] if ended and self._text([new_ids[-1]]) not in REPLY_TAGS else new_ids
        text = prompt.frame.removed_from(self._text([*lead, *written])[len(self._text(lead)) :])
        if stops := [text.index(stop) for stop in prompt.stop if stop in text]:
            return Completion(prompt.reply_start + text[: min(stops)], len(new_ids), "stop_string")
        return Completion(prompt.reply_start + text, len(new_ids), "stop" if ended else "length")

    def _text(self, ids: list[int]) -> str:
        # Some models' <think> and <answer> are special tokens.
        return self.tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def prompts(self, requests: Sequence[Request], max_new_tokens: int = 0) -> list[Prompt]:
        prompts = []
        for first in range(0, len(requests), _TOKENIZED_AT_ONCE):
            chunk = requests[first : first + _TOKENIZED_AT_ONCE]
            texts, starts = zip(*map(self._render, chunk), strict=True)
            prompts += [
                Prompt(
                    array("i", ids), start, request.stop, request.max_new_tokens or max_new_tokens, self.frame(request)
                )
                for request, ids, start in zip(chunk, self._control.encode(texts), starts, strict=True)
            ]
        return prompts

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Text that is no prompt, such as the opening of a mode. A control token in it is spelled out."""
        return self._control.encode([self._control.escape(text) for text in texts])

    def taught_ids(self, frame: Frame, replies: Sequence[str], has_tags: bool) -> list[list[int]]:
        """What a model must write after its prompt to give each reply: the reply in its frame, and the end of turn."""
        if frame.end_id is None:
            raise InputError("neither the chat template nor the tokenizer has a token that ends a reply")
        texts = [frame.around(self._control.escape(reply), has_tags) for reply in replies]
        # SentencePiece gives a text a leading space, unless something is encoded before it.
        lead, *in_context = self._control.encode([frame.prompt_end + text for text in ("", *texts)])
        return [
            [*(ids[len(lead) :] if ids[: len(lead)] == lead else self._control.encode([text])[0]), frame.end_id]
            for text, ids in zip(texts, in_context, strict=True)
        ]

    def render(self, request: Request) -> tuple[str, str]:
        """The text that the model continues, and the end of it that belongs to the reply."""
        text, start = self._render(request)
        return unescape(text), start

    def _render(self, request: Request) -> tuple[str, str]:
        # A system prompt is a setting, and may hold a model's switch on purpose. The user's turn is data.
        messages = [
            message | {"content": self._control.escape(message["content"])} if message["role"] == "user" else message
            for message in request.messages
        ]
        text, frame = self._apply_template(request, messages, True), self.frame(request)
        start = request.prefix or frame.prefill
        # A reply that the model began in a channel of its own has that channel's opening already.
        opening = frame.opening if start and not self._control.occur_in(start) else ""
        return text.removesuffix(frame.prefill) + opening + start, start

    def _apply_template(self, request: Request, messages: Messages, wants_reply: bool) -> str:
        """The one place where a chat is rendered."""
        try:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=wants_reply, **request.chat_template_kwargs
            )
        except Exception as error:  # A template raises whatever its author chose.
            hint = "; if it takes no system message, pass an empty system_prompt" if len(request.messages) > 1 else ""
            raise InputError(f"the chat template refuses the prompt of {request.id!r} ({error}){hint}") from error
