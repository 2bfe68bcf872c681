import pytest

from tests.support.cluster import Cluster, program


@pytest.fixture
def cluster(model, postgres):
    with Cluster(model, postgres.new_database(), node_timeout_s=3) as empty:
        yield empty
        for node in empty.nodes:
            print(node.log[-6000:])


@pytest.fixture
def needs():
    return lambda name: program(name) or pytest.skip(f"{name} is not installed")
