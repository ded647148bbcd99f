"""ToMBench: twenty tasks from the psychology of theory of mind, in their English translation."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from timehc_trl.data.benchmarks.benchmark import Benchmark, Rows, benchmark_example
from timehc_trl.data.download import GITHUB, PublishedFile
from timehc_trl.data.identity import story_fingerprint
from timehc_trl.task.example import Example

_ADDRESS = f"{GITHUB}/zhchen18/ToMBench/4f491f0784ed31ef93a8837615fbc48f885cf78d/data"
_HASHES = {
    "Ambiguous Story Task": "c99f365b6d3d0e982228623d4328afbafe11cf9a8da3a2838ed6c846e4f154d0",
    "Completion of Failed Actions": "cb68348ef3eb53d7c6bf0e426b9279856264748b94f181ce042c91dcf56ba5af",
    "Discrepant Desires": "73093d99923efac243e3610c393613c000b5dc04f88771c39a3b641b993a6b70",
    "Discrepant Emotions": "100b7f05ba5b76aeaa8d2daf3897c90c6a4f08dc23b75a0dd87be0e82db11bf4",
    "Discrepant Intentions": "d72c8353aa5b65f35073d72808996b6f8e980f7683539e25510a251ed8f1dac2",
    "Emotion Regulation": "553d0ee61733cddfa3a9c531c3f7306c40929edc9f0e1e1dda7088ed8804c96c",
    "False Belief Task": "1a5c38362c4c883b219381e24d7b51c1f60abd959f39b6dc3e977ca11d7abff8",
    "Faux-pas Recognition Test": "374272690aedfe34529cb83fc4368a38960da288fb8d787a7bf50aba65dd349c",
    "Hidden Emotions": "57d0882eafddca8fb8d81148bf4291db0c5c6bbdd3a8ad5004c445d249b05124",
    "Hinting Task Test": "fd3a930403c7e0514e8730c48030da17d8bcd8a453e96001ca0795cbaee61afa",
    "Knowledge-Attention Links": "9ea4c7bfc2086d4ebaa2a31cc1993ea2774f72e642d7415dbb9c9c0e21ead94f",
    "Knowledge-Pretend Play Links": "67e3d451089db0a3ac4a7702f4c6c58c2909dbe338aa53bda5e00e4cf9396242",
    "Moral Emotions": "fac3eb293d2901b35274eab8244515b7e138e9cb3311037d5c4a0bda3810dd51",
    "Multiple Desires": "7a49186ab802a2a199806ca191160019ae21d9ff85db9203799fb36b8960a914",
    "Percepts-Knowledge Links": "dda5b279b926eef0e0c440cef4ef68cbebbf82fc6c7b109b213c15c2f9d94804",
    "Persuasion Story Task": "aefef5b6beb7097370cf3bc0c6503ed8caa495530297a4b184c4c31002e23169",
    "Prediction of Actions": "23c56589e459d253bafc2cdc0ea786fba1912c8bf388861a96042666f10b8a47",
    "Scalar Implicature Test": "4264d1842f556f8bcfd7fd56c5058aa8c55f6001931d27d253a85d7ecc19247e",
    "Strange Story Task": "f0a1c6e12b9d9b8b5c936ea3383b24100ef28ed6610078c1fc7bd6769d7ef914",
    "Unexpected Outcome Test": "f4ee872c98e17480272c40d5406a8eca31eed29b455f4155b9684328bf6dbf9c",
}
_FILES = {
    task: PublishedFile(f"data/{task}.jsonl", f"{_ADDRESS}/{quote(task)}.jsonl", sha256)
    for task, sha256 in _HASHES.items()
}
_LETTERS = "ABCD"


def read(paths: Mapping[str, Path]) -> Rows:
    rows = [
        (task, json.loads(line))
        for task, file in _FILES.items()
        for line in paths[file.path].read_bytes().splitlines()
        if line.strip()
    ]
    keys = _story_keys([row for _, row in rows])
    return Rows({"train": [_example(row, task, key) for (task, row), key in zip(rows, keys, strict=True)]})


def _story_keys(rows: list[dict[str, Any]]) -> list[str]:
    """Rows that share either their English or their Chinese text tell one story: some were translated twice."""
    pairs = [(story_fingerprint([row["STORY"]]), story_fingerprint([row["故事"]])) for row in rows]
    parent: dict[str, str] = {}

    def root(text: str) -> str:
        while text in parent:
            text = parent[text]
        return text

    for pair in pairs:
        low, high = sorted(map(root, pair))
        if low != high:
            parent[high] = low
    return [root(english) for english, _ in pairs]


def _example(row: dict[str, Any], task: str, story_key: str) -> Example:
    # An absent option is NaN. The full stop tells a letter left in an option from the article "A".
    options = {letter: text for letter in _LETTERS if isinstance(text := row[f"OPTION-{letter}"], str)}
    options = {letter: re.sub(rf"^\s*{letter}\.\s+", "", text) for letter, text in options.items()}
    return benchmark_example(
        "tombench",
        story_key=story_key,
        kind="situation",
        story=[row["STORY"].strip()],
        question=row["QUESTION"],
        choices=list(options.values()),
        answer=options[row["答案\nANSWER"].strip(". ")],
        task=task,
        question_type=row["能力\nABILITY"].strip().lower(),
    )


BENCHMARK = Benchmark(list(_FILES.values()), read, row_counts=(2_860,))
