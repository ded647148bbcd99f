"""An install without `constraints.txt` must still get the versions that the tests ran on."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ["torch", "transformers", "trl"])
def test_the_next_minor_version_is_not_allowed_until_it_is_tested(name):
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().split())
    wanted = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    allowed, tested = next(each.specifier for each in wanted if each.name == name), Version(pins[name])
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed
