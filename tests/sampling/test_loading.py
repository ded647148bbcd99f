import pytest

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import SamplingSettings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "llama"}, "backend is 'llama'"),
        ({"dtype": "int3"}, "dtype"),
        ({"batch_size": 0}, "batch_size"),
        ({"timeout": float("nan")}, "timeout"),
        ({"gpu_memory_utilization": 90}, "gpu_memory_utilization"),
        ({"backend": "vllm", "base_url": "http://localhost:8000/v1"}, "for the openai backend"),
        ({"base_url": "localhost:8000"}, "must be an address"),
        ({"base_url": "http://localhost:port"}, "must be an address"),
        ({"base_url": "http://me:secret@localhost/v1"}, "no password"),
    ],
)
def test_bad_model_settings(options, message):
    with pytest.raises(InputError, match=message):
        ModelSettings("model", **options)


@pytest.mark.parametrize(
    "options",
    [{"max_new_tokens": 0}, {"temperature": -1}, {"temperature": float("nan")}, {"top_p": 0}, {"top_k": -1}],
)
def test_bad_sampling_settings(options):
    with pytest.raises(InputError, match=next(iter(options))):
        SamplingSettings(**options)


def test_the_address_is_recorded_wherever_it_came_from(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:1/v1/")
    assert ModelSettings("m", backend="openai").identity()["base_url"] == "http://localhost:1/v1"
    assert ModelSettings("m", base_url="http://localhost:2/v1").identity()["base_url"] == "http://localhost:2/v1"
    assert ModelSettings("m").with_backend().backend != "openai"
