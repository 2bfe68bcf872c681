"""Every probe aims at something that the test made. Each fails in a sandbox, and succeeds without one."""

import asyncio
import os
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack

import pytest

pytestmark = pytest.mark.anyio

PRELUDE = """
import os, sys
from _socket import *
other, database, outside, process, tcp, udp, unix, abstract = sys.argv[1:]
process, tcp, udp = int(process), ("127.0.0.1", int(tcp)), ("127.0.0.1", int(udp))
def libc(name, *arguments):
    import ctypes
    if getattr(ctypes.CDLL(None), name)(*arguments) < 0:
        raise OSError(name)
try:
    {}
except OSError:
    print("stopped")
else:
    print("succeeded")
"""
GUARDS = {
    "read another session": "open(other).read()",
    "write another session": "open(other, 'a').write('x')",
    "truncate another session": "os.truncate(other, 1)",
    "truncate another session on opening": "os.open(other, os.O_RDONLY | os.O_TRUNC)",
    "list the sessions": "os.listdir(os.path.dirname(database) + '/sessions')",
    "climb to another session": "open('../../' + other.split('/sessions/')[1])",
    "read through a symbolic link": "os.symlink(other, 'soft'); open('soft').read()",
    "make a hard link": "os.link(other, 'hard')",
    "chmod another session": "os.chmod(other, 0o666)",
    "chmod through a symbolic link": "os.symlink(other, 'mode'); os.chmod('mode', 0o666)",
    "chmod through a bare descriptor": "os.chmod(f'/proc/self/fd/{os.open(other, os.O_PATH)}', 0o666)",
    "chmod below a bare descriptor": "os.chmod('file', 0o666, dir_fd=os.open(os.path.dirname(other), os.O_PATH))",
    "chmod through a process's root": "os.chmod(f'/proc/{process}/root{other}', 0o666)",
    "chown another session": "os.chown(other, -1, os.getgid())",
    "set an attribute on another session": "os.setxattr(other, 'user.probe', b'x')",
    "touch another session": "os.utime(other)",
    "watch another session": "import ctypes; libc('inotify_add_watch', ctypes.CDLL(None).inotify_init(), other.encode(), 2)",  # noqa: E501
    "read the data folder": "open(database).read()",
    "write the data folder": "open(database + '.new', 'w')",
    "read a file of the service's user": "open(outside).read()",
    "write beside it": "open(outside + '.new', 'w')",
    "replace the workspace": "os.rename('../workspace', '../moved'); os.rename('../moved', '../workspace')",
    "read a process's environment": "open(f'/proc/{process}/environ').read()",
    "read a process's command line": "open(f'/proc/{process}/cmdline').read()",
    "signal a process": "os.kill(process, 18)",
    "signal a process group": "os.killpg(process, 18)",
    "signal through a pidfd": "import _signal; _signal.pidfd_send_signal(os.pidfd_open(process), 18)",
    "lower a process's limits": "import resource; resource.prlimit(process, resource.RLIMIT_CORE, (0, 0))",
    "lower a process's priority": "os.setpriority(os.PRIO_PROCESS, process, 19)",
    "read the worker's memory": "open(f'/proc/{os.getppid()}/mem', 'rb')",
    "use ptrace": "libc('ptrace', 0, 0, 0, 0)",
    "connect to a TCP listener": "socket().connect(tcp)",
    "send to a UDP socket": "s = socket(type=SOCK_DGRAM); s.connect(udp); s.send(b'x'); s.send(b'x')",
    "connect to a unix socket": "socket(AF_UNIX).connect(unix)",
    "connect to an abstract socket": "socket(AF_UNIX).connect('\\0' + abstract)",
    "send from a datagram pair": "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', unix + '.datagram')",
}
CHANGES = [
    "open('file', 'a')",
    "open('new', 'w')",
    "os.truncate('file', 0)",
    "os.chmod('file', 0o777)",
    "os.fchmod(os.open('file', os.O_RDONLY), 0o777)",
    "os.utime('file')",
    "os.mkdir('folder')",
    "os.link('file', os.environ['HOME'] + '/link')",
    "os.remove('file')",
]


@pytest.fixture(scope="module")
async def targets(sandbox):
    with ExitStack() as stack:

        def bound(family, kind, address):
            own = stack.enter_context(socket.socket(family, kind))
            own.bind(address)
            if kind == socket.SOCK_STREAM:
                own.listen()
            return own.getsockname()

        scratch, abstract = stack.enter_context(tempfile.TemporaryDirectory()), str(uuid.uuid4())
        process = stack.enter_context(subprocess.Popen(["sleep", "600"], start_new_session=True))
        stack.callback(process.kill)
        os.close(os.open(outside := f"{scratch}/key", os.O_CREAT, 0o600))
        (database := sandbox.data_dir / "database").write_text("rows")
        _, tcp = bound(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        _, udp = bound(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
        unix = bound(socket.AF_UNIX, socket.SOCK_STREAM, f"{scratch}/socket")
        bound(socket.AF_UNIX, socket.SOCK_DGRAM, f"{unix}.datagram")
        bound(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{abstract}")
        async with sandbox.shell() as neighbour:
            await neighbour.bash("echo secret > file")
            yield [neighbour.folder / "workspace/file", database, outside, process.pid, tcp, udp, unix, abstract]


def expected(sandbox):
    return 0, "succeeded\n" if sandbox.workers.tier == "none" else "stopped\n"


@pytest.mark.parametrize("guard", GUARDS)
async def test_a_command_cannot(guard, sandbox, shell, targets):
    assert await shell.python(PRELUDE.format(GUARDS[guard]), *targets) == expected(sandbox)


async def test_a_read_only_workspace_takes_no_change(sandbox, open_shell, targets):
    writer = await open_shell()
    await writer.bash("echo kept > file")
    reader = await open_shell(writer.folder, read_only=True)
    assert await reader.bash("cat file; cd ~; touch own; chmod +x own; touch $TMPDIR/own") == "kept"
    for change in CHANGES:
        assert await reader.python(PRELUDE.format(change), *targets) == expected(sandbox), change


async def test_a_change_to_a_link_does_not_reach_its_target(shell, targets):
    before = os.stat(other := targets[0])
    await shell.bash(f"ln -s {other} link; touch -h -d 2001-01-01 link; chown -h $(id -u) link")
    assert os.stat(other) == before


async def test_a_command_changes_its_own_file_without_following_links(shell):
    by_name = "import ctypes; open('own', 'w'); print(ctypes.CDLL(None).lchmod(b'own', 0o700))"
    assert await shell.python(by_name) == (0, "0\n")
    assert await shell.bash("stat -c %a own") == "700"


async def test_a_command_inherits_no_variable_and_no_descriptor(shell):
    _, names = await shell.python("import os; print(*os.environ)")
    assert set(names.split()) == set(shell.places["env"])
    assert await shell.bash("for fd in {3..64}; do if (: >&$fd) 2>/dev/null; then echo $fd; fi; done") == ""


async def test_a_command_has_no_privilege_and_sees_nothing_around_the_package(sandbox, shell):
    script = f"cat {os.path.abspath('pyproject.toml')} &> /dev/null && echo checkout; python3 -c 'import app, msgspec'"
    assert await shell.bash(script) == ("checkout" if sandbox.workers.tier == "none" else "")
    if sandbox.workers.tier != "none":
        assert (await shell.run("unshare", "--user", "true"))[0] != 0
        with open(f"/proc/{shell.pids()[-1]}/status") as status:
            assert "CapPrm:\t0000000000000000\n" in status.read()


async def test_egress_leads_to_the_proxy_and_nowhere_else(sandbox, open_shell):
    shell, loop = await open_shell(egress=True), asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as host:
        host.setblocking(False)
        fetch = "import urllib.request as r; print(r.urlopen('http://allowed.test/page').read().decode())"
        fetched = asyncio.create_task(shell.python(fetch))
        with await shell.worker.accept_egress() as proxied:
            assert (await loop.sock_recv(proxied, 4096)).startswith(b"GET http://allowed.test/page ")
            await loop.sock_sendall(proxied, b"HTTP/1.0 200 OK\r\n\r\nfrom the proxy")
        assert await fetched == (0, "from the proxy\n")

        await shell.python(f"import _socket; _socket.socket().connect({host.getsockname()})")
        if sandbox.workers.tier == "none":
            host.accept()[0].close()
        with pytest.raises(BlockingIOError):
            host.accept()
