"""How a model is asked: its prompt, its token limit and any test-time scaling. Evaluating and asking share it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.evaluation.subject import DEFAULT_PARADIGM, Subject
from timehc_trl.ranges import check_ranges
from timehc_trl.sampling.budget_forcing import CANNOT_WAIT, check_budget, force_budget
from timehc_trl.sampling.sampler import Request, Result, Sampler, SamplingSettings
from timehc_trl.task.example import Example
from timehc_trl.task.modes import Mode, find_modes
from timehc_trl.task.paradigms import PARADIGMS, Paradigm, get_paradigm
from timehc_trl.task.prompts import Prompter

VOTING_TEMPERATURE = 1.0
ANSWER_TOKENS = 64
TRACE_TOKENS = 8192
"""How long a teacher's trace may be by default, and so what Long-thought SFT is taken to have taught."""


@dataclass(frozen=True, kw_only=True)
class ReplyOptions:
    """What the user asked for. None leaves the choice to what the model was taught."""

    paradigm: str | None = None
    system_prompt: str | None = None
    modes: Sequence[str | Mode] | None = None
    mode: str | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    number_lines: bool | None = None
    votes: int = 1
    waits: int = 0
    answer_tokens: int | None = None
    max_new_tokens: int | None = None
    temperature: float | None = None
    top_p: float = SamplingSettings.top_p
    top_k: int = SamplingSettings.top_k
    seed: int = SamplingSettings.seed

    def __post_init__(self) -> None:
        check_ranges(**vars(self))
        object.__setattr__(self, "mode", self.mode and self.mode.lower())
        object.__setattr__(self, "paradigm", self.paradigm and get_paradigm(self.paradigm).name)
        if self.votes > 1 and self.waits:
            raise InputError("votes and waits are two experiments; give each its own run")
        if self.answer_tokens is not None and not self.waits:
            raise InputError("answer_tokens applies only with waits")
        if self.mode is not None and self.waits:
            raise InputError("waits start every reply in the deliberate mode already; leave out mode")

    def check_without_model(self, can_continue: bool, extra_body: Mapping[str, Any]) -> None:
        """For a model that is yet to be trained. A mode of its own must be listed in `modes` to be known."""
        paradigm = get_paradigm(self.paradigm or DEFAULT_PARADIGM, modes=find_modes(self.modes))
        self.opening(paradigm, can_continue)
        self.reserve(self.sampling(SamplingSettings.max_new_tokens, extra_body).max_new_tokens)

    def check_without_data(self, subject: Subject) -> None:
        """For questions that are yet to be written."""
        Prompting.of(self, subject, [])
        with subject.sampler():
            pass

    def sampling(self, usual_limit: int, extra_body: Mapping[str, Any]) -> SamplingSettings:
        usual_temperature = VOTING_TEMPERATURE if self.votes > 1 else 0.0
        temperature = usual_temperature if self.temperature is None else self.temperature
        sent = {"temperature": temperature, "top_k": self.top_k, **extra_body}
        if self.votes > 1 and (sent["temperature"] == 0 or sent["top_k"] == 1):
            raise InputError(
                f"greedy decoding would cast the same vote {self.votes} times; raise the temperature or top_k"
            )
        if self.votes > 1 and "seed" in extra_body:
            raise InputError(f"one seed in extra_body would cast the same vote {self.votes} times; use seed")
        return SamplingSettings(
            max_new_tokens=self.max_new_tokens or usual_limit,
            temperature=temperature,
            top_p=self.top_p,
            top_k=self.top_k,
            seed=self.seed,
        )

    def reserve(self, max_new_tokens: int) -> int | None:
        """The tokens that budget forcing keeps for the answer."""
        if not self.waits:
            return None
        answer_tokens = self.answer_tokens or max(min(ANSWER_TOKENS, max_new_tokens // 4), 1)
        check_budget(self.waits, answer_tokens, max_new_tokens)
        return answer_tokens

    def opening(self, paradigm: Paradigm, can_continue: bool) -> str:
        """What `mode` writes for the model. Whatever cannot be forced on it, waits too, is refused."""
        if self.waits and not can_continue:
            raise InputError(CANNOT_WAIT)
        if self.waits and "deliberate" not in paradigm.modes:
            thinking = ", ".join(name for name, known in PARADIGMS.items() if "deliberate" in known.modes)
            raise InputError(f"{paradigm.name} has no reasoning for waits to extend; use one of {thinking}")
        if self.mode is None:
            return ""
        if not can_continue:
            raise InputError("this backend cannot start a reply, which mode needs; use --backend vllm or transformers")
        if self.mode not in paradigm.modes:
            raise InputError(f"{paradigm.name} has no mode {self.mode!r}; it has {', '.join(paradigm.modes) or 'none'}")
        return paradigm.reply_modes[paradigm.modes.index(self.mode)].opening


@dataclass(frozen=True)
class Prompting:
    """The options, resolved for one model and its questions."""

    prompter: Prompter
    sampling: SamplingSettings
    waits: int
    answer_tokens: int | None
    requests: list[Request]
    """One for each question, in their order."""

    @classmethod
    def of(cls, options: ReplyOptions, subject: Subject, examples: Sequence[Example]) -> "Prompting":
        prompter = subject.prompter(options.paradigm, options.system_prompt, find_modes(options.modes))
        if options.chat_template_kwargs is not None:
            prompter = replace(prompter, chat_template_kwargs=dict(options.chat_template_kwargs))
        if options.number_lines is not None:
            prompter = replace(prompter, number_lines=options.number_lines)
        opening = options.opening(prompter.paradigm, subject.can_continue)
        requests = [Request.about(example, prompter, n=options.votes, prefix=opening) for example in examples]
        limit = options.max_new_tokens or _usual_limit(subject, prompter.paradigm, requests)
        sampling = options.sampling(limit, subject.identity.get("extra_body", {}))
        return cls(prompter, sampling, options.waits, options.reserve(limit), requests)

    def replies(self, sampler: Sampler, requests: Sequence[Request]) -> Iterator[tuple[int, Result]]:
        """Each request's index with its one reply, its votes, or its reply after each wait."""
        if self.answer_tokens:
            return force_budget(sampler, requests, self.sampling, self.waits, self.answer_tokens)
        return sampler.sample(requests, self.sampling)


def _usual_limit(subject: Subject, paradigm: Paradigm, requests: Sequence[Request]) -> int:
    """Enough for what the model was taught, within its context. Doubling gives kindred models the same limit."""
    taught = subject.taught_reply_tokens or (TRACE_TOKENS if paradigm.name == "long_thought_sft" else 0)
    limit = SamplingSettings.max_new_tokens
    while limit < taught:
        limit *= 2
    room = subject.room_after(requests)
    # With no room at all, the sampler refuses and names the prompt.
    return min(limit, room) if room is not None and room > 0 else limit
