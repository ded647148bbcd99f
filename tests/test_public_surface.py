"""What users' programs may rely on. `stored/public_surface.json` only ever grows."""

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

PINNED = json.loads((Path(__file__).parent / "stored" / "public_surface.json").read_bytes())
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
    assert sorted(PINNED["python"]) == timehc_trl.__all__


@pytest.mark.parametrize("name", PINNED["python"])
def test_released_arguments_remain(name):
    positional, named = arguments(name)
    released = PINNED["python"][name]
    assert positional[: len(released["positional"])] == released["positional"]
    assert set(released["named"]) <= set(named)


@pytest.mark.parametrize("command", PINNED["flags"])
def test_released_flags_remain(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert set(PINNED["flags"][command].split()) <= set(re.findall(r"--\w+", capsys.readouterr().out))


def test_released_recipes_remain():
    assert set(PINNED["recipes"]) <= set(recipe_names())


def test_rewards_data_and_help_start_without_torch():
    program = (
        "import sys, timehc_trl.cli, timehc_trl.commands.data; from timehc_trl import format_reward, load_examples"
    )
    subprocess.run([sys.executable, "-c", f"{program}; sys.exit('torch' in sys.modules)"], check=True)
