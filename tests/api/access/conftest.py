import pytest


@pytest.fixture
def new_tenant(service):
    """Makes a tenant with these limits, and returns a caller with a key of every scope."""

    def make(**limits):
        tenant = service.post("/tenants", {"name": "acme", "limits": limits})
        key = service.post(f"/tenants/{tenant['id']}/keys", {"scopes": ["run", "read", "manage"]})
        caller = service.with_key(key["key"])
        caller.id, caller.key_id = tenant["id"], key["id"]
        return caller

    return make


@pytest.fixture
def tenant(new_tenant):
    return new_tenant()
