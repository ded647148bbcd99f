"""The package as pip installs it, used from outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.training.scripting import story
from timehc_trl.data.writing import write_examples

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_trains_from_a_recipe_named_by_name(tiny_model, tmp_path, source):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT], check=True)
        (package,) = (tmp_path / "dist").glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package], check=True)
    write_examples([story("Ann")], tmp_path / "stories.jsonl")
    # Only a copy that is really the installed one can find this name.
    (site / "timehc_trl/recipes/paper/timehc.yaml").rename(site / "timehc_trl/recipes/paper/installed.yaml")

    command = [site / "bin/timehc", "train", "grpo", "--config", "paper/installed", "--model_name_or_path", tiny_model]
    command += ["--dataset_name", "stories.jsonl", "--use_vllm", "false", "--use_cpu", "--prompts_per_step", "1"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([*command, "--max_completion_length", "2"], cwd=tmp_path, env=environment, check=True)

    assert (tmp_path / "outputs/timehc/model.safetensors").is_file()
    assert (site / "timehc_trl/py.typed").is_file()
