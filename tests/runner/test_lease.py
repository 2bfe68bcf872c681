import asyncio
import time
from types import SimpleNamespace

import pytest

from app.runner.supervising.lease import Lease

pytestmark = pytest.mark.anyio


@pytest.fixture
def lease():
    return Lease(SimpleNamespace(lease=lambda seconds: None))


async def test_a_lapse_is_known_to_the_workers_of_its_time_and_to_no_later_one(lease):
    lease.renew(time.monotonic() + 60)
    before = await lease.held()
    lease.renew(time.monotonic() + 60)
    assert not lease.lapsed_since(before)
    lease.renew(time.monotonic())
    assert lease.lapsed_since(before)
    lease.renew(time.monotonic() + 60)
    assert (lease.lapsed_since(before), lease.lapsed_since(await lease.held())) == (True, False)


async def test_no_worker_starts_until_a_heartbeat_arrives_in_time(lease):
    lease.renew(time.monotonic())
    held = asyncio.create_task(lease.held())
    for _ in range(3):
        lease.renew(time.monotonic() - 1)
        await asyncio.sleep(0)
    assert not held.done()
    lease.renew(time.monotonic() + 60)
    assert not lease.lapsed_since(await held)
