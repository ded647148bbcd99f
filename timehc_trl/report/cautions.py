"""Where a report's figures come from, and what must be known before reading them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from timehc_trl.data.sources import display_name
from timehc_trl.report.matching import Arm, plain_runs_for, why_not_paired
from timehc_trl.report.runs import Run
from timehc_trl.report.table import Cell, Number, Row, Section, Table
from timehc_trl.task.collapse import Collapse

_NOTABLE_SHARE = 0.1
_UNKNOWN = "unknown"


def run_table(runs: Sequence[Run]) -> Table:
    columns = ["n", "Seen", "Model", "Weights", "Prompt and decoding", "Judge", "Data"]
    note = (
        "Seen counts the questions whose story the model was trained on. Weights is the end of their fingerprint."
        " Judge is the version of the rules that scored the replies."
    )
    return Table("runs", "Runs", "Run", columns, [Section("", [Row(run.name, _run_cells(run)) for run in runs])], note)


def _run_cells(run: Run) -> list[Cell]:
    seen = [prediction.seen for prediction in run.scorer.predictions]
    counts: list[Cell] = [
        Number(len(seen), "count"),
        _UNKNOWN if None in seen and not any(seen) else Number(sum(map(bool, seen)), "count"),
    ]
    splits = ", ".join(run.scorer.summary["by_split"])
    if not (settings := run.settings):
        return [*counts, _UNKNOWN, _UNKNOWN, run.scaling or _UNKNOWN, _UNKNOWN, splits or _UNKNOWN]
    limit = settings.effective["max_new_tokens"]
    how = [
        f"{settings.paradigm} parsed as {settings.parsed_as}" if settings.parsed_as else settings.paradigm,
        *(f"{name}={value}" for name, value in settings.chat_template_kwargs.items()),
        "numbered lines" if settings.number_lines else "",
        settings.decoding,
        f"up to {limit} tokens" if isinstance(limit, int) else "the service's own token limit",
        f"started {run.mode}" if run.mode else "",
        run.scaling,
        f"{run.control} control" if run.control else "",
    ]
    judge = str(settings.judge_version)
    if run.stored_judge != settings.judge_version:
        judge += f" (stored: {run.stored_judge or _UNKNOWN})"
    model = settings.model_name_or_path
    if settings.served_as not in (None, model):
        model += f", served as {settings.served_as}"
    # An adapter's fingerprint starts with its base's.
    weights = (settings.model_fingerprint or _UNKNOWN)[-8:]
    return [*counts, model, weights, ", ".join(filter(None, how)), judge, splits or settings.dataset_name or _UNKNOWN]


def find_cautions(runs: Sequence[Run], arms: Sequence[Arm], compared: Sequence[tuple[Run, Run]]) -> list[str]:
    """Each starts with a word of ours, so that no format can take a user's name for its own syntax."""
    cautions = list(_different_questions(runs))
    for run in runs:
        cautions += (*_cautions_about(run, runs), *score_cautions(f"Run {run.name!r}", run.scorer.summary))
    for run, baseline in compared:
        # A run with votes, waits or a forced mode is compared with its own plain run, in another table.
        if (reason := why_not_paired(run, baseline)) and not run.is_steered:
            cautions.append(f"No difference is taken between {run.name!r} and {baseline.name!r}: {reason}.")
    for baseline in dict.fromkeys(baseline for _, baseline in compared):
        cautions += (*_below_chance(baseline), *_other_seeds(baseline, [arm for arm in arms if not arm.problem]))
    return cautions + [f"The seeds of {arm.name!r} are not pooled: {arm.problem}." for arm in arms if arm.problem]


def score_cautions(subject: str, summary: Mapping[str, Any]) -> Iterator[str]:
    """Those that a run's summary alone gives."""
    overall = summary["overall"]
    sources = {display_name(source): scores for source, scores in summary["by_source"].items()}
    if overall["collapse"]:
        yield f"{subject} has collapsed: {Collapse(**overall['collapse'])}."
    else:
        for source, scores in sources.items():
            if scores["collapse"]:
                yield f"{subject} has collapsed on {source!r}: {Collapse(**scores['collapse'])}."
    if cut_off := [_share(source, scores, "cut_off") for source, scores in sources.items() if not scores["final"]]:
        yield f"{subject} has no final score where many replies were cut off: {', '.join(cut_off)}."
    if unparsed := [
        _share(source, scores, "unparsed")
        for source, scores in sources.items()
        if scores["outcomes"]["unparsed"] > _NOTABLE_SHARE * scores["n"]
    ]:
        yield f"{subject} has many replies with no readable answer, which count as misses: {', '.join(unparsed)}."
    if seen := overall.get("seen"):
        yield (
            f"{subject} was trained on the stories of {seen['n']:,} of its {overall['n']:,} questions. Only the score"
            " on unseen stories shows what it can do with a new one."
        )


def _share(source: str, scores: Mapping[str, Any], outcome: str) -> str:
    return f"{source!r} {scores['outcomes'][outcome] / scores['n']:.0%}"


def _below_chance(baseline: Run) -> Iterator[str]:
    if below := [
        f"{display_name(source)!r} ({scores['accuracy']:.0%} against {scores['chance']:.0%})"
        for source, scores in baseline.scorer.summary["by_source"].items()
        if scores["final"] and scores["interval"][1] < (scores["chance"] or 0)
    ]:
        yield f"The baseline {baseline.name!r} is below chance on {', '.join(below)}, so guessing would gain on it too."


def _other_seeds(baseline: Run, arms: Sequence[Arm]) -> Iterator[str]:
    for own in (arm for arm in arms if baseline in arm.runs):
        for arm in arms:
            if arm.seeds != own.seeds and not why_not_paired(arm.runs[0], baseline):
                yield (
                    f"No difference is taken between the means of {arm.name!r} and {own.name!r}: their seeds are"
                    f" {arm.seeds} and {own.seeds}, and means are subtracted seed by seed."
                )


def _different_questions(runs: Sequence[Run]) -> Iterator[str]:
    by_source: dict[str, dict[bytes, list[str]]] = defaultdict(lambda: defaultdict(list))
    for run in (run for run in runs if not run.control):
        for source, rows in run.scorer.sources.items():
            by_source[source][run.scorer.items[rows].tobytes()].append(run.name)
    sources_by_division = defaultdict(list)
    for source, sets in sorted(by_source.items()):
        if len(sets) > 1:
            sources_by_division[" against ".join(map(_listed, sets.values()))].append(source)
    for division, sources in sources_by_division.items():
        names = _listed(map(display_name, sources))
        yield (
            f"Runs answered different questions of {names}: {division}. Those scores are not comparable,"
            " and no difference is taken between them. --common_items keeps only the questions that they share."
        )


def _cautions_about(run: Run, runs: Sequence[Run]) -> Iterator[str]:
    summary, subject = run.scorer.summary, f"Run {run.name!r}"
    if run.settings and run.finished < run.settings.examples:
        yield (
            f"{subject} is unfinished: it has {run.finished:,} of {run.settings.examples:,} predictions, and those that"
            " finish first are not a random sample. Repeat its `timehc eval` command to resume it."
        )
    if (kept := summary["overall"]["n"]) < run.finished:
        yield f"{subject} is scored on the {kept:,} of its {run.finished:,} questions that the runs share."
    if run.changed_verdicts:
        yield (
            f"{subject} was stored by another judge, so its replies were scored again here. That changed"
            f" {run.changed_verdicts:,} of its {run.finished:,} verdicts."
        )
    if (trained_on := summary["by_split"].get("train")) and any(row.seen is None for row in run.scorer.predictions):
        yield f"{subject} includes questions of the training split ({trained_on['n']:,} of {kept:,})."
    if run.control and len(plain := plain_runs_for(run, runs)) != 1:
        yield (
            f"{subject} is a control that fits {_listed(other.name for other in plain)} equally, so it has no gap."
            if plain
            else f"{subject} is a control without a gap: no run here has its weights, prompt, decoding and questions."
        )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
