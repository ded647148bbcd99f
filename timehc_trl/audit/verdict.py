"""An audit's figures in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

from timehc_trl.data.sources import display_name

# A dozen shortcuts are tried and the best is judged, so its whole interval must clear chance by a margin.
_MARGIN = 0.05
_SOLVED = 0.9
_TOO_WIDE = 0.2
_GROUPS_NAMED = 3
MOST_GROUPS = 12

Scores = Mapping[str, Any]


def verdict(findings: Scores) -> list[str]:
    lines = []
    for source, scores in largest(findings["by_source"]).items():
        name = f"{display_name(source)}: " if len(findings["by_source"]) > 1 else ""
        solved = _solved_types(scores, findings["by_question_type"].get(source, {}))
        lines += [name + _on_shortcuts(scores) + solved, name + _on_order(scores["order"], scores["n"])]
    return (
        lines + (list(_on_repeats(findings)) or ["No question is repeated or has two labels."]) + _on_sharing(findings)
    )


def largest(groups: Mapping[str, Scores]) -> dict[str, Scores]:
    """As many groups as a page has room for, in the order given."""
    kept = sorted(groups, key=lambda name: -groups[name]["n"])[:MOST_GROUPS]
    return {name: scores for name, scores in groups.items() if name in kept}


def _on_shortcuts(scores: Scores) -> str:
    best, chance = scores["best"], scores["chance"] or 0.0
    (low, high), figure = (
        best["interval"],
        f"{_in_words(best['rule'])} gets {best['accuracy']:.0%} where chance is {chance:.0%}",
    )
    if low > chance + _MARGIN:
        if best["accuracy"] >= _SOLVED:
            return f"A shortcut solves these questions: {figure}. A high score on them shows no reasoning."
        return f"A shortcut beats chance: {figure}. Only a score above {high:.0%} shows more than that."
    figure += f", within {low:.0%} to {high:.0%}"
    if high - low > _TOO_WIDE:
        return f"There are too few stories to tell whether a shortcut works: {figure}."
    if chance >= _SOLVED:
        return f"Guessing solves these questions, since most have one possible answer: chance is {chance:.0%}."
    return f"No shortcut that was tried is clearly more than {100 * _MARGIN:.0f} points above chance: {figure}."


def _in_words(rule: str) -> str:
    return f"a classifier of words in the {rule.split()[-1]}" if rule.startswith("learned") else f"the rule “{rule}”"


def _solved_types(scores: Scores, types: Mapping[str, Scores]) -> str:
    solved = [name for name, each in types.items() if each["best"]["interval"][0] >= _SOLVED]
    if not solved or scores["best"]["accuracy"] >= _SOLVED:
        return ""
    more = f" and {len(solved) - _GROUPS_NAMED} more" if len(solved) > _GROUPS_NAMED else ""
    return f" One solves the questions of type {', '.join(solved[:_GROUPS_NAMED])}{more}."


def _on_order(order: Scores, n: int) -> str:
    if not order["twins"]:
        return "No example has a twin, so a temporal rule does nothing here."
    blind, ceiling = order["blind"], order["blind_at_most"]
    facts = f"{order['twins']:,} of {n:,} examples have a twin, and a reader blind to order got {blind['accuracy']:.0%}"
    if blind["accuracy"] >= _SOLVED and blind["interval"][1] - blind["interval"][0] <= _TOO_WIDE:
        return f"A temporal rule has little to reward: {facts} of them."
    if ceiling <= 1 - _MARGIN:
        return f"Order matters, so a temporal rule can help: {facts} of them. None can get more than {ceiling:.0%}."
    return (
        f"A temporal rule may help: {facts} of them. A better one might get the rest, "
        "since next to no story comes in a second order with another answer."
    )


def _on_repeats(findings: Scores) -> Iterator[str]:
    for key, fault in (("duplicates", "Rows that repeat another"), ("conflicts", "Rows whose question has two labels")):
        if findings[key]["rows"]:
            yield f"{fault}: {findings[key]['rows']:,}, such as {' and '.join(findings[key]['ids'][0][:2])}."


def _on_sharing(findings: Scores) -> list[str]:
    lines = [
        f"{each['rows']:,} of the {each['of']:,} rows of {each['part']} tell a story that is also in {each['also_in']}"
        f" ({', '.join(map(display_name, list(each['by_source'])[:_GROUPS_NAMED]))}), so they do not test new stories."
        for each in findings["shared_stories"]
        if each["rows"]
    ]
    return lines or ["No story is shared between the splits or files."] * bool(findings["shared_stories"])
