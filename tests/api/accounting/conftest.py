import csv
import io

import pytest


@pytest.fixture
def new_tenant(service):
    """Makes a tenant of the shared service, and returns its caller, which has the tenant's `id`."""

    def make(**limits):
        tenant = service.post("/tenants", {"name": "accounts", "limits": limits})
        caller = service.with_key(
            service.post(f"/tenants/{tenant['id']}/keys", {"scopes": ["run", "read", "manage"]})["key"]
        )
        caller.id = tenant["id"]
        return caller

    return make


@pytest.fixture
def tenant(new_tenant):
    return new_tenant()


@pytest.fixture
def read_csv():
    def read(caller, path, **params):
        response = caller.http.get(path, params=params, headers={"accept": "text/csv"})
        assert response.headers["content-type"] == "text/csv; charset=utf-8", response.text
        return list(csv.DictReader(io.StringIO(response.text, newline="")))

    return read
