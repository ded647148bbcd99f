"""A chat service on loopback, for the real openai client to talk to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEEP_ALIVE = (200, None)


def reply(content, finish_reason="stop", tokens=7, **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"content": content, **message}}
    usage = None if tokens is None else {"prompt_tokens": 1, "completion_tokens": tokens, "total_tokens": tokens}
    return 200, {"model": "served-model", "choices": [choice], "usage": usage}


def error(status, message, param=None):
    return status, {"error": {"message": message, "param": param}}


@contextmanager
def serving(respond, retry_after=True):
    """Answer each request's JSON body with `respond(body)`, or with newlines for ever if that gives `KEEP_ALIVE`.

    The server has `url`, keeps `bodies`, `keys` and `headers`, and lists its `roots` by name as `vllm serve` does.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.headers.append(dict(self.headers))
            self.answer(200, {"data": [{"id": name, "root": root} for name, root in server.roots.items()]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.bodies.append(body)
            server.keys.append(self.headers["Authorization"])
            server.headers.append(dict(self.headers))
            self.answer(*respond(body))

        def keep_alive(self):
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(b"\n")
                threading.Event().wait(0.02)

        def answer(self, status, content):
            if (status, content) == KEEP_ALIVE:
                self.keep_alive()
            is_page = isinstance(content, str)
            payload = (content if is_page else json.dumps(content)).encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if is_page else "application/json")
            self.send_header("Content-Length", str(len(payload)))
            if retry_after:
                self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(payload)

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, request, address):
            """A client that was stopped on purpose hangs up."""

    with Server(("127.0.0.1", 0), Handler) as server:
        server.url, server.bodies, server.keys = f"http://127.0.0.1:{server.server_port}/v1", [], []
        server.headers, server.roots = [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
