"""What nested minds believe, given who learned of what. Every set of rules feeds this one tracker."""

from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

Value = TypeVar("Value")
Chain = tuple[Hashable, ...]
"""Different people, outermost first: (a, b) is what a thinks b thinks, and () is the truth."""


class News(NamedTuple, Generic[Value]):
    """Something seen or said about one subject, such as an object's place."""

    value: Value | None
    """None means that those whom it reaches no longer know."""
    witnesses: frozenset[Hashable] = frozenset()
    """They learn it, and each of them thinks that the others do."""
    watcher: Hashable = None
    """Learns it and sees who the witnesses are, unknown to them."""
    distracted: Hashable = None
    """A witness who misses it, unknown to the others."""
    speaker: Hashable = None
    """Talk changes neither the truth nor its speaker's own belief."""
    only: frozenset[Chain] | None = None
    """The chains that it reaches, where a benchmark's rule names them outright."""

    def reaches(self, chain: Chain) -> bool:
        if self.only is not None:
            return chain in self.only
        if not chain:
            return self.speaker is None
        if chain[0] == self.distracted or chain == (self.speaker,):
            return False
        return self.witnesses.issuperset(chain[1:] if chain[0] == self.watcher else chain)


class Beliefs(Generic[Value]):
    """A chain believes the last news that reached it."""

    def __init__(self) -> None:
        self._news: dict[Hashable, list[News[Value]]] = {}

    def add(self, subject: Hashable, news: News[Value]) -> None:
        self._news.setdefault(subject, []).append(news)

    def news_of(self, subject: Hashable) -> Sequence[News[Value]]:
        return self._news.get(subject, ())

    def belief(self, subject: Hashable, chain: Chain = ()) -> Value | None:
        for news in reversed(self.news_of(subject)):
            if news.reaches(chain):
                return news.value
        return None
