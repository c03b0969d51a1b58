"""Preemption with real Keystone, Glance and Neutron, and a queue service that is killed."""

import time

import pytest

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes
from tests.testbed.processes.ledger import kill_the_queue_when


@pytest.fixture
def spots(biology, lender):
    """Biology borrows all that physics is guaranteed."""
    network = api.service("network").get("/v2.0/networks").json()["networks"][0]["id"]
    servers = biology.create_many("spot16", 3, networks=[{"uuid": network}])
    return [biology.wait_for(each, "ACTIVE")["id"] for each in servers]


def record():
    return next(iter(ledger.rows("actions")), {})


def test_a_lender_gets_its_guarantee_back_though_the_service_is_killed_at_each_step(
    physics, biology, spots
):
    owed = physics.create("c16")
    kill_the_queue_when(record, "a victim to be named")
    victim = record()["server"]
    kill_the_queue_when(lambda: record()["due_at"], "the notice")
    kill_the_queue_when(
        lambda: record()["stage"] not in ("planned", "notice"), "the notice to run out"
    )
    kill_the_queue_when(lambda: record()["token"], "the call to Nova")
    kill_the_queue_when(lambda: biology.status(victim) == "SHELVED_OFFLOADED", "the shelve")
    kill_the_queue_when(lambda: record()["stage"] == "done", "the return to be queued")
    physics.wait_for(owed, "ACTIVE")
    biology.wait_for_reason(victim, "", "SHELVED_OFFLOADED")
    physics.delete(owed)
    kill_the_queue_when(
        lambda: any(row["stage"] != "waiting" for row in ledger.rows("requests")),
        "the return to be planned",
    )

    until(lambda: biology.status(victim) == "ACTIVE", "the victim to return", timeout=120)
    biology.wait_for_no_marks(victim)
    assert biology.show(victim)["addresses"]
    assert [row["server"] for row in ledger.rows("actions")] == [victim]
    assert [biology.actions(each) for each in spots if each != victim] == [["create"]] * 2

    def images():
        return [each["name"] for each in api.service("image").get("/v2/images").json()["images"]]

    until(lambda: images() == ["tiny"], "the snapshot to be deleted")


def test_the_room_goes_to_the_lender_and_the_snapshot_to_the_victims_project(
    physics, biology, spots, operator
):
    chemistry = api.nova("chemistry")
    owed = physics.create("c16")
    victim = until(record, "a victim")["server"]
    biology.wait_for_notice(victim, "to be shelved")
    newcomers = []

    def has_started():
        if len(newcomers) < 100:
            newcomers.append(chemistry.create("c16", {"fairshare:max_wait": "0"}))
        return physics.status(owed) == "ACTIVE"

    until(has_started, "the lender's server")
    for server in newcomers:
        chemistry.wait_for_fault(server)

    biology.wait_for_reason(victim, "capacity", "SHELVED_OFFLOADED")
    operator("queue", "cancel", victim)
    biology.wait_for_notice(victim, "not unshelved")
    biology.act(victim, "unshelve")
    biology.wait_for_reason(victim, "", "SHELVED_OFFLOADED")
    until(lambda: ledger.rows("trusts"), "the user's own unshelve to wait")
    physics.delete(owed)
    biology.wait_for(victim, "ACTIVE")


def test_nothing_is_taken_for_a_request_that_is_cancelled_while_the_service_is_down(
    physics, biology, spots
):
    owed = physics.create("c16")
    due = until(lambda: record().get("due_at"), "the notice")
    processes.stop(*processes.QUEUES)
    physics.delete(owed)
    until(lambda: time.time() > due, "the notice to run out")
    kill_the_queue_when(record, "nothing")
    until(lambda: record()["stage"] == "withdrawn", "the victim to be spared")
    assert [(biology.actions(each), biology.show(each)["metadata"]) for each in spots] == [
        (["create"], {})
    ] * 3
