"""An audit's figures in plain words. An all-clear is given only for what was really tried."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any

from timehc_trl.data.sources import display_name

# A dozen shortcuts are tried and the best is judged, so its whole interval must clear chance by a margin.
_MARGIN = 0.05
_SOLVED = 0.9
_TOO_WIDE = 0.2
_LEAST_TESTED = 0.5
_GROUPS_NAMED = 3
MOST_GROUPS = 12

Scores = Mapping[str, Any]


class Finding(IntEnum):
    """What the shortcuts say about a source, worst first."""

    SOLVED = 0
    BEATS_CHANCE = 1
    GUESSABLE = 2
    UNTESTED = 3
    TOO_FEW = 4
    CLEAR = 5


_OF_OTHER_SOURCES = {
    Finding.UNTESTED: "shortcuts could not be tested, since most answers are open and unlike any other",
    Finding.TOO_FEW: "there are too few stories to tell whether a shortcut works",
    Finding.CLEAR: "no shortcut that was tried is clearly above chance",
}


def verdict(findings: Scores) -> list[str]:
    """Every source with a shortcut gets a line. Those others that the page has no room for are counted."""
    sources, lines = findings["by_source"], []
    shown, others = sources_to_show(sources), defaultdict(list)
    for source, scores in sources.items():
        name = f"{display_name(source)}: " if len(sources) > 1 else ""
        solved = _solved_types(scores, findings["by_question_type"].get(source, {}))
        if source in shown or solved or _finding(scores) not in _OF_OTHER_SOURCES:
            lines.append(name + _on_shortcuts(scores) + solved)
        else:
            others[_finding(scores)].append(display_name(source))
        if source in shown:
            lines.append(name + _on_order(scores))
    for finding, names in sorted(others.items()):
        lines.append(f"Of the other sources, in {_some_of(names)}, {_OF_OTHER_SOURCES[finding]}.")
    repeats = list(_on_repeats(findings)) or ["No question is repeated or has two labels."]
    return lines + repeats + _on_sharing(findings)


def sources_to_show(sources: Mapping[str, Scores]) -> dict[str, Scores]:
    """As many as a page has room for, in the order given: the worst, and among equals the largest."""
    kept = set(sorted(sources, key=lambda name: (_finding(sources[name]), -sources[name]["n"]))[:MOST_GROUPS])
    return {name: scores for name, scores in sources.items() if name in kept}


def largest(groups: Mapping[str, Scores]) -> dict[str, Scores]:
    """As many groups as a page has room for, in the order given."""
    kept = set(sorted(groups, key=lambda name: -groups[name]["n"])[:MOST_GROUPS])
    return {name: scores for name, scores in groups.items() if name in kept}


def _finding(scores: Scores) -> Finding:
    (low, high), chance = scores["best"]["interval"], scores["chance"] or 0.0
    # With nothing tested, the commonest label wins only by counting the very row that it is scored on.
    if scores["tested"] and low > chance + _MARGIN:
        return Finding.SOLVED if scores["best"]["accuracy"] >= _SOLVED else Finding.BEATS_CHANCE
    if _is_untested(scores):
        return Finding.UNTESTED
    if high - low > _TOO_WIDE:
        return Finding.TOO_FEW
    return Finding.GUESSABLE if chance >= _SOLVED else Finding.CLEAR


def _is_untested(scores: Scores) -> bool:
    return scores["tested"] < _LEAST_TESTED * scores["n"]


def _on_shortcuts(scores: Scores) -> str:
    best, chance, untested = scores["best"], scores["chance"] or 0.0, scores["n"] - scores["tested"]
    low, high = best["interval"]
    figure = f"{_in_words(best['rule'])} gets {best['accuracy']:.0%} where chance is {chance:.0%}"
    within = f"{figure}, within {low:.0%} to {high:.0%}"
    unlike = f"{untested:,} of the {scores['n']:,} questions have an open answer that no other story has"
    finding, margin = _finding(scores), f"{100 * _MARGIN:.0f} points"
    sentence = {
        Finding.SOLVED: f"A shortcut solves these questions: {figure}. A high score on them shows no reasoning.",
        Finding.BEATS_CHANCE: f"A shortcut beats chance: {figure}. Only a score above {high:.0%} shows more than that.",
        Finding.GUESSABLE: f"Guessing solves these questions, as most have one option: chance is {chance:.0%}.",
        Finding.UNTESTED: f"Shortcuts could not be tested: {unlike}. Give them choices or candidates to test them.",
        Finding.TOO_FEW: f"There are too few stories to tell whether a shortcut works: {within}.",
        Finding.CLEAR: f"No shortcut that was tried is clearly more than {margin} above chance: {within}.",
    }[finding]
    if finding != Finding.UNTESTED and untested > _MARGIN * scores["n"]:
        sentence += f" But {unlike}, and could not be tested."
    return sentence


def _in_words(rule: str) -> str:
    return f"a classifier of words in the {rule.split()[-1]}" if rule.startswith("learned") else f"the rule “{rule}”"


def _solved_types(scores: Scores, types: Mapping[str, Scores]) -> str:
    solved = [name for name, of_type in types.items() if _finding(of_type) == Finding.SOLVED]
    if not solved or scores["best"]["accuracy"] >= _SOLVED:
        return ""
    return f" A shortcut solves the questions of type {_some_of(solved)}."


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - _GROUPS_NAMED:,} more" if len(names) > _GROUPS_NAMED else ""
    return ", ".join(names[:_GROUPS_NAMED]) + more


def _on_order(scores: Scores) -> str:
    order = scores["order"]
    if not order["twins"]:
        return "No example has a twin, so a temporal rule does nothing here."
    blind, ceiling = order["blind"], order["blind_at_most"]
    twins = f"{order['twins']:,} of {scores['n']:,} examples have a twin"
    facts = f"{twins}, and a reader blind to order got {blind['accuracy']:.0%} of them"
    if blind["accuracy"] >= _SOLVED and blind["interval"][1] - blind["interval"][0] <= _TOO_WIDE:
        return f"A temporal rule has little to reward: {facts}."
    if ceiling <= 1 - _MARGIN:
        return f"Order matters, so a temporal rule can help: {facts}. None can get more than {ceiling:.0%}."
    if _is_untested(scores):
        return f"{twins}. Whether their order matters could not be tested."
    return (
        f"A temporal rule may help: {facts}. A better one might get the rest, "
        "since next to no story comes in a second order with another answer."
    )


def _on_repeats(findings: Scores) -> Iterator[str]:
    for key, fault in (("duplicates", "Rows that repeat another"), ("conflicts", "Rows whose question has two labels")):
        if findings[key]["rows"]:
            yield f"{fault}: {findings[key]['rows']:,}, such as {' and '.join(findings[key]['ids'][0][:2])}."


def _on_sharing(findings: Scores) -> list[str]:
    lines = []
    for pair in findings["shared_stories"]:
        if pair["rows"]:
            in_part = f", {pair['in_part']:,} of them in part" if pair["in_part"] else ""
            lines.append(
                f"{pair['rows']:,} of the {pair['of']:,} rows of {pair['part']} tell a story that is also in"
                f" {pair['also_in']} ({_some_of(list(map(display_name, pair['by_source'])))}){in_part},"
                " so they do not test new stories."
            )
    if findings["shared_stories"] and not lines:
        parts = dict.fromkeys(pair[side] for pair in findings["shared_stories"] for side in ("also_in", "part"))
        lines.append(f"No story is shared, whole or in large part, between {' and '.join(parts)}.")
    return lines + [f"{part} was not searched for shared stories: {why}" for part, why in findings["unread"].items()]
