"""A chat-completion server on loopback that gives the answers it is told to."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextlib.contextmanager
def serving(handler):
    handler.log_message = lambda *_: None
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Endpoint:
    """Each answer is (status, body), (status, body, headers), or None to hang up."""

    def __init__(self):
        self.url, self.answers, self.bodies, self.heads, self.times = "", [], [], [], []

    @contextlib.contextmanager
    def started(self):
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                endpoint.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                endpoint.heads.append((self.path, self.headers["Authorization"]))
                endpoint.times.append(time.monotonic())
                if answer := endpoint.answers.pop(0):
                    status, body, *headers = answer
                    self.send_response(status)
                    for name, value in dict(*headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        with serving(Handler) as url:
            self.url = f"{url}/v1"
            yield self


def says(content=None, finish="stop", **fields):
    return 200, {"choices": [{"message": {"content": content, **fields}, "finish_reason": finish}]}


def calls(*sources, name="run_python"):
    """The `tool_calls` of a message."""
    return [
        {"id": f"id{n}", "type": "function", "function": {"name": name, "arguments": json.dumps({"code": s})}}
        for n, s in enumerate(sources)
    ]


def fails(status, message, headers=(), **fields):
    return status, {"error": {"message": message, **fields}}, headers
