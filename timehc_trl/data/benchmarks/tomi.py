"""ToMi: Sally-Anne stories in bAbI's text format, with a trace line for each question."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from timehc_trl.data.benchmarks.benchmark import CONTRADICTED, Benchmark, Rows, benchmark_example
from timehc_trl.data.download import GITHUB, PublishedFile
from timehc_trl.data.tracking.reading import tracked
from timehc_trl.data.tracking.script import Untrackable
from timehc_trl.task.example import Example

_FOLDER = "tomi_balanced_story_types"
_ARCHIVE = PublishedFile(
    f"{_FOLDER}.zip",
    f"{GITHUB}/facebookresearch/ToMi/dea2bca9b366c41cdab0bd717353cc02453e193e/{_FOLDER}.zip",
    "d8389ecf09749b4a49c56752a8ce44afac8c3d363391b5c29c8fa7032613ece6",
    stand_in=_FOLDER,
)
_POOLS = {"train": "train", "validation": "val", "test": "test"}
_DEPTHS = {"memory": 0, "reality": 0, "first": 1, "second": 2}
_CONTAINER = re.compile(r"^(?:The \S+ is in|\S+ moved the \S+ to) the (\w+)", re.MULTILINE)


def read(paths: Mapping[str, Path]) -> Rows:
    path = paths[_ARCHIVE.path]
    folder = path if path.is_dir() else zipfile.Path(path, f"{_FOLDER}/")
    pools = {}
    for pool, name in _POOLS.items():
        text, trace = ((folder / f"fb_all_{name}.{ending}").read_text(encoding="utf-8") for ending in ("txt", "trace"))
        pools[pool] = [_example(*item, line) for item, line in zip(_items(text), trace.split(), strict=True)]
    # A model must not learn the faults of the published labels, nor be chosen for them. The test keeps its own.
    faulty = {example.id for pool in ("train", "validation") for example in pools[pool] if _is_faulty(example)}
    return Rows(pools, dropped={CONTRADICTED: sorted(faulty)}, unfit=faulty)


def _is_faulty(example: Example) -> bool:
    return example.tracker_answer not in ("", example.answer)


def _items(text: str) -> Iterator[tuple[list[str], str, str]]:
    # Lines are the units. Many lack a full stop, so they could not be told apart once joined.
    story: list[str] = []
    for line in filter(None, text.splitlines()):
        sentence, *label = line.split(" ", 1)[1].split("\t")
        if label:
            yield story, sentence, label[0]
            story = []
        else:
            story.append(sentence.strip())


def _example(story: list[str], question: str, answer: str, trace: str) -> Example:
    *_, question_type, story_type = trace.split(",")
    example = benchmark_example(
        "tomi",
        story=story,
        question=question,
        answer=answer,
        depth=_DEPTHS[question_type.split("_")[0]],
        task=story_type,
        question_type=re.sub(r"_\d", "", question_type),  # The digit only says which agent is asked about.
        candidates=list(dict.fromkeys(_CONTAINER.findall("\n".join(story)))),
    )
    try:
        return replace(example, tracker_answer=tracked(example).tracker_answer)
    except Untrackable:
        return example


BENCHMARK = Benchmark([_ARCHIVE], read, row_counts=(17_982,))
