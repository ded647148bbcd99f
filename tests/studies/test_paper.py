"""studies/paper is the paper's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from timehc_trl.store.recipes import find_recipe, read_recipe, read_settings
from timehc_trl.studies.plan import plan_study

ROOT = Path(__file__).parents[2]
BACKBONE = "Qwen/Qwen2.5-7B-Instruct-1M"
METHODS = ["direct_sft", "long_thought_sft", "system1", "system2", "hc", "timehc"]


@pytest.fixture
def stages():
    planned = plan_study(read_settings(find_recipe("studies/paper", studies=True)), Path("out"))
    return {stage.output.name: stage.flags for stage in planned}


def test_each_method_is_trained_from_the_backbone_by_its_own_recipe(stages):
    for method in METHODS:
        flags = stages[f"{method}-seed42"]
        assert (flags["model_name_or_path"], read_recipe(flags["config"])["paradigm"]) == (BACKBONE, method)
        assert flags["dataset_name"] == ("out/data/traces.jsonl" if method == "long_thought_sft" else "out/data/paper")
    assert stages["traces.jsonl"]["model_name_or_path"] == "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B"


def test_the_backbone_votes_and_the_long_thought_model_waits(stages):
    assert {name: flags["votes"] for name, flags in stages.items() if "votes" in flags} == {"backbone-votes": 8}
    waits = {name: flags["waits"] for name, flags in stages.items() if "waits" in flags}
    assert waits == {"long_thought_sft-seed42-waits": 1}


@pytest.mark.slow
def test_the_manuals_small_run_ends_with_every_table_and_figure(benchmark_files, tmp_path):
    script = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.DOTALL)[-1]
    script = script.replace("data prepare", 'data prepare --data_dir "$FILES"')
    script = script.replace("--set", '--set "data.paper.data_dir=$FILES"')
    variables = {"FILES": str(benchmark_files.resolve()), "PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    command = ["bash", "-ec", f'timehc() {{ "$PYTHON" -m timehc_trl "$@"; }}\n{script}']
    subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True)

    report = tmp_path / "small/study/report"
    sections = re.split(r"^## ", (report / "report.md").read_text().replace("\\", ""), flags=re.MULTILINE)
    tables = {
        number: next(text for text in sections if f"Table {number})" in text.split("\n")[0]) for number in range(2, 6)
    }
    assert all("Published by Hou et al." in table for table in tables.values())
    for number in (2, 3, 5):
        assert all(f"{method}-seed42-greedy" in tables[number] for method in METHODS)
    for number in (2, 3):
        assert "Δ timehc-seed42-greedy − backbone-greedy" in tables[number]
        assert "Δ timehc-seed42-greedy − system2-seed42-greedy" in tables[number]
    assert "Δ backbone-votes − backbone-greedy" in tables[4]
    assert "Δ long_thought_sft-seed42-waits − long_thought_sft-seed42-greedy" in tables[4]
    page = (report / "report.html").read_text()
    assert "Figure 3" in page
    assert "Figure 4" in page
