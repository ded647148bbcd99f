"""The record of how a run was made, which lies beside its weights."""

import json
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from timehc_trl.sampling.checkpoint import find_file
from timehc_trl.store.names import is_hub_id
from timehc_trl.store.run_record import FORMAT_VERSION, RUN_FILE, read_record

_PACKAGES = ("timehc-trl", "trl", "transformers", "accelerate", "peft", "datasets", "torch", "vllm", "deepspeed")


def new_record(
    trainer: str, model: str, parent: Mapping[str, Any], args: Any, data: Mapping[str, Any], **method: Any
) -> dict[str, Any]:
    """The contents of `RUN_FILE`. `method` is whatever else shapes the update and is not among `args`."""
    start = str(Path(model).resolve()) if model and Path(model).is_dir() else model
    rows_per_step = args.per_device_train_batch_size * args.gradient_accumulation_steps * args.world_size
    derived = {"rows_per_step": rows_per_step, "revision": args.model_revision}
    record = {
        "format_version": FORMAT_VERSION,
        "trainer": trainer,
        "base_model": parent.get("base_model", start),
        "started_from": start,
        "earlier_data": [*parent.get("earlier_data", ()), parent["data"]] if parent else [],
        "settings": _without_secrets(args.to_dict()) | method | derived,
        "data": data,
        "versions": {name: found for name in _PACKAGES if (found := _installed_version(name))},
        "processes": args.world_size,
    }
    return json.loads(json.dumps(record, default=lambda value: sorted(value) if isinstance(value, set) else str(value)))


def parent_record(model: str, revision: str | None, is_loaded: bool) -> dict[str, Any]:
    """The record of the run that made `model`, if one did. A loaded model's folder may be gone."""
    if not model or (is_loaded and not Path(model).is_dir() and not is_hub_id(model)):
        return {}
    file = find_file(model, RUN_FILE, revision, sure=True)
    return (file and read_record(file.parent)) or {}


def _without_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _without_secrets(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if name not in ("token", "hub_token")
    }


def _installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
