"""Whose work a card builds on, and on what terms."""

from collections.abc import Iterable, Mapping

from timehc_trl.data.sources import SOURCES, Source
from timehc_trl.store.markdown import code_block, table, text
from timehc_trl.store.names import hub_id, public_name

PAPER = "https://arxiv.org/abs/2505.24500"
TAGS = ["timehc-trl", "social-reasoning", "theory-of-mind"]
GENERATED = "generated"

_BIBTEX = """\
@misc{hou2025timehcrl,
  title = {{TimeHC-RL}: Temporal-aware Hierarchical Cognitive Reinforcement Learning for Enhancing {LLMs'} Social \
Intelligence},
  author = {Hou, Guiyang and Gao, Xing and Wu, Yuchuan and Huang, Xiang and Zhang, Wenqi and Zheng, Zhe and \
Shen, Yongliang and Du, Jialu and Huang, Fei and Li, Yongbin and Lu, Weiming},
  year = {2025},
  eprint = {2505.24500},
  archivePrefix = {arXiv},
  primaryClass = {cs.CL}
}"""
CITATION = (
    f"## Citation\n\nThe method is from [this paper]({PAPER}); timehc-trl is an independent implementation.\n\n"
    + code_block(_BIBTEX, "bibtex")
)

_BY_SPELLING = {name.casefold(): each for key, each in SOURCES.items() for name in (key, each.display_name)}


def benchmark(source: str) -> Source | None:
    """The third-party benchmark that a row's `source` names, however it is capitalised."""
    return _BY_SPELLING.get(source.strip().casefold())


def benchmarks(sources: Iterable[str]) -> list[Source]:
    return list(dict.fromkeys(filter(None, map(benchmark, sources))))


def source_name(source: str) -> str:
    found = benchmark(source)
    return found.display_name if found else source


def model_link(name: str) -> str:
    repository = hub_id(name)
    return f"[{text(repository)}](https://huggingface.co/{repository})" if repository else text(public_name(name))


def sources_table(rows_by_source: Mapping[str, int]) -> str:
    rows = []
    for source, count in rows_by_source.items():
        if found := benchmark(source):
            rows.append([f"[{found.display_name}]({found.url})", f"{count:,}", found.credit, found.licence])
        else:
            maker = "timehc-trl's story generator" if source == GENERATED else "not recorded"
            rows.append([text(source), f"{count:,}", maker, "not stated"])
    return table(["Source", "Rows", "Made by", "Licence"], rows)


def terms(sources: Iterable[str]) -> str:
    """What the sources' publishers ask, as a list, or "" if they ask nothing beyond credit."""
    found = benchmarks(sources)
    notes = [each.notice for each in found if each.notice]
    if restricted := [f"{each.display_name} ({each.licence})" for each in found if each.non_commercial]:
        notes.insert(0, f"**Non-commercial terms** cover {', '.join(restricted)}.")
    return "\n".join(f"- {note}" for note in notes)
