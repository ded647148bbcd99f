"""An audit's figures, as the JSON that `timehc data audit --format json` prints."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from timehc_trl.audit.learned import READERS, Floats, learn
from timehc_trl.audit.repeats import Stories, shared_stories
from timehc_trl.audit.verdict import verdict
from timehc_trl.audit.words import with_options
from timehc_trl.data.loading import DataSource, has_split, load_examples
from timehc_trl.data.manifest import SPLITS
from timehc_trl.errors import InputError
from timehc_trl.evaluation.intervals import accuracy_interval, codes_of
from timehc_trl.evaluation.selection import source_name
from timehc_trl.evaluation.shortcuts import READS_ORDER, Baselines, Rows
from timehc_trl.task.example import LETTERS, Example
from timehc_trl.task.twins import has_twin

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1

_SPLIT_NAMES = (*SPLITS, "dev", "val", "valid")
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
    parts = _parts(source, columns, split)
    name = split or next(iter(parts))
    others = {} if against is None else _parts(against, columns, None)
    audited = _Audited(parts[name])
    labelled = {part or source_name(source): stories for part, stories in parts.items()}
    labelled |= {f"{source_name(against or '')} ({part or 'second file'})": each for part, each in others.items()}
    sources = audited.rows_by(lambda each: each.source)
    by_type: dict[str, Findings] = defaultdict(dict)
    for (of, kind), rows in audited.rows_by(
        lambda each: each.question_type and (each.source, each.question_type)
    ).items():
        by_type[of][kind] = audited.scores(rows)
    findings = {
        "format_version": FORMAT_VERSION,
        "dataset_name": source_name(source),
        "split": name or None,
        "overall": audited.scores(np.arange(len(parts[name].examples))),
        "by_source": {of: audited.scores(rows) | {"cues": audited.cues(of, rows)} for of, rows in sources.items()},
        "by_depth": {str(depth): audited.scores(rows) for depth, rows in audited.rows_by(lambda e: e.depth).items()},
        "by_question_type": dict(by_type),
        **parts[name].repeats(),
        "shared_stories": shared_stories(labelled),
    }
    return findings | {"verdict": verdict(findings)}


def _parts(source: DataSource, columns: Mapping[str, str] | None, split: str | None) -> dict[str, Stories]:
    """By split, or under "" if there are none. In id order, so that no figure depends on the order of the rows."""
    names = [name for name in _SPLIT_NAMES if has_split(source, name)]
    needed, parts = split or next(iter(names), ""), {}
    for name in dict.fromkeys([*names, needed]):
        try:
            examples = load_examples(source, split=name or None, columns=columns)
        except InputError as error:
            if name == needed:
                raise
            # Many data sets publish their test split without labels.
            logger.warning("The split %s is not searched for shared stories: %s", name, error)
        else:
            parts[name] = Stories(sorted(examples, key=lambda each: each.id))
    return parts


class _Audited:
    """Every shortcut's credit on every row, to be read for any group of rows."""

    def __init__(self, stories: Stories) -> None:
        self._examples = examples = with_options(stories.examples)
        self._stories = stories.codes()
        self._baselines = Baselines(examples)
        self._twins = np.array([has_twin(example) for example in examples])
        self._needs_order = stories.out_of_reach_without_order()
        self._learned = {reader: np.full(len(examples), np.nan) for reader in READERS}
        self._cues: dict[str, dict[str, list[Findings]]] = {}
        # Each source has shortcuts of its own, but a small one has too few rows to show them.
        sizes = Counter(example.source for example in examples)
        for rows in self.rows_by(lambda each: (each.source,) * (sizes[each.source] >= _ROWS_TO_LEARN_ALONE)).values():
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
        labels = Counter(each.answer for each in examples).most_common(_LABELS_SHOWN)
        letters = Counter(LETTERS[each.choices.index(each.answer)] for each in examples if each.choices)
        return {
            "n": len(rows),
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
        credits = {reader: each[rows] for reader, each in self._learned.items()}
        return {reader: np.nan_to_num(each) for reader, each in credits.items() if not np.isnan(each).all()}

    def _best(self, credits: dict[str, Floats], rows: Rows) -> Findings:
        rule = max(credits, key=lambda rule: round(credits[rule].mean(), 9))
        return {"rule": rule, **self._accuracy(credits[rule], rows)}

    def _accuracy(self, credits: Floats, rows: Rows) -> Findings:
        return {"accuracy": float(credits.mean()), "interval": list(accuracy_interval(credits, self._stories[rows]))}


def _as_rules(learned: dict[str, Floats]) -> dict[str, Floats]:
    return {f"learned: {reader}": each for reader, each in learned.items()}
