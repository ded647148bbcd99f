import threading
from http.server import ThreadingHTTPServer

import pytest

from tests.data.published import write_published_files
from timehc_trl.data.benchmarks.reading import BENCHMARKS, read_benchmark


@pytest.fixture
def small_files(tmp_path):
    return write_published_files(tmp_path / "raw")


@pytest.fixture(scope="session")
def releases(benchmark_files):
    return {name: read_benchmark(name, benchmark_files) for name in BENCHMARKS}


@pytest.fixture
def serve(monkeypatch):
    """Start a request handler on loopback and return its address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(handler):
        handler.log_message = lambda *_: None
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
