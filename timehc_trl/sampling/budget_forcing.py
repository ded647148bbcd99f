"""Budget forcing: when the model closes its reasoning, say "Wait" and let it go on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.sampling.sampler import Completion, Failure, Request, Result, Sampler, SamplingSettings

OPEN_REASONING = "<think>\n"
CLOSE_REASONING = "</think>"
WAIT = "\nWait"
OPEN_ANSWER = "\n</think>\n<answer>"
CLOSE_ANSWER = "</answer>"
CANNOT_WAIT = "this backend cannot continue a reply, which waits need; use --backend vllm or transformers"

# Requests advance in step, a group at a time. Groups double, so results come early and a kill loses little.
_FIRST_GROUP, _LARGEST_GROUP = 32, 1024


@dataclass
class _Chain:
    """One reply on its way through the waits."""

    index: int
    request: Request
    reasoning: str = OPEN_REASONING
    spent: int = 0
    rounds: int = 0
    ran_out: bool = False
    stages: list[Completion] = field(default_factory=list)
    failure: Failure | None = None


def check_budget(waits: int, answer_tokens: int, max_new_tokens: int) -> None:
    check_ranges(answer_tokens=answer_tokens)
    if max_new_tokens - answer_tokens <= waits:
        raise InputError(
            f"max_new_tokens ({max_new_tokens}) less answer_tokens ({answer_tokens}) leaves no room for {waits} wait(s)"
        )


def force_budget(
    sampler: Sampler, requests: Sequence[Request], settings: SamplingSettings, waits: int, answer_tokens: int
) -> Iterator[tuple[int, Result]]:
    """Yield each request's index with its whole reply after 0, 1, ... `waits` waits. The last is the result.

    The reasoning gets `max_new_tokens - answer_tokens` in all. Once that is spent the answer is forced, its finish
    reason is "budget", and the remaining stages repeat it. The earlier stages' answers are side branches: the model
    never sees them again, and they cost no budget.
    """
    check_budget(waits, answer_tokens, settings.max_new_tokens)
    if not sampler.can_continue:
        raise InputError(CANNOT_WAIT)
    first, size = 0, _FIRST_GROUP
    while first < len(requests):
        chains = [_Chain(index, request) for index, request in enumerate(requests[first : first + size], first)]
        while chains:
            yield from _advance(sampler, chains, settings, waits, answer_tokens)
            chains = [chain for chain in chains if not (chain.failure or _is_last_round(chain, waits))]
        first, size = first + size, min(2 * size, _LARGEST_GROUP)


def _advance(
    sampler: Sampler, chains: list[_Chain], settings: SamplingSettings, waits: int, answer_tokens: int
) -> Iterator[tuple[int, Result]]:
    """One round: reason up to the closing tag or the end of the turn, then answer."""
    budget = settings.max_new_tokens - answer_tokens
    reason = [
        replace(
            chain.request,
            prefix=chain.reasoning + (WAIT if chain.rounds else ""),
            stop=(CLOSE_REASONING,),
            max_new_tokens=budget - chain.spent,
        )
        for chain in chains
    ]
    for chain, thought in _answered(sampler, chains, reason, settings):
        chain.reasoning = thought.text.rstrip()
        chain.spent += thought.tokens or 1
        chain.rounds += 1
        chain.ran_out = thought.finish_reason == "length" or (chain.spent >= budget and chain.rounds <= waits)

    alive = [chain for chain in chains if not chain.failure]
    conclude = [
        replace(chain.request, prefix=chain.reasoning + OPEN_ANSWER, stop=(CLOSE_ANSWER,), max_new_tokens=answer_tokens)
        for chain in alive
    ]
    for chain, answer in _answered(sampler, alive, conclude, settings):
        chain.stages.append(_closed(chain, answer))
        if _is_last_round(chain, waits):
            yield chain.index, chain.stages + chain.stages[-1:] * (waits + 1 - len(chain.stages))
    yield from ((chain.index, chain.failure) for chain in chains if chain.failure)


def _answered(
    sampler: Sampler, chains: list[_Chain], requests: list[Request], settings: SamplingSettings
) -> Iterator[tuple[_Chain, Completion]]:
    """A chain whose request fails is marked, and left out."""
    for index, result in sampler.sample(requests, settings):
        if isinstance(result, Failure):
            chains[index].failure = result
        else:
            yield chains[index], result[0]


def _is_last_round(chain: _Chain, waits: int) -> bool:
    return chain.ran_out or chain.rounds > waits


def _closed(chain: _Chain, answer: Completion) -> Completion:
    whole = Completion(answer.text + CLOSE_ANSWER, chain.spent + (answer.tokens or 0))
    if answer.finish_reason == "length":
        return replace(whole, finish_reason="answer_length")
    return replace(whole, finish_reason="budget") if chain.ran_out else whole
