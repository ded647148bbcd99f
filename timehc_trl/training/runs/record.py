"""The record of how a run was made, which lies beside its weights."""

from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from timehc_trl.store.code_fingerprint import code_fingerprint
from timehc_trl.store.names import hub_ids
from timehc_trl.store.provenance import as_stored
from timehc_trl.store.run_record import FORMAT_VERSION, RunRecord

_PACKAGES = (
    *("timehc-trl", "trl", "transformers", "accelerate", "peft", "datasets", "torch"),
    *("vllm", "deepspeed", "bitsandbytes"),
)


def new_record(trainer: str, model: str, parent: RunRecord, args: Any, **method: Any) -> dict[str, Any]:
    """What `RUN_FILE` says of the settings and the model's history. `method` is what else shapes the update."""
    start = str(Path(model).resolve()) if model and Path(model).is_dir() else model
    rows_per_step = args.per_device_train_batch_size * args.gradient_accumulation_steps * args.world_size
    derived = {"rows_per_step": rows_per_step, "revision": args.model_revision}
    precision = "bf16" if args.bf16 else "fp16" if args.fp16 else "fp32"
    return as_stored(
        {
            "format_version": FORMAT_VERSION,
            "trainer": trainer,
            "base_model": parent.get("base_model", start),
            "started_from": start,
            "hub_ids": parent.get("hub_ids", {}) | hub_ids(start),
            "earlier_data": [*parent.get("earlier_data", ()), parent["data"]] if parent else [],
            "settings": _without_secrets(args.to_dict()) | method | derived,
            "effective": {"device": args.device.type, "precision": precision},
            "versions": {name: found for name in _PACKAGES if (found := _installed_version(name))},
            "processes": args.world_size,
        }
    )


def plug_in_fingerprints(plug_ins: Mapping[str, Any]) -> dict[str, Any]:
    """Each value is a user's function, a list of them, or None where the built-in one is used."""
    return {
        name: [*map(code_fingerprint, value)] if isinstance(value, list | tuple) else value and code_fingerprint(value)
        for name, value in plug_ins.items()
    }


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
