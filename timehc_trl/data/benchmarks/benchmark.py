"""What every benchmark's module provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from timehc_trl.data.download import PublishedFile
from timehc_trl.data.identity import fingerprint, story_fingerprint
from timehc_trl.task.example import Example

CONTRADICTED = "the story contradicts the label"


@dataclass
class Rows:
    """A benchmark by its publisher's splits. Without any, all is under "train", or "test" if never trained on."""

    pools: dict[str, list[Example]]
    dropped: dict[str, list[str]] = field(default_factory=dict)
    """Ids by reason."""
    unfit: set[str] = field(default_factory=set)
    """The dropped rows that are still in `pools`. They may be tested on, and never trained or validated on."""

    def all(self) -> list[Example]:
        return [example for pool in self.pools.values() for example in pool]


@dataclass(frozen=True)
class Benchmark:
    files: Sequence[PublishedFile]
    read: Callable[[Mapping[str, Path]], Rows]
    """Takes each file's place on disk, by its `PublishedFile.path`."""
    row_counts: tuple[int, ...]
    """How many rows `read` gives for each release that we know. Empty for a set that we make."""
    folder: str = ""
    """The source whose folder holds the files, if it is not this one's own."""


def benchmark_example(
    source: str,
    *,
    story: list[str],
    question: str,
    answer: str,
    choices: Sequence[str] = (),
    story_key: str = "",
    **fields: Any,
) -> Example:
    """An example named by its content, so that a copy with its rows in another order gives the same splits."""
    question, answer, choices = question.strip(), answer.strip(), [choice.strip() for choice in choices]
    if not (story and all(story) and question and answer):
        raise ValueError("a row has an empty story, question or answer")
    return Example(
        id=f"{source}-{fingerprint(*story, question, *choices, answer)}",
        source=source,
        story_id=f"{source}-{story_key or story_fingerprint(story)}",
        story=story,
        question=question,
        choices=choices,
        answer=answer,
        **fields,
    )
