"""The service's side of one fork server, and of the workers that it forks."""

import asyncio
import itertools
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

import app
from app.protocol.cell import CONFINED, ENDED, FORK, ORDER, STOP, Cell, Setup
from app.protocol.frames import Failure
from app.runner.confining import usage
from app.runner.confining.cgroups import Cgroup

_MODULE = "app.worker.forkserver"
_TAIL_BYTES = 4096

_T = TypeVar("_T")


class Stderr:
    """A pipe of which only the last words are kept."""

    def __init__(self) -> None:
        self._fd, self.write_end = os.pipe()
        self._tail = b""
        os.set_blocking(self._fd, False)
        asyncio.get_running_loop().add_reader(self._fd, self._read)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._fd, 1 << 16):
                self._tail = (self._tail + data)[-_TAIL_BYTES:]
            else:
                asyncio.get_running_loop().remove_reader(self._fd)

    def close(self) -> str:
        self._read()
        asyncio.get_running_loop().remove_reader(self._fd)
        os.close(self._fd)
        return self._tail.decode(errors="replace").strip()


class Worker:
    """A spare until it is given its cell."""

    def __init__(self, server: "ForkServer", number: int, connection: socket.socket) -> None:
        self.connection = connection
        """A non-blocking stream to the worker. Whoever asked for the worker closes it, which also ends the tree."""
        self.breach: Failure | None = None
        """The limit for which the tree was killed."""
        self.pid = 0
        """The process at the root of the tree."""
        self.cgroup: Cgroup | None = None
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.stderr = Stderr()
        self._server, self._number = server, number
        self._egress: socket.socket | None = None

    async def confine(self, cell: Cell) -> None:
        await asyncio.get_running_loop().sock_sendall(self.connection, msgspec.json.encode(cell) + b"\n")
        answer, self._egress = await _receive(self.connection, CONFINED.size)
        (self.pid,) = CONFINED.unpack(answer)

    async def accept_egress(self) -> socket.socket:
        """The next connection that a command made to its proxy. Once the tree is gone, it waits to be cancelled."""
        while egress := self._egress:
            try:
                if egress.family == socket.AF_UNIX:  # the broker hands them in
                    connection = (await _receive(egress, 1))[1]
                else:
                    connection = (await _when_ready(egress, egress.accept))[0]
            except ConnectionResetError:
                break
            except OSError:  # such as too many open files, which passes
                await asyncio.sleep(0.1)
                continue
            if connection:
                connection.setblocking(False)
                return connection
        return await asyncio.Future()

    def kill(self, breach: Failure | None = None) -> None:
        if not self.ended.done():
            self.breach = self.breach or breach
            self._server.order(STOP, self._number)

    async def stop(self) -> str:
        """Kill the whole tree. Returns, once none of it is left, how the worker ended and the end of its stderr."""
        self.kill()
        ending = await asyncio.shield(self.ended)
        if egress := self._egress:
            self._egress = None
            asyncio.get_running_loop().remove_reader(egress.fileno())
            egress.close()
        return ending

    def end(self, how: str) -> None:
        if self.cgroup and (breach := self.cgroup.close()):
            self.breach = self.breach or breach
        last_words = self.stderr.close()
        self.ended.set_result(f"{how}\n{last_words}".strip())


class ForkServer:
    def __init__(self, setup: Setup) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._stderr = Stderr()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", _MODULE, msgspec.json.encode(setup).decode()],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._stderr.write_end,
                cwd=Path(app.__file__).parent.parent,
                env={},
                start_new_session=True,
            )
        os.close(self._stderr.write_end)
        self.alive = True
        self._numbers = itertools.count()
        self._workers: dict[int, Worker] = {}
        self._unsent: deque[tuple[bytes, list[int]]] = deque()
        self._listening = asyncio.create_task(self._listen())

    def fork(self) -> Worker:
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        number = next(self._numbers)
        worker = self._workers[number] = Worker(self, number, ours)
        self.order(FORK, number, theirs.detach(), worker.stderr.write_end)
        return worker

    def order(self, verb: bytes, number: int, *fds: int) -> None:
        """Send an order, which takes over the descriptors."""
        self._unsent.append((ORDER.pack(verb, number), list(fds)))
        if len(self._unsent) == 1:
            self._send()

    def _send(self) -> None:
        while self._unsent:
            order, fds = self._unsent[0]
            try:
                with suppress(ConnectionError):  # `_listen` ends the workers of a dead server
                    socket.send_fds(self._socket, [order], fds)
            except OSError:  # the socket is full, or too many descriptors are on their way
                if self.alive:
                    asyncio.get_running_loop().call_later(0.005, self._send)
                    return
            self._unsent.popleft()
            for fd in fds:
                os.close(fd)

    async def _listen(self) -> None:
        with suppress(ConnectionError):
            while True:
                number, code = ENDED.unpack((await _receive(self._socket, ENDED.size))[0])
                self._workers.pop(number).end(f"killed by signal {-code}" if code < 0 else f"exited with code {code}")
        self.alive = False
        self._socket.close()
        await asyncio.to_thread(self.process.wait)
        why = f"ended with its fork server\n{self._stderr.close()}".strip()
        for worker in self._workers.values():
            while usage.is_running(worker.pid):
                await asyncio.sleep(0.005)
            worker.end(why)

    async def close(self) -> None:
        """Returns once the server and all its workers are gone."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        await self._listening


async def _receive(source: socket.socket, size: int) -> tuple[bytes, socket.socket | None]:
    """One small message, which is always sent whole, and the socket that came with it."""
    message, fds, _, _ = await _when_ready(source, lambda: socket.recv_fds(source, size, 1))
    if not message:
        raise ConnectionResetError
    if not fds:
        return message, None
    passed = socket.socket(fileno=fds[0])
    passed.set_inheritable(False)
    passed.setblocking(False)
    return message, passed


async def _when_ready(source: socket.socket, read: Callable[[], _T]) -> _T:
    loop = asyncio.get_running_loop()
    while True:
        with suppress(BlockingIOError):
            return read()
        readable, fd = asyncio.Event(), source.fileno()
        loop.add_reader(fd, readable.set)
        try:
            await readable.wait()
        finally:
            if source.fileno() == fd:  # else it was closed, and the number may be another's
                loop.remove_reader(fd)
