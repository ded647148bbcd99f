"""ToMi: Sally-Anne stories in bAbI's text format, with a trace line for each question."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import GITHUB, PublishedFile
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
    return Rows(pools)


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
    return benchmark_example(
        "tomi",
        story=story,
        question=question,
        answer=answer,
        depth=_DEPTHS[question_type.split("_")[0]],
        task=story_type,
        question_type=re.sub(r"_\d", "", question_type),  # The digit only says which agent is asked about.
        candidates=list(dict.fromkeys(_CONTAINER.findall("\n".join(story)))),
    )


BENCHMARK = Benchmark([_ARCHIVE], read, row_counts=(17_982,))
