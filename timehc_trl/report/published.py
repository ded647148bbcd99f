"""The paper's own figures, to stand beside a report's and never to be subtracted from them."""

from collections.abc import Sequence
from importlib.resources import files
from statistics import fmean

import yaml

from timehc_trl.report.table import Cell, Number, Row, Section

AVERAGE = "Average"
PUBLISHED = "Published by Hou et al. (arXiv 2505.24500), on other splits"


def published_section(paper_table: int, columns: Sequence[str]) -> Section:
    """The paper's rows for these columns, then their average: as printed if all are there, and else recomputed."""
    table = yaml.safe_load((files(__package__) / "published.yaml").read_text(encoding="utf-8"))[paper_table]
    values: dict[str, list[float | None]] = {}
    for model, printed in table["rows"].items():
        by_column = dict(zip(table["columns"], printed, strict=True))
        shown = [by_column.get(column) for column in columns]
        averaged = [by_column[column] for column in columns if column in by_column]
        if len(averaged) < len(by_column) - 1:
            by_column[AVERAGE] = None if None in averaged else fmean(averaged)
        if any(shown):
            values[model] = [*shown, by_column[AVERAGE]]

    decimals = table["decimals"]
    rows = [
        Row(model, [None if value is None else Number(value, decimals=decimals) for value in row], "published")
        for model, row in values.items()
    ]
    for first, second in table["differences"]:
        cells: list[Cell] = [
            None if a is None or b is None else Number(a - b, "difference", decimals=decimals)
            for a, b in zip(values[first], values[second], strict=True)
        ]
        rows.append(Row(f"Δ {first} − {second}", cells, "published"))
    return Section(PUBLISHED, rows)
