"""Nothing here opens a connection."""

from ipaddress import ip_address

import pytest

from app.outbound import OutboundError, policy
from app.outbound.policy import AddressPolicy, connect_first, is_public

pytestmark = pytest.mark.anyio

PRIVATE = """0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 192.0.0.192 168.63.129.16
198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1"""


def test_only_global_unicast_addresses_are_public():
    assert [text for text in PRIVATE.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in ("9.9.9.9", "2620:fe::fe", "::ffff:9.9.9.9", "64:ff9b::909:909"))


async def test_a_name_keeps_only_its_permitted_addresses(monkeypatch):
    async def resolve(host, port):
        return ["10.0.0.1", "9.9.9.9", "10.0.0.2"]

    monkeypatch.setattr(policy, "resolve", resolve)
    assert await AddressPolicy([]).addresses("a.test", 80) == ["9.9.9.9"]
    assert await AddressPolicy(["10.0.0.2:80"]).addresses("a.test", 80) == ["9.9.9.9", "10.0.0.2"]
    assert len(await AddressPolicy(["*.test"]).addresses("a.test", 80)) == 3


async def test_an_entry_with_a_port_opens_no_other_port():
    with pytest.raises(OutboundError, match="RUNYARD_PRIVATE_HOSTS") as raised:
        await AddressPolicy(["127.0.0.1:81"]).addresses("a.test", 80)
    assert raised.value.refused


async def test_the_next_address_is_tried_when_one_fails():
    async def connect(address):
        if address == "first":
            raise ConnectionRefusedError
        return address

    assert await connect_first(["first", "second", "third"], connect) == "second"


def test_a_bad_entry_names_the_setting():
    with pytest.raises(ValueError, match="RUNYARD_PRIVATE_HOSTS"):
        AddressPolicy(["http://localhost"])
