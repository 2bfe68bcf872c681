import pytest

from app.store import engines
from app.store.database import Database
from app.store.migrate import migrate


@pytest.fixture
async def database(database_url, tmp_path):
    opened = Database(engines.database_url(database_url, tmp_path))
    await opened.write(migrate)
    yield opened
    await opened.close()
