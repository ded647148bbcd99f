"""Sampling from any OpenAI-compatible chat service, with no local tokenizer."""

import logging
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

import openai

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Completion, Failure, Request, Result, SamplingSettings
from timehc_trl.sampling.service_replies import OUTPUT_LIMIT, read_response, reasoning_of

logger = logging.getLogger(__name__)

# Not in OpenAI's API. Without them, `vllm serve` takes the model's own penalty and top-k, and drops special tags.
_EXTENSIONS = ("repetition_penalty", "top_k", "skip_special_tokens")
# What a service may refuse, in the order to give it up. max_tokens is not dropped but renamed.
_NEGOTIABLE = (*_EXTENSIONS, "max_tokens", "seed", "top_p", "temperature")
_FAILURES_IN_A_ROW = 10
_HARMLESS_QUESTION = "Reply with the word OK."
_RATE_WINDOW_SECONDS = 60
# The names in DeepSeek's own service. Those who serve its weights, and honour the temperature, spell them otherwise.
_DEEPSEEK = re.compile(r"deepseek-(?!r1)[a-z0-9.-]+")


class OpenAISampler:
    """Each reply is a request of its own, so `n` is never sent, and every vote has its own token count."""

    can_continue = False

    def __init__(self, model: ModelSettings) -> None:
        self._settings = model = model.with_backend()
        self._key = os.environ.get(model.api_key_env, "").strip()
        if not self._key and (not model.base_url or model.api_key_env != ModelSettings.api_key_env):
            # A key given where its variable's name belongs must not be printed.
            name = model.api_key_env if re.fullmatch("[A-Z0-9_]+", model.api_key_env) else "that api_key_env names"
            raise InputError(f"the environment variable {name} is not set; it must hold the service's key")
        self._client = openai.OpenAI(
            api_key=self._key or "none", base_url=model.base_url, max_retries=model.max_retries, timeout=model.timeout
        )
        self._lock = threading.Lock()
        self._refused: frozenset[str] = frozenset()
        self._served_as: set[str] = set()
        self._ignores_sampling = False

    def prepare(self, requests: Sequence[Request], settings: SamplingSettings) -> None:
        """Only the service knows what fits."""

    def sample(self, requests: Sequence[Request], settings: SamplingSettings) -> Iterator[tuple[int, Result]]:
        if any(request.prefix for request in requests):
            raise InputError("a chat service cannot continue a reply; use --backend vllm or transformers")

        def ask(job: tuple[int, int]) -> tuple[int, int, Completion | Failure]:
            return *job, self._complete(requests[job[0]], job[1], settings, self._settings.max_retries)

        failures = 0
        jobs = [(index, sample) for index, request in enumerate(requests) for sample in range(request.n)]
        finished: dict[int, dict[int, Completion | Failure]] = defaultdict(dict)
        # Unlike an executor's threads, this pool's do not hold up Ctrl-C until their requests end.
        with ThreadPool(self._settings.concurrency) as pool:
            for index, sample, result in pool.imap_unordered(ask, jobs):
                failures = failures + 1 if isinstance(result, Failure) else 0
                if failures == _FAILURES_IN_A_ROW:
                    self._stop_unless_it_answers(requests[index], settings)
                    failures = 0
                finished[index][sample] = result
                if len(finished[index]) == requests[index].n:
                    results = [each for _, each in sorted(finished.pop(index).items())]
                    failure = next((each for each in results if isinstance(each, Failure)), None)
                    yield index, failure or [each for each in results if isinstance(each, Completion)]

    def describe(self) -> dict[str, Any]:
        with self._lock:
            used = {"served_as": sorted(self._served_as), "refused_parameters": sorted(self._refused)}
        return used | ({"ignored_parameters": ["temperature", "top_p"]} if self._ignores_sampling else {})

    def close(self) -> None:
        self._client.close()

    def _stop_unless_it_answers(self, request: Request, settings: SamplingSettings) -> None:
        """A harmless question tells a fault that every row would meet from a run of flagged or overlong prompts."""
        messages = [*request.messages[:-1], {"role": "user", "content": _HARMLESS_QUESTION}]
        result = self._complete(replace(request, messages=messages), 0, settings, retries=0)
        if isinstance(result, Failure):
            raise InputError(
                f"{_FAILURES_IN_A_ROW} requests in a row failed, and so did a trivial one, so stopping. "
                f"The last: {result.message}"
            )

    def _complete(
        self, request: Request, sample: int, settings: SamplingSettings, retries: int
    ) -> Completion | Failure:
        """The client retries HTTP errors, for some seconds. This adds broken 200s, and limits that last a minute."""
        for attempt in range(retries + 1):
            try:
                return self._negotiate(request, _parameters(request, sample, settings), settings)
            except (openai.AuthenticationError, openai.NotFoundError) as error:
                check = "the key" if error.status_code == 401 else "the model's name, and that base_url ends as in /v1"
                raise InputError(f"{self._explain(error)}\nCheck {check}.") from None
            except openai.RateLimitError as error:
                if error.code == "insufficient_quota":
                    raise InputError(f"{self._explain(error)}\nCheck the account's credit.") from None
                trouble, pause = self._explain(error), _RATE_WINDOW_SECONDS
            except openai.APIError as error:
                return Failure(self._explain(error))
            except ValueError as error:  # A `BrokenResponse`, or one that is not JSON.
                trouble, pause = self._explain(error), min(2**attempt, _RATE_WINDOW_SECONDS)
            if attempt < retries:
                logger.info("Asking again in %d s. %s", pause, trouble)
                time.sleep(pause)
        return Failure(trouble)

    def _negotiate(self, request: Request, wanted: dict[str, Any], settings: SamplingSettings) -> Completion | Failure:
        """Ask again without what the service objects to. Only a success shows that it was the real objection."""
        left_out = self._refused
        while True:
            body = {name: value for name, value in wanted.items() if name not in left_out}
            if "max_tokens" in left_out:
                body["max_completion_tokens"] = wanted["max_tokens"]
            try:
                response = self._client.chat.completions.create(
                    model=self._settings.model_name_or_path,
                    messages=request.messages,  # type: ignore[arg-type]
                    extra_body=body | self._settings.extra_body,
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if OUTPUT_LIMIT in str(error):
                    self._remember(left_out, settings)
                    return Completion("", wanted["max_tokens"], "length")
                if not (blamed := _blame(error, set(body))):
                    raise
                left_out |= blamed
            else:
                result = read_response(response, wanted["max_tokens"])
                self._remember(left_out, settings)
                self._note_model(response)
                return result

    def _remember(self, left_out: frozenset[str], settings: SamplingSettings) -> None:
        with self._lock:
            new, self._refused = left_out - self._refused, self._refused | left_out
        for name in sorted(new & {"temperature", "top_p", *(["top_k"] if settings.top_k else [])}):
            logger.warning("The service refuses %s=%s, so it uses its own value.", name, getattr(settings, name))

    def _note_model(self, response: Any) -> None:
        name = getattr(response, "model", None) or self._settings.model_name_or_path
        with self._lock:
            self._served_as.add(name)
            if _DEEPSEEK.fullmatch(name) and reasoning_of(response) and not self._ignores_sampling:
                self._ignores_sampling = True
                logger.warning("DeepSeek's thinking mode ignores temperature and top_p: its replies are never greedy.")

    def _explain(self, error: object) -> str:
        """Messages are stored, and a service may echo the key."""
        message = f"{self._client.base_url}: {error}"
        return (message.replace(self._key, "[key]") if self._key else message)[:600]


def _parameters(request: Request, sample: int, settings: SamplingSettings) -> dict[str, Any]:
    optional = {"stop": list(request.stop), "chat_template_kwargs": request.chat_template_kwargs}
    return {
        "max_tokens": request.max_new_tokens or settings.max_new_tokens,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "top_k": settings.top_k or -1,
        "repetition_penalty": 1.0,
        "skip_special_tokens": False,
        "seed": settings.seed_for(request.id, sample),
    } | {name: value for name, value in optional.items() if value}


def _blame(error: openai.APIStatusError, sent: set[str]) -> set[str]:
    """What to leave out next: the parameter that the error names, or else the extensions."""
    candidates = [name for name in _NEGOTIABLE if name in sent]
    if "max_completion_tokens" not in str(error) and "max_tokens" in candidates:
        candidates.remove("max_tokens")
    named = [name for name in candidates if name == error.param]
    named = named or [name for name in candidates if re.search(rf"\b{name}\b", str(error))]
    return set(named[:1]) or sent & set(_EXTENSIONS)
