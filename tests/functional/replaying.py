"""Takes a replay through its steps by hand."""

from unittest import mock

from nova_fairshare.conf import CONF
from nova_fairshare.db import database, tables
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger, services


class Killed(BaseException):
    """Ends a conductor's work on the spot, past every `except Exception`."""


def expire_lease():
    update = tables.requests.update().values(lease_until=0)
    database.Database(CONF).write(lambda connection: connection.execute(update))


def deliver(cloud, message):
    cloud.conductor.manager._on_replay(*message)


def assert_built_once(cloud, alice, server):
    alice.wait_for(server, "ACTIVE")
    assert [each["server"] for each in services.CloudDriver.spawned].count(server) == 1
    allocations = Placement(cloud.placement_url).get(f"/allocations/{server}")["allocations"]
    assert [each["resources"]["VCPU"] for each in allocations.values()] == [4]
    assert [each["id"] for each in alice.call("GET", "/servers")["servers"]] == [server]
    until(lambda: not ledger.rows(cloud, "requests"), "the request to be erased")


def dying_once(owner, name):
    """The first call of this function does its work, and then its process dies."""
    function, calls = getattr(owner, name), []

    def call(*arguments, **options):
        result = function(*arguments, **options)
        calls.append(name)
        if len(calls) == 1:
            raise Killed
        return result

    return mock.patch.object(owner, name, call)
