"""What a user's type checker sees."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import timehc_trl


@pytest.mark.slow
def test_exports_have_real_types_and_mistakes_are_caught(tmp_path):
    lines = ["import timehc_trl", *(f"reveal_type(timehc_trl.{name})" for name in timehc_trl.__all__)]
    lines += ["timehc_trl.TimeHCTrainr", "timehc_trl.TimeHCTrainer('model', args='settings')"]
    (tmp_path / "user.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", str(tmp_path / "user.py")]
    said = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout
    revealed = re.findall(r'Revealed type is "(.*)"', said)
    assert len(revealed) == len(timehc_trl.__all__)
    assert "Any" not in revealed
    assert 'no attribute "TimeHCTrainr"' in said
    assert 'Argument "args" to "TimeHCTrainer" has incompatible type' in said
