import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import constants

from timehc_trl.errors import InputError
from timehc_trl.sampling.checkpoint import Checkpoint, device_map, trained_prompter
from timehc_trl.sampling.model_view import without_dual_chunk_attention
from timehc_trl.task.prompts import Prompter

COMMIT = "c" * 40
LONG_CONFIG = {"model_type": "qwen2", "dual_chunk_attention_config": {"chunk_size": 262144}}


@pytest.fixture(autouse=True)
def own_offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"))


def model_in(folder, config=LONG_CONFIG):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").write_bytes(b"weights")
    return folder


def cached_model(tmp_path):
    repository = tmp_path / "hub" / "models--lab--tuned"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    return model_in(repository / "snapshots" / COMMIT)


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_a_hub_id_brings_its_prompt_and_is_known_by_its_commit(tmp_path):
    snapshot = cached_model(tmp_path)
    with pytest.raises(InputError, match="cannot be reached"):
        trained_prompter("lab/tuned")
    Prompter.named("system1", "Be quick.").save(snapshot)
    assert trained_prompter("lab/tuned") == Prompter.named("system1", "Be quick.")
    assert Checkpoint.find("lab/tuned").fingerprint() == COMMIT


def test_the_fingerprint_follows_the_weights_and_not_their_place(tmp_path):
    first = model_in(tmp_path / "first")
    copy = shutil.copytree(first, tmp_path / "copy")
    (copy / "README.md").write_text("notes")
    assert Checkpoint.find(str(first)).fingerprint() == Checkpoint.find(str(copy)).fingerprint()
    (copy / "model.safetensors").write_bytes(b"trained")
    assert Checkpoint.find(str(first)).fingerprint() != Checkpoint.find(str(copy)).fingerprint()


def test_a_model_that_is_not_there(tmp_path):
    with pytest.raises(InputError, match="neither a folder nor a Hub id"):
        Checkpoint.find(str(tmp_path / "typo"))
    with pytest.raises(InputError, match="no such model"):
        Checkpoint.find("lab/typo")
    model_in(tmp_path / "run" / "checkpoint-500")
    with pytest.raises(InputError, match="one of its checkpoints: checkpoint-500"):
        Checkpoint.find(str(tmp_path / "run"))
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(tmp_path / "gone")}))
    with pytest.raises(InputError, match="adapter's base model"):
        Checkpoint.find(str(tmp_path))


@pytest.mark.parametrize("on_hub", [False, True])
def test_the_view_lacks_dual_chunk_attention_and_the_model_is_untouched(tmp_path, on_hub):
    source = cached_model(tmp_path) if on_hub else model_in(tmp_path / "long")
    before = contents(source)
    with ThreadPoolExecutor(8) as pool:
        views = set(pool.map(without_dual_chunk_attention, ["lab/tuned" if on_hub else str(source)] * 8))
    [view] = map(Path, views)
    assert json.loads((view / "config.json").read_bytes()) == {"model_type": "qwen2"}
    assert (view / "model.safetensors").is_symlink()
    assert (view / "model.safetensors").read_bytes() == b"weights"
    assert list(view.parent.iterdir()) == [view]
    assert view.is_relative_to(tmp_path / "assets")
    assert contents(source) == before


def test_the_view_follows_a_changed_config_and_other_models_need_none(tmp_path):
    source = model_in(tmp_path / "long")
    without_dual_chunk_attention(str(source))
    (source / "config.json").write_text(json.dumps(LONG_CONFIG | {"vocab_size": 9}))
    assert json.loads(contents(without_dual_chunk_attention(str(source)))["config.json"])["vocab_size"] == 9
    plain = str(model_in(tmp_path / "plain", {"model_type": "qwen2"}))
    assert without_dual_chunk_attention(plain) == plain


@pytest.mark.parametrize(
    ("weights", "free", "placed"),
    [(15, [80, 80], {"": 0}), (15, [10, 24, 22], {"": 1}), (15, [16, 16], "auto")],
    ids=["fits on the first", "the first is busy", "no room left to decode"],
)
def test_a_model_is_spread_over_gpus_only_if_it_fits_on_none(weights, free, placed):
    assert device_map(weights, free) == placed
