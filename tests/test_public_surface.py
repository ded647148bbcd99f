"""What users' programs may rely on. Each `stored/public_surface*.json` is what one release added."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import transformers
import trl

import timehc_trl
from timehc_trl.cli import main
from timehc_trl.commands.recipes import recipe_names

RELEASES = [json.loads(file.read_bytes()) for file in sorted(Path(__file__).parent.glob("stored/public_surface*.json"))]
PYTHON, FLAGS = ([pair for release in RELEASES for pair in release[part].items()] for part in ("python", "flags"))
INHERITED = {*trl.GRPOConfig.__dataclass_fields__, *trl.SFTConfig.__dataclass_fields__}


def arguments(name):
    """Its positional arguments in order, and all its named ones. Of a config, the fields that are ours."""
    value = getattr(timehc_trl, name)
    if inspect.isclass(value) and issubclass(value, transformers.TrainingArguments):
        return [], [each.name for each in dataclasses.fields(value) if each.name not in INHERITED]
    if inspect.isclass(value) and issubclass(value, Exception):
        return [], []
    parameters = inspect.signature(value).parameters.values()
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return [each.name for each in named if each.kind is each.POSITIONAL_OR_KEYWORD], [each.name for each in named]


def test_every_export_is_pinned():
    assert sorted(dict(PYTHON)) == timehc_trl.__all__


@pytest.mark.parametrize(("name", "released"), PYTHON, ids=[name for name, _ in PYTHON])
def test_released_arguments_remain(name, released):
    positional, named = arguments(name)
    assert positional[: len(released["positional"])] == released["positional"]
    assert set(released["named"]) <= set(named)


@pytest.mark.parametrize(("command", "flags"), FLAGS, ids=[command for command, _ in FLAGS])
def test_released_flags_remain(command, flags, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert set(flags.split()) <= set(re.findall(r"--\w+", capsys.readouterr().out))


def test_released_recipes_remain():
    assert {name for release in RELEASES for name in release["recipes"]} <= set(recipe_names())


def test_rewards_data_and_help_start_without_torch():
    program = (
        "import sys, timehc_trl.cli, timehc_trl.commands.data; from timehc_trl import format_reward, load_examples"
    )
    subprocess.run([sys.executable, "-c", f"{program}; sys.exit('torch' in sys.modules)"], check=True)
