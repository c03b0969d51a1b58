"""Preemption, and unshelves that wait."""

from unittest import mock

import pytest
from nova import exception
from nova.compute import rpcapi

from nova_fairshare.db import tables
from tests.testbed.client import until
from tests.testbed.in_process import ledger, services


@pytest.fixture
def spots(cloud, bob, override):
    """Bob fills the cloud with preemptible servers, and borrows Alice's guarantee for one."""
    override("preempt_notice", 0)
    cloud.queue.db.write(lambda db: db.execute(tables.actions.delete()))
    lender = {"lab": {"guarantee": {"VCPU": 8}, "lend": True}}
    ledger.publish(
        cloud, groups={"lab": {"projects": ["a"]}}, pools={"default": {"groups": lender}}
    )
    return [bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("spot", 3)]


def records(cloud):
    return sorted(ledger.preemptions(cloud), key=lambda row: row["named_at"])


def victim_of(cloud, number=0):
    return until(lambda: records(cloud)[number:], "a victim")[0]["server"]


def wait_for_stages(cloud, *stages):
    until(lambda: tuple(row["stage"] for row in records(cloud)) == stages, f"the stages {stages}")


def test_a_victim_gets_notice_is_shelved_and_returns(cloud, alice, bob, spots, override, operator):
    override("preempt_notice", 2)
    override("shelved_offload_time", -1, None)
    owed = alice.create("c8")
    victim = victim_of(cloud)
    assert "to be shelved at" in bob.wait_for_notice(victim, "to be")
    assert bob.status(victim) == "ACTIVE"
    assert "preempting" in alice.wait_for_reason(owed, "capacity")

    alice.wait_for(owed, "ACTIVE")
    bob.wait_for_reason(victim, "capacity", "SHELVED_OFFLOADED")
    assert "it returns" in bob.wait_for_notice(victim, "preempted")
    (record,) = operator("preemptions", "--format", "json")
    assert (record["stage"], record["cause"]) == ("taken", "lab is owed its guarantee in default")

    alice.delete(owed)
    bob.wait_for(victim, "ACTIVE")
    bob.wait_for_no_marks(victim)
    assert bob.actions(victim) == ["create", "shelve", "shelveOffload", "unshelve"]


def test_an_operators_lock_or_a_cancellation_during_the_notice_spares_the_server(
    cloud, admin, alice, bob, spots, override
):
    override("preempt_notice", 3600)
    owed = alice.create("c8")
    first = victim_of(cloud)
    bob.wait_for_notice(first, "to be")
    admin.act(first, "lock")
    second = victim_of(cloud, 1)
    bob.wait_for_notice(second, "to be")
    alice.delete(owed)
    wait_for_stages(cloud, "spared", "spared")
    assert first != second
    assert [(bob.status(each), bob.show(each)["metadata"]) for each in spots] == [
        ("ACTIVE", {})
    ] * 3


def test_a_flavor_may_ask_for_deletion_and_the_rate_is_limited(
    cloud, admin, alice, bob, spots, override
):
    override("max_preemptions_per_hour", 1)
    admin.add_flavor(
        "throwaway", 4, 128, {"fairshare:preemptible": "yes", "fairshare:preempt_action": "delete"}
    )
    bob.delete(spots[0])
    small = [bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("throwaway", 2)]
    alice.boot("c4")
    alice.wait_for_reason(alice.create("c4"), "capacity: no room")
    wait_for_stages(cloud, "taken")
    assert [each for each in small if not bob.show(each)] == [victim_of(cloud)]


def test_a_server_is_not_shelved_if_that_would_lose_its_ephemeral_disk(
    cloud, admin, alice, bob, spots
):
    admin.add_flavor("scratch", 8, 64, {"fairshare:preemptible": "true"}, ephemeral=1)
    bob.delete(spots[0])
    smallest = bob.boot("scratch")
    alice.boot("c8")
    assert victim_of(cloud) != smallest


def test_a_server_whose_snapshot_fails_runs_on_and_another_is_taken(cloud, alice, bob, spots):
    real, failures = services.CloudDriver.snapshot, [exception.NovaException("no space")]

    def snapshot(*args):
        if failures:
            raise failures.pop()
        real(*args)

    with mock.patch.object(services.CloudDriver, "snapshot", snapshot):
        alice.boot("c8")
    wait_for_stages(cloud, "failed", "taken")
    unlucky = victim_of(cloud)
    assert list(bob.wait_for(unlucky, "ACTIVE")["metadata"]) == ["fairshare:notice"]
    assert "a shelve failed" in bob.wait_for_notice(unlucky, "restarted at")
    assert bob.actions(unlucky) == ["create", "shelve", "reboot"]


def test_a_shelve_that_never_reaches_the_host_is_tried_again(cloud, alice, bob, spots):
    """This is also what a service leaves that is killed in the middle of its call."""
    with mock.patch.object(rpcapi.ComputeAPI, "shelve_instance") as lost:
        owed = alice.create("c8")
        until(lambda: lost.called, "the shelve to be sent")
    cloud.queue.db.write(lambda db: db.execute(tables.actions.update().values(lease_until=0)))
    alice.wait_for(owed, "ACTIVE")
    wait_for_stages(cloud, "taken")
    assert sorted(bob.status(each) for each in spots) == ["ACTIVE", "ACTIVE", "SHELVED_OFFLOADED"]


def test_servers_are_not_taken_for_requests_that_nova_will_refuse(
    cloud, admin, alice, bob, spots, override
):
    override("preempt_notice", 3600)
    hopeful = alice.create("c8")
    victim_of(cloud)
    admin.call("PUT", "/os-quota-sets/a", {"quota_set": {"cores": 4, "force": True}})
    try:
        alice.wait_for_reason(hopeful, "quota")
        wait_for_stages(cloud, "spared")
        alice.delete(hopeful)
    finally:
        admin.call("DELETE", "/os-quota-sets/a")

    override("preempt_notice", 0)
    impossible = alice.create("c1", {"site_fickle": "yes"})
    victim = victim_of(cloud, 1)
    until(lambda: bob.actions(victim)[-1] == "unshelve", "the victim to get its room back")
    bob.wait_for(victim, "ACTIVE")
    alice.wait_for_reason(impossible, "capacity: no room")
    ledger.wait_for_passes(cloud, 3)
    wait_for_stages(cloud, "spared", "taken")


@pytest.fixture
def shelved(admin, alice):
    """Alice's server, and the fillers that have since taken all the room."""
    server = alice.boot("c8")
    alice.act(server, "shelve")
    alice.wait_for(server, "SHELVED_OFFLOADED")
    fillers = [admin.wait_for(each, "ACTIVE")["id"] for each in admin.create_many("c8", 3)]
    alice.act(server, "unshelve")
    alice.wait_for_reason(server, "capacity", "SHELVED_OFFLOADED")
    alice.wait_for(server, "SHELVED_OFFLOADED")
    return server, fillers


def test_an_unshelve_waits_survives_a_repeat_and_a_failed_spawn(cloud, admin, alice, shelved):
    server, fillers = shelved
    (before,) = ledger.rows(cloud, "requests")
    alice.act(server, "unshelve")
    alice.wait_for(server, "SHELVED_OFFLOADED")
    assert [row["submitted_at"] for row in ledger.rows(cloud, "requests")] == [
        before["submitted_at"]
    ]
    with mock.patch.object(
        services.CloudDriver, "spawn", side_effect=exception.NovaException
    ) as spawn:
        admin.delete(fillers[0])
        until(lambda: spawn.called, "a first attempt")
    alice.wait_for(server, "ACTIVE")
    alice.wait_for_no_marks(server)
    assert services.CloudDriver.spawned[-1]["token"] == alice.token


def test_an_unshelve_that_gives_up_leaves_the_server_shelved(cloud, alice, shelved, operator):
    server, _ = shelved
    operator("queue", "cancel", server)
    assert "An operator cancelled" in alice.wait_for_notice(server, "not unshelved")
    until(lambda: not ledger.rows(cloud, "requests"), "the request to end")
    assert (alice.status(server), alice.reason(server)) == ("SHELVED_OFFLOADED", "")
