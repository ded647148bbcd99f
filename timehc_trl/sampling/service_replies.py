"""What a chat service's response means: the model's reply, however poor, or the service's own trouble."""

from typing import Any

from timehc_trl.sampling.sampler import Completion, Failure

# Services spell their finish reasons in many ways. Any other is an ordinary end.
_RAN_OUT = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded", "repetition")
_BROKEN_OFF = ("abort", "cancel", "error", "insufficient_system_resource", "network_error", "timeout")
_FILTERED = ("content_filter", "prohibited_content", "recitation", "safety", "sensitive")

OUTPUT_LIMIT = "model output limit was reached"
"""OpenAI reports a reply that ran out of tokens with a 400 that says this."""


class BrokenResponse(ValueError):
    """A 200 that holds no whole reply. Asking again may get one."""


def read_response(response: Any, max_tokens: int) -> Completion | Failure:
    """The client checks nothing in a response, so any field may be absent."""
    choice, reasoning = _choice(response), reasoning_of(response)
    if error := getattr(response, "error", None) or getattr(choice, "error", None):
        if OUTPUT_LIMIT in str(error):
            return Completion("", max_tokens, "length")
        raise BrokenResponse(f"an error in place of a reply: {error}")
    ending = str(getattr(choice, "finish_reason", None) or "").lower()
    if ending.startswith(_FILTERED):
        return Failure(f"the service ended the reply with {ending!r}")
    if ending.startswith(_BROKEN_OFF):
        raise BrokenResponse(f"the service ended the reply with {ending!r}")
    message = getattr(choice, "message", None)
    tokens = getattr(getattr(response, "usage", None), "completion_tokens", None)
    text = getattr(message, "content", None) or getattr(message, "refusal", None) or ""
    if not isinstance(text, str):
        return Failure("the service sent the reply in parts, not as text")
    ran_out = ending in _RAN_OUT or (not ending and (tokens or 0) >= max_tokens)
    if not (ran_out or text.strip() or (ending and message) or reasoning.rstrip().endswith("</answer>")):
        raise BrokenResponse(f"a response without a reply: {response}")
    return Completion(_whole_reply(reasoning, text, ran_out), tokens, "length" if ran_out else "stop")


def reasoning_of(response: Any) -> str:
    message = getattr(_choice(response), "message", None)
    return str(getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or "")


def _choice(response: Any) -> Any:
    return next(iter(getattr(response, "choices", None) or ()), None)


def _whole_reply(reasoning: str, text: str, ran_out: bool) -> str:
    if not reasoning:
        # The service's chat template may have written the opening tag, as R1's does.
        return f"<think>{text}" if "</think>" in text and "<think>" not in text.partition("</think>")[0] else text
    if text:
        return f"<think>{reasoning}</think>{text}"
    # vLLM's parser calls all of a reply reasoning unless it meets `</think>`, even if the model never began to think.
    return f"<think>{reasoning}" if ran_out else reasoning
