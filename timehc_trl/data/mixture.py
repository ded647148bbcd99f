"""The paper's Table 1: how many rows each benchmark gives to each split, and which ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from timehc_trl.data.benchmarks.benchmark import Rows
from timehc_trl.data.identity import fingerprint
from timehc_trl.task.example import Example


@dataclass(frozen=True)
class Slice:
    """A part of a test set that the paper reports on its own."""

    count: int
    task: str | None = None
    depth: int | None = None

    def holds(self, example: Example) -> bool:
        return self.task in (None, example.task) and self.depth in (None, example.depth)

    @property
    def name(self) -> str:
        return f"depth {self.depth}" if self.depth is not None else self.task or "testing"


@dataclass(frozen=True, kw_only=True)
class Quota:
    train: int = 0
    validation: int = 0
    test: tuple[Slice, ...]
    set_aside: dict[str, float] = field(default_factory=dict)
    """The share of the training pool that becomes each pool which the publisher does not provide."""
    shares_stories: bool = False
    """Whether the paper trains and tests on the same stories by design."""


QUOTAS = {
    "tomi": Quota(train=800, validation=33, test=(Slice(200),)),
    "hitom": Quota(train=360, test=(Slice(120, depth=3), Slice(120, depth=4)), shares_stories=True),
    # 300 rows would be 14 whole stories. Drawn from a fifth of all stories, they say far more.
    "exploretom": Quota(train=2000, validation=33, test=(Slice(300),), set_aside={"test": 0.2, "validation": 0.05}),
    "tombench": Quota(
        train=2400, validation=29, test=(Slice(431),), set_aside={"test": 431 / 2860, "validation": 29 / 2860}
    ),
    "socialiqa": Quota(train=2000, validation=33, test=(Slice(120),), set_aside={"validation": 0.05}),
    "simpletom": Quota(test=(Slice(120, task="behavior"),)),
    "opentom": Quota(test=(Slice(25, task="attitude"), Slice(60, task="location"))),
    "tomato": Quota(test=(Slice(25, depth=1), Slice(25, depth=2))),
    # Outside the paper. These are whole, so that no strict pair is parted.
    "bigtom": Quota(test=(Slice(1200),)),
    "emobench": Quota(test=(Slice(200, task="application"), Slice(400, task="understanding"))),
    "hitom_fresh": Quota(test=tuple(Slice(120, depth=depth) for depth in range(5))),
    "hitom_hard": Quota(validation=33, test=(Slice(120, depth=3), Slice(120, depth=4))),
    "tomi_reworded": Quota(test=(Slice(200),)),
    "hitom_reworded": Quota(test=tuple(Slice(40, depth=depth) for depth in range(5))),
}


@dataclass
class Draw:
    """One benchmark's part of the mixture."""

    splits: dict[str, list[Example]]
    dropped: dict[str, list[str]]
    shortfalls: list[str]
    pools: dict[str, list[Example]]
    """All the rows that each split was sampled from."""


def draw(rows: Rows, quota: Quota, *, seed: int, by_story: bool, full: bool, test_only: bool) -> Draw:
    """`full` and `test_only` leave the other choices alone, so scores stay comparable across them."""
    dropped = defaultdict(list, {reason: list(ids) for reason, ids in rows.dropped.items() if ids})
    pools = {name: _without_repeats(rows.pools.get(name, []), dropped) for name in ("test", "validation", "train")}
    for name in ("validation", "train"):
        pools[name] = [example for example in pools[name] if example.id not in rows.unfit]
    everything = pools["train"]
    for name, share in quota.set_aside.items():
        pools[name], pools["train"] = _set_aside(pools["train"], round(share * len(everything)), seed, by_story)
    if by_story and not quota.shares_stories:
        _keep_stories_apart(pools, dropped)

    shortfalls = []

    def sample(pool: Iterable[Example], count: int, name: str) -> list[Example]:
        chosen = in_seeded_order(pool, f"{seed}:sample")[:count]
        if len(chosen) < count:
            shortfalls.append(f"{len(chosen):,} of the {count:,} rows wanted for {name}")
        return chosen

    test = [
        example for part in quota.test for example in sample(filter(part.holds, pools["test"]), part.count, part.name)
    ]
    if full:
        test = everything if test_only and "test" in quota.set_aside else pools["test"]
    splits = {
        "train": sample(pools["train"], 0 if test_only else quota.train, "training"),
        "validation": sample(pools["validation"], 0 if test_only else quota.validation, "validation"),
        "test": test,
    }
    return Draw(splits, {reason: sorted(ids) for reason, ids in sorted(dropped.items())}, shortfalls, pools)


def in_seeded_order(examples: Iterable[Example], seed: str) -> list[Example]:
    """A shuffle that depends on ids alone: not on the order given, nor on Python's version."""
    return sorted(examples, key=lambda example: fingerprint(seed, example.id))


def _grouped(examples: Iterable[Example], key: Callable[[Example], object]) -> list[list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[key(example)].append(example)
    return list(groups.values())


def _without_repeats(pool: list[Example], dropped: dict[str, list[str]]) -> list[Example]:
    kept = []
    for copies in _grouped(pool, lambda row: (tuple(row.story), row.question, tuple(sorted(row.choices)))):
        first, *others = sorted(copies, key=lambda row: (row.id, row.task, row.question_type))
        if any(other.answer != first.answer for other in others):
            dropped["the same question is published with different labels"] += [copy.id for copy in copies]
            continue
        kept.append(first)
        for other in others:
            dropped["a repeat of a row that is kept"].append(other.id)
    return kept


def _set_aside(pool: list[Example], count: int, seed: int, by_story: bool) -> tuple[list[Example], list[Example]]:
    """Up to `count` rows and the rest. A story that would overshoot is passed over for a shorter one."""
    groups = _stories_across_tasks(pool, seed) if by_story else [[row] for row in in_seeded_order(pool, f"{seed}:row")]
    taken: list[Example] = []
    rest: list[Example] = []
    for group in groups:
        (taken if len(taken) + len(group) <= count else rest).extend(group)
    return taken, rest


def _stories_across_tasks(pool: list[Example], seed: int) -> list[list[Example]]:
    """Stories in a seeded order whose every beginning holds the tasks in proportion, so that a small one is tested."""
    by_task = defaultdict(list)
    for story in _grouped(pool, lambda example: example.story_id):
        by_task[min(example.task for example in story)].append((fingerprint(str(seed), story[0].story_id), story))
    placed = [
        ((rank + 0.5) / len(stories), key, story)
        for stories in by_task.values()
        for rank, (key, story) in enumerate(sorted(stories, key=lambda item: item[0]))
    ]
    return [story for *_, story in sorted(placed, key=lambda item: item[:2])]


def _keep_stories_apart(pools: dict[str, list[Example]], dropped: dict[str, list[str]]) -> None:
    """A publisher's own splits may share a story. The test pool keeps it."""
    held_out: set[str] = set()
    for name in ("test", "validation", "train"):
        if shared := [example.id for example in pools[name] if example.story_id in held_out]:
            dropped["its story is also in a held-out split"] += shared
        pools[name] = [example for example in pools[name] if example.story_id not in held_out]
        held_out.update(example.story_id for example in pools[name])
