import json
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.sampling.lively import REQUESTS, sampled, save_adapter, save_lively_model
from timehc_trl.errors import InputError
from timehc_trl.sampling import vllm_sampler
from timehc_trl.sampling.backends import load_sampler
from timehc_trl.sampling.budget_forcing import force_budget
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import SamplingSettings

GREEDY = SamplingSettings(max_new_tokens=12)


def needs_vllm(test):
    return pytest.mark.vllm(pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")(test))


def update(file, **values):
    file.write_text(json.dumps(json.loads(file.read_bytes()) | values))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Configured as the paper's backbone is: dual chunk attention, a million tokens and a repetition penalty."""
    path = Path(save_lively_model(tmp_path_factory.mktemp("long"), max_position_embeddings=1_010_000))
    chunks = {"chunk_size": 262144, "local_size": 8192, "original_max_position_embeddings": 262144}
    update(path / "config.json", dual_chunk_attention_config=chunks)
    update(path / "generation_config.json", repetition_penalty=3.0, eos_token_id=list(range(2, 400, 20)))
    return str(path)


@pytest.fixture(scope="module")
def adapter(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("adapter")
    save_adapter(folder, path)
    return str(path)


@pytest.fixture(scope="module")
def engine(folder, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path_factory.mktemp("assets")))
        patch.setenv("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
        with closing(load_sampler(ModelSettings(folder, "vllm", dtype="float32"))) as sampler:
            sampler.prepare(REQUESTS, GREEDY)
            yield sampler


@pytest.fixture(scope="module")
def reference(folder):
    sampler = load_sampler(ModelSettings(folder, "transformers", dtype="float32"))
    sampler.prepare(REQUESTS, GREEDY)
    return sampler


@needs_vllm
def test_a_backbone_like_the_papers_matches_transformers(engine, reference, monkeypatch):
    monkeypatch.setattr(vllm_sampler, "_QUEUED_REQUESTS", 5)
    wanted = sampled(reference, REQUESTS, GREEDY)
    assert {each[0].finish_reason for each in wanted} == {"stop", "length"}
    assert sampled(engine, REQUESTS, GREEDY) == wanted
    assert engine.describe()["max_model_len"] < 500


@needs_vllm
def test_stop_strings_and_budget_forcing_match_transformers(engine, reference):
    texts = [each[0].text for each in sampled(reference, REQUESTS, GREEDY)]
    stops = [next((text[at : at + 3] for at in range(2, 20) if text[at : at + 3].isascii()), "") for text in texts]
    requests = [replace(request, stop=(stop,)) for request, stop in zip(REQUESTS, stops, strict=True) if stop]
    wanted = sampled(reference, requests, GREEDY)
    assert len(wanted) > 3
    assert sampled(engine, requests, GREEDY) == wanted
    assert dict(force_budget(engine, REQUESTS, GREEDY, 2, 3)) == dict(force_budget(reference, REQUESTS, GREEDY, 2, 3))


@needs_vllm
def test_votes_differ_and_repeat_after_an_abandoned_call(engine):
    settings, requests = replace(GREEDY, temperature=1.0), [replace(request, n=3) for request in REQUESTS]
    first = sampled(engine, requests, settings)
    assert all(len(votes) == 3 and len(set(votes)) > 1 for votes in first)
    with closing(engine.sample(requests, settings)) as abandoned:
        next(abandoned)
    assert not engine.llm.llm_engine.has_unfinished_requests()
    assert sampled(engine, requests[4:6], settings) == first[4:6]


@needs_vllm
def test_an_adapter_matches_transformers(engine, reference, adapter):
    engine.close()
    wanted = sampled(load_sampler(ModelSettings(adapter, "transformers", dtype="float32")), REQUESTS, GREEDY)
    assert wanted != sampled(reference, REQUESTS, GREEDY)
    with closing(load_sampler(ModelSettings(adapter, "vllm", dtype="float32"))) as sampler:
        assert sampled(sampler, REQUESTS, GREEDY) == wanted


def test_an_adapter_that_vllm_would_misread_is_refused(folder, tmp_path):
    save_adapter(folder, tmp_path, alpha_pattern={"q_proj": 64})
    with pytest.raises(InputError, match="alpha_pattern; use --backend transformers"):
        vllm_sampler.VllmSampler(ModelSettings(str(tmp_path), "vllm"))
