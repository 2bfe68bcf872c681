"""Serves a node over HTTP until it is told to stop."""

import gc
import math
import signal
import socket
import sys

import structlog
import uvicorn
from sse_starlette.sse import AppStatus

from app.api.application import Application
from app.runner import automation
from app.runner.cluster import relay
from app.runner.cluster.dispatch import Dispatcher
from app.runner.node import Node
from app.runner.startup import open_node
from app.settings import Settings

EXIT_GRACE_S = 10
SEND_TIMEOUT_S = 60
"""A caller that takes nothing for this long is dropped. A viewer can replay what it missed."""


class Server(uvicorn.Server):
    def __init__(self, node: Node, dispatcher: Dispatcher) -> None:
        config = uvicorn.Config(
            Application(node, dispatcher),
            access_log=False,  # It would show a browser's `?token=`.
            log_config=None,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
            timeout_keep_alive=75,
        )
        super().__init__(config)
        self._node, self._dispatcher = node, dispatcher

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Runs are drained first, with the API still up, so that viewers see how far they got."""
        # A database that neither answers nor refuses must not hold up the exit. To be killed loses nothing.
        signal.alarm(math.ceil(self._node.settings.drain_s) + EXIT_GRACE_S)
        try:
            await self._dispatcher.stop()
        finally:
            self._node.feeds.close()
            await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
    )
    if sys.platform == "linux":
        # Each connection inherits this. A close of ours would wait for the caller to take what is already written.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(SEND_TIMEOUT_S * 1000))
    return listener


async def serve(settings: Settings, host: str, port: int, role: str) -> None:
    with listen(host, port) as listener:
        async with open_node(settings) as node, relay.running(node), automation.running(node, role):
            dispatcher = Dispatcher(node, role)
            server = Server(node, dispatcher)
            AppStatus.enable_automatic_graceful_drain = False
            await dispatcher.start()
            structlog.get_logger().info("serving", url=f"http://{host}:{listener.getsockname()[1]}", role=role)
            # What start-up built lives for good, so the collector need never walk it again.
            gc.freeze()
            gc.enable()
            # uvicorn raises the signal again once it has stopped, which must not cut the node's own shutdown short.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: None)
            await server.serve([listener])
