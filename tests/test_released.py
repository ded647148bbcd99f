"""Today's code against the first release's, taken from git and run beside it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.seeded_runs import GRPO, SFT

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
RELEASE = "4214299"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASE, "timehc_trl"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    for action, first in (("record", folder), ("compare", ROOT)):
        environment = os.environ | {"PYTHONPATH": f"{first}{os.pathsep}{ROOT}", "OMP_NUM_THREADS": "1"}
        subprocess.run([sys.executable, ROOT / "tests/seeded_runs.py", folder, action], env=environment, check=True)
    return folder


def weights(folder):
    (file,) = folder.glob("*model.safetensors")
    return load_file(file)


@pytest.mark.parametrize("name", GRPO | SFT)
@pytest.mark.parametrize("run", ["compare", "resumed"])
def test_a_seeded_run_ends_on_the_released_weights(runs, run, name):
    torch.testing.assert_close(weights(runs / run / name), weights(runs / "record" / name), rtol=0, atol=0)


def test_a_run_that_stops_its_twins_resumes_to_its_own_weights(runs):
    log = json.loads((runs / "stopping/checkpoint-4/trainer_state.json").read_bytes())["log_history"]
    assert any(step.get("temporal/twins_skipped") for step in log)
    torch.testing.assert_close(weights(runs / "stopping_resumed"), weights(runs / "stopping"), rtol=0, atol=0)


def test_the_recorded_runs_are_the_releases_and_the_bonus_matters_in_them(runs):
    record = json.loads((runs / "record/reward-always/timehc_run.json").read_bytes())
    assert "twin" not in record["settings"]
    paid, late = (weights(runs / "record" / name) for name in ("reward-always", "advantage-always"))
    assert not torch.equal(paid["lm_head.weight"], late["lm_head.weight"])
