"""A guest that is shelved at the end of its term, or by a preemption, comes back with its disk."""

import pytest

from tests.guests.guest import PATIENCE, Guest, snapshots, wait
from tests.testbed.processes import ledger, processes


def limit_every_term():
    """A server that runs already gets its term from now, however long its guest took to boot."""
    ledger.publish(pools={"default": {"time_limit": {"max": "12s"}}})


def kill_the_queue_when(probe, what):
    ledger.kill_the_queue_when(probe, what, PATIENCE, interval=0.05)


def kill_the_queue_at_each_step_of_the_shelve(guest):
    """Nova goes on while the service restarts, so each probe also holds at the later steps."""

    def is_offloaded():
        return guest.show()["status"] == "SHELVED_OFFLOADED"

    kill_the_queue_when(lambda: guest.notice, "the notice")
    kill_the_queue_when(lambda: guest.show()["locked"] or is_offloaded(), "the lock")
    kill_the_queue_when(lambda: "shelve" in guest.nova.actions(guest.id), "the call to Nova")
    kill_the_queue_when(lambda: any(it["status"] == "active" for it in snapshots()), "the upload")
    kill_the_queue_when(is_offloaded, "the offload")
    kill_the_queue_when(lambda: guest.is_at_rest("SHELVED_OFFLOADED"), "the lock to be lifted")


def assert_it_is_back(guest, old_host, counted):
    found = guest.wait_for_boot(2)
    assert guest.host != old_host
    assert (found["boots"], found["stop"]) == (2, "clean")
    assert found["count"] >= counted
    assert found["meta"] == {"job": "42"}  # and none of the marks that it had while it was away
    wait(lambda: not snapshots(), "the snapshot to be deleted")


def test_a_term_ends_and_the_guest_counts_on_from_there_on_the_other_host(admin):
    guest = Guest("biology", "c1", metadata={"job": "42"})
    guest.wait_for_boot(1)
    host, counted = guest.host, guest.count()

    limit_every_term()
    wait(lambda: "shelve" in guest.nova.actions(guest.id) and snapshots(), "the snapshot")
    wait(lambda: snapshots()[0]["status"] != "queued", "the upload to begin")
    guest.assert_snapshot_is_safe()
    guest.wait_for("SHELVED_OFFLOADED")
    wait(lambda: guest.notice.startswith("shelved at"), "the notice of the end")
    guest.assert_snapshot_is_safe()

    ledger.publish()
    admin.set_service(host, status="disabled")
    try:
        guest.nova.act(guest.id, "unshelve")
        assert_it_is_back(guest, host, counted)
    finally:
        admin.set_service(host, status="enabled")


def test_a_preempted_guest_returns_though_the_service_is_killed_at_each_step(
    admin, physics, lender
):
    on_the_other_host = admin.boot("c2")
    guest = Guest("biology", "spot1", metadata={"job": "42"})
    admin.boot("c1")
    guest.wait_for_boot(1)
    host, counted = guest.host, guest.count()

    owed = physics.create("c1")
    kill_the_queue_at_each_step_of_the_shelve(guest)
    wait(lambda: physics.status(owed) == "ACTIVE", "the lender's server")
    guest.assert_snapshot_is_safe()

    admin.delete(on_the_other_host)
    kill_the_queue_when(lambda: guest.show()["OS-EXT-STS:task_state"] or guest.host, "the return")
    kill_the_queue_when(lambda: guest.host, "a host")
    kill_the_queue_when(lambda: guest.show()["status"] == "ACTIVE", "the guest to start")
    assert_it_is_back(guest, host, counted)
    wait(lambda: guest.show()["metadata"] == {"job": "42"}, "the marks to go")
    assert guest.shelves() == 1


@pytest.mark.slow
def test_a_term_ends_though_the_service_is_killed_and_the_snapshot_goes_with_its_server():
    guest = Guest("biology", "c1")
    guest.wait_for_boot(1)

    limit_every_term()
    kill_the_queue_at_each_step_of_the_shelve(guest)
    wait(lambda: guest.notice.startswith("shelved at"), "the notice of the end")
    guest.assert_snapshot_is_safe()
    assert guest.shelves() == 1

    with processes.stopped(*processes.QUEUES):
        guest.nova.delete(guest.id)
        guest.nova.wait_until_gone(guest.id)
    wait(lambda: not snapshots(), "the snapshot to be deleted")
