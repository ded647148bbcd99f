"""Names derived from content, so that they do not depend on the order of a file's rows."""

import hashlib


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\x1f".join(parts).encode(errors="surrogatepass")).hexdigest()[:16]


def story_fingerprint(story: list[str]) -> str:
    """The same for one story however it is cut into units, spaced or capitalised."""
    return fingerprint("".join("".join(story).casefold().split()))
