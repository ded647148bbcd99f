import os

import pytest

from timehc_trl.sampling.vllm_environment import prepare_vllm_environment


@pytest.mark.parametrize(("users_value", "used"), [(None, "0"), ("1", "1")])
def test_flashinfers_sampler_is_off_unless_the_user_turns_it_on(monkeypatch, users_value, used):
    monkeypatch.setenv("VLLM_USE_FLASHINFER_SAMPLER", users_value or "")
    if users_value is None:
        monkeypatch.delenv("VLLM_USE_FLASHINFER_SAMPLER")
    prepare_vllm_environment()
    assert os.environ["VLLM_USE_FLASHINFER_SAMPLER"] == used
