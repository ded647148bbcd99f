"""OpenToM: narratives with motives. It publishes no choices, so each question is offered its possible labels."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import GITHUB, PublishedFile
from timehc_trl.data.identity import fingerprint
from timehc_trl.data.units import lines, sentences
from timehc_trl.task.example import Example

_ADDRESS = f"{GITHUB}/seacowx/OpenToM/3f22b66276b2d7ca5fe573c28c79cc0d077aafc5/data/opentom_data"
# The `_new` files are the publisher's corrections of the fine locations.
_HASHES = {
    "attitude": "8c1d0cdd68d60ea6534700ae3d67436fb9a5b6c9cfab84c0d70185c9222e4047",
    "location_cg_fo": "4486b3a7dcc029c3e2c05a242d9e6f2e8175a08590253c4ebecc228fe4b394da",
    "location_cg_so": "ef3a711096b660a3a23bf9103d1a2b9babf9b57ed516f233d46f65fd8079f2b3",
    "location_fg_fo_new": "957b153a8dd55aa1495a82bda59397004bbf83c87c1039bd917ee6d02f7f29c2",
    "location_fg_so_new": "cddb5437c2697be99ce3642240b96af513f69ee06be7fe975b5ce02f8bfcfeb8",
    "meta_data": "db3a568059c665fcf924f67af00d77bcce8a6a587b034fa0476b954a66e259c8",
    "multihop_fo": "fcd394c8aa4d080d0d5a8298dd62504dea7435935db7c7887792cd623f6dc121",
    "multihop_so": "f7fdc822dc5cc806b07735013a89a2e1879484010661523defbdcd8ef13d9561",
}
_FILES = {
    name: PublishedFile(f"opentom_data/{name}.json", f"{_ADDRESS}/{name}.json", sha256)
    for name, sha256 in _HASHES.items()
}
_CHOICES = {
    "attitude": ["positive", "neutral", "negative"],
    "location_coarse": ["Yes", "No"],
    "fullness": ["more full", "equally full", "less full"],
    "accessibility": ["more accessible", "equally accessible", "less accessible"],
}


def read(paths: Mapping[str, Path]) -> Rows:
    documents = {name: json.loads(paths[file.path].read_bytes()) for name, file in _FILES.items()}
    plots = documents.pop("meta_data")
    stories = {
        key: [sentence for paragraph in lines(plot["narrative"]) for sentence in sentences(paragraph)]
        for key, plot in plots.items()
    }
    examples = [
        _example(row, name, stories[key], plots[key]["plot_info"])
        for name, document in documents.items()
        for key, rows in document.items()
        for row in rows
    ]
    return Rows({"test": examples})


def _example(row: dict[str, str], file: str, story: list[str], plot: dict[str, Any]) -> Example:
    question, answer = row["question"], row["answer"]
    question_type = _question_type(file, question)
    return benchmark_example(
        "opentom",
        story=list(story),
        question=question,
        choices=_CHOICES.get(question_type) or _places(plot, question, answer),
        answer=answer,
        depth=0 if question.startswith("From narrator") else 2 if "_so" in file else 1,
        task=file.split("_")[0],
        question_type=question_type,
    )


def _question_type(file: str, question: str) -> str:
    if file.startswith("location"):
        return "location_coarse" if "_cg_" in file else "location_fine"
    if file.startswith("multihop"):
        return "fullness" if "fullness" in question else "accessibility"
    return "attitude"


def _places(plot: dict[str, Any], question: str, answer: str) -> list[str]:
    places = [plot["original_place"], plot["move_to_place"]]
    # Two labels spell their place otherwise than the plot does.
    places[places.index(get_close_matches(answer, places, n=1)[0])] = answer
    # In plot order, the letter would tell the first place from the last without the story.
    return sorted(places, key=lambda place: fingerprint(question, place))


BENCHMARK = Benchmark(list(_FILES.values()), read, row_counts=(13_708,))
