"""The report as HTML: one self-contained page, or a fragment for a notebook."""

from collections.abc import Sequence
from typing import Any

from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.report.drawing import Plot
from timehc_trl.report.example_replies import shortened
from timehc_trl.report.rendering import render, render_page
from timehc_trl.report.runs import Run
from timehc_trl.report.table import Table
from timehc_trl.task.modes import MALFORMED
from timehc_trl.task.prompts import question_text

_LONGEST_TEXT = 12_000


def to_page(
    tables: Sequence[Table], cautions: Sequence[str], plots: Sequence[Plot], replies: Sequence[tuple[Run, Prediction]]
) -> str:
    return render_page(
        "page.html",
        "filter.js",
        tables=[table for table in tables if table.key != "replies"],
        cautions=cautions,
        plots=plots,
        cards=[_card(run, prediction) for run, prediction in replies],
    )


def to_fragment(tables: Sequence[Table], cautions: Sequence[str], plots: Sequence[Plot]) -> str:
    """No script, and styles that reach nothing outside it."""
    return render("notebook.html", tables=tables, cautions=cautions, plots=plots)


def _card(run: Run, prediction: Prediction) -> dict[str, Any]:
    example = prediction.example
    return {
        "run": run.name,
        "source": example.source,
        "mode": prediction.mode or MALFORMED,
        "outcome": prediction.outcome.replace("_", " "),
        "question": shortened(example.question, 300),
        "prompt": shortened(question_text(example), _LONGEST_TEXT),
        "reply": shortened(prediction.reply, _LONGEST_TEXT),
        "control_note": run.control
        and f"The model saw this question under the control {run.control}, not with this story.",
        "facts": {
            "Label": example.answer,
            "Read as": shortened(prediction.answer or "no answer", 300),
            "Votes": "; ".join(shortened(vote.answer or "abstains", 80) for vote in prediction.votes),
            "Wait by wait": " → ".join(shortened(stage.answer or "no answer", 80) for stage in prediction.waits),
            "Tokens": prediction.tokens,
            "Depth": example.depth,
            "Id": example.id,
        },
    }
