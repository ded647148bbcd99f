"""A finished training run, as a card and an upload see it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.hub.public_settings import public_settings, public_source
from timehc_trl.sampling.checkpoint import ADAPTER_CONFIG, adapter_base
from timehc_trl.store.names import hub_ids
from timehc_trl.store.provenance import UNKNOWN, model_fingerprint
from timehc_trl.store.records import load_record
from timehc_trl.store.run_record import FORMAT_VERSION, RUN_FILE
from timehc_trl.task.prompts import PROMPT_FILE, Prompter


@dataclass(frozen=True)
class _Part:
    name: str | None
    rows: int


@dataclass(frozen=True)
class _Data:
    name: str | None
    rows: int
    sha256: str
    sources: dict[str, int]
    dropped: dict[str, int]
    stories: str | None = None
    parts: list[_Part] = field(default_factory=list)


@dataclass(frozen=True)
class _BestCheckpoint:
    step: int
    metric: str
    value: float


@dataclass(frozen=True)
class _Record:
    """All of a run's record that a push reads. No other field leaves the machine."""

    format_version: int
    trainer: str
    base_model: str
    settings: dict[str, Any]
    data: _Data
    versions: dict[str, str]
    processes: int
    started_from: str | None = None
    earlier_data: list[_Data] = field(default_factory=list)
    hub_ids: dict[str, str] | None = None
    adapter_base: dict[str, str] = field(default_factory=dict)
    reply_tokens: int | None = None
    step: int | None = None
    best_checkpoint: _BestCheckpoint | None = None


@dataclass(frozen=True)
class FinishedRun:
    path: Path
    prompter: Prompter
    record: dict[str, Any]
    """The part of `RUN_FILE` that may be published. A model that is not on the Hub is named ""."""
    base: str | None
    """The Hub id of the model that an adapter needs, or that a whole model was first tuned from."""
    weights: str
    """Their fingerprint, which for an adapter leaves its base out."""
    base_weights: str
    """The fingerprint or commit of the base that an adapter was trained on, or `UNKNOWN`."""

    @property
    def is_adapter(self) -> bool:
        return (self.path / ADAPTER_CONFIG).is_file()

    @classmethod
    def read(cls, folder: str | Path, base_model: str | None = None) -> "FinishedRun":
        """`base_model` is the Hub id of a base that the run loaded from a folder."""
        path = Path(folder).expanduser()
        for name in (RUN_FILE, PROMPT_FILE):
            if not (path / name).is_file():
                raise InputError(f"{path} is not the folder of a finished training run: it has no {name}")
        stored = load_record(path / RUN_FILE, _Record, FORMAT_VERSION)
        base = adapter_base(path)[0] if (path / ADAPTER_CONFIG).is_file() else stored.base_model
        repositories = stored.hub_ids
        if repositories is None:  # The record does not say, but the Hub's cache may.
            repositories = hub_ids(base, stored.base_model, stored.started_from or "")
        if base_model:
            repositories = repositories | {base: base_model}
        return cls(
            path,
            Prompter.load(path / PROMPT_FILE),
            _public_record(stored, repositories),
            repositories.get(base),
            model_fingerprint(path),
            stored.adapter_base.get("fingerprint") or stored.adapter_base.get("commit") or UNKNOWN,
        )


def _public_record(stored: _Record, repositories: dict[str, str]) -> dict[str, Any]:
    record: dict[str, Any] = {
        "format_version": stored.format_version,
        "trainer": stored.trainer,
        "base_model": repositories.get(stored.base_model, ""),
        "started_from": repositories.get(stored.started_from or stored.base_model, ""),
        "hub_ids": {repository: repository for repository in repositories.values()},
        "earlier_data": [_public_data(data, repositories) for data in stored.earlier_data],
        "settings": public_settings(stored.settings),
        "data": _public_data(stored.data, repositories),
        "versions": stored.versions,
        "processes": stored.processes,
        "reply_tokens": stored.reply_tokens,
        "step": stored.step,
        "best_checkpoint": stored.best_checkpoint and vars(stored.best_checkpoint),
    }
    if commit := stored.adapter_base.get("commit"):
        record["adapter_base"] = {"name": repositories.get(stored.adapter_base["name"], ""), "commit": commit}
    return {name: value for name, value in record.items() if value is not None}


def _public_data(data: _Data, repositories: dict[str, str]) -> dict[str, Any]:
    parts = [{"name": repositories.get(part.name or ""), "rows": part.rows} for part in data.parts]
    sources = {public_source(source): rows for source, rows in data.sources.items()}
    public = vars(data) | {"name": repositories.get(data.name or ""), "sources": sources, "parts": parts}
    return {name: value for name, value in public.items() if name != "stories" or value is not None}
