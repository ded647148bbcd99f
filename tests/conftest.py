import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def benchmark_files():
    """The eight benchmarks' public files, laid out as `--data_dir` expects."""
    folder = Path(os.environ.get("TIMEHC_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the benchmark files are absent; set TIMEHC_TEST_DATA to a folder that holds them")
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests.tiny import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny-qwen2"))
