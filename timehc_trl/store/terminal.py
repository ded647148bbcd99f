"""Text from a user, a model or a service, made safe to show."""

import re

# Control codes drive terminals, direction overrides reorder the figures beside them, and half a surrogate pair,
# which a service can send, cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` with each character that cannot be shown written as its escape. Line breaks and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """`printable`, for a name or a message that must not start a line of its own."""
    return printable(" ".join(text.split()))


def cut_middle(text: str, limit: int) -> str:
    """`text` in about `limit` characters. Both ends stay, since a reply's answer is at its end."""
    if len(text) <= limit:
        return text
    kept = limit // 2
    return f"{text[:kept]} […{len(text) - 2 * kept:,} characters left out…] {text[-kept:]}"
