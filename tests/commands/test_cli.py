import subprocess
import sys
from pathlib import Path

import pytest

from timehc_trl.cli import main

EVERY_HELP = """
import contextlib, sys
from timehc_trl.cli import COMMANDS, main
from timehc_trl.commands import study_stages
from timehc_trl.studies import runner
for command in [*COMMANDS, "data prepare", "data generate", "data convert", "data audit"]:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    assert "torch" not in sys.modules, command
"""


def test_every_command_gives_its_help_without_importing_torch():
    shown = subprocess.run(
        [sys.executable, "-c", EVERY_HELP], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert shown.stderr == ""
    assert shown.stdout.count("usage: timehc ") == 16


def test_an_error_cannot_drive_the_terminal(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["study", "\x1b[2Jmissing.yaml"])
    assert "there is no file \\x1b[2Jmissing.yaml" in capsys.readouterr().err
