"""The paper's Tables 2 to 5, with what the paper leaves out, and each source by depth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from timehc_trl.data.sources import display_name
from timehc_trl.evaluation.scores import Scorer
from timehc_trl.report.grids import Column, Grid, Line, SoundColumn, by_question_set
from timehc_trl.report.matching import Arm, plain_runs_for, why_not_paired
from timehc_trl.report.published import AVERAGE, published_section
from timehc_trl.report.runs import Run
from timehc_trl.report.summary_tables import SOUND
from timehc_trl.report.table import Table


class Layout(NamedTuple):
    key: str
    paper_table: int
    title: str
    columns: list[Column]
    note: str


_TOMI = Column("ToMi", "tomi")
_SOUND_TOMI = SoundColumn(f"ToMi, {SOUND}", "tomi")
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


def paper_table(
    layout: Layout,
    runs: Sequence[Run],
    arms: Sequence[Arm],
    compared: Sequence[tuple[Run, Run]],
    published: bool,
) -> Table:
    """It has the columns that some run has, and no sections if that is none. `compared` are the Δ rows."""
    offered = [_TOMI, _SOUND_TOMI, *layout.columns[1:]] if layout is IN_DOMAIN else layout.columns
    lines = {run: line for run in runs if not run.control and (line := Line.of(run, offered)).rows}
    grids = _scaling_grids(lines) if layout is TEST_TIME else _question_grids(lines, arms, compared)
    columns = [column for column in offered if any(column in line.rows for grid in grids for line in grid.lines)]
    headings = [column.heading for column in columns]
    sections = [replace(grid, columns=columns).section() for grid in grids]
    if published and sections:
        sections.append(published_section(layout.paper_table, headings))
    average = "The average is unweighted"
    if (count := len(set(columns) & set(layout.columns))) < len(layout.columns):
        average += f", over {count} of the paper's {len(layout.columns)} columns"
    notes = [f"Percent, with 95% intervals. {average}.", layout.note]
    if _SOUND_TOMI in columns:
        notes.append("ToMi counts as published. Its sound labels are those that the story does not contradict.")
    if seen := [column.heading for column in columns if any(_has_seen(line, column) for line in lines.values())]:
        notes.append(f"Some runs were trained on stories that are asked about in: {'; '.join(seen)}.")
    title = f"{layout.title} (the paper's Table {layout.paper_table})"
    return Table(layout.key, title, "Run", [*headings, AVERAGE], sections, " ".join(notes), stacked=True)


def depth_table(runs: Sequence[Run], arms: Sequence[Arm]) -> Table:
    """A section for each source that has several depths, with every run, each arm's mean and every shortcut."""
    plain = [run for run in runs if not run.control]
    sources = dict.fromkeys(source for run in plain for source in run.by_source_and_depth)
    depths = sorted({depth for run in plain for scores in run.by_source_and_depth.values() for depth in scores})
    headings, sections = [*(f"Depth {depth}" for depth in depths), "All"], []
    for source in sources:
        columns = [
            Column(heading, source, depth=depth) for heading, depth in zip(headings, [*depths, None], strict=True)
        ]
        lines = [line for run in plain if (line := Line.of(run, columns)).rows]
        for question_set, members in by_question_set(lines).items():
            title = ": ".join(filter(None, (display_name(source), question_set)))
            sections.append(Grid(title, columns, members, arms, has_average=False, lists_shortcuts=True).section())
    note = "Percent, with 95% intervals. Depth is how many minds a question nests: 0 asks for a fact, 1 for a belief."
    return Table("depths", "Each source by depth", "Run", headings, sections, note, stacked=True)


def _has_seen(line: Line, column: Column) -> bool:
    return any(line.run.scorer.predictions[row].seen for row in line.rows.get(column, ()))


def _question_grids(lines: dict[Run, Line], arms: Sequence[Arm], compared: Sequence[tuple[Run, Run]]) -> list[Grid]:
    pairs = [(lines[a], lines[b]) for a, b in compared if a in lines and b in lines and not why_not_paired(a, b)]
    return [
        Grid(title, (), members, arms, [pair for pair in pairs if set(pair) <= set(members)])
        for title, members in by_question_set(list(lines.values())).items()
    ]


def _scaling_grids(lines: dict[Run, Line]) -> list[Grid]:
    """Each scaled run against its plain run, as in the paper, or failing that against its own first replies."""
    grids = []
    for run, line in lines.items():
        if run.scaling:
            plain = [other for other in plain_runs_for(run, list(lines)) if line.agrees_with(lines[other])]
            start = Line.of(plain[0] if len(plain) == 1 else _first_replies(run), list(line.rows))
            grids.append(Grid(f"{run.name}: {run.scaling}", (), [start, line], differences=[(line, start)]))
    return grids


def _first_replies(run: Run) -> Run:
    predictions = run.scorer.predictions
    first = [replace(row, **vars((row.votes or row.waits)[0]), votes=[], waits=[]) for row in predictions]
    return replace(run, name=f"{run.name}, {'first vote' if predictions[0].votes else 'no wait'}", scorer=Scorer(first))
