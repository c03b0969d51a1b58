"""No victim is taken for a request that cannot start, and none is shelved that cannot return."""

import copy
import uuid
from unittest import mock

import oslo_messaging
import pytest
from nova import context
from nova.network import neutron

from nova_fairshare.nova_compat import rpc
from tests.functional.test_victims import (  # noqa: F401 (the fixture)
    SPOT,
    end_notice,
    left,
    lock_of,
    one_host,
    set_task,
)
from tests.testbed.client import Nova, Placement, until
from tests.testbed.config import GPU_CLASS
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    admin = Nova(started.url)
    admin.add_flavor("doomed", 8, 512, SPOT | {"fairshare:preempt_action": "delete"})
    admin.add_flavor("spot-four", 4, 512, SPOT)
    admin.add_flavor("spot-a100", 8, 512, SPOT | {"pci_passthrough:alias": "a100:1"})


@pytest.fixture
def ports(cloud):
    """Those of Nova's fixture for Neutron."""
    client = neutron.get_client(context.get_admin_context())
    fixture = getattr(client, "fixture", client)

    def add(template, project):
        port = copy.deepcopy(getattr(fixture, template))
        port |= {"id": str(uuid.uuid4()), "tenant_id": project, "project_id": project}
        fixture._ports[port["id"]] = port
        return port["id"]

    add.delete = fixture._ports.pop
    return add


def shelve(user, server):
    user.act(server, "shelve")
    user.wait_for(server, "SHELVED_OFFLOADED")


def resize_and_revert(user, server):
    user.act(server, "resize", {"flavorRef": "c2"})
    user.wait_for(server, "VERIFY_RESIZE")
    user.act(server, "revertResize")
    user.wait_for(server, "ACTIVE")


def test_an_unshelve_that_is_locked_while_it_waits_uses_its_room(cloud, alice, bob, override):
    override("preempt_notice", 3600)
    server = alice.boot("c8")
    shelve(alice, server)
    victim = bob.boot("doomed")
    alice.act(server, "unshelve")
    bob.wait_for_notice(victim, "to be")
    alice.act(server, "lock")
    end_notice(cloud)
    alice.wait_for(server, "ACTIVE")
    assert lock_of(cloud, server) == "owner"


def test_nothing_is_taken_for_a_request_whose_port_is_gone(cloud, alice, bob, ports, override):
    override("preempt_notice", 3600)
    victim, port = bob.boot("doomed"), ports("port_2", "a")
    server = alice.create("c8", networks=[{"port": port}])
    bob.wait_for_notice(victim, "to be")
    ports.delete(port)
    end_notice(cloud)
    assert port in alice.wait_for_fault(server)
    bob.wait_for_no_marks(victim)
    assert bob.actions(victim) == ["create"]


def test_a_victim_returns_with_a_port_that_asks_for_bandwidth(cloud, alice, bob, ports):
    placement = Placement(cloud.placement_url)
    rates = {f"NET_BW_{way}_KILOBIT_PER_SEC": {"total": 10000} for way in ("IGR", "EGR")}
    with placement.with_child("h1", rates, ["CUSTOM_PHYSNET2", "CUSTOM_VNIC_TYPE_NORMAL"]):
        victim = bob.boot("spot", networks=[{"port": ports("port_with_resource_request", "b")}])
        alice.delete(alice.boot("c8"))
        bob.wait_for(victim, "ACTIVE")
        assert bob.actions(victim)[-1] == "unshelve"
        bob.delete(victim)


def test_a_server_whose_return_the_filters_refuse_is_left(alice, bob, operator):
    friend = bob.boot("c1")
    stuck = bob.boot("spot-four", {"same_host": [friend]})
    bob.delete(friend)
    bob.wait_until_gone(friend)
    alice.create("c8")
    assert until(lambda: left(operator), "status") == {
        stuck: "Nova's filters would refuse its return"
    }
    assert (bob.actions(stuck), bob.show(stuck)["metadata"]) == (["create"], {})


def test_a_server_in_error_is_deleted_if_its_flavor_says_so(admin, alice, bob):
    victim = bob.boot("doomed")
    admin.act(victim, "os-resetState", {"state": "error"})
    alice.boot("c8")
    assert bob.show(victim) is None


def test_a_victim_is_not_kept_locked_while_the_scheduler_cannot_be_asked(cloud, alice, bob):
    victim = bob.boot("spot")
    set_task(victim, "image_uploading")
    owed = alice.create("c8")
    until(lambda: lock_of(cloud, victim) == "admin", "the lock")
    with mock.patch.object(rpc, "ask_scheduler", side_effect=oslo_messaging.MessagingTimeout("")):
        until(lambda: lock_of(cloud, victim) is None, "the lock to go")
        set_task(victim, None)
    alice.wait_for(owed, "ACTIVE")


def test_a_reverted_resize_hides_no_gpu(cloud, admin, alice, bob):
    """Nova leaves the new flavor's PCI requests in the RequestSpec."""
    admin.set_service("h3", status="enabled")
    server = bob.boot("spot-a100")
    resize_and_revert(bob, server)
    alice.delete(alice.boot("c8", {"site_not_on": "h1"}))
    assert bob.host_of(bob.wait_for(server, "ACTIVE")["id"]) == "h3"
    bob.delete(server)

    ledger.publish(cloud, pools={"default": {"groups": {"*": {"limit": {GPU_CLASS: 1}}}}})
    server = alice.boot("a100")
    resize_and_revert(alice, server)
    shelve(alice, server)
    alice.boot("a100")
    alice.act(server, "unshelve")
    assert GPU_CLASS in alice.wait_for_reason(server, "limit", "SHELVED_OFFLOADED")
