"""One run's scores in the terminal, as `timehc eval` ends."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.text import Text

from timehc_trl.report import summary_tables
from timehc_trl.report.cautions import score_cautions
from timehc_trl.report.marks import explained
from timehc_trl.report.table import Section
from timehc_trl.report.terminal import print_cautions, print_table
from timehc_trl.store.terminal import one_line

MOST_TYPES = 6
"""A source with more question types, such as ToMBench, would fill the screen."""
MOST_LABEL_ROWS = 30


def print_summary(summary: Mapping[str, Any], console: Console | None = None) -> None:
    """Print what `summarize` returned: accuracy beside its baselines, how the replies ended, and any cautions."""
    console = console or Console()
    if not summary["overall"]["n"]:
        console.print("No predictions.")
        return
    run = {"": summary}
    accuracy, depths = summary_tables.source_table(run), summary_tables.depth_rows(summary)
    sections = [
        *accuracy.sections,
        *([Section("", depths)] if depths else []),
        *summary_tables.pair_table(run).sections,
    ]
    print_table(explained(replace(accuracy, title="", sections=sections)), console)
    labels = summary_tables.label_table(run)
    if len(list(labels.rows)) > MOST_LABEL_ROWS:
        labels = replace(labels, sections=[Section(part.title, part.rows[:1]) for part in labels.sections])
    parts = summary_tables.question_type_table(run, MOST_TYPES), summary_tables.strict_table(run), labels
    for table in (*parts, summary_tables.outcome_table(run), summary_tables.scaling_table(run)):
        print_table(replace(table, title="", note=""), console)
    shares = ", ".join(f"{share:.0%} {form}" for form, share in summary["overall"]["modes"].items() if share)
    console.print(Text(one_line(f"Modes: {shares}.")))
    print_cautions(score_cautions("The model", summary), console)
