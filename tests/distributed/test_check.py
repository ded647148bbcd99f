"""`timehc check` under real launches, and with real vLLM."""

import pytest

from tests.distributed.launching import launch, require

VLLM, DISTRIBUTED = pytest.mark.vllm, pytest.mark.distributed


@pytest.mark.parametrize(
    ("config", "processes", "scenario", "failing"),
    [
        *(pytest.param(config, 2, "check", [], marks=DISTRIBUTED) for config in ("ddp", "fsdp2")),
        pytest.param("single_gpu", 1, "check_vllm", [], marks=VLLM),
        pytest.param("zero3", 2, "check_vllm_lora", [], marks=VLLM),
        pytest.param("single_gpu", 1, "check_stale_vllm", ["vLLM after update"], marks=VLLM),
        pytest.param("single_gpu", 1, "check_other_vllm", ["vLLM", "vLLM after update"], marks=VLLM),
    ],
)
def test_only_a_planted_fault_fails(tmp_path, config, processes, scenario, failing):
    require(config, processes, *["vllm"] * ("vllm" in scenario))
    lines = launch(config, [scenario], "its own", tmp_path, processes)[scenario]
    assert [line["name"] for line in lines if line["status"] == "fail"] == failing, lines
    skipped = {line["name"] for line in lines if line["status"] == "skip"} - {"driver", "compiler", "data"}
    assert skipped == (set() if "vllm" in scenario else {"vLLM", "vLLM after update"})
    devices = next(line["detail"] for line in lines if line["name"] == "devices")
    assert devices.startswith(f"{processes} × ")
    assert processes == 1 or devices.endswith(config)
