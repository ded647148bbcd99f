"""Tables that need nothing but each run's summary."""

from collections.abc import Callable, Iterator, Mapping
from math import inf
from typing import Any

from timehc_trl.evaluation.scores import Scores, reply_forms
from timehc_trl.report.table import Cell, Number, Row, Section, Table

Summaries = Mapping[str, Mapping[str, Any]]

ALL = "All sources"
BELOW_SHORTCUT = "†"
SHORTCUT_NOTE = f"{BELOW_SHORTCUT} Not clearly above the best shortcut: the interval reaches down to its score."

_ACCURACY_COLUMNS = ["n", "Accuracy", "Chance", "Best shortcut"]
_PAIR_COLUMNS = ["Pairs", "Both right", "Chance", "Best shortcut"]
_FLATTERED = "The best shortcut is chosen on the questions of its row, which flatters it where they are few."
_FAILURES = {"wrong": "Wrong", "unparsed": "Unparsed", "cut_off": "Cut off"}


def _accuracy(scores: Scores) -> Number:
    """An accuracy, marked if a shortcut might do as well."""
    doubtful = "shortcut" in scores and scores["interval"][0] <= scores["shortcut"]["accuracy"]
    return Number(scores["accuracy"], "share", scores["interval"], scores["n"], mark=BELOW_SHORTCUT * doubtful)


def source_table(summaries: Summaries) -> Table:
    sections = [_by_source(name, summary, _accuracy_cells) for name, summary in summaries.items()]
    note = f"Percent, with 95% intervals. {SHORTCUT_NOTE}"
    return Table("sources", "Accuracy by source", "Source", _ACCURACY_COLUMNS, sections, note)


def depth_table(summaries: Summaries) -> Table:
    sections = [
        Section(name, [Row(f"Depth {depth}", _accuracy_cells(scores)) for depth, scores in summary["by_depth"].items()])
        for name, summary in summaries.items()
        if len(summary["by_depth"]) > 1
    ]
    mixed = any(len(summary["by_source"]) > 1 for summary in summaries.values())
    note = "Each depth pools the sources that have it, so a change with depth may be a change of source." * mixed
    return Table("depths", "Depths, pooled", "Depth", _ACCURACY_COLUMNS, sections, note)


def task_table(summaries: Summaries) -> Table:
    return Table(
        "tasks", "Accuracy by task", "Task", _ACCURACY_COLUMNS, _within_sources(summaries, "by_task"), _FLATTERED
    )


def question_type_table(summaries: Summaries, most_types: float = inf) -> Table:
    sections = _within_sources(summaries, "by_question_type", most_types)
    return Table(
        "question_types", "Accuracy by question type", "Question type", _ACCURACY_COLUMNS, sections, _FLATTERED
    )


def _within_sources(summaries: Summaries, key: str, most_parts: float = inf) -> list[Section]:
    return [
        Section(name, rows)
        for name, summary in summaries.items()
        if (
            rows := [
                Row(f"{source}: {part}", _accuracy_cells(scores))
                for source, parts in summary.get(key, {}).items()
                for part, scores in parts.items()
                if 1 < len(parts) <= most_parts
            ]
        )
    ]


def strict_table(summaries: Summaries) -> Table:
    def rows(summary: Mapping[str, Any]) -> Iterator[Row]:
        for source, whole in summary["by_source"].items():
            tasks = {
                f"{source}: {task}": each
                for task, each in summary["by_task"].get(source, {}).items()
                if "strict" in each
            }
            parts = (tasks if len(tasks) > 1 else {}) | ({source: whole} if "strict" in whole else {})
            yield from (Row(part, _accuracy_cells(scores["strict"])) for part, scores in parts.items())

    sections = [Section(name, found) for name, summary in summaries.items() if (found := list(rows(summary)))]
    note = (
        "Both questions of a pair must be right: BigToM's true and false belief, or EmoBench's emotion and its cause."
    )
    return Table("strict", "Strict scores", "Strict score", _PAIR_COLUMNS, sections, note)


def outcome_table(summaries: Summaries) -> Table:
    def cells(scores: Scores) -> list[Cell]:
        counts = [Number(scores["outcomes"][outcome], "count") for outcome in ("correct", *_FAILURES)]
        return [*counts, _tokens(scores)]

    sections = [_by_source(name, summary, cells) for name, summary in summaries.items()]
    note = "Unparsed replies name no single answer, and cut-off ones ran out of tokens first. Both count as misses."
    return Table("outcomes", "Outcomes", "Source", ["Correct", *_FAILURES.values(), "Mean tokens"], sections, note)


def mode_table(summaries: Summaries) -> Table:
    forms = reply_forms(form for summary in summaries.values() for form in summary["overall"]["modes"])

    def cells(scores: Scores) -> list[Cell]:
        return [Number(scores["modes"].get(form, 0)) for form in forms]

    sections = [_by_source(name, summary, cells) for name, summary in summaries.items()]
    note = "Percent of replies. A malformed reply follows none of the formats, but may still be correct."
    return Table("modes", "Reply modes", "Source", [form.capitalize() for form in forms], sections, note)


def pair_table(summaries: Summaries) -> Table:
    rows = [
        Row(name or "Order pairs", _accuracy_cells(pairs))
        for name, summary in summaries.items()
        if (pairs := summary["overall"].get("pairs"))
    ]
    note = "A pair tells the same events in two orders, with two answers. One answer given to both orders scores 0."
    return Table("pairs", "Order pairs", "Run", _PAIR_COLUMNS, [Section("", rows)] if rows else [], note)


def scaling_table(summaries: Summaries) -> Table:
    sections = [
        Section(name, [_stage_row(stage, step) for stage in curve])
        for name, summary in summaries.items()
        for step in ("vote", "wait")
        if (curve := summary["overall"].get(f"{step}_curve"))
    ]
    columns = ["Accuracy", "Wrong to right", "Right to wrong", "Mean tokens"]
    return Table("scaling", "Votes and waits", "After", columns, sections, "Flips are counted from a run's first row.")


def _stage_row(stage: Scores, step: str) -> Row:
    count = stage[f"{step}s"]
    flips = [Number(stage[flip], "count") for flip in ("wrong_to_right", "right_to_wrong")]
    return Row(f"{count} {step}{'s' * (count != 1)}", [_accuracy(stage), *flips, _tokens(stage)])


def _by_source(name: str, summary: Mapping[str, Any], cells: Callable[[Scores], list[Cell]]) -> Section:
    rows = [Row(source, cells(scores)) for source, scores in summary["by_source"].items()]
    return Section(name, [*rows, Row(ALL, cells(summary["overall"]), "total")] if len(rows) > 1 else rows)


def _accuracy_cells(scores: Scores) -> list[Cell]:
    chance = None if scores["chance"] is None else Number(scores["chance"])
    shortcut = Number(scores["shortcut"]["accuracy"], note=scores["shortcut"]["rule"])
    return [Number(scores["n"], "count"), _accuracy(scores), chance, shortcut]


def _tokens(scores: Scores) -> Cell:
    return None if scores["mean_tokens"] is None else Number(scores["mean_tokens"], "mean")
