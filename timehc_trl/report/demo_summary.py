"""How the demo ends: one story with the model's reply, and what RL changed."""

from collections.abc import Callable
from dataclasses import replace

from rich.console import Console

from timehc_trl.evaluation.run_folder import Evaluation
from timehc_trl.evaluation.scores import Scores
from timehc_trl.report.table import Number, Row, Section, Table
from timehc_trl.report.terminal import print_table
from timehc_trl.store.terminal import printable
from timehc_trl.task.prompts import question_text


def print_demo(before: Evaluation, after: Evaluation, at_once: Evaluation, thinking: Evaluation) -> None:
    """The last two are the trained model's runs with every reply started in one mode."""
    # The first of the hardest kind, whether it was answered rightly or not.
    shown = max(after.predictions, key=lambda each: (each.example.question_type == "false_belief", each.example.depth))
    verdict = "right" if shown.correct else f"wrong; the answer is {shown.example.answer}"
    print(printable(f"{question_text(shown.example)}\n\nThe model's reply ({verdict}):\n{shown.reply}\n"), flush=True)
    right = [
        _accuracy("Before RL", before),
        replace(_accuracy("After RL", after), role="total"),
        _accuracy("Made to answer at once", at_once),
        _accuracy("Made to think", thinking),
        _row("Chance", after, lambda scores: scores["chance"]),
        _row("Best shortcut", after, lambda scores: scores["shortcut"]["accuracy"]),
    ]
    thinks = [
        _row(label, run, lambda scores: scores["modes"]["deliberate"])
        for label, run in (("Before RL", before), ("After RL", after))
    ]
    columns = [*(f"Depth {depth}" for depth in after.summary["by_depth"]), "All", "95% interval"]
    sections = [Section("Right answers", right), Section("Replies that think", thinks)]
    title = f"{len(after.predictions):,} questions on unseen stories, in percent"
    note = "Depth 0 asks for a fact, 1 for a belief, and 2 for a belief about a belief."
    print_table(Table("demo", title, "", columns, sections, note), Console())


def _row(label: str, run: Evaluation, figure: Callable[[Scores], float], interval: str = "") -> Row:
    parts = (*run.summary["by_depth"].values(), run.summary["overall"])
    return Row(label, [*(Number(figure(part)) for part in parts), interval])


def _accuracy(label: str, run: Evaluation) -> Row:
    interval = Number(run.accuracy, interval=run.summary["overall"]["interval"]).detail
    return _row(label, run, lambda scores: scores["accuracy"], interval)
