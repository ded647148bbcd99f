import hashlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest

from timehc_trl.data.benchmarks.reading import BENCHMARKS
from timehc_trl.data.download import PublishedFile, download
from timehc_trl.data.preparing import prepare
from timehc_trl.errors import InputError

BODY = b"rows\n" * 50_000
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.fixture(autouse=True)
def no_wait_between_attempts(monkeypatch):
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)


@pytest.fixture
def publisher(serve):
    """A server that plays `script`, a step for each request, and a step more would fail."""

    def start(*steps, body=BODY):
        script = list(steps)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                step = script.pop(0)
                if isinstance(step, int):
                    return self.send_error(step)
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                return self.wfile.write({"whole": body, "cut": body[:100], "changed": body.upper()}[step])

        return f"{serve(Handler)}/rows.txt", script

    return start


@pytest.mark.parametrize("sha256", [SHA256, None])
def test_a_download_is_retried_and_then_cached(sha256, publisher, tmp_path):
    url, script = publisher(503, "cut", "whole", "whole")
    file = PublishedFile("data/some rows.txt", url, sha256)
    assert download(file, tmp_path).read_bytes() == BODY
    assert download(file, tmp_path) == tmp_path / "data/some rows.txt"
    assert script == ["whole"]


@pytest.mark.parametrize(
    ("step", "sha256", "cause"), [(404, SHA256, "404"), ("cut", None, "broken"), ("changed", SHA256, "pinned version")]
)
def test_a_failure_says_what_to_do_and_leaves_no_file(step, sha256, cause, publisher, tmp_path):
    url, _ = publisher(*[step] * 3)
    with pytest.raises(InputError, match=cause) as caught:
        download(PublishedFile("rows.txt", url, sha256), tmp_path)
    assert url in str(caught.value)
    assert f"save it as {tmp_path / 'rows.txt'}" in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_copy_in_the_cache_is_replaced(publisher, tmp_path):
    (tmp_path / "rows.txt").write_bytes(BODY[:9])
    assert download(PublishedFile("rows.txt", publisher("whole")[0], SHA256), tmp_path).read_bytes() == BODY


def test_a_terminal_shows_progress(publisher, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    download(PublishedFile("rows.txt", publisher("whole")[0]), tmp_path)
    assert "250k/250k" in capsys.readouterr().err


def test_prepare_downloads_into_the_cache_and_counts_the_rows(publisher, small_files, tmp_path, monkeypatch):
    url, _ = publisher("whole", body=(small_files / "tomato/tomato_fb.json").read_bytes())
    served = replace(BENCHMARKS["tomato"], files=[PublishedFile("tomato.json", url)])
    monkeypatch.setenv("TIMEHC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(BENCHMARKS, "tomato", served)
    with pytest.raises(InputError, match="1 rows where 5,401 were published"):
        prepare(tmp_path / "out", sources=["tomato"])
    monkeypatch.setitem(BENCHMARKS, "tomato", replace(served, row_counts=(1,)))
    assert prepare(tmp_path / "out", sources=["tomato"])["counts"]["ood"] == 1
    assert (tmp_path / "cache/tomato/tomato.json").is_file()
