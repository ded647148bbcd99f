"""Sampling from any OpenAI-compatible chat service, with no local tokenizer."""

import logging
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

import httpx2
import openai

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Completion, Failure, Request, Result, SamplingSettings
from timehc_trl.sampling.service_connection import open_client, service_key
from timehc_trl.sampling.service_replies import OUTPUT_LIMIT, ServiceReply, out_of_tokens, read_response
from timehc_trl.store.terminal import one_line

logger = logging.getLogger(__name__)

# Not in OpenAI's API. Without them, `vllm serve` takes the model's own penalty and top-k, and drops special tags.
_EXTENSIONS = ("repetition_penalty", "top_k", "skip_special_tokens")
# What a service may refuse, in the order to give it up. max_tokens is not dropped but renamed.
_NEGOTIABLE = (*_EXTENSIONS, "max_tokens", "seed", "top_p", "temperature")
_BAD_REQUEST = (openai.BadRequestError, openai.UnprocessableEntityError)
_FAILURES_IN_A_ROW = 10
_HARMLESS_QUESTION = "Reply with the word OK."
_LONGEST_ERROR = 600
_MODEL_LIST_SECONDS = 10
# The names in DeepSeek's own service. Those who serve its weights, and honour the temperature, spell them otherwise.
_DEEPSEEK = re.compile(r"deepseek-(?!r1)[a-z0-9.-]+")


class OpenAISampler:
    """Each reply is a request of its own, so `n` is never sent, and every vote has its own token count.

    All replies come from one model under one set of parameters, which is settled by the first request that succeeds.
    """

    can_continue = False

    def __init__(self, model: ModelSettings) -> None:
        self._settings = model.with_backend()
        self._key = service_key(self._settings)
        self._client = open_client(self._settings, self._key)
        self._lock = threading.Lock()
        self._negotiating = threading.Lock()
        self._refused: frozenset[str] | None = None
        self._served_as = ""
        self._served_from = ""
        self._ignores_sampling = False

    def prepare(self, requests: Sequence[Request], settings: SamplingSettings) -> None:
        """Only the service knows what fits. `vllm serve` does say which weights stand behind a name."""
        client = self._client.with_options(max_retries=0, timeout=_MODEL_LIST_SECONDS)
        try:
            listed = client.get("/models", cast_to=httpx2.Response).json()["data"]
            roots = {entry["id"]: entry.get("root") for entry in listed}
        except (openai.APIError, ValueError, LookupError, TypeError):  # Many services list no models.
            return
        self._served_from = str(roots.get(self._settings.model_name_or_path) or "")

    def sample(self, requests: Sequence[Request], settings: SamplingSettings) -> Iterator[tuple[int, Result]]:
        if any(request.prefix for request in requests):
            raise InputError("a chat service cannot continue a reply; use --backend vllm or transformers")

        def complete(job: tuple[int, int]) -> tuple[int, int, Completion | Failure]:
            index, sample = job
            return index, sample, self._complete(requests[index], sample, settings)

        failures = 0
        jobs = [(index, sample) for index, request in enumerate(requests) for sample in range(request.n)]
        finished: dict[int, dict[int, Completion | Failure]] = defaultdict(dict)
        # Unlike an executor's threads, this pool's do not hold up Ctrl-C until their requests end.
        with ThreadPool(self._settings.concurrency) as pool:
            for index, sample, result in pool.imap_unordered(complete, jobs):
                failures = failures + 1 if isinstance(result, Failure) else 0
                if failures == _FAILURES_IN_A_ROW:
                    self._stop_unless_it_answers(requests[index], settings)
                    failures = 0
                finished[index][sample] = result
                if len(finished[index]) == requests[index].n:
                    yield index, _all_or_failure(finished.pop(index))

    def describe(self) -> dict[str, Any]:
        with self._lock:
            used: dict[str, Any] = {
                "served_as": [self._served_as] if self._served_as else [],
                "refused_parameters": sorted(self._refused or ()),
            }
            if self._served_from:
                used["served_from"] = self._served_from
            if self._ignores_sampling:
                used["ignored_parameters"] = ["temperature", "top_p"]
        return used

    def close(self) -> None:
        self._client.close()

    def _stop_unless_it_answers(self, request: Request, settings: SamplingSettings) -> None:
        """A harmless question tells a fault that every row would meet from a run of flagged or overlong prompts."""
        result = self._complete(_harmless(request), 0, settings)
        if isinstance(result, Failure):
            raise InputError(
                f"{_FAILURES_IN_A_ROW} requests in a row failed, and so did a trivial one, so stopping. "
                f"The last: {result.message}"
            )

    def _complete(self, request: Request, sample: int, settings: SamplingSettings) -> Completion | Failure:
        """By the time that an error arrives here, the client has spent its retries."""
        try:
            reply = self._ask_with_accepted_parameters(request, sample, settings)
        except openai.APIError as error:
            if advice := self._advice_if_fatal(error):
                raise InputError(f"{self._explain(error)}\n{advice}") from None
            return Failure(self._explain(error))
        self._note_model(reply)
        return reply.result

    def _ask_with_accepted_parameters(self, request: Request, sample: int, settings: SamplingSettings) -> ServiceReply:
        parameters = _parameters(request, sample, settings)
        if self._refused is None:
            try:
                reply = self._ask(request, parameters, left_out=())
            except _BAD_REQUEST:
                self._negotiate(_harmless(request), parameters, settings)
            else:
                self._settle(frozenset(), settings)
                return reply
        return self._ask(request, parameters, self._refused or ())

    def _negotiate(self, harmless: Request, parameters: dict[str, Any], settings: SamplingSettings) -> None:
        """Find what the service refuses. The question is a harmless one, since a prompt too can be refused."""
        with self._negotiating:
            if self._refused is not None:
                return
            left_out: frozenset[str] = frozenset()
            while objection := self._objection(harmless, parameters, left_out):
                ours = parameters.keys() - left_out - self._settings.extra_body.keys()
                if not (blamed := _blame(objection, ours)):
                    return
                left_out |= blamed
            # An objection that is not made a second time was some passing trouble.
            if left_out and not self._objection(harmless, parameters, left_out=()):
                left_out = frozenset()
            self._settle(left_out, settings)

    def _objection(
        self, request: Request, parameters: dict[str, Any], left_out: Collection[str]
    ) -> openai.APIStatusError | None:
        try:
            self._ask(request, parameters, left_out)
        except _BAD_REQUEST as error:
            return error
        return None

    def _ask(self, request: Request, parameters: dict[str, Any], left_out: Collection[str]) -> ServiceReply:
        body = {name: value for name, value in parameters.items() if name not in left_out}
        if "max_tokens" in left_out or "max_completion_tokens" in self._settings.extra_body:
            body.pop("max_tokens", None)
            body["max_completion_tokens"] = parameters["max_tokens"]
        body |= {"model": self._settings.model_name_or_path, "messages": request.messages, **self._settings.extra_body}
        try:
            response = self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except _BAD_REQUEST as error:
            if OUTPUT_LIMIT in error.response.text:
                return out_of_tokens(body)
            raise
        return read_response(response.text, body)

    def _settle(self, refused: frozenset[str], settings: SamplingSettings) -> None:
        with self._lock:
            if self._refused is not None:
                return
            self._refused = refused
        for name in sorted(refused & {"temperature", "top_p", "top_k"}):
            if name != "top_k" or settings.top_k:
                logger.warning("The service refuses %s=%s, so it uses its own value.", name, getattr(settings, name))

    def _note_model(self, reply: ServiceReply) -> None:
        with self._lock:
            self._served_as = self._served_as or reply.model
            if reply.model and reply.model != self._served_as:
                raise InputError(
                    f"the service answered as {self._served_as!r} and then as {reply.model!r}, and two models'"
                    " replies make no result. Name one version of one model."
                )
            name = reply.model or self._settings.model_name_or_path
            if _DEEPSEEK.fullmatch(name) and reply.has_reasoning and not self._ignores_sampling:
                self._ignores_sampling = True
                logger.warning("DeepSeek's thinking mode ignores temperature and top_p: its replies are never greedy.")

    def _advice_if_fatal(self, error: openai.APIError) -> str | None:
        """For an error that every request would meet."""
        if isinstance(error, openai.AuthenticationError):
            if self._key:
                return "Check the key."
            return "No key was sent. Name the variable that holds this service's key with --api_key_env."
        if isinstance(error, openai.NotFoundError):
            return "Check the model's name, and that base_url ends as in /v1."
        return "Check the account's credit." if error.code == "insufficient_quota" else None

    def _explain(self, error: openai.APIError) -> str:
        """Messages are printed and stored, and a service may send anything, or echo the key."""
        if isinstance(error, openai.APIStatusError):
            trouble = f"error {error.status_code}: {error.body}"
        else:
            trouble = str(error.__cause__ or "") or str(error)
        message = f"{self._client.base_url}: {trouble}"
        return one_line(message.replace(self._key, "[key]") if self._key else message)[:_LONGEST_ERROR]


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


def _harmless(request: Request) -> Request:
    return replace(request, messages=[*request.messages[:-1], {"role": "user", "content": _HARMLESS_QUESTION}])


def _blame(error: openai.APIStatusError, sent: set[str]) -> set[str]:
    """What to leave out next: the parameter that the error names, or else the extensions."""
    candidates = [name for name in _NEGOTIABLE if name in sent]
    if "max_completion_tokens" not in error.response.text and "max_tokens" in candidates:
        candidates.remove("max_tokens")
    named = [name for name in candidates if name == error.param]
    named = named or [name for name in candidates if re.search(rf"\b{name}\b", error.response.text)]
    return set(named[:1]) or sent & set(_EXTENSIONS)


def _all_or_failure(by_sample: dict[int, Completion | Failure]) -> Result:
    completions = []
    for _, result in sorted(by_sample.items()):
        if isinstance(result, Failure):
            return result
        completions.append(result)
    return completions
