"""The real `datasets` client against a small Hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest

COMMIT = "c" * 40
FILES = {
    "README.md": b"Stories",
    "train.jsonl": b'{"context": "Noor hid it. Ivo left.", "question": "Where?", "answer": "coat"}\n',
    "test.jsonl": b'{"context": "Tam hid it.", "question": "Who?", "answer": "Tam"}\n',
}
CLIENT = """
import datasets
from timehc_trl.data.loading import has_split, load_examples
from timehc_trl.errors import InputError

datasets.config.USE_PARQUET_EXPORT = False  # That service lives on another host.
print(has_split("lab/stories", "test"), has_split("lab/stories", "ood"))
sources = ["lab/stories", "hf://datasets/lab/stories:default", "lab/stories", "lab/none"]
for source, split in zip(sources, [None, "test", "ood", None]):
    try:
        print(load_examples(source, split=split, columns={"story": "context"})[0].story)
    except InputError as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        name = path.rpartition("/")[2]
        listing = [{"type": "file", "path": each, "size": len(body), "oid": COMMIT} for each, body in FILES.items()]
        if "/lab/stories" not in path:
            self.reply(404, b"", "RepoNotFound")
        elif "/resolve/" in path and name in FILES:
            self.reply(200, FILES[name])
        elif "/paths-info/" in path or ("/tree/" in path and name in (COMMIT, "main")):
            self.reply(200, json.dumps(listing).encode())
        elif "/resolve/" in path or "/tree/" in path:
            self.reply(404, b"", "EntryNotFound")
        else:
            self.reply(200, json.dumps({"id": "lab/stories", "sha": COMMIT}).encode())

    do_HEAD = do_POST = do_GET

    def reply(self, status, body, error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@pytest.mark.slow
def test_a_hub_id(serve, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": serve(Hub),
        "HF_HOME": str(tmp_path),
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    run = subprocess.run([sys.executable, "-c", CLIENT], env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.splitlines() == [
        "True False",
        "['Noor hid it.', 'Ivo left.']",
        "['Tam hid it.']",
        "lab/stories has no rows in a split 'ood'; it has train, test",
        "lab/none is no file or folder, and the Hub did not give it: "
        "Dataset 'lab/none' doesn't exist on the Hub or cannot be accessed.",
    ], run.stderr
