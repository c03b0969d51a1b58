"""Who gets the room that comes free."""

import json
from unittest import mock

from nova_fairshare.queue import service
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger


def test_the_group_with_less_goes_first_however_long_the_other_has_waited(admin, alice, bob):
    running = [alice.boot("c8") for _ in range(3)]
    earlier = alice.create("c8")
    alice.wait_for_reason(earlier, "capacity")
    later = bob.create("c8")
    bob.wait_for_reason(later, "capacity")

    alice.delete(running[0])
    bob.wait_for(later, "ACTIVE")
    assert alice.status(earlier) == "BUILD"
    alice.delete(running[1])
    alice.wait_for(earlier, "ACTIVE")


def test_a_newcomer_does_not_take_room_before_the_round_has_seen_it(cloud, admin, alice, full):
    waiting = alice.create("c8")
    alice.wait_for_reason(waiting, "capacity")
    filler = admin.acting_as("filler")
    with mock.patch.object(service.QueueService, "run_pass", return_value=False) as idle:
        until(lambda: idle.called, "the queue service to pause")
        admin.delete(full["h1"])
        until(lambda: full["h1"] not in Placement(cloud.placement_url).consumers(), "free room")
        newcomer = filler.create("c1")
        filler.wait_for_reason(newcomer, "queued")

    alice.wait_for(waiting, "ACTIVE")
    filler.wait_for_reason(newcomer, "capacity")


def test_a_newcomer_may_use_room_that_no_waiting_request_can(admin, alice, bob, full):
    admin.delete(full["h1"])
    admin.wait_until_gone(full["h1"])
    admin.boot("c4")
    too_big = alice.create("c8")
    alice.wait_for_reason(too_big, "capacity")
    bob.boot("c2", {"fairshare:max_wait": "0"})
    assert alice.status(too_big) == "BUILD"


def test_past_use_counts_where_the_policy_keeps_history(cloud, admin, alice, bob):
    ledger.publish(cloud, pools={"default": {"history": {"half_life": "10m", "weight": 0.5}}})
    filler = admin.acting_as("filler")
    filler.boot("c8")
    filler.boot("c8")
    past = alice.boot("c8")
    earlier = alice.create("c8")
    alice.wait_for_reason(earlier, "capacity")
    later = bob.create("c8")
    bob.wait_for_reason(later, "capacity")

    alice.delete(past)

    bob.wait_for(later, "ACTIVE")
    assert alice.status(earlier) == "BUILD"
    (row,) = (row for row in ledger.rows(cloud, "usage") if row["project"] == "a")
    assert json.loads(row["used"]) == {}
    assert 0 < json.loads(row["average"])["VCPU"] < 8


def test_a_group_fills_its_own_pool_first_and_others_stay_out(cloud, admin, alice, bob):
    admin.add_aggregate("own", ["h2"])
    ledger.publish(
        cloud,
        groups={"lab": {"projects": ["a"]}},
        pools={"own": {"aggregates": ["own"], "access": ["lab"]}},
    )
    assert alice.host_of(alice.boot("c4")) == "h2"
    assert alice.host_of(alice.boot("c8")) != "h2"
    assert bob.host_of(bob.boot("c8")) != "h2"
    bob.wait_for_reason(bob.create("c1"), "capacity")
    refused = bob.create("c1", {"fairshare:pool": "own"})
    assert "b has no access to own" in bob.wait_for_fault(refused)
