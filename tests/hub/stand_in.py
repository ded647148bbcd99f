"""As much of the Hub's HTTP interface as a push and a download use, on loopback."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml

WRITER, READER = "token-that-writes", "token-that-reads"
USER = "ada"


@dataclass
class Repo:
    private: bool = False
    branches: dict = field(default_factory=lambda: {"main": {}})

    @property
    def files(self):
        return self.branches["main"]


def commit_id(files):
    return hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()


class StandInHub(ThreadingHTTPServer):
    """`repos` is keyed by ("model" | "dataset", id). Requests whose path holds `failing` get a 403.

    A `mirror` leaves the Hub's own headers off its errors.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.requests = {}, {}, []
        self.failing, self.mirror = None, False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def handle_any(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append(f"{self.command} {path}")
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if hub.failing and hub.failing in path:
            return self.reply({"error": "Storage limit reached"}, 403)
        if path.startswith("/blobs/"):
            hub.blobs[hashlib.sha256(self.body).hexdigest()] = self.body
            return self.reply({})
        if self.token not in (WRITER, READER):
            return self.reply({"error": "Invalid credentials"}, 401)
        if path == "/api/whoami-v2":
            return self.reply({"name": USER})
        if path == "/api/validate-yaml":
            yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])
            return self.reply({})
        if path == "/api/repos/create":
            return self.create(json.loads(self.body))
        match = re.fullmatch(r"(?:/api)?(?:/(model|dataset)s)?/([^/]+/[^/]+?)(?:\.git)?(?:/(.*))?", path)
        self.key = match and (match[1] or "model", match[2])
        if self.key not in hub.repos:
            return self.reply({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        action, _, rest = (match[3] or "revision/main").partition("/")
        if (self.command == "POST" or rest == "write") and not self.may_write(self.key[1]):
            return self.reply({"error": "Forbidden"}, 403)
        return getattr(self, f"on_{action.replace('-', '_')}")(hub.repos[self.key], rest)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def may_write(self, repo_id):
        return self.token == WRITER and repo_id.startswith(f"{USER}/")

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        headers = None if self.server.mirror and status >= 400 else headers
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def create(self, asked):
        kind, repo_id = asked.get("type", "model"), f"{asked['organization'] or USER}/{asked['name']}"
        if not self.may_write(repo_id):
            return self.reply({"error": "Forbidden"}, 403)
        existed = (kind, repo_id) in self.server.repos
        self.server.repos.setdefault((kind, repo_id), Repo(private=asked.get("visibility") == "private"))
        prefix = "datasets/" if kind == "dataset" else ""
        return self.reply({"url": f"{self.server.url}/{prefix}{repo_id}"}, 409 if existed else 200)

    def files_at(self, repo, revision):
        by_commit = {commit_id(files): files for files in repo.branches.values()}
        return (repo.branches | by_commit)[unquote(revision)]

    def on_auth_check(self, repo, rest):
        self.reply({})

    def on_revision(self, repo, revision):
        files = self.files_at(repo, revision)
        siblings = [{"rfilename": name} for name in files]
        self.reply({"id": self.key[1], "private": repo.private, "sha": commit_id(files), "siblings": siblings})

    def on_branch(self, repo, branch):
        existed = unquote(branch) in repo.branches
        repo.branches.setdefault(unquote(branch), dict(repo.files))
        self.reply({}, 409 if existed else 200)

    def on_tree(self, repo, rest):
        revision, _, folder = rest.partition("/")
        files = {name: data for name, data in self.files_at(repo, revision).items() if name.startswith(unquote(folder))}
        self.reply([{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()])

    def on_preupload(self, repo, revision):
        names = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {name: "lfs" if name.endswith((".safetensors", ".parquet")) else "regular" for name in names}
        self.reply({"files": [{"path": name, "uploadMode": modes[name], "shouldIgnore": False} for name in names]})

    def on_info(self, repo, lfs_batch):
        actions = {"actions": {"upload": {"href": f"{self.server.url}/blobs/"}}}
        self.reply({"objects": [each | actions for each in json.loads(self.body)["objects"]]})

    def on_commit(self, repo, revision):
        files = self.files_at(repo, revision)
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "header" and value.get("parentCommit", commit_id(files)) != commit_id(files):
                return self.reply({"error": "The branch has moved on"}, 412)
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.server.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
        prefix = "datasets/" if self.key[0] == "dataset" else ""
        url = f"{self.server.url}/{prefix}{self.key[1]}/commit/{commit_id(files)}"
        return self.reply({"commitUrl": url, "commitOid": commit_id(files)})

    def on_resolve(self, repo, rest):
        revision, _, name = rest.partition("/")
        files = self.files_at(repo, revision)
        headers = {"X-Repo-Commit": commit_id(files)}
        if name not in files:
            return self.reply({"error": "Entry not found"}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        return self.reply(files[name], headers=headers | {"ETag": f'"{hashlib.sha1(files[name]).hexdigest()}"'})
