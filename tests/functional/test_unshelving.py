"""An unshelve through the queue: its quota, its ports, its failures, and what its guest sees."""

# ruff: noqa: F811 (imported fixtures are also parameters)

from unittest import mock

import pytest
from nova import exception
from nova.compute import rpcapi
from nova.image import glance
from nova.network import neutron

from nova_fairshare import hints
from nova_fairshare.nova_compat import shelving
from nova_fairshare.waiting import backoff
from tests.functional import terms as shared
from tests.functional.test_futile_preemption import ports, shelve  # noqa: F401 (the fixture)
from tests.functional.test_victims import SPOT, one_host  # noqa: F401 (the fixture)
from tests.testbed.client import Nova, Placement, until
from tests.testbed.in_process import ledger, services

pytestmark = pytest.mark.slow
OFFLOADED = "SHELVED_OFFLOADED"
NIC = ["CUSTOM_PHYSNET2", "CUSTOM_VNIC_TYPE_NORMAL"]


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    Nova(started.url).add_flavor("spot4", 4, 512, SPOT)


@pytest.fixture
def quota(admin, override):
    """Sets a project's quota of cores, which Nova counts in Placement."""
    override("count_usage_from_placement", True, "quota")

    def limit(project, cores):
        body = {"quota_set": {"cores": cores, "force": True}}
        admin.call("PUT", f"/os-quota-sets/{project}", body)

    yield limit
    for project in "ab":
        admin.call("DELETE", f"/os-quota-sets/{project}")


def preempted(alice, bob, **fields):
    """Bob's server, which waits to return, and Alice's, which has its room."""
    victim = bob.boot("spot", **fields)
    owed = alice.boot("c8")
    bob.wait_for_reason(victim, "capacity", OFFLOADED)
    return victim, owed


def rates(kilobits):
    return {f"NET_BW_{way}_KILOBIT_PER_SEC": {"total": kilobits} for way in ("IGR", "EGR")}


def tries(user, server):
    return user.actions(server).count("unshelve")


def test_a_return_goes_by_its_own_projects_quota(admin, alice, bob, quota):
    victim, owed = preempted(alice, bob)
    quota("b", 7)
    alice.delete(owed)
    bob.wait_for_reason(victim, "quota", OFFLOADED)

    admin.set_service("h2", status="enabled")
    admin.acting_as("service").boot("c1")
    quota("b", 8)
    credentials = {"project_id": "service", "user_id": "nova"}
    with mock.patch("nova_fairshare.conductor.replay.keystone.own_credentials") as own:
        own.return_value = credentials
        bob.wait_for(victim, "ACTIVE")


def test_nothing_is_taken_for_an_unshelve_that_is_over_its_quota(
    cloud, alice, bob, quota, operator
):
    server = alice.boot("c8")
    shelve(alice, server)
    victim = bob.boot("spot")
    operator("pause", "--reason", "a test")
    alice.act(server, "unshelve")
    alice.wait_for_reason(server, "capacity", OFFLOADED)
    quota("a", 7)
    operator("resume")
    alice.wait_for_reason(server, "quota", OFFLOADED)
    ledger.wait_for_passes(cloud)
    assert bob.actions(victim) == ["create"]
    quota("a", 8)
    alice.wait_for(server, "ACTIVE")


@pytest.mark.parametrize(
    ("owner", "step", "cause"),
    [(glance.API, "get", "ImageNotAuthorized"), (services.CloudDriver, "spawn", "its host")],
)
def test_a_return_that_always_fails_says_so_and_gives_up(cloud, alice, bob, owner, step, cause):
    victim, owed = preempted(alice, bob)
    error = exception.ImageNotAuthorized(image_id="any")
    with (
        mock.patch.object(owner, step, side_effect=error),
        mock.patch.object(backoff, "MAX_UNSHELVE_TRIES", 3, create=True),
    ):
        alice.delete(owed)
        assert cause in bob.wait_for_reason(victim, "failed", OFFLOADED)
        assert cause in bob.wait_for_notice(victim, "not unshelved")
    until(lambda: not ledger.rows(cloud, "requests"), "the request to go")
    assert (tries(bob, victim), bob.reason(victim)) == (3, "")
    bob.act(victim, "unshelve")
    bob.wait_for(victim, "ACTIVE")


def test_a_return_sees_out_an_outage(alice, bob):
    victim, owed = preempted(alice, bob)
    error = exception.GlanceConnectionFailed(server="here", reason="no")
    with mock.patch.object(backoff, "MAX_UNSHELVE_TRIES", 1):
        with mock.patch.object(glance.API, "get", side_effect=error):
            alice.delete(owed)
            assert "GlanceConnectionFailed" in bob.wait_for_reason(victim, "failed", OFFLOADED)
        bob.wait_for(victim, "ACTIVE")


@pytest.mark.parametrize("way", ["at once", "after a wait", "as a return"])
def test_the_config_drive_gets_no_old_notice(cloud, alice, bob, way):
    own = {"metadata": {"role": "web"}}
    if way == "as a return":
        server, filler = preempted(alice, bob, **own)
    else:
        server = bob.boot("c8", {hints.TIME_LIMIT: "1h"}, **own)
        for stage in ("running", "notice"):
            shared.wait_for_stage(cloud, server, stage)
            shared.move_end(cloud, server, 0)
        bob.wait_for_notice(server, "shelved at")
        bob.wait_for(server, OFFLOADED)
        until(lambda: not bob.show(server)["locked"], "its lock to be put back")
        filler = way == "after a wait" and alice.boot("c8")
    spawn, written = services.CloudDriver.spawn, []

    def slowly(driver, context, instance, *arguments, **options):
        ledger.wait_for_passes(cloud, 4)
        instance.save()  # which reads the properties again, as libvirt's driver has Nova do
        written.append(dict(instance.metadata))
        spawn(driver, context, instance, *arguments, **options)

    with mock.patch.object(services.CloudDriver, "spawn", slowly):
        if way != "as a return":
            bob.act(server, "unshelve")
        if filler:
            bob.wait_for_reason(server, "capacity", OFFLOADED)
            alice.delete(filler)
        bob.wait_for(server, "ACTIVE")
    assert written == [own["metadata"]]


def test_a_return_keeps_to_the_hosts_of_its_routed_network(
    cloud,
    admin,
    alice,
    bob,
    ports,
    override,
):
    admin.add_aggregate("segment", ["h1"])
    (h1,) = Placement(cloud.placement_url).get("/resource_providers?name=h1")["resource_providers"]
    override("query_placement_for_routed_network_aggregates", True, "scheduler")
    with mock.patch.object(neutron.API, "get_segment_id_for_subnet", return_value=h1["uuid"]):
        victim, owed = preempted(alice, bob, networks=[{"port": ports("port_2", "b")}])
        admin.set_service("h2", status="enabled")
        ledger.wait_for_passes(cloud, 8)
        assert tries(bob, victim) == 0
        alice.delete(owed)
        bob.wait_for(victim, "ACTIVE")


def test_a_return_keeps_to_the_hosts_that_have_its_bandwidth(cloud, admin, alice, bob, ports):
    with Placement(cloud.placement_url).with_child("h1", rates(1000), NIC):
        port = ports("port_with_resource_request", "b")
        victim, owed = preempted(alice, bob, networks=[{"port": port}])
        admin.set_service("h2", status="enabled")
        ledger.wait_for_passes(cloud, 8)
        assert tries(bob, victim) == 0
        alice.delete(owed)
        bob.wait_for(victim, "ACTIVE")
        bob.delete(victim)


@pytest.mark.parametrize("is_in_use", [False, True])
def test_nothing_is_taken_where_only_another_nic_has_the_bandwidth(
    cloud,
    alice,
    bob,
    ports,
    is_in_use,
):
    placement = Placement(cloud.placement_url)

    def networks(project):
        return [{"port": ports("port_with_resource_request", project)}]

    with (
        placement.with_child("h1", rates(1000 if is_in_use else 500), NIC),
        placement.with_child("h1", rates(10000), ["CUSTOM_PHYSNET1"]),
    ):
        first = alice.boot("c4", networks=networks("a") if is_in_use else "none")
        victim = bob.boot("spot4")
        server = alice.create("c4", networks=networks("a"))
        said = "even with servers preempted" if is_in_use else "no host has the bandwidth"
        until(lambda: said in alice.reason(server) or len(bob.actions(victim)) > 1, "an answer")
        assert bob.actions(victim) == ["create"]
        for each in (server, first):
            alice.delete(each)


def test_a_server_that_is_deleted_as_it_returns_leaves_no_allocation(cloud, alice, bob):
    """Nova's delete looks for an allocation before the scheduler has made it."""
    spot, taker = preempted(alice, bob)

    def delete_instead(*_, **__):
        with shelving.in_cell(spot) as context:
            shelving.load(context, spot).destroy()

    with mock.patch.object(
        rpcapi.ComputeAPI, "unshelve_instance", side_effect=delete_instead
    ) as cast:
        alice.delete(taker)
        until(lambda: cast.called, "the unshelve to be sent")
    until(lambda: spot not in Placement(cloud.placement_url).consumers(), "its allocation to go")
