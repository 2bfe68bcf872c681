import pytest

from app.store.workspaces import Workspaces


@pytest.fixture
def workspaces(tmp_path):
    return Workspaces(tmp_path / "data", None)


@pytest.fixture
def prepare(workspaces):
    def prepare(session_id):
        workspace = workspaces.folder(session_id) / "workspace"
        workspace.mkdir(parents=True)
        return workspace

    return prepare


@pytest.fixture
def workspace(prepare):
    return prepare("s")


@pytest.fixture
def stored(tmp_path):
    """The files of the blob store."""
    return lambda group="blobs": set(tmp_path.glob(f"data/blobs/*/{group}/*"))
