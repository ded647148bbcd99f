"""The layouts of the paper's Tables 2 to 5, with what the paper leaves out: n, intervals, chance and shortcuts."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from timehc_trl.evaluation.intervals import accuracy_interval, average_interval, difference_interval
from timehc_trl.evaluation.scores import Scorer
from timehc_trl.evaluation.shortcuts import Rows
from timehc_trl.report.difference_tables import SIGNIFICANT_NOTE, difference_number
from timehc_trl.report.published import AVERAGE, published_section
from timehc_trl.report.runs import Run, plain_runs_for
from timehc_trl.report.summary_tables import BELOW_SHORTCUT, SHORTCUT_NOTE
from timehc_trl.report.table import Cell, Number, Row, Section, Table


class Column(NamedTuple):
    heading: str
    source: str
    task: str | None = None
    depth: int | None = None


class Layout(NamedTuple):
    key: str
    paper_table: int
    title: str
    columns: list[Column]
    note: str


_TOMI = Column("ToMi", "tomi")
_HITOM = [Column(f"Hi-ToM {depth}", "hitom", depth=depth) for depth in (3, 4)]
_TOMBENCH_TASKS = {
    "UOT": "Unexpected Outcome Test",
    "SIT": "Scalar Implicature Test",
    "PST": "Persuasion Story Task",
    "FBT": "False Belief Task",
    "AST": "Ambiguous Story Task",
    "HT": "Hinting Task Test",
    "SST": "Strange Story Task",
    "FRT": "Faux-pas Recognition Test",
}
_DEPTH_NOTE = "A number after a benchmark is the depth."

IN_DOMAIN = Layout(
    "in_domain",
    2,
    "In domain",
    [_TOMI, *(Column(name, name.lower()) for name in ("ExploreToM", "ToMBench", "SocialIQA")), *_HITOM],
    _DEPTH_NOTE,
)
OUT_OF_DOMAIN = Layout(
    "out_of_domain",
    3,
    "Out of domain",
    [
        *(Column(f"ToMATO {depth}", "tomato", depth=depth) for depth in (1, 2)),
        Column("SimpleToM behavior", "simpletom", "behavior"),
        *(Column(f"OpenToM {task}", "opentom", task) for task in ("attitude", "location")),
    ],
    _DEPTH_NOTE,
)
TEST_TIME = Layout(
    "test_time",
    4,
    "Test-time scaling",
    [_TOMI, *_HITOM, Column("ToMBench moral emotions", "tombench", "Moral Emotions"), Column("ToMATO", "tomato")],
    _DEPTH_NOTE,
)
TOMBENCH = Layout(
    "tombench",
    5,
    "ToMBench by task",
    [Column(heading, "tombench", task) for heading, task in _TOMBENCH_TASKS.items()],
    "; ".join(f"{heading}: {task}" for heading, task in _TOMBENCH_TASKS.items()) + ".",
)
LAYOUTS = (IN_DOMAIN, OUT_OF_DOMAIN, TEST_TIME, TOMBENCH)


@dataclass(frozen=True)
class _Line:
    """A row in the making: whether each question was answered right, and which questions each column holds."""

    name: str
    scorer: Scorer
    correct: NDArray[np.int_]
    rows: dict[Column, Rows]

    @classmethod
    def of(cls, run: Run, layout: Layout) -> "_Line":
        rows = {column: run.scorer.rows_of(column.source, column.task, column.depth) for column in layout.columns}
        return cls(run.name, run.scorer, run.scorer.correct, {column: at for column, at in rows.items() if len(at)})

    def agrees_with(self, other: "_Line") -> bool:
        """Whether every column that both have holds the same questions."""
        return all(
            np.array_equal(self.scorer.items[self.rows[column]], other.scorer.items[other.rows[column]])
            for column in self.rows.keys() & other.rows.keys()
        )


class _Group(NamedTuple):
    """Lines on the same questions, and the differences to show between them."""

    title: str
    lines: list[_Line]
    differences: list[tuple[_Line, _Line]]


def paper_table(
    layout: Layout, runs: Sequence[Run], baselines: Sequence[Run], focus: Run | None, published: bool
) -> Table:
    """It has the columns that some run has, and no sections if that is none."""
    lines = {run: line for run in runs if not run.control and (line := _Line.of(run, layout)).rows}
    groups = _scaling_groups(lines) if layout is TEST_TIME else _question_groups(lines, baselines, focus)
    columns = [each for each in layout.columns if any(each in line.rows for group in groups for line in group.lines)]
    headings = [column.heading for column in columns]
    sections = [_section(group, columns) for group in groups]
    if published and sections:
        sections.append(published_section(layout.paper_table, headings))
    average = "The average is unweighted"
    if len(columns) < len(layout.columns):
        average += f", over {len(columns)} of the paper's {len(layout.columns)} columns"
    note = f"Percent, with 95% intervals. {average}. {layout.note} {SHORTCUT_NOTE}"
    if any(group.differences for group in groups):
        note += f" {SIGNIFICANT_NOTE}"
    title = f"{layout.title} (the paper's Table {layout.paper_table})"
    return Table(layout.key, title, "Run", [*headings, AVERAGE], sections, note, stacked=True)


def _question_groups(lines: dict[Run, _Line], baselines: Sequence[Run], focus: Run | None) -> list[_Group]:
    sets: list[dict[Run, _Line]] = []
    for run, line in lines.items():
        home = next((each for each in sets if all(map(line.agrees_with, each.values()))), None)
        if home is None:
            sets.append(home := {})
        home[run] = line
    return [
        _Group(
            f"Question set {number} of {len(sets)}" if len(sets) > 1 else "",
            list(members.values()),
            [(members[focus], members[each]) for each in baselines if focus in members and each in members],
        )
        for number, members in enumerate(sets, 1)
    ]


def _scaling_groups(lines: dict[Run, _Line]) -> list[_Group]:
    """Each scaled run against its plain run, as in the paper, or failing that against its own first replies."""
    groups = []
    for run, line in lines.items():
        if not run.scaling:
            continue
        plain = [lines[each] for each in plain_runs_for(run, list(lines)) if line.agrees_with(lines[each])]
        if len(plain) == 1:
            start = _Line(plain[0].name, plain[0].scorer, plain[0].correct, {at: plain[0].rows[at] for at in line.rows})
        else:
            stage = "first vote" if run.scorer.predictions[0].votes else "no wait"
            start = _Line(f"{run.name}, {stage}", run.scorer, run.scorer.stages[0][:, 0], line.rows)
        groups.append(_Group(f"{run.name}: {run.scaling}", [start, line], [(line, start)]))
    return groups


def _section(group: _Group, columns: list[Column]) -> Section:
    holders = {column: line for line in group.lines for column in line.rows}
    counts, chances, shortcuts = {}, {}, {}
    for column, line in holders.items():
        rows, baselines = line.rows[column], line.scorer.baselines
        counts[column] = Number(len(rows), "count")
        if (chance := baselines.chance(rows)) is not None:
            chances[column] = Number(chance)
        rule, accuracy = baselines.best(rows)
        shortcuts[column] = Number(accuracy, note=rule)
    chance_cells, shortcut_cells = (_with_average(numbers, columns) for numbers in (chances, shortcuts))
    return Section(
        group.title,
        [
            *(_accuracy_row(line, columns, shortcut_cells) for line in group.lines),
            *(_difference_row(first, second, columns) for first, second in group.differences),
            Row("Best shortcut", shortcut_cells, "baseline"),
            Row("Chance", chance_cells, "baseline"),
            Row("n", [*map(counts.get, columns), None], "baseline"),
        ],
    )


def _with_average(numbers: dict[Column, Number], columns: list[Column]) -> list[Cell]:
    average = Number(fmean(each.value for each in numbers.values())) if len(numbers) == len(columns) else None
    return [*map(numbers.get, columns), average]


def _accuracy_row(line: _Line, columns: list[Column], shortcuts: list[Cell]) -> Row:
    samples = {column: (line.correct[rows], line.scorer.stories[rows]) for column, rows in line.rows.items()}
    estimates = _estimates(samples, columns, paired=False)
    cells: list[Cell] = [
        Number(each.value, "share", each.interval, each.n, mark=BELOW_SHORTCUT * (each.interval[0] <= shortcut.value))
        if each and isinstance(shortcut, Number)
        else None
        for each, shortcut in zip(estimates, shortcuts, strict=True)
    ]
    return Row(line.name, cells)


def _difference_row(first: _Line, second: _Line, columns: list[Column]) -> Row:
    samples = {
        column: (first.correct[rows] - second.correct[second.rows[column]], first.scorer.stories[rows])
        for column, rows in first.rows.items()
        if column in second.rows
    }
    estimates = _estimates(samples, columns, paired=True)
    return Row(
        f"Δ {first.name} − {second.name}", [each and difference_number(*each) for each in estimates], "difference"
    )


class _Estimate(NamedTuple):
    value: float
    interval: tuple[float, float]
    n: int


def _estimates(
    samples: dict[Column, tuple[NDArray[np.int_], Rows]], columns: list[Column], *, paired: bool
) -> list[_Estimate | None]:
    """One for each column, then their average, which a row has only if it has every column."""
    interval = difference_interval if paired else accuracy_interval
    each = {
        column: _Estimate(float(values.mean()), interval(values, stories), len(values))
        for column, (values, stories) in samples.items()
    }
    average = None
    if len(samples) == len(columns):
        value, n = fmean(one.value for one in each.values()), sum(one.n for one in each.values())
        average = _Estimate(value, average_interval(list(samples.values()), paired=paired), n)
    return [*map(each.get, columns), average]
