"""The report as HTML: one self-contained page, or a fragment for a notebook."""

from collections.abc import Sequence
from typing import Any

from timehc_trl.data.sources import display_name
from timehc_trl.evaluation.predictions import Prediction
from timehc_trl.report.drawing import Plot
from timehc_trl.report.error_tables import Flips
from timehc_trl.report.reasoning_diff import Marked, first_difference
from timehc_trl.report.rendering import render, render_page
from timehc_trl.report.runs import Run
from timehc_trl.report.table import Table
from timehc_trl.store.terminal import cut_middle
from timehc_trl.task.modes import MALFORMED
from timehc_trl.task.prompts import question_text

_LONGEST_TEXT = 12_000


def to_page(
    tables: Sequence[Table],
    cautions: Sequence[str],
    plots: Sequence[Plot],
    replies: Sequence[tuple[Run, Prediction]],
    flips: Sequence[Flips],
    most_flips: int,
) -> str:
    flip_cards = {
        pair.title: [_card(pair.after, after, (pair.before, before)) for before, after in pair.lost[:most_flips]]
        for pair in flips
    }
    return render_page(
        "page.html",
        "filter.js",
        tables=[table for table in tables if table.key not in ("replies", "flips")],
        cautions=cautions,
        plots=plots,
        cards=[_card(run, prediction) for run, prediction in replies],
        flips={title: cards for title, cards in flip_cards.items() if cards},
    )


def to_fragment(tables: Sequence[Table], cautions: Sequence[str], plots: Sequence[Plot]) -> str:
    """No script, and styles that reach nothing outside it."""
    return render("notebook.html", tables=tables, cautions=cautions, plots=plots)


def _card(run: Run, prediction: Prediction, earlier: tuple[Run, Prediction] | None = None) -> dict[str, Any]:
    example, reply = prediction.example, cut_middle(prediction.reply, _LONGEST_TEXT)
    reasoning = (prediction.mode == "surface" and example.surface_reasoning) or example.reasoning
    written, expected = Marked(reply), None
    # Under a control the model read another story than the one that the reasoning follows.
    if reasoning and not prediction.correct and not run.control:
        written, expected = first_difference(reply, cut_middle(reasoning, _LONGEST_TEXT))
    return {
        "run": run.name,
        "source": display_name(example.source),
        "mode": prediction.mode or MALFORMED,
        "outcome": prediction.outcome.replace("_", " "),
        "question": cut_middle(example.question, 300),
        "prompt": cut_middle(question_text(example, bool(run.settings and run.settings.number_lines)), _LONGEST_TEXT),
        "reply": written,
        "expected": expected,
        "earlier": earlier and {"run": earlier[0].name, "reply": cut_middle(earlier[1].reply, _LONGEST_TEXT)},
        "control_note": run.control
        and f"The model saw this question under the control {run.control}, not with this story.",
        "facts": {
            "Label": prediction.scored.answer_text,
            "The tracker's answer": example.tracker_answer,
            "Read as": cut_middle(prediction.answer or "no answer", 300),
            "Votes": "; ".join(cut_middle(vote.answer or "abstains", 80) for vote in prediction.votes),
            "Wait by wait": " → ".join(cut_middle(stage.answer or "no answer", 80) for stage in prediction.waits),
            "Tokens": prediction.tokens,
            "Depth": example.depth,
            "Id": example.id,
        },
    }
