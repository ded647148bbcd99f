"""`timehc check` under real launches, and with real vLLM."""

import json
import os
import subprocess
import sys

import pytest
import torch

from tests.distributed.launching import ROOT, launch, require

VLLM, DISTRIBUTED = pytest.mark.vllm, pytest.mark.distributed


@pytest.mark.parametrize(
    ("config", "processes", "scenario", "failing"),
    [
        *(pytest.param(config, 2, "check", [], marks=DISTRIBUTED) for config in ("ddp", "fsdp2")),
        pytest.param("zero3", 2, "check_vllm_lora", [], marks=VLLM),
        pytest.param("single_gpu", 1, "check_stale_vllm", ["vLLM after update"], marks=VLLM),
        pytest.param("single_gpu", 1, "check_other_vllm", ["vLLM", "vLLM after update"], marks=VLLM),
    ],
)
def test_only_a_planted_fault_fails(tmp_path, config, processes, scenario, failing):
    require(config, processes, *(["vllm"] if "vllm" in scenario else []))
    lines = launch(config, [scenario], "its own", tmp_path, processes)[scenario]
    assert [line["name"] for line in lines if line["status"] == "fail"] == failing, lines
    skipped = {line["name"] for line in lines if line["status"] == "skip"} - {"driver", "compiler", "data"}
    assert skipped == (set() if "vllm" in scenario else {"vLLM", "vLLM after update"})
    devices = next(line["detail"] for line in lines if line["name"] == "devices")
    assert devices.startswith(f"{processes} × ")
    assert processes == 1 or devices.endswith(config)


@VLLM
@pytest.mark.skipif(not torch.cuda.is_available(), reason="vLLM returns sampling masks only on a GPU")
def test_vllm_is_compared_under_the_recipes_own_top_k(tmp_path):
    require("single_gpu", 1, "vllm")
    command = [sys.executable, "-m", "timehc_trl", "check", "--use_vllm=true", "--top_k=20", "--output_file=lines.json"]
    ended = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr[-4000:]
    lines = {line["name"]: line for line in json.loads((tmp_path / "lines.json").read_bytes())["checks"]}
    assert [lines[name]["status"] for name in ("evaluation", "vLLM", "vLLM after update")] == ["pass"] * 3
    assert lines["evaluation"]["detail"].endswith("through vllm")
