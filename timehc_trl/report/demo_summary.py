"""How the demo ends: one story with the model's reply, and what RL changed."""

from collections.abc import Callable

from timehc_trl.evaluation.run_folder import Evaluation
from timehc_trl.evaluation.scores import Scores
from timehc_trl.report.marks import explained
from timehc_trl.report.measures import Measure
from timehc_trl.report.runs import Run, load_runs
from timehc_trl.report.table import Cell, Number, Row, Section, Table
from timehc_trl.report.terminal import print_table
from timehc_trl.store.terminal import printable
from timehc_trl.task.prompts import question_text

_BEFORE, _AFTER = "Before RL", "After RL"


def print_demo(
    before: Evaluation, after: Evaluation, at_once: Evaluation | None = None, thinking: Evaluation | None = None
) -> None:
    """The last two are the trained model's runs with every reply started in one mode."""
    # The first of the hardest kind, whether it was answered rightly or not.
    shown = max(after.predictions, key=lambda row: (row.example.question_type == "false_belief", row.example.depth))
    verdict = "right" if shown.correct else f"wrong; the answer is {shown.example.answer_text}"
    print(printable(f"{question_text(shown.example)}\n\nThe model's reply ({verdict}):\n{shown.reply}\n"), flush=True)
    named = {_BEFORE: before, _AFTER: after, "Made to answer at once": at_once, "Made to think": thinking}
    start, end, *forced = load_runs({name: evaluation for name, evaluation in named.items() if evaluation})
    gains = [new.minus(old) for new, old in zip(_measures(end), _measures(start), strict=True)]
    right = [
        Row(_BEFORE, _accuracies(start)),
        Row(_AFTER, _accuracies(end), "total"),
        Row("Gain", _with_last_interval(gains), "difference"),
        *(Row(run.name, _accuracies(run)) for run in forced),
        _row("Chance", end, lambda scores: scores["chance"]),
        _row("Best shortcut", end, lambda scores: scores["shortcut"]["accuracy"]),
    ]
    thinks = [_row(run.name, run, lambda scores: scores["modes"]["deliberate"]) for run in (start, end)]
    columns = [*(f"Depth {depth}" for depth in _depths(end)), "All", "95% interval"]
    sections = [Section("Right answers", right), Section("Replies that think", thinks)]
    title = f"{len(after.predictions):,} questions on unseen stories, in percent"
    note = "Depth 0 asks for a fact, 1 for a belief, and 2 for a belief about a belief." if _depths(end) else ""
    print_table(explained(Table("demo", title, "", columns, sections, note)))


def _depths(run: Run) -> list[int]:
    return list(run.scorer.depths) if len(run.scorer.depths) > 1 else []


def _measures(run: Run) -> list[Measure]:
    parts = (*(run.scorer.depths[depth] for depth in _depths(run)), run.scorer.all_rows)
    return [Measure.of(run, rows) for rows in parts]


def _accuracies(run: Run) -> list[Cell]:
    return _with_last_interval([measure.accuracy() for measure in _measures(run)])


def _with_last_interval(cells: list[Cell]) -> list[Cell]:
    """Bare figures and then the total's interval, so that the table fits 80 columns."""
    *parts, total = cells
    bare = [Number(cell.value, cell.unit) if isinstance(cell, Number) else cell for cell in parts]
    if not isinstance(total, Number):
        return [*bare, total, ""]
    return [*bare, Number(total.value, total.unit, mark=total.mark), total.detail]


def _row(label: str, run: Run, figure: Callable[[Scores], float]) -> Row:
    summary = run.scorer.summary
    parts = (*(summary["by_depth"][str(depth)] for depth in _depths(run)), summary["overall"])
    return Row(label, [*(Number(figure(scores)) for scores in parts), ""])
