"""Times the service through its HTTP interface, each measure at a usual size and at ten times that.

python -m bench.scale [--postgres] [MEASURE ...]
"""

import argparse
import io
import os
import resource
import selectors
import socket
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from statistics import median

import psycopg

from app.scripted.client import scripted_model
from bench.versus import source, unchecked
from tests.support.postgres import Postgres
from tests.support.processes import cpu_ms, descendants, pss_mb
from tests.support.service import Service
from tests.support.steps import DONE, HOLD, call
from tests.support.waiting import wait_until

BYPASS = {"permission_mode": "bypassPermissions"}
TYPICAL = [call("Read", file_path="a.py"), call("Bash", command="wc -l a.py"), DONE]


def timed_ms(work, times=1):
    def once():
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1000

    return median(once() for _ in range(times))


def play(service, steps, options=BYPASS, files=None):
    run = service.run(unchecked(service.model, steps), options, files)
    assert not run.result["is_error"] and not any(result.is_error for result in run.tool_results), run
    return run


def turns_ms(run):
    return [(later["at"] - earlier["at"]) * 1000 for earlier, later in pairwise(run.model_requests)]


def memory_mb(service):
    return pss_mb([service.process.pid, *service.descendants()])


def in_a_row(service, count):
    script = unchecked(service.model, TYPICAL)
    _, body = service.prepare(script, BYPASS, {"a.py": source(60)})

    def one(_):
        assert service.post("/runs?wait=600", body)["status"] == "succeeded"

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(one, range(count)))
    script.remove()


@contextmanager
def open_streams(service, runs, count):
    """Plain sockets, so that the measuring side stays light."""
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for index in range(count):
            stream = stack.enter_context(socket.create_connection(("127.0.0.1", service.port)))
            head = f"GET /runs/{runs[index % len(runs)].id}/events HTTP/1.1\r\nhost: runyard\r\nconnection: close\r\n"
            stream.sendall(f"{head}authorization: Bearer {service.key}\r\n\r\n".encode())
            assert stream.recv(12).endswith(b"200")
            selector.register(stream, selectors.EVENT_READ, bytearray())
        yield selector


def active(service, count):
    """This many runs await a slow model, with five viewers each."""
    script, before = unchecked(service.model, [TYPICAL[0], DONE | HOLD]), memory_mb(service)
    began = time.perf_counter()
    runs = [service.submit(script, BYPASS, {"a.py": source(60)}) for _ in range(count)]
    wait_until(lambda: time.sleep(0.2) or len(script.requests()) == 2 * count, "every run to ask", 300)
    yield "all under way, s", time.perf_counter() - began
    with open_streams(service, runs, 5 * count) as selector:
        time.sleep(1)
        yield "MB a run", (memory_mb(service) - before) / count
        yield "/readyz, ms", timed_ms(lambda: service.get("/readyz"), 9)
        yield "a whole new run, ms", timed_ms(lambda: play(service, [DONE]), 9)
        began = time.perf_counter()
        script.release()
        while selector.get_map():
            for key, _ in selector.select():
                key.data.extend(chunk := key.fileobj.recv(65536))
                if not chunk:
                    assert b'"status":"succeeded"' in key.data
                    selector.unregister(key.fileobj)
        yield "all ended and seen, s", time.perf_counter() - began


def session(service, turns):
    files = {f"f{n}.py": source(60, n) for n in range(turns)}
    cpu = cpu_ms([service.process.pid])
    run = play(service, [*(call("Read", file_path=name) for name in files), DONE], files=files)
    yield "service CPU a turn, ms", (cpu_ms([service.process.pid]) - cpu) / turns
    yield "last turns, ms", median(turns_ms(run)[-20:])
    yield "a whole follow-up, ms", timed_ms(lambda: play(service, [DONE], {"resume": run.session_id}), 5)
    yield "replay of its events, ms", timed_ms(lambda: service.http.get(f"/runs/{run.id}/events").raise_for_status(), 3)


def workspace(service, count):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for n in range(count):
            entry = tarfile.TarInfo(f"src/d{n % 200}/f{n}.py")
            entry.size = len(content := source(40, n).encode())
            tar.addfile(entry, io.BytesIO(content))
    resume = BYPASS | {"resume": service.post("/sessions")["id"]}
    yield (
        "upload, ms",
        timed_ms(lambda: service.put(f"/sessions/{resume['resume']}/archive", content=archive.getvalue())),
    )
    steps = [call("Grep", pattern="value_77_3 "), call("Glob", pattern="**/f77*.py")]
    run = play(service, [*steps, *(call("Write", file_path=f"new{n}", content="x") for n in range(5)), DONE], resume)
    grep, glob, *writes = turns_ms(run)
    yield from (("Grep, ms", grep), ("Glob, ms", glob), ("Write, ms", median(writes)))
    yield "diff, ms", timed_ms(lambda: service.http.get(f"/runs/{run.id}/diff").raise_for_status(), 3)
    yield "a whole follow-up, ms", timed_ms(lambda: play(service, [DONE], resume), 3)
    yield "a whole run in a fork, ms", timed_ms(lambda: play(service, [DONE], resume | {"fork_session": True}))


def output(service, megabytes):
    yield "turn, ms", turns_ms(play(service, [call("Bash", command=f"yes | head -c {megabytes}000000"), DONE]))[0]


def tools(service, count):
    schema = {"type": "object", "properties": {name: {"type": "string", "description": source(1)} for name in "abcd"}}
    listed = [{"name": f"tool_{n}", "description": source(3, n), "input_schema": schema} for n in range(count)]
    options = {"mcp_servers": {"many": {"type": "sdk", "handler": {"type": "client"}, "tools": listed}}}
    yield "a whole run, ms", timed_ms(lambda: play(service, [DONE], options), 5)


def endurance(service, count):
    """Runs of Read, Bash and an answer, 8 at a time, and then the lists over them."""

    def levels():
        time.sleep(1)
        pid = service.process.pid
        return memory_mb(service), len(os.listdir(f"/proc/{pid}/fd")), len(service.descendants())

    in_a_row(service, 100)
    before, cpu = levels(), cpu_ms([service.process.pid])
    yield "runs a second", count / timed_ms(lambda: in_a_row(service, count)) * 1000
    yield "service CPU a run, ms", (cpu_ms([service.process.pid]) - cpu) / count
    for name, earlier, later in zip(("MB", "descriptors", "processes"), before, levels(), strict=True):
        yield f"more {name}", later - earlier
    for path in ("/runs", "/sessions", "/audit", "/usage", "/requests"):
        yield f"{path}, ms", timed_ms(lambda path=path: service.get(path), 9)


def database(service, count):
    """What such a run costs Postgres."""
    if not (url := service.env["RUNYARD_DATABASE_URL"]):
        return
    with psycopg.connect(url, autocommit=True) as connection:
        backend = connection.execute("SELECT pg_backend_pid()").fetchone()[0]
        postmaster = int(open(f"/proc/{backend}/stat").read().rpartition(")")[2].split()[1])  # noqa: SIM115

        def counters():
            time.sleep(11)  # An idle backend reports its statistics this late.
            found = connection.execute(
                "SELECT txid_current(), tup_inserted + tup_updated + tup_deleted, pg_current_wal_lsn() - '0/0',"
                " pg_database_size(datname) FROM pg_stat_database WHERE datname = current_database()"
            ).fetchone()
            return [*map(float, found), cpu_ms([postmaster, *descendants(postmaster)])]

        before = counters()
        in_a_row(service, count)
        names = ("commits", "rows written", "WAL bytes", "stored bytes", "Postgres CPU, ms")
        for name, earlier, later in zip(names, before, counters(), strict=True):
            yield f"{name} a run", (later - earlier) / count


MEASURES = {session: 100, workspace: 5_000, output: 20, tools: 50, active: 100, endurance: 1_000, database: 100}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(m.__name__ for m in MEASURES))
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        model = stack.enter_context(scripted_model())
        url = stack.enter_context(Postgres(durable=True)).new_database() if given.postgres else None
        # Long sessions are billed at made-up rates, which must not end them.
        service = stack.enter_context(Service(model, database_url=url, max_runs=1100, run_budget_usd=1e6))
        print(f"{'start of the service, ms':48}{timed_ms(service.start):10.1f}")
        for measure, usual in MEASURES.items():
            if measure.__name__ in (given.measures or [measure.__name__]):
                small, large = (dict(measure(service, size)) for size in (usual, 10 * usual))
                print(f"{measure.__name__:48}{usual:10,}{10 * usual:10,}")
                for name in small:
                    print(f"  {name:46}{small[name]:10.1f}{large[name]:10.1f}", flush=True)


if __name__ == "__main__":
    main()
