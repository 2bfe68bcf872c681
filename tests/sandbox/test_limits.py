import asyncio

import pytest

from app.protocol.cell import Quota

pytestmark = pytest.mark.anyio

HOG = "python3 -IS -c 'import time; held = b\"x\" * (40 << 20); time.sleep(60)'"
EXCESSES = {
    "memory_limit": (Quota(memory_mb=100), f"{HOG} & {HOG} & setsid {HOG} & wait"),
    "process_limit": (Quota(processes=20), "for _ in {1..25}; do sleep 60 & done; wait"),
    "disk_limit": (Quota(disk_mb=4), "for f in a ~/b $TMPDIR/c; do head -c 2M /dev/zero > $f; done; sleep 60"),
}


async def test_a_run_over_a_limit_is_killed_and_told_why_while_its_neighbour_goes_on(open_shell):
    neighbour = await open_shell(quota=Quota(memory_mb=100, processes=20, disk_mb=4))
    shells = {code: await open_shell(quota=quota) for code, (quota, _) in EXCESSES.items()}
    for code, shell in shells.items():
        shell.send("bash", "-c", EXCESSES[code][1])
    for code, shell in shells.items():
        assert await shell.reader.read() == b""
        assert shell.worker.breach.code == code
        assert "over the limit of" in shell.worker.breach.message
    assert await neighbour.bash("echo alive") == "alive"

    tidier = await open_shell(shells["disk_limit"].folder, quota=Quota(disk_mb=4))
    await asyncio.sleep(0.3)
    assert await tidier.bash("rm a && echo removed") == "removed"


async def test_the_kernel_refuses_one_huge_file_or_allocation(open_shell):
    shell = await open_shell(quota=Quota(memory_mb=100, disk_mb=4))
    assert "File too large" in (await shell.python("open('f', 'w').truncate(1 << 30)"))[1]
    assert "MemoryError" in (await shell.python("bytes(4 << 30)"))[1]
