"""Whether a stored run is the one that is being started, so that going on gives the weights of an unbroken run."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from timehc_trl.store.provenance import JUDGE, UNKNOWN, refuse_changes
from timehc_trl.store.run_record import RunRecord
from timehc_trl.training.config import refuse_removed_settings

# Of transformers' settings these shape the update. Of TRL's and ours all do, except those that start as listed next.
UPDATE_SETTINGS = frozenset(
    {"learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "weight_decay", "max_grad_norm"}
    | {"optim", "optim_args", "optim_target_modules", "adam_beta1", "adam_beta2", "adam_epsilon", "bf16", "fp16"}
    | {"seed", "data_seed", "ignore_data_skip", "train_sampling_strategy", "dataloader_drop_last"}
    | {"label_smoothing_factor", "neftune_noise_alpha", "average_tokens_across_devices"}
)
_OPERATIONAL = (
    *("overwrite_output_dir", "share_prompt", "twins", "steps_per_generation", "num_generations_eval", "log_"),
    *("num_completions_to_print", "model_init_kwargs", "trust_remote_code", "pad_to_multiple_of", "ds3_gather"),
    *("use_vllm", "vllm_mode", "vllm_server", "vllm_group", "vllm_gpu", "vllm_max", "vllm_tensor", "vllm_enable"),
    *("cache_implementation", "dataset_num_proc", "activation_offloading", "eval_", "vllm_dtype"),
    # These choose the examples, which are compared themselves.
    *("validation_share", "max_validation_examples", "train_on_test_sets"),
)
# A record from before a setting existed ran with this value.
_ADDED_SETTINGS: dict[str, Any] = {
    "twin": "shuffled",
    "modes": None,
    "chat_template_kwargs": None,
    "number_lines": False,
    "mode_choice": "sampled",
    "mode_mix": None,
    "muon_learning_rate": None,
    "taught_modes": None,
    "batch_by_story": False,
    "freeze_embeddings": False,
}
_NAMES_OF_THE_MODEL = ("started_from", "base_model", "revision")


def check_same_run(stored: RunRecord, record: RunRecord, where: Path) -> list[str]:
    """Refuse every difference. Returns what could not be compared, since the stored run did not record it."""
    refuse_removed_settings(stored["settings"])
    before, now = _ADDED_SETTINGS | _provenance(stored), _provenance(record)
    if stored["format_version"] < 2 and not before.get("disable_dropout"):
        before["disable_dropout"] = UNKNOWN  # It was off by default, and few models have any dropout.
    # A model whose content is known may be moved, or named in another way.
    ignored = _NAMES_OF_THE_MODEL if "model" in before.keys() & now.keys() else ()
    comparison = refuse_changes(before, now, where, ignore=ignored, advice=_advice(stored, record))
    return sorted({*stored.get("unverified", ()), *(name for name in comparison.unknown if name in now)})


def _provenance(record: RunRecord) -> dict[str, Any]:
    settings, data = record["settings"], record["data"]
    unimportant = {setting.name for setting in fields(TrainingArguments)} - UPDATE_SETTINGS
    # The base of a model on the Hub is known only if the Hub could be asked.
    names = ["trainer", "started_from", *(["base_model"] if Path(record["started_from"]).is_absolute() else [])]
    provenance = {name: record[name] for name in names} | {
        "data": f"{data['rows']} rows with hash {data['sha256'][:12]}",
        "dtype": record.get("effective", {}).get("dtype") or _requested_dtype(record),
        **record.get("inputs", {}),
        **{f"the code of {name}": code for name, code in record.get("plug_ins", {}).items()},
        **{name: value for name, value in settings.items() if name not in unimportant and _shapes_the_update(name)},
    }
    if record["trainer"] == "grpo":
        provenance[JUDGE] = record.get(JUDGE, UNKNOWN)
    if settings.get("load_best_model_at_end"):
        provenance |= {name: settings[name] for name in ("metric_for_best_model", "greater_is_better")}
        provenance["validation"] = record.get("validation", {}).get("sha256", UNKNOWN)
    return provenance


def _shapes_the_update(setting: str) -> bool:
    return not setting.startswith(_OPERATIONAL)


def _requested_dtype(record: RunRecord) -> str:
    """For a record of version 1, which holds only what was asked for."""
    return (record["settings"].get("model_init_kwargs") or {}).get("dtype", UNKNOWN).removeprefix("torch.")


def _advice(stored: RunRecord, record: RunRecord) -> str:
    advice = "Use the old values to resume it, or write somewhere else."
    if not (lost := stored["data"]["sources"].keys() - record["data"]["sources"].keys()):
        return advice
    return f"{advice} It also trained on {', '.join(sorted(lost))}; for a test set, that takes train_on_test_sets."
