import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(os.name != "posix", reason="needs bash")
@pytest.mark.parametrize(("time_is_up", "calls"), [(False, ""), (True, "signalled saved requeue")])
def test_the_slurm_script_saves_and_queues_again_before_the_time_limit(tmp_path, time_is_up, calls):
    """With stand-ins for Slurm's commands."""
    waits = "echo $$ > pid; trap 'echo saved >> calls; exit 143' TERM\n"
    waits += "kill -USR1 $PPID; while :; do sleep 0.05; done"
    for name, script in {
        "srun": waits if time_is_up else "exit 3",
        "scancel": "echo signalled >> calls; kill -TERM $(cat pid)",
        "scontrol": '[ "$1" = show ] && echo node1 || echo $1 >> calls',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "calls").touch()
    slurm = {"SLURM_JOB_NODELIST": "node1", "SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "64"}
    environment = slurm | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    ended = subprocess.run(["bash", ROOT / "accelerate_configs/slurm.sh"], cwd=tmp_path, env=environment, timeout=60)
    assert (tmp_path / "calls").read_text().split() == calls.split()
    assert time_is_up or ended.returncode == 3
