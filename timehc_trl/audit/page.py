"""An audit as a page in the terminal."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.text import Text

from timehc_trl.audit.verdict import MOST_GROUPS, Scores, largest, sources_to_show
from timehc_trl.data.sources import display_name
from timehc_trl.evaluation.shortcuts import ALWAYS
from timehc_trl.report.table import Cell, Number, Row, Section, Table
from timehc_trl.report.terminal import print_table
from timehc_trl.store.terminal import one_line

_RARE = 0.01


def print_audit(findings: Scores, console: Console | None = None) -> None:
    """Print what `audit` returned. The verdict comes last, so that it stays on the screen."""
    console, overall = console or Console(), findings["overall"]
    name = findings["dataset_name"] + (f" ({findings['split']})" if findings["split"] else "")
    console.print(Text(one_line(f"{name}: {overall['n']:,} questions about {overall['stories']:,} stories") + "\n"))
    shown, count = sources_to_show(findings["by_source"]), len(findings["by_source"])
    if len(shown) < count:
        console.print(Text(f"The tables show the {len(shown)} worst of {count:,} sources. The verdict covers all.\n"))
    sources = {display_name(source): scores for source, scores in shown.items()}
    for table in (_shortcuts(sources), _balance(sources), _groups(findings, shown), _order(sources), _cues(sources)):
        print_table(table, console)
    console.print(Text("Verdict", "bold underline"))
    for line in findings["verdict"]:
        console.print(Text(f"- {one_line(line)}"))


def _shortcuts(sources: Mapping[str, Scores]) -> Table:
    def named(scores: Scores) -> dict[str, Scores]:
        rules = {"one letter" if rule.startswith(ALWAYS) else rule: score for rule, score in scores["rules"].items()}
        return rules | {f"learned: {reader}": score for reader, score in scores["learned"].items()}

    columns = list(map(named, sources.values()))
    rules = sorted(dict.fromkeys(rule for column in columns for rule in column), key=lambda rule: "learned" in rule)
    rows = [
        Row("questions", [Number(scores["n"], "count") for scores in sources.values()], "baseline"),
        Row("chance", [_chance(scores) for scores in sources.values()], "baseline"),
        *(Row(rule, [_accuracy(column[rule]) if rule in column else None for column in columns]) for rule in rules),
    ]
    note = (
        "Percent, with 95% intervals. A learned shortcut is a bag-of-words classifier, tested on unseen stories. "
        "It reads the options alone, then the question too, then also the story."
    )
    return Table("shortcuts", "What shortcuts score", "Shortcut", list(sources), [Section("", rows)], note)


def _balance(sources: Mapping[str, Scores]) -> Table:
    def shares(of: Mapping[str, float]) -> Cell:
        return ", ".join(f"{name[:24]} {share:.0%}" for name, share in of.items() if share >= _RARE) or None

    rows = [Row(name, [shares(scores["labels"]), shares(scores["letters"])]) for name, scores in sources.items()]
    return Table("balance", "Label balance", "Source", ["Commonest labels", "Letters"], [Section("", rows)])


def _groups(findings: Scores, sources: Iterable[str]) -> Table:
    groupings = {"Depths": {f"Depth {depth}": scores for depth, scores in findings["by_depth"].items()}}
    groupings |= {
        f"Types of {display_name(source)}": findings["by_question_type"].get(source, {}) for source in sources
    }
    sections = [
        Section(
            f"{title} (the largest {MOST_GROUPS} of {len(groups)})" if len(groups) > MOST_GROUPS else title,
            [Row(name, _group_cells(scores)) for name, scores in largest(groups).items()],
        )
        for title, groups in groupings.items()
        if len(groups) > 1
    ]
    note = (
        "Label is the share of the commonest one. The best shortcut is chosen on the questions of its row, which "
        "flatters it. --format json has every rule's score for each row."
    )
    columns = ["n", "Chance", "Label", "Best shortcut", "Which"]
    return Table("groups", "By depth and question type", "Questions", columns, sections, note)


def _group_cells(scores: Scores) -> list[Cell]:
    best = [_accuracy(scores["best"]), scores["best"]["rule"]]
    return [Number(scores["n"], "count"), _chance(scores), Number(max(scores["labels"].values())), *best]


def _order(sources: Mapping[str, Scores]) -> Table:
    rows = [
        Row(
            name,
            [
                Number(order["twins"], "count"),
                _chance(order),
                _accuracy(order["blind"]),
                Number(order["blind_at_most"]),
            ],
        )
        for name, scores in sources.items()
        if (order := scores["order"])["twins"]
    ]
    columns, sections = ["With a twin", "Chance", "Blind reader", "At most"], [Section("", rows)] if rows else []
    note = "The best shortcut that cannot see the order of a story's units, and the most that any such reader can get."
    return Table("order", "Without the order", "Source", columns, sections, note)


def _cues(sources: Mapping[str, Scores]) -> Table:
    sections = [
        Section(
            name, [Row("", [cue["cue"], Number(cue["n"], "count"), Number(cue["right"]), _chance(cue)]) for cue in cues]
        )
        for name, scores in sources.items()
        if (cues := scores["cues"])
    ]
    return Table("cues", "What gives the label away", "", ["When", "Options", "Right", "Chance"], sections)


def _accuracy(scores: Scores) -> Number:
    return Number(scores["accuracy"], interval=scores["interval"])


def _chance(scores: Scores) -> Cell:
    return None if scores["chance"] is None else Number(scores["chance"])
