"""Where a report's figures come from, and what must be known before reading them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from timehc_trl.report.runs import Run, plain_runs_for
from timehc_trl.report.table import Cell, Number, Row, Section, Table

_NOTABLE_SHARE = 0.1


def run_table(runs: Sequence[Run]) -> Table:
    rows = []
    for run in runs:
        settings = run.settings
        how = [f"started {run.mode}" if run.mode else "", run.scaling, f"{run.control} control" if run.control else ""]
        if settings:
            decoding = f"temperature {settings.temperature:g}" if settings.temperature else "greedy"
            prompt = settings.paradigm + (f" parsed as {settings.parsed_as}" if settings.parsed_as else "")
            how[:0] = [prompt, decoding, f"up to {settings.max_new_tokens} tokens"]
        cells: list[Cell] = [
            Number(len(run.scorer.predictions), "count"),
            settings.model_name_or_path if settings else None,
            ", ".join(filter(None, how)) or None,
            ", ".join(run.scorer.summary["by_split"]) or (settings.dataset_name if settings else None) or None,
        ]
        rows.append(Row(run.name, cells))
    return Table("runs", "Runs", "Run", ["n", "Model", "Prompt and decoding", "Data"], [Section("", rows)])


def find_cautions(runs: Sequence[Run]) -> list[str]:
    """Each starts with a word of ours, so that no format can take a user's name for its own syntax."""
    return [*_different_questions(runs), *(caution for run in runs for caution in _cautions_about(run, runs))]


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
        yield (
            f"Runs answered different questions of {_listed(sources)}: {division}. Those scores are not comparable,"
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
    if trained_on := summary["by_split"].get("train"):
        yield f"{subject} includes questions of the training split ({trained_on['n']:,} of {kept:,})."
    unanswered = {
        source: (scores["outcomes"]["unparsed"] + scores["outcomes"]["cut_off"]) / scores["n"]
        for source, scores in summary["by_source"].items()
    }
    if notable := [f"{source!r} {share:.0%}" for source, share in unanswered.items() if share > _NOTABLE_SHARE]:
        yield (
            f"{subject} has many unparsed or cut-off replies ({', '.join(notable)}). There its accuracy measures"
            " format and length as well as reasoning."
        )
    if run.control and len(plain := plain_runs_for(run, runs)) != 1:
        yield (
            f"{subject} is a control that fits {_listed(each.name for each in plain)} equally, so it has no gap."
            if plain
            else f"{subject} is a control without a gap: no run here has its weights, prompt, decoding and questions."
        )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
