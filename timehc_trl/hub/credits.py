"""Whose work a card builds on, and on what terms."""

from collections.abc import Iterable, Mapping

from timehc_trl.data.sources import SOURCES, Source
from timehc_trl.report.table import Cell, Link, Table
from timehc_trl.store.markdown import text

TAGS = ["timehc-trl", "social-reasoning", "theory-of-mind"]
GENERATED = "generated"

_BY_SPELLING = {name.casefold(): source for key, source in SOURCES.items() for name in (key, source.display_name)}


def benchmark(source: str) -> Source | None:
    """The third-party benchmark that a row's `source` names, however it is capitalised."""
    return _BY_SPELLING.get(source.strip().casefold())


def benchmarks(sources: Iterable[str]) -> list[Source]:
    return list(dict.fromkeys(filter(None, map(benchmark, sources))))


def source_name(source: str) -> str:
    found = benchmark(source)
    return found.display_name if found else source


def hub_link(repository: str, repo_type: str = "model") -> str:
    prefix = "datasets/" if repo_type == "dataset" else ""
    return f"[{text(repository)}](https://huggingface.co/{prefix}{repository})"


def sources_table(rows_by_source: Mapping[str, int]) -> Table:
    rows: list[list[Cell | int]] = []
    for source, count in rows_by_source.items():
        if found := benchmark(source):
            rows.append([Link(found.display_name, found.url), count, found.credit, found.licence])
        else:
            maker = "timehc-trl's story generator" if source == GENERATED else "not recorded"
            rows.append([source, count, maker, "not stated"])
    return Table.of(["Source", "Rows", "Made by", "Licence"], rows)


def terms(sources: Iterable[str]) -> str:
    """What the sources' publishers ask, as a list, or "" if they ask nothing beyond credit."""
    found = benchmarks(sources)
    notes = [source.notice for source in found if source.notice]
    if restricted := [f"{source.display_name} ({source.licence})" for source in found if source.non_commercial]:
        notes.insert(0, f"**Non-commercial terms** cover {', '.join(restricted)}.")
    return "\n".join(f"- {note}" for note in notes)
