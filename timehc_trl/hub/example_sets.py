"""Push traces, generated stories or other examples as a data set."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from timehc_trl.data.identity import file_hash
from timehc_trl.data.loading import has_split, load_examples
from timehc_trl.data.manifest import SPLITS
from timehc_trl.errors import InputError
from timehc_trl.hub.credits import benchmarks
from timehc_trl.hub.dataset_card import Splits, data_file, dataset_card
from timehc_trl.hub.upload import Files, check_push_access, commit, naming_the_retry
from timehc_trl.traces.files import TraceFiles

logger = logging.getLogger(__name__)


def push_dataset(
    path: str | Path,
    repo_id: str,
    *,
    token: str | None = None,
    private: bool | None = None,
    include_benchmark_rows: bool = False,
    revision: str | None = None,
) -> str:
    """Upload a file of examples, or a folder of splits, with a card. Returns the commit's address.

    Rows of third-party benchmarks need `include_benchmark_rows`, and are private unless `private` is False.
    """
    splits, record = _read(Path(path), include_benchmark_rows)
    tables = _parquet_files(splits)
    if private is None and _benchmark_names(splits):
        private = True
    flags = {"private": private, "public": private is False, "revision": revision}
    with naming_the_retry(path, repo_id, flags | {"include_benchmark_rows": include_benchmark_rows}):
        repo_id = check_push_access(repo_id, token, private, repo_type="dataset")
        files = tables | {"README.md": dataset_card(repo_id, splits, record, on_hub=True).encode()}
        return commit(files, repo_id, repo_type="dataset", token=token, revision=revision, replaces=_is_data_file)


def preview_dataset(path: str | Path, repo_id: str, include_benchmark_rows: bool = False) -> Files:
    """What `push_dataset` would upload. It needs no network."""
    splits, record = _read(Path(path), include_benchmark_rows)
    return _parquet_files(splits) | {"README.md": dataset_card(repo_id, splits, record, on_hub=True).encode()}


def _read(path: Path, include_benchmark_rows: bool) -> tuple[Splits, Mapping[str, Any] | None]:
    names = [split for split in SPLITS if has_split(path, split)] if path.is_dir() else ["train"]
    if not names:
        raise InputError(f"{path} holds neither a finished training run nor files named {', '.join(SPLITS)}")
    splits = {split: load_examples(path, split=split) for split in names}
    if (found := _benchmark_names(splits)) and not include_benchmark_rows:
        raise InputError(
            f"{path} holds rows of {found}, whose publishers set the terms. To upload them all the same, to a"
            " private repository unless you say otherwise, pass --include_benchmark_rows"
        )
    return splits, _trace_record(path) if path.is_file() else None


def _trace_record(file: Path) -> Mapping[str, Any] | None:
    files = TraceFiles(file)
    record = files.read_record()
    if record and record.get("sha256") != file_hash(files.kept):
        logger.warning("%s is not as `timehc traces` left it, so the card omits its teacher and counts.", file)
        return None
    return record


def _benchmark_names(splits: Splits) -> str:
    sources = sorted({example.source for rows in splits.values() for example in rows})
    return ", ".join(each.display_name for each in benchmarks(sources))


def _is_data_file(name: str) -> bool:
    return name in map(data_file, SPLITS)


def _parquet_files(splits: Splits) -> dict[str, Path | bytes]:
    """One schema for all rows, which `datasets` needs and JSON lines with optional fields would not give it."""
    rows = [example.to_dict() for examples in splits.values() for example in examples]
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        try:
            columns[name] = pa.array([row.get(name) for row in rows])
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"the column {name!r} must hold one type of value to be uploaded: {error}") from error
    whole, start = pa.table(columns), 0
    files: dict[str, Path | bytes] = {}
    for split, examples in splits.items():
        sink = pa.BufferOutputStream()
        pq.write_table(whole.slice(start, len(examples)), sink, row_group_size=10_000)
        files[data_file(split)] = sink.getvalue().to_pybytes()
        start += len(examples)
    return files
