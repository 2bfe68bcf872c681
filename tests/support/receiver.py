"""A loopback HTTP server that stands for a caller's handlers and webhooks."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_until


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    body: bytes | str | dict | list = b""
    headers: dict = field(default_factory=dict)


class Receiver:
    """Set `reply` to JSON, a `Reply`, or a function from `Received` to either. Header names are in lower case."""

    def __init__(self, reply=None):
        self.reply = {} if reply is None else reply
        self.received = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def wait_for(self, count=1):
        wait_until(lambda: len(self.received) >= count, f"{count} calls of the receiver")
        return self.received

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        receiver = self.server.receiver
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        receiver.received.append(received)
        reply = receiver.reply(received) if callable(receiver.reply) else receiver.reply
        with suppress(ConnectionError):
            self._send(reply if isinstance(reply, Reply) else Reply(body=reply))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def _send(self, reply):
        is_json = isinstance(reply.body, dict | list)
        body = json.dumps(reply.body) if is_json else reply.body
        data = body.encode() if isinstance(body, str) else body
        usual = {"content-type": "application/json" if is_json else "text/plain", "content-length": len(data)}
        self.send_response(reply.status)
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
