"""Runs the sandbox's tests again as other users, and where namespaces are forbidden."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTEST = ["-m", "pytest", "-qx", "-p", "anyio.pytest_plugin", "-p", "no:cacheprovider"]
PYTEST += ["--noconftest", "-p", "tests.sandbox.cells", "--assert=plain"]
GUARDS, TOOLS, LIMITS = (f"tests/sandbox/test_{name}.py" for name in ("guards", "tools", "limits"))
LIVES = "tests/worker/test_forkserver.py"
START = """
import asyncio, pathlib, sys, tempfile
from app.runner.confining.workers import NoSandboxError, Workers
async def main(data_dir):
    try:
        await Workers.start(data_dir, "namespaces")
    except NoSandboxError as error:
        print(error)
    workers = await Workers.start(data_dir, "auto")
    print("chosen:", workers.tier, workers.gaps, list((data_dir / "sessions").iterdir()))
    await workers.close()
with tempfile.TemporaryDirectory() as data_dir:
    asyncio.run(main(pathlib.Path(data_dir)))
"""
USERS = ["root", "ordinary"] if os.geteuid() == 0 else ["ordinary"]
HOSTS = [
    ("root", "forbidden", "auto", [GUARDS, TOOLS, LIMITS, LIVES]),
    ("ordinary", "forbidden", "oldest-landlock", [GUARDS, TOOLS]),
    ("ordinary", "allowed", "namespaces", [GUARDS, LIMITS, LIVES]),
    ("ordinary", "allowed", "none", [GUARDS]),
]


def on_host(user, namespaces, *arguments, tiers=""):
    env = {"PATH": os.defpath, "CI": os.environ.get("CI", ""), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "tests.sandbox.host", user, namespaces, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=env | {"SANDBOX_TEST_TIERS": tiers}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("user", "namespaces", "tiers", "files"),
    [pytest.param(*host, id="-".join(host[:3])) for host in HOSTS if host[0] in USERS],
)
def test_the_sandbox_holds(user, namespaces, tiers, files):
    summary = on_host(user, namespaces, *PYTEST, *files, tiers=tiers).splitlines()[-1]
    if "skipped" in summary:
        pytest.skip(f"this host lacks the tier: {summary}")
    assert " passed" in summary


@pytest.mark.parametrize("user", USERS)
def test_without_namespaces_auto_takes_landlock_and_asking_for_them_names_the_ways_out(user):
    refusal, _, chosen = on_host(user, "forbidden", "-c", START).partition("chosen: ")
    assert "namespaces: [Errno 1] unshare: Operation not permitted" in refusal
    assert "compose" in refusal and "RUNYARD_SANDBOX=none" in refusal
    assert chosen.startswith("landlock") and chosen.endswith(" []\n")
    assert ("share the service's uid" in chosen) == (user == "ordinary")
