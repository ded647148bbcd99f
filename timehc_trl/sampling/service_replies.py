"""What a chat service's response means: the model's reply, however poor, or the service's own trouble."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from timehc_trl.sampling.sampler import Completion, Failure, token_count

# Services spell their finish reasons in many ways. Any other is an ordinary end.
_RAN_OUT = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded", "repetition")
_BROKEN_OFF = ("abort", "cancel", "error", "insufficient_system_resource", "network_error", "timeout")
_FILTERED = ("content_filter", "prohibited_content", "recitation", "safety", "sensitive")

OUTPUT_LIMIT = "model output limit was reached"
"""OpenAI reports a reply that ran out of tokens with a 400 that says this."""


class BrokenResponse(ValueError):
    """A 200 that holds no whole reply. Asking again may get one."""


@dataclass(frozen=True)
class ServiceReply:
    result: Completion | Failure
    model: str = ""
    """The name that the service answered under, if it gave one."""
    has_reasoning: bool = False
    """Whether reasoning came in a field of its own."""


def out_of_tokens(request_body: Mapping[str, Any]) -> ServiceReply:
    return ServiceReply(Completion("", _token_limit(request_body), "length"))


def read_response(response_text: str, request_body: Mapping[str, Any]) -> ServiceReply:
    """Any field may be absent, or of another type than OpenAI's."""
    try:
        response = json.loads(response_text)
    except ValueError:
        raise BrokenResponse(f"a response that is not JSON: {response_text.strip()}") from None
    choices = _field(response, "choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    if error := _field(response, "error") or _field(choice, "error"):
        if OUTPUT_LIMIT in str(error):
            return out_of_tokens(request_body)
        raise BrokenResponse(f"an error in place of a reply: {error}")

    ending = str(_field(choice, "finish_reason") or "").lower()
    if ending.startswith(_FILTERED):
        return ServiceReply(Failure(f"the service ended the reply with {ending!r}"))
    if ending.startswith(_BROKEN_OFF):
        raise BrokenResponse(f"the service ended the reply with {ending!r}")

    message = _field(choice, "message")
    text = _field(message, "content") or _field(message, "refusal") or ""
    if not isinstance(text, str):
        return ServiceReply(Failure("the service sent the reply in parts, not as text"))
    reasoning = str(_field(message, "reasoning_content") or _field(message, "reasoning") or "")
    tokens = token_count(_field(_field(response, "usage"), "completion_tokens"))
    limit = _token_limit(request_body)
    ran_out = ending in _RAN_OUT if ending else bool(tokens and limit and tokens >= limit)
    ended_in_silence = bool(ending) and message is not None
    if not (ran_out or text.strip() or ended_in_silence or reasoning.rstrip().endswith("</answer>")):
        raise BrokenResponse(f"a response without a reply: {response}")
    completion = Completion(_whole_reply(reasoning, text, ran_out), tokens, "length" if ran_out else "stop")
    return ServiceReply(completion, str(_field(response, "model") or ""), bool(reasoning))


def _field(parent: Any, name: str) -> Any:
    return parent.get(name) if isinstance(parent, dict) else None


def _token_limit(request_body: Mapping[str, Any]) -> int | None:
    return token_count(request_body.get("max_completion_tokens") or request_body.get("max_tokens"))


def _whole_reply(reasoning: str, text: str, ran_out: bool) -> str:
    if not reasoning:
        # The service's chat template may have written the opening tag, as R1's does.
        return f"<think>{text}" if "</think>" in text and "<think>" not in text.partition("</think>")[0] else text
    if text:
        return f"<think>{reasoning}</think>{text}"
    # vLLM's parser calls all of a reply reasoning unless it meets `</think>`, even if the model never began to think.
    return f"<think>{reasoning}" if ran_out else reasoning
