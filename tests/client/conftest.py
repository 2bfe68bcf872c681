import pytest
from runyard_client import Runyard

from tests.client.folders import Work


@pytest.fixture(autouse=True)
def _own_state(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def connected(service, monkeypatch):
    """The shared service, where the client and the command look for it."""
    monkeypatch.setenv("RUNYARD_URL", service.url)
    monkeypatch.setenv("RUNYARD_KEY", service.key)
    return service


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
async def work(connected, model, folder):
    async with Runyard() as runyard:
        yield lambda at=folder, **choice: Work(runyard, model, at, **choice)
