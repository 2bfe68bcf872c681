import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import app

SERVICE = """
import asyncio, pathlib, sys
import app
sys.path.append(sys.argv[2])
from tests.sandbox.cells import Sandbox, Workers
async def main(package):
    data_dir = package / "data"
    workers = await Workers.start(data_dir, sys.argv[1])
    (data_dir / "database").write_text("rows")
    async with Sandbox(workers, data_dir).shell() as shell:
        for path in (package / "protocol/cell.py", data_dir / "database", package.parent / ".env"):
            print((await shell.run("cat", path))[0] == 0)
        await shell.bash("touch $TMPDIR/f" + " /tmp/f" * (workers.tier == "namespaces"))
    await workers.close()
asyncio.run(main(pathlib.Path(app.__file__).parent))
"""


@pytest.mark.parametrize("tier", ["namespaces", "landlock"])
def test_a_package_in_tmp_is_readable_but_not_its_checkout_or_a_data_folder_within_it(tier):
    package = Path(app.__file__).parent
    with tempfile.TemporaryDirectory(dir="/tmp") as checkout:
        shutil.copytree(package, f"{checkout}/app")
        Path(checkout, ".env").write_text("key")
        command = [sys.executable, "-c", SERVICE, tier, package.parent]
        done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    if "NoSandboxError" in done.stderr:
        pytest.skip(done.stderr)
    assert (done.stdout.split(), done.stderr) == (["True", "False", "False"], "")
