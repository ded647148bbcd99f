"""The card of a set of examples: traces, generated stories or any other rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from timehc_trl.hub.credits import CITATION, GENERATED, TAGS, model_link, source_name, sources_table, terms
from timehc_trl.hub.privacy import public_settings
from timehc_trl.store.markdown import card, code_block, table, text
from timehc_trl.task.example import Example

Splits = Mapping[str, Sequence[Example]]


def data_file(split: str) -> str:
    return f"data/{split}.parquet"


def dataset_card(name: str, splits: Splits, record: Mapping[str, Any] | None = None, on_hub: bool = False) -> str:
    """`name` is a Hub id or a file's name, and `record` is what `timehc traces` stored beside the file."""
    examples = [example for rows in splits.values() for example in rows]
    sources = Counter(example.source for example in examples)
    has_traces = bool(record) or any(example.reasoning and not _is_account(example) for example in examples)
    data_files = [{"split": split, "path": data_file(split)} for split in splits]
    metadata = {
        "task_categories": ["question-answering"],
        "annotations_creators": ["machine-generated"] if has_traces or set(sources) == {GENERATED} else None,
        "tags": [*TAGS, *["model-labelled"] * has_traces, *["synthetic"] * (GENERATED in sources)],
        "configs": [{"config_name": "default", "data_files": data_files}] if on_hub else None,
    }
    sizes = ", ".join(f"{len(rows):,} in {split}" for split, rows in splits.items())
    columns = dict.fromkeys(column for example in examples for column in example.to_dict())
    usage = f"from timehc_trl import load_examples\n\nexamples = load_examples({name!r}, split={next(iter(splits))!r})"
    blocks = [
        f"# {text(name.rpartition('/')[2])}",
        f"Questions about stories, for training and testing social reasoning with timehc-trl. Rows: {sizes}.",
        _GENERATED if GENERATED in sources else "",
        *(_traces(record) if has_traces else ()),
        "## Sources",
        sources_table(sources),
        terms(sources),
        "## Usage",
        code_block(usage, "python"),
        f"Columns: {', '.join(map(text, columns))}." if columns else "",
        CITATION,
    ]
    return card(metadata, blocks)


_GENERATED = (
    "The generated stories are built from templates, and their labels are computed by simulating who saw and heard"
    " what. No person or language model labelled them."
)


def _is_account(example: Example) -> bool:
    """Whether the generator's tracker wrote the reasoning, which it does in both modes."""
    return example.source == GENERATED and bool(example.surface_reasoning)


def _traces(record: Mapping[str, Any] | None) -> list[str]:
    teacher = model_link(record["teacher"]["model_name_or_path"]) if record else "a model that was not recorded"
    blocks = [
        "## The reasoning is model-labelled",
        f"The `reasoning` column was written by {teacher}, whose licence applies as well. No person checked it, and"
        " reasoning can be wrong even where its answer is right. Stories, questions and answers are the sources' own.",
    ]
    if not record:
        return blocks
    counts = record["counts"]
    groups = [("all", counts), *((source_name(name), each) for name, each in counts["by_source"].items())]
    groups += [(f"depth {depth}", each) for depth, each in counts["by_depth"].items() if depth != "unknown"]
    rows = [
        [text(name), f"{each['questions']:,}", f"{each['kept']:,}", f"{each['kept'] / each['questions']:.1%}"]
        for name, each in groups
    ]
    drops = [[text(reason), f"{count:,}"] for reason, count in counts["dropped"].items()]
    settings = public_settings({name: record[name] for name in ("teacher", "filters")})
    settings["teacher"].pop("extra_body", None)  # Free-form, so it may name a user or hold a key.
    return [
        *blocks,
        "Only replies with the right answer were kept, so the set leans toward questions that the teacher finds easy.",
        table(["Questions", "Given", "Kept", "Share"], rows),
        f"{counts['unasked']:,} questions have had no reply yet." if counts["unasked"] else "",
        f"Of {counts['replies']:,} replies, the filters dropped:",
        table(["Reason", "Replies"], drops),
        code_block(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).rstrip(), "yaml"),
    ]
