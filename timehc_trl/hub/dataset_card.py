"""The card of a set of examples: traces, generated stories or any other rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from huggingface_hub import DatasetCardData, RepoCard

from timehc_trl.hub.card_edits import with_edits
from timehc_trl.hub.cards import fill_template
from timehc_trl.hub.credits import GENERATED, TAGS, hub_link, source_name
from timehc_trl.hub.public_settings import public_settings
from timehc_trl.report.table import Number, Table
from timehc_trl.store.names import hub_id
from timehc_trl.task.example import Example

Splits = Mapping[str, Sequence[Example]]
TraceRecord = Mapping[str, Any]

_USAGE = "from timehc_trl import load_examples\n\nexamples = load_examples({name!r}, split={split!r})"


def data_file(split: str) -> str:
    return f"data/{split}.parquet"


def dataset_card(name: str, splits: Splits, record: TraceRecord | None = None) -> str:
    """For a local file called `name`. `record` is what `timehc traces` stored beside it."""
    traces = dict.fromkeys(splits, public_trace_record(record)) if record else {}
    return with_edits(fill_dataset_card(name, splits, traces, on_hub=False), {})


def public_trace_record(record: TraceRecord) -> dict[str, Any]:
    teacher = record["teacher"]
    return {
        # Where the record does not say, the Hub's cache may.
        "teacher": teacher["hub_id"] if "hub_id" in teacher else hub_id(teacher["model_name_or_path"]),
        "settings": public_settings({name: record[name] for name in ("teacher", "filters")}),
        "counts": record["counts"],
    }


def fill_dataset_card(name: str, splits: Splits, traces: Mapping[str, TraceRecord], on_hub: bool) -> RepoCard:
    """`traces` holds the `public_trace_record` of each split that has one."""
    examples = [example for rows in splits.values() for example in rows]
    sources = Counter(example.source for example in examples)
    traced = [split for split, rows in splits.items() if split in traces or any(map(_has_trace, rows))]
    tags = list(TAGS)
    if traced:
        tags.append("model-labelled")
    if GENERATED in sources:
        tags.append("synthetic")
    data_files = [{"split": split, "path": data_file(split)} for split in splits]
    metadata = DatasetCardData(
        task_categories=["question-answering"],
        annotations_creators=["machine-generated"] if traced or set(sources) == {GENERATED} else None,
        tags=tags,
        configs=[{"config_name": "default", "data_files": data_files}] if on_hub else None,
    )
    return fill_template(
        "dataset_card.md",
        metadata,
        title=name.rpartition("/")[2],
        sizes=", ".join(f"{len(rows):,} in {split}" for split, rows in splits.items()),
        has_generated_stories=GENERATED in sources,
        traces=[_describe_traces(split, traces.get(split)) for split in traced],
        sources=sources,
        usage=_USAGE.format(name=name, split=next(iter(splits))),
        columns=list(dict.fromkeys(column for example in examples for column in example.to_dict())),
        has_sets=any(isinstance(example.answer, list) for example in examples),
    )


def _has_trace(example: Example) -> bool:
    """Whether a model wrote the reasoning. The tracker writes its own in both modes, and a teacher in one."""
    return bool(example.reasoning) and not example.surface_reasoning


def _describe_traces(split: str, record: TraceRecord | None) -> dict[str, Any]:
    if not record:
        return {"name": split, "teacher": None}
    counts = record["counts"]
    groups = [("all", counts), *((source_name(name), group) for name, group in counts["by_source"].items())]
    groups += [(f"depth {depth}", group) for depth, group in counts["by_depth"].items() if depth != "unknown"]
    kept = [
        [name, group["questions"], group["kept"], Number(group["kept"] / group["questions"])] for name, group in groups
    ]
    return {
        "name": split,
        "teacher": hub_link(record["teacher"]) if record["teacher"] else "a local or served model",
        "counts": counts,
        "kept": Table.of(["Questions", "Given", "Kept", "Kept (%)"], kept),
        "dropped": Table.of(["Reason", "Replies"], map(list, counts["dropped"].items())),
        "settings": record["settings"],
    }
