"""Tables that need nothing but each run's summary."""

from collections.abc import Callable, Iterator, Mapping
from math import inf
from typing import Any

from timehc_trl.data.sources import display_name
from timehc_trl.evaluation.scores import Scores
from timehc_trl.report.folders import natural_order
from timehc_trl.report.marks import NOT_FINAL, accuracy_number, not_final
from timehc_trl.report.table import Cell, Number, Row, Section, Table

Summary = Mapping[str, Any]
Summaries = Mapping[str, Summary]

ALL = "All sources"
SOUND, SEEN, UNSEEN = "sound labels", "seen stories", "unseen stories"
ACCURACY_COLUMNS = ["n", "Accuracy", "Chance", "Best shortcut"]
FLATTERED = "The best shortcut is chosen on the questions of its row, which flatters it where they are few."

_SUBSETS = {"sound": SOUND, "seen": SEEN, "unseen": UNSEEN}
_SUBSET_NOTES = {
    "sound": "Sound labels are those that the story does not contradict; the row above them has all, as published.",
    "seen": "Seen stories are those that the model was trained on.",
}
_PAIR_COLUMNS = ["Pairs", "Both right", "Chance", "Best shortcut"]
_FAILURES = {"wrong": "Wrong", "unparsed": "Unparsed", "cut_off": "Cut off"}


def source_table(summaries: Summaries) -> Table:
    def rows(label: str, scores: Scores) -> Iterator[tuple[str, list[Cell]]]:
        yield label, accuracy_cells(scores)
        for key, subset in _SUBSETS.items():
            if scores.get(key) and not (key == "sound" and label == ALL):
                yield f"{label}, {subset}", accuracy_cells(scores[key], scores)

    sections = [
        Section(
            name,
            [
                Row(*row, "total" if source == ALL else "run")
                for source, scores in _sources(summary).items()
                for row in rows(source, scores)
            ],
        )
        for name, summary in summaries.items()
    ]
    notes = [note for key, note in _SUBSET_NOTES.items() if any(key in one["overall"] for one in summaries.values())]
    note = " ".join(["Percent, with 95% intervals.", *notes])
    return Table("sources", "Accuracy by source", "Source", ACCURACY_COLUMNS, sections, note)


def depth_rows(summary: Summary) -> list[Row]:
    """For a run on one source. Over several, a change with depth could be a change of source."""
    depths = summary["by_depth"] if len(summary["by_source"]) == 1 and len(summary["by_depth"]) > 1 else {}
    return [Row(f"Depth {depth}", accuracy_cells(scores)) for depth, scores in depths.items()]


def task_table(summaries: Summaries) -> Table:
    sections = _within_sources(summaries, "by_task")
    return Table("tasks", "Accuracy by task", "Task", ACCURACY_COLUMNS, sections, FLATTERED)


def question_type_table(summaries: Summaries, most_types: float = inf) -> Table:
    sections = _within_sources(summaries, "by_question_type", most_types)
    return Table("question_types", "Accuracy by question type", "Question type", ACCURACY_COLUMNS, sections, FLATTERED)


def _within_sources(summaries: Summaries, key: str, most_parts: float = inf) -> list[Section]:
    def rows(summary: Summary) -> Iterator[Row]:
        for source, parts in _in_order(summary.get(key, {})).items():
            if 1 < len(parts) <= most_parts:
                for part, scores in _in_order(parts).items():
                    yield Row(f"{display_name(source)}: {part}", accuracy_cells(scores))

    return _sections(summaries, rows)


def strict_table(summaries: Summaries) -> Table:
    def rows(summary: Summary) -> Iterator[Row]:
        for source, whole in _in_order(summary["by_source"]).items():
            name, by_task = display_name(source), summary["by_task"].get(source, {})
            tasks = {f"{name}: {task}": scores for task, scores in by_task.items() if "strict" in scores}
            parts = (tasks if len(tasks) > 1 else {}) | ({name: whole} if "strict" in whole else {})
            yield from (Row(part, accuracy_cells(scores["strict"], scores)) for part, scores in parts.items())

    note = "Both questions of a pair must be right: BigToM's true and false belief, or EmoBench's emotion and cause."
    return Table("strict", "Strict scores", "Strict score", _PAIR_COLUMNS, _sections(summaries, rows), note)


def outcome_table(summaries: Summaries) -> Table:
    def rows(summary: Summary) -> Iterator[Row]:
        for source, scores in _sources(summary).items():
            counts = [Number(scores["outcomes"][outcome], "count") for outcome in ("correct", *_FAILURES)]
            cells = [*counts, Number(scores["format_rate"]), _tokens(scores)]
            yield Row(source, cells, "total" if source == ALL else "run")

    note = (
        "Unparsed replies name no single answer, and cut-off ones ran out of tokens first. Both count as misses."
        " Format is the percent of replies in a form that the prompt asked for. It is no part of accuracy."
    )
    columns = ["Correct", *_FAILURES.values(), "Format", "Tokens"]
    return Table("outcomes", "Outcomes and format", "Source", columns, _sections(summaries, rows), note)


def label_table(summaries: Summaries) -> Table:
    """F1 and the confusion between labels, for each source whose labels form a small set."""
    sections = []
    for name, summary in summaries.items():
        for source, scores in _in_order(summary["by_source"]).items():
            if not (labels := scores.get("labels")) or not scores["final"]:
                continue
            rows = [Row("Macro-F1", [Number(scores["n"], "count"), Number(labels["macro_f1"]), ""], "total")]
            for label, f1 in labels["f1"].items():
                answers = sorted(labels.get("confusion", {}).get(label, {}).items(), key=lambda pair: -pair[1])
                count = Number(sum(count for _, count in answers), "count") if answers else None
                given = "; ".join(f"{answer}: {count:,}" for answer, count in answers if count)
                rows.append(Row(label, [count, Number(f1), given or None]))
            sections.append(Section(": ".join(filter(None, (name, display_name(source)))), rows))
    note = "F1 is in percent. Macro-F1 is its mean over the labels, so one answer for everything scores low."
    return Table("labels", "F1 and confusion by label", "Label", ["n", "F1", "Answers given"], sections, note)


def pair_table(summaries: Summaries) -> Table:
    rows = [
        Row(name or "Order pairs", accuracy_cells(pairs, summary["overall"]))
        for name, summary in summaries.items()
        if (pairs := summary["overall"].get("pairs"))
    ]
    note = "A pair tells the same events in two orders, with two answers. One answer given to both orders scores 0."
    return Table("pairs", "Order pairs", "Run", _PAIR_COLUMNS, [Section("", rows)] if rows else [], note)


def scaling_table(summaries: Summaries) -> Table:
    def rows(summary: Summary) -> Iterator[Row]:
        for step in ("vote", "wait"):
            for stage in summary["overall"].get(f"{step}_curve", ()):
                count = stage[f"{step}s"]
                flips = [Number(stage[flip], "count") for flip in ("wrong_to_right", "right_to_wrong")]
                cells = [_accuracy(stage, summary["overall"]), *flips, _tokens(stage)]
                yield Row(f"1 {step}" if count == 1 else f"{count} {step}s", cells)

    columns = ["Accuracy", "Wrong to right", "Right to wrong", "Mean tokens"]
    note = "Flips are counted from a run's first row."
    return Table("scaling", "Votes and waits", "After", columns, _sections(summaries, rows), note)


def accuracy_cells(scores: Scores, whole: Scores | None = None) -> list[Cell]:
    """For `ACCURACY_COLUMNS`. Scores on a subset or on pairs are final, or collapsed, as those of their `whole` are."""
    chance, shortcut = scores.get("chance"), scores.get("shortcut")
    return [
        Number(scores["n"], "count"),
        _accuracy(scores, whole or scores),
        None if chance is None else Number(chance),
        Number(shortcut["accuracy"], note=shortcut["rule"]) if shortcut else None,
    ]


def _accuracy(scores: Scores, whole: Scores) -> Cell:
    if not whole["final"]:
        return not_final(scores["accuracy"], scores["accuracy_at_most"]) if scores is whole else NOT_FINAL
    shortcut = scores["shortcut"]["accuracy"] if "shortcut" in scores else None
    return accuracy_number(scores["accuracy"], scores["interval"], scores["n"], shortcut, bool(whole["collapse"]))


def _sections(summaries: Summaries, rows: Callable[[Summary], Iterator[Row]]) -> list[Section]:
    return [Section(name, found) for name, summary in summaries.items() if (found := list(rows(summary)))]


def _sources(summary: Summary) -> dict[str, Scores]:
    named = {display_name(source): scores for source, scores in _in_order(summary["by_source"]).items()}
    # A user's own source may be spelled as a benchmark is shown.
    sources = named if len(named) == len(summary["by_source"]) else _in_order(summary["by_source"])
    return sources | ({ALL: summary["overall"]} if len(sources) > 1 else {})


def _in_order(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: parts[name] for name in sorted(parts, key=natural_order)}


def _tokens(scores: Scores) -> Cell:
    return None if scores["mean_tokens"] is None else Number(scores["mean_tokens"], "mean")
