"""An audit's figures, as the JSON that `timehc data audit --format json` prints."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from timehc_trl.audit.features import options_of
from timehc_trl.audit.learned import READERS, Floats, learn
from timehc_trl.audit.repeats import Stories, shared_stories
from timehc_trl.audit.verdict import verdict
from timehc_trl.audit.words import with_options
from timehc_trl.data.loading import DataSource, load_examples, split_names
from timehc_trl.data.manifest import SPLITS
from timehc_trl.errors import InputError
from timehc_trl.evaluation.intervals import accuracy_interval, codes_of
from timehc_trl.evaluation.selection import source_name
from timehc_trl.evaluation.shortcuts import READS_ORDER, Baselines, Rows
from timehc_trl.task.example import LETTERS, Example
from timehc_trl.task.twins import has_twin

FORMAT_VERSION = 1

_ROWS_TO_LEARN_ALONE = 100
_LABELS_SHOWN = 5

Findings = dict[str, Any]


def audit(
    source: DataSource,
    *,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
    against: DataSource | None = None,
) -> Findings:
    """Audit one split of anything that `load_examples` reads: by default the first of train, validation, test and ood.

    Its other splits, and all of `against`, are only searched for the same stories. Shares run from 0 to 1.
    """
    names = _split_names(source)
    name = split or next(iter(names))
    stories = _stories(source, name, columns, labelled=True)
    parts = {other or source_name(source): (source, other) for other in dict.fromkeys([*names, name])}
    if against is not None:
        parts |= {
            f"{source_name(against)} ({other or 'second file'})": (against, other) for other in _split_names(against)
        }
    read, unread = {}, {}
    for part, (data, other) in parts.items():
        try:
            # Many data sets publish their test split without labels.
            read[part] = stories if data is source and other == name else _stories(data, other, columns, labelled=False)
        except InputError as error:
            if not other:
                raise
            unread[part] = str(error)

    audited = _Audited(stories)
    by_type: dict[str, Findings] = defaultdict(dict)
    types = audited.rows_by(lambda example: example.question_type and (example.source, example.question_type))
    for (of_source, question_type), rows in types.items():
        by_type[of_source][question_type] = audited.scores(rows)
    sources, depths = audited.rows_by(attrgetter("source")), audited.rows_by(attrgetter("depth"))
    findings = {
        "format_version": FORMAT_VERSION,
        "dataset_name": source_name(source),
        "split": name or None,
        "overall": audited.scores(np.arange(len(stories.examples))),
        "by_source": {of: audited.scores(rows) | {"cues": audited.cues(of, rows)} for of, rows in sources.items()},
        "by_depth": {str(depth): audited.scores(rows) for depth, rows in depths.items()},
        "by_question_type": dict(by_type),
        **stories.repeats(),
        "shared_stories": shared_stories(read),
        "unread": unread,
    }
    return findings | {"verdict": verdict(findings)}


def _split_names(source: DataSource) -> list[str]:
    """The usual ones first, or only "" if it has none."""
    usual = {name: rank for rank, name in enumerate(SPLITS)}
    return sorted(split_names(source), key=lambda name: usual.get(name.lower(), len(usual))) or [""]


def _stories(source: DataSource, split: str, columns: Mapping[str, str] | None, labelled: bool) -> Stories:
    """In id order, so that no figure depends on the order of the rows."""
    examples = load_examples(source, split=split or None, columns=columns, labelled=labelled)
    return Stories(sorted(examples, key=attrgetter("id")))


class _Audited:
    """Every shortcut's credit on every row, to be read for any group of rows."""

    def __init__(self, stories: Stories) -> None:
        self._examples = examples = with_options(stories.examples)
        self._stories = stories.codes()
        self._baselines = Baselines(examples)
        self._tested = np.array([_offers_its_label(example) for example in examples])
        self._twins = np.array([has_twin(example) for example in examples])
        self._needs_order = stories.out_of_reach_without_order()
        self._learned = {reader: np.full(len(examples), np.nan) for reader in READERS}
        self._cues: dict[str, dict[str, list[Findings]]] = {}
        # Each source has shortcuts of its own, but a small one has too few rows to show them.
        sizes = Counter(example.source for example in examples)
        learners = {source: (source,) if size >= _ROWS_TO_LEARN_ALONE else () for source, size in sizes.items()}
        for rows in self.rows_by(lambda example: learners[example.source]).values():
            learned = learn([examples[row] for row in rows], codes_of(self._stories[rows].tolist()))
            for reader, result in learned.items():
                self._learned[reader][rows] = result.credits
            cues = {reader: result.cues for reader, result in learned.items()}
            self._cues |= dict.fromkeys((examples[row].source for row in rows), cues)

    def rows_by(self, key: Callable[[Example], Any]) -> dict[Any, Rows]:
        """The rows of each key, in key order. Rows whose key is None or "" are left out."""
        groups = defaultdict(list)
        for row, example in enumerate(self._examples):
            groups[key(example)].append(row)
        return {name: np.array(groups[name]) for name in sorted(groups.keys() - {None, ""})}

    def scores(self, rows: Rows) -> Findings:
        examples = [self._examples[row] for row in rows]
        rules, learned = self._baselines.credits(rows), self._learned_on(rows)
        labels = Counter(
            ", ".join(sorted(example.answer_members)) or example.answer_text for example in examples
        ).most_common(_LABELS_SHOWN)
        letters = Counter(
            LETTERS[example.choices.index(member)]
            for example in examples
            if example.choices
            for member in example.answer_members
        )
        return {
            "n": len(rows),
            "tested": int(self._tested[rows].sum()),
            "stories": len(np.unique(self._stories[rows])),
            "chance": self._baselines.chance(rows),
            "labels": {label: count / len(rows) for label, count in labels},
            "letters": {letter: count / letters.total() for letter, count in sorted(letters.items())},
            "rules": {rule: self._accuracy(credits, rows) for rule, credits in rules.items()},
            "learned": {reader: self._accuracy(credits, rows) for reader, credits in learned.items()},
            "best": self._best(rules | _as_rules(learned), rows),
            "order": self._order(rows[self._twins[rows]]),
        }

    def cues(self, source: str, rows: Rows) -> list[Findings]:
        """Some word always stands out by luck, so a reader's cues count only if it beat chance and those before it."""
        cues, to_beat = [], self._baselines.chance(rows) or 0.0
        for reader, credits in self._learned_on(rows).items():
            if self._accuracy(credits, rows)["interval"][0] > to_beat:
                cues += [{"reader": reader, **cue} for cue in self._cues[source][reader]]
            to_beat = max(to_beat, float(credits.mean()))
        return cues

    def _order(self, rows: Rows) -> Findings:
        """On the rows that have a twin, the least and the most that can be solved without their order."""
        if not len(rows):
            return {"twins": 0}
        rules = {rule: credits for rule, credits in self._baselines.credits(rows).items() if rule not in READS_ORDER}
        return {
            "twins": len(rows),
            "chance": self._baselines.chance(rows),
            "blind": self._best(rules | _as_rules(self._learned_on(rows)), rows),
            "blind_at_most": 1 - float(self._needs_order[rows].mean()),
        }

    def _learned_on(self, rows: Rows) -> dict[str, Floats]:
        learned = {reader: credits[rows] for reader, credits in self._learned.items()}
        return {reader: np.nan_to_num(credits) for reader, credits in learned.items() if not np.isnan(credits).all()}

    def _best(self, credits: dict[str, Floats], rows: Rows) -> Findings:
        rule = max(credits, key=lambda rule: round(credits[rule].mean(), 9))
        return {"rule": rule, **self._accuracy(credits[rule], rows)}

    def _accuracy(self, credits: Floats, rows: Rows) -> Findings:
        return {"accuracy": float(credits.mean()), "interval": list(accuracy_interval(credits, self._stories[rows]))}


def _as_rules(learned: dict[str, Floats]) -> dict[str, Floats]:
    return {f"learned: {reader}": credits for reader, credits in learned.items()}


def _offers_its_label(example: Example) -> bool:
    """Or else no shortcut can get the question right, however plainly its story gives the answer away."""
    options = options_of(example)
    return bool(options) and set(example.answer_members) <= set(options)
