import shutil
from contextlib import chdir

import pytest

from tests.studies.small_study import run_study, write_study


@pytest.fixture
def new_study(tmp_path, monkeypatch, tiny_model):
    """The working folder holds the small study's files, and nothing has run."""
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path, tiny_model)


@pytest.fixture(scope="session")
def finished_folder(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("finished_study")
    write_study(folder, tiny_model)
    with chdir(folder):
        run_study(report=True)
    return folder


@pytest.fixture
def finished_study(finished_folder, tmp_path, monkeypatch):
    """The working folder holds a copy of the small study, run to its end."""
    monkeypatch.chdir(shutil.copytree(finished_folder, tmp_path / "copy"))
