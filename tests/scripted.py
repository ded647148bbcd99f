"""A sampler that says what a test tells it to."""

import re

from timehc_trl.sampling.sampler import Completion, Failure

# Tags and words are a token each, and white space goes with what follows it.
TOKEN = re.compile(r"\s*(?:</?[a-z ]+>|[^\s<]+|<)|\s+")


class ScriptedSampler:
    """Replies from `script`: a function of the request, or a dict by request id.

    A reply is a string (the new text only), a list of `n` of them, or a `Failure`. Stop strings and token limits
    are applied as a real backend would. Results come back in reverse, and `requests` keeps what was asked.
    """

    def __init__(self, script, *, prefill="", can_continue=True):
        self.script = script if callable(script) else lambda request: script[request.id]
        self.prefill = prefill
        self.can_continue = can_continue
        self.requests = []
        self.closed = False

    def prepare(self, requests, settings):
        pass

    def sample(self, requests, settings):
        for index, request in reversed(list(enumerate(requests))):
            self.requests.append(request)
            said = self.script(request)
            if isinstance(said, Failure):
                yield index, said
            else:
                texts = [said] * request.n if isinstance(said, str) else said[: request.n]
                yield index, [self._complete(text, request, settings) for text in texts]

    def describe(self):
        return {"backend": "scripted"}

    def close(self):
        self.closed = True

    def _complete(self, text, request, settings):
        start = request.prefix or self.prefill
        limit = request.max_new_tokens or settings.max_new_tokens
        tokens = TOKEN.findall(text)
        for count in range(1, min(len(tokens), limit) + 1):
            written = "".join(tokens[:count])
            for stop in request.stop:
                if stop in written:
                    return Completion(start + written[: written.index(stop)], count, "stop_string")
        if len(tokens) >= limit:
            return Completion(start + "".join(tokens[:limit]), limit, "length")
        return Completion(start + text, len(tokens) + 1, "stop")
