"""Starts real processes through the shipped accelerate configs."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
# Without GPUs, DeepSpeed and FSDP need a script that puts accelerate on gloo and then runs its arguments.
CPU_LAUNCHER = os.environ.get("TIMEHC_TEST_CPU_LAUNCHER")


def require(config, processes, *packages):
    """Skip unless this machine can run it."""
    sharded = config not in ("ddp", "single_gpu")
    for package in (*packages, *["deepspeed"] * (sharded and config != "fsdp2")):
        if not find_spec(package):
            pytest.skip(f"{package} is not installed")
    if 0 < torch.cuda.device_count() < processes:
        pytest.skip(f"needs {processes} GPUs")
    if not torch.cuda.is_available() and (sharded or packages) and not CPU_LAUNCHER:
        pytest.skip("needs GPUs, or CPU builds of the engines and TIMEHC_TEST_CPU_LAUNCHER")


def launch(config, scenarios, model, folder, processes=2, machines=1):
    """Run these functions of `worker.py`, and return what each found."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    on_cpu = not torch.cuda.is_available()
    through_launcher = on_cpu and config not in ("ddp", "single_gpu")
    command = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", str(processes)]
    command += ["--config_file", ROOT / "accelerate_configs" / f"{config}.yaml"]
    command += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port)]
    script = [*[CPU_LAUNCHER] * through_launcher, Path(__file__).with_name("worker.py"), model, folder, *scenarios]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    environment["WORKER_USE_CPU"] = str(on_cpu and not through_launcher)
    with (folder / "log.txt").open("w") as log:
        launchers = [
            subprocess.Popen([*command, "--machine_rank", str(rank), *script], env=environment, stdout=log, stderr=log)
            for rank in range(machines)
        ]
        try:
            # A rank that misses a collective call hangs the others, so the limit is what would catch it.
            codes = [launcher.wait(timeout=900) for launcher in launchers]
        finally:
            for launcher in launchers:
                launcher.terminate()
    assert codes == [0] * machines, (folder / "log.txt").read_text()[-8000:]
    return {name: json.loads((folder / f"{name}.json").read_bytes()) for name in scenarios}
