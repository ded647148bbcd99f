import json

import pytest

from tests.distributed.launching import launch, require
from tests.tiny import save_tiny_model

pytestmark = pytest.mark.vllm

DUAL_CHUNK = {"chunk_size": 262144, "local_size": 8192, "original_max_position_embeddings": 262144}


@pytest.mark.parametrize(
    ("config", "processes", "engine"), [("single_gpu", 1, "Qwen2ForCausalLM"), ("zero3", 2, "zero3")]
)
def test_the_papers_recipe_samples_twins_from_the_updated_weights(tmp_path, config, processes, engine):
    require(config, processes, "vllm")
    # The key that stops vLLM from loading the paper's backbone.
    model = save_tiny_model(tmp_path / "model", dual_chunk_attention_config=DUAL_CHUNK)
    files = {path: path.read_bytes() for path in (tmp_path / "model").iterdir()}

    found = launch(config, ["with_vllm"], model, tmp_path, processes)["with_vllm"]

    assert found["engine"] == [engine, processes]
    # vLLM computes in bf16, hence the margin.
    assert found["from_updated"] < 0.01 < 0.1 < found["from_first"]
    assert found["sequences"] == 2 * 6 // processes
    assert sum("eval_accuracy" in log for log in found["log"]) == 2
    assert {path: path.read_bytes() for path in (tmp_path / "model").iterdir()} == files
    assert (
        json.loads((tmp_path / "with_vllm" / "config.json").read_bytes())["dual_chunk_attention_config"] == DUAL_CHUNK
    )


def test_the_recommended_recipe_starts_replies_in_every_mode(tiny_model, tmp_path):
    require("single_gpu", 1, "vllm")
    log = launch("single_gpu", ["choice_with_vllm"], tiny_model, tmp_path, 1)["choice_with_vllm"]["log"][0]
    assert all(0 < log[f"modes/{mode}/share"] < 1e-3 for mode in ("intuitive", "surface", "deliberate"))
    assert log["completions/max_length"] == 4
    # vLLM's log-probabilities line up with the sampled tokens, after the forced ones.
    assert 0 < log["sampling/sampling_logp_difference/max"] < 0.01


def test_vllm_takes_the_runs_seed_and_stops_where_generation_kwargs_say(tiny_model, tmp_path):
    require("single_gpu", 1, "vllm")
    found = launch("single_gpu", ["stops_with_vllm"], tiny_model, tmp_path, 1)["stops_with_vllm"]
    assert found["seed"] == 7
    stopped = [(text, finish) for text, finish in found["replies"] if "e" in text]
    assert stopped
    assert all(text.index("e") == len(text) - 1 and finish == "stop" for text, finish in stopped)
