"""Push traces, generated stories or other examples as a data set."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from timehc_trl.data.identity import fingerprint
from timehc_trl.data.loading import load_examples
from timehc_trl.errors import InputError, refuse_unknown
from timehc_trl.hub.card_edits import EarlierCard, with_edits
from timehc_trl.hub.credits import benchmarks
from timehc_trl.hub.dataset_card import Splits, data_file, fill_dataset_card, public_trace_record
from timehc_trl.hub.local_splits import read_splits
from timehc_trl.hub.upload import CARD_FILE, Repository, Upload
from timehc_trl.store.provenance import file_hash
from timehc_trl.store.run_samples import SAMPLES_FILE
from timehc_trl.task.example import ALWAYS_STORED, Example
from timehc_trl.traces.files import TraceFiles

_DATA_FILE = re.compile(r"data/(\w+)\.parquet")
_DATA_SUFFIXES = (".parquet", ".arrow", ".csv", ".tsv", ".json", ".jsonl", ".gz", ".zst", ".zip")


def push_dataset(
    path: str | Path,
    repo_id: str,
    *,
    token: str | None = None,
    private: bool | None = True,
    include_benchmark_rows: bool = False,
    revision: str | None = None,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
    extra_columns: Sequence[str] = (),
) -> str:
    """Upload a file of examples, or a folder of splits, with a card. Returns the commit's address.

    Only `private=False` publishes it. The repository's other splits stay. Of the columns that are not an example's
    fields, only `extra_columns` are sent. Rows of third-party benchmarks need `include_benchmark_rows`.
    """
    push = DatasetPush(
        path, include_benchmark_rows=include_benchmark_rows, split=split, columns=columns, extra_columns=extra_columns
    )
    repository = Repository.open(repo_id, "dataset", token=token, private=private, branch=revision)
    card_file = repository.download(CARD_FILE)
    on_hub = EarlierCard.read(card_file, f"the card of {repository.repo_id}") if card_file else None
    return repository.send(push.upload(repository.repo_id, on_hub, _splits_on_hub(repository)))


class DatasetPush:
    """What would go up. Making one checks all the input, and needs no network."""

    def __init__(
        self,
        path: str | Path,
        *,
        include_benchmark_rows: bool,
        split: str | None,
        columns: Mapping[str, str] | None,
        extra_columns: Sequence[str],
    ) -> None:
        path = Path(path).expanduser()
        if path.name == SAMPLES_FILE:
            raise InputError(f"{path} holds a run's samples, which are never pushed")
        self._local, other_files = read_splits(path, split, columns)
        examples = [example for local in self._local.values() for example in local.examples]
        if (found := benchmarks(sorted({example.source for example in examples}))) and not include_benchmark_rows:
            raise InputError(
                f"{path} holds rows of {', '.join(source.display_name for source in found)}, whose publishers set the"
                " terms. To upload them all the same, pass --include_benchmark_rows"
            )
        own_columns = list(dict.fromkeys(column for example in examples for column in example.extra))
        refuse_unknown(extra_columns, own_columns, "extra_columns: there is no column ")
        self._splits = {name: _with_only(local.examples, extra_columns) for name, local in self._local.items()}
        _tables(self._splits)  # Refuses a column of mixed types.
        self._notes = []
        if withheld := [column for column in own_columns if column not in extra_columns]:
            self._notes.append(f"Columns that are not sent: {', '.join(withheld)}. Name any in --extra_columns.")
        if other_files:
            self._notes.append(f"Files that are not sent: {', '.join(other_files)}. Push one alone, with --split.")
        self._traces: dict[str, Any] = {}
        for name, local in self._local.items():
            self._read_trace_record(name, path / f"{local.stem}.jsonl" if path.is_dir() else path)

    def upload(self, repo_id: str, on_hub: EarlierCard | None = None, present: Splits | None = None) -> Upload:
        """`on_hub` and `present` are the card and the splits that the repository has already."""
        present, facts = present or {}, on_hub.facts if on_hub else {}
        stems = {name: fingerprint(local.stem) for name, local in self._local.items()}
        for name, local in self._local.items():
            if name in present and not local.is_named and facts.get("stems", {}).get(name) != stems[name]:
                raise InputError(
                    f"{repo_id} has a split {name} from another file than {local.stem}. Push that file alone, with"
                    f" --split {name} to replace those rows, or with another --split to keep them"
                )
        # The other splits are written again with these, since `datasets` needs the same columns in all.
        splits = {**present, **self._splits}
        traces = {name: record for name, record in facts.get("traces", {}).items() if name not in self._splits}
        traces |= self._traces
        card = with_edits(
            fill_dataset_card(repo_id, splits, traces, on_hub=True),
            {"stems": facts.get("stems", {}) | stems, "traces": traces},
            [on_hub.without_metadata("configs")] if on_hub else [],  # The list of splits follows the files.
        )
        files = {data_file(name): _parquet(table) for name, table in _tables(splits).items()}
        sent = dict.fromkeys(column for rows in self._splits.values() for row in rows for column in row.to_dict())
        notes = [*(self._describe(name, present) for name in splits), f"Columns: {', '.join(sent)}.", *self._notes]
        return Upload(files | {CARD_FILE: card.encode()}, notes=notes)

    def _describe(self, split: str, present: Splits) -> str:
        if split not in self._splits:
            return f"Split {split}: keeps its {len(present[split]):,} rows."
        replaced = f", in place of {len(present[split]):,}" if split in present else ""
        return f"Split {split}: {len(self._splits[split]):,} rows from {self._local[split].stem}{replaced}."

    def _read_trace_record(self, split: str, file: Path) -> None:
        record = TraceFiles(file).read_record() if file.is_file() else None
        if record and record.get("sha256") == file_hash(file):
            self._traces[split] = public_trace_record(record)
        elif record:
            self._notes.append(
                f"{file.name} is not as `timehc traces` left it, so the card omits its teacher and counts."
            )


def _splits_on_hub(repository: Repository) -> dict[str, list[Example]]:
    splits = {}
    for name in repository.file_names:
        split = _DATA_FILE.fullmatch(name)
        if split and (file := repository.download(name)) and ALWAYS_STORED.issubset(pq.read_schema(file).names):
            splits[split[1]] = load_examples(pq.read_table(file).to_pylist())
        elif Path(name).suffix.lower() in _DATA_SUFFIXES:
            raise InputError(
                f"{repository.repo_id} holds {name}, which `timehc push` did not write and would hide or change;"
                " choose another repository"
            )
    return dict(sorted(splits.items(), key=lambda split: split[0] != "train"))


def _with_only(examples: Sequence[Example], extra_columns: Sequence[str]) -> list[Example]:
    return [
        replace(example, extra={name: value for name, value in example.extra.items() if name in extra_columns})
        for example in examples
    ]


def _tables(splits: Splits) -> dict[str, pa.Table]:
    """One schema for all rows, which `datasets` needs and JSON lines with optional fields would not give it."""
    rows = [_row(example) for examples in splits.values() for example in examples]
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        try:
            columns[name] = pa.array([row.get(name) for row in rows])
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"the column {name!r} must hold one type of value to be uploaded: {error}") from error
    whole, start, tables = pa.table(columns), 0, {}
    for split, examples in splits.items():
        tables[split] = whole.slice(start, len(examples))
        start += len(examples)
    return tables


def _row(example: Example) -> dict[str, Any]:
    """A column has one type, so a set is written as JSON text, which `load_examples` reads as the set."""
    if isinstance(example.answer, str):
        return example.to_dict()
    return example.to_dict() | {"answer": json.dumps(example.answer, ensure_ascii=False)}


def _parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=10_000)
    return sink.getvalue().to_pybytes()
