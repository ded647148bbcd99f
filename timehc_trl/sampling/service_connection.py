"""The HTTP side of a chat service: which key it gets, when a request has taken too long, and what is worth a retry.

The OpenAI client does all the retrying. This only tells it of the troubles that it would not notice.
"""

import json
import os
import re
from contextlib import closing
from time import monotonic
from typing import Any

import httpx2
import openai

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.service_replies import BrokenResponse, read_response

_OPENAI_KEY = "OPENAI_API_KEY"
_OPENAI_HOST = re.compile(r"(?:\w+\.)?api\.openai\.com")
# The client adds an organisation, a project and custom headers from OPENAI_* variables, which may hold secrets.
_NEUTRAL_HEADERS = {"accept", "accept-encoding", "connection", "content-length", "content-type", "host", "user-agent"}
_RATE_WINDOW_SECONDS = 60


def service_key(model: ModelSettings) -> str:
    """The key in the variable that the user named, or OpenAI's variable for its own service. "" is no key."""
    variable = model.api_key_env or (_OPENAI_KEY if owns_openai_variables(model.base_url) else None)
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not key and (model.api_key_env or not model.base_url):
        # A key that was given in place of its variable's name must not be printed.
        name = variable if re.fullmatch("[A-Z0-9_]+", variable) else "that api_key_env names"
        raise InputError(f"the environment variable {name} is not set; it must hold the service's key")
    if not (key.isascii() and key.isprintable()):
        raise InputError("the service's key holds a line break or a character outside ASCII; copy it again")
    return key


def owns_openai_variables(base_url: str | None) -> bool:
    """The OPENAI_* variables belong to the service that OPENAI_BASE_URL names or, without that, to OpenAI."""
    if not base_url:
        return True
    url = httpx2.URL(base_url)
    if own := os.environ.get("OPENAI_BASE_URL"):
        return _origin(url) == _origin(httpx2.URL(own))
    return url.scheme == "https" and bool(_OPENAI_HOST.fullmatch(url.host))


def open_client(model: ModelSettings, key: str) -> openai.OpenAI:
    connection = _Connection(key, owns_openai_variables(model.base_url), model.timeout)
    return openai.OpenAI(
        api_key=key or "none",
        base_url=model.base_url,
        max_retries=model.max_retries,
        timeout=model.timeout,
        http_client=connection,
    )


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


class _Connection(openai.DefaultHttpxClient):
    """Every attempt at a request passes through `send`."""

    def __init__(self, key: str, owns_openai_variables: bool, seconds: float) -> None:
        super().__init__()
        self._service_key = key
        self._owns_openai_variables = owns_openai_variables
        self._seconds = seconds

    def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        if not self._owns_openai_variables:
            for name in set(request.headers) - _NEUTRAL_HEADERS:
                del request.headers[name]
            if self._service_key:
                request.headers["authorization"] = f"Bearer {self._service_key}"
        response = self._read_in_time(request, options)
        if response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
            _advise_on_rate_limit(response)
        elif response.is_success and request.method == "POST":
            try:
                read_response(response.text, json.loads(request.content))
            except BrokenResponse as error:
                raise httpx2.RemoteProtocolError(str(error), request=request) from None
        return response

    def _read_in_time(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        """The client's own timeout starts again with every byte, and a busy service sends newlines to that end."""
        deadline, chunks = monotonic() + self._seconds, []
        with closing(super().send(request, stream=True, **options)) as response:
            for chunk in response.iter_raw():
                if monotonic() > deadline:
                    raise httpx2.ReadTimeout(f"no whole reply within {self._seconds:g} seconds", request=request)
                chunks.append(chunk)
        content = b"".join(chunks)
        return httpx2.Response(response.status_code, headers=response.headers, content=content, request=request)


def _advise_on_rate_limit(response: httpx2.Response) -> None:
    """Left alone, the client spends its retries within seconds, though most limits are per minute."""
    if "insufficient_quota" in response.text:
        response.headers["x-should-retry"] = "false"
    response.headers.setdefault("retry-after", str(_RATE_WINDOW_SECONDS))
