"""The guide, followed word for word, but with a tiny model in place of each real one."""

import re
import shlex
from pathlib import Path

import pytest

from timehc_trl.cli import main

GUIDE = (Path(__file__).parents[1] / "docs" / "guide.md").read_text(encoding="utf-8")
# A model with random weights never ends a reply.
SHORTER = {"eval": ["--max_new_tokens", "8"], "ask": ["--max_new_tokens", "8"]}


def blocks(language, model):
    text = re.sub(r"Qwen/Qwen2\.5-0\.5B-Instruct|HuggingFaceTB/SmolLM2-135M-Instruct", str(model), GUIDE)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.slow
def test_the_guide_leads_from_a_csv_to_a_report_on_both_models(tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (program,), (_, cpu_recipe) = blocks("python", tiny_model), blocks("yaml", tiny_model)
    exec(program, {})
    Path("mine.yaml").write_text(cpu_recipe)
    printed = {}
    for line in "".join(blocks("bash", tiny_model)).replace("\\\n", " ").splitlines():
        _, *arguments = shlex.split(line)
        main([*arguments, *SHORTER.get(arguments[0], ())])
        printed[arguments[0]] = capsys.readouterr().out

    training = Path("training/report.html").read_text(encoding="utf-8")
    assert all(part in training for part in ('id="plot-validation"', "(best)", "<h3>Twin</h3>", "advantage "))
    assert "twin" in printed["ask"].lower()
    assert all(part in printed["report"] for part in ("timehc − backbone", "Order gap: timehc − shuffled"))
    assert Path("report/report.html").is_file()
