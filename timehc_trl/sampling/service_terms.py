"""Which examples may be sent to a service."""

from collections import Counter
from collections.abc import Mapping, Sequence

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_settings import NOT_FOR_SERVICES, ModelSettings
from timehc_trl.task.example import Example


def withhold(examples: Sequence[Example], model: ModelSettings) -> tuple[list[Example], dict[str, int]]:
    """The examples that `model` may be shown, and by source how many it may not.

    An address says nothing of what a service does with its input: a proxy on this machine may pass it on.
    """
    if not model.is_served:
        return list(examples), {}
    barred = set(NOT_FOR_SERVICES) - set(model.allow_sources)
    kept = [example for example in examples if _benchmark(example) not in barred]
    counts = dict(Counter(source for source in map(_benchmark, examples) if source in barred))
    if counts and not kept:
        raise InputError(f"there is nothing to send. {describe_withheld(counts)}")
    return kept, counts


def describe_withheld(counts: Mapping[str, int]) -> str:
    return " ".join(
        f"Left out {count:,} question(s) of {source}, whose terms bar any service that trains on its input."
        f" If yours does not, add --allow_sources {source}."
        for source, count in counts.items()
    )


def _benchmark(example: Example) -> str:
    return example.source.lower()
