"""A term that deletes can be taken back, is shown from the start, and surprises no old server."""

import time
from unittest import mock

import pytest

from nova_fairshare import hints
from nova_fairshare.db import terms
from tests.functional import bookings
from tests.functional.bookings import C8, in_seconds
from tests.functional.terms import ENDS_AT, move_end, shown, term_of, wait_for_stage
from tests.testbed.client import until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow
AT_END, DAY = "fairshare:at_end", 86400


@pytest.fixture(autouse=True)
def one_host(cloud, admin):
    for host in ("h2", "h3"):
        admin.set_service(host, status="disabled")
    yield
    bookings.forget_all(cloud)


@pytest.fixture
def course(cloud):
    """Publishes a policy in which Alice's course has all of the host now, or has no booking."""
    lab = {"group": "course", "resources": C8, "from": in_seconds(0), "for": "1h"}

    def publish(at_end):
        booked = {"lab": lab | {"at_end": at_end}} if at_end else {}
        groups = {"course": {"projects": ["a"]}}
        ledger.publish(cloud, groups=groups, pools={"default": {"bookings": booked}})

    return publish


def limit(cloud, at_end):
    ledger.publish(cloud, pools={"default": {"time_limit": {"max": "1d", "at_end": at_end}}})


def at_end_of(cloud, server, cause=terms.TIME_LIMIT):
    return wait_for_stage(cloud, server, "running", cause).at_end


def end_booked_term(cloud, server):
    for stage in ("running", "notice"):
        wait_for_stage(cloud, server, stage, terms.BOOKING)
        move_end(cloud, server, 0, terms.BOOKING)


@pytest.mark.parametrize("milder", ["shelve", None])
def test_a_bookings_delete_is_taken_back_for_good(cloud, alice, course, milder):
    course("delete")
    server = alice.boot("c8")
    assert at_end_of(cloud, server, terms.BOOKING) == "delete"
    course(milder)
    until(lambda: term_of(cloud, server, terms.BOOKING).at_end == "shelve", "a milder end")
    course("delete")
    end_booked_term(cloud, server)
    alice.wait_for(server, "SHELVED_OFFLOADED")


@pytest.mark.parametrize("is_on_hold", [False, True])
def test_deleting_an_operators_booking_takes_its_delete_back(
    cloud, alice, course, operator, is_on_hold
):
    course(None)
    words = "booking create --group course --resources VCPU=8,MEMORY_MB=4096 --for 1h --at-end"
    made = operator(*words.split(), "delete", "--from", in_seconds(0), "--format", "json")
    ledger.wait_for_passes(cloud)
    if is_on_hold:
        cloud.stop_queue()
    server = alice.boot("c8")
    assert is_on_hold or at_end_of(cloud, server, terms.BOOKING) == "delete"
    operator("booking", "delete", made["id"])
    if is_on_hold:
        cloud.start_queue()
    end_booked_term(cloud, server)
    alice.wait_for(server, "SHELVED_OFFLOADED")


def test_an_operator_can_force_an_extension_of_a_bookings_end(cloud, alice, course, operator):
    course("delete")
    server = alice.boot("c8")
    wait_for_stage(cloud, server, "running", terms.BOOKING)
    move_end(cloud, server, 0, terms.BOOKING)
    alice.wait_for_notice(server, "to be deleted")
    assert "booking" in operator("extend", server, "--for", "2d", status=2)
    operator("extend", server, "--for", "2d", "--force")
    until(lambda: set(alice.show(server)["metadata"]) == {ENDS_AT, AT_END}, "the notice to go")
    assert shown(alice, server) == pytest.approx(time.time() + 2 * DAY, abs=60)


def test_an_extension_beyond_all_reach_is_refused_in_words(cloud, bob, operator):
    server = bob.boot("c1", {hints.TIME_LIMIT: "1h"})
    wait_for_stage(cloud, server, "running")
    for more in ([], ["--force"]):
        refusal = operator("extend", server, "--until", "2099-01-01", *more, status=2)
        assert "more than 30 years ahead" in refusal
    operator("extend", server, "--for", "10000d")


def test_a_server_that_is_unshelved_into_booked_room_is_not_deleted(cloud, alice, course):
    limit(cloud, "delete")
    server = alice.boot("c8")
    assert at_end_of(cloud, server) == "delete"
    alice.act(server, "shelve")
    alice.wait_for(server, "SHELVED_OFFLOADED")
    course("delete")
    alice.act(server, "unshelve")
    assert at_end_of(cloud, server, terms.BOOKING) == "shelve"


@pytest.mark.parametrize("waits", [False, True])
def test_an_unshelved_server_is_deleted_only_if_its_last_term_said_so(cloud, alice, bob, waits):
    kept = bob.boot("c1", {hints.TIME_LIMIT: "20m"})
    assert at_end_of(cloud, kept) == "shelve"
    limit(cloud, "delete")
    doomed = bob.boot("c1")
    assert at_end_of(cloud, doomed) == "delete"
    for server in (kept, doomed):
        bob.act(server, "shelve")
        bob.wait_for(server, "SHELVED_OFFLOADED")
        bob.wait_for_no_marks(server)
    ledger.wait_for_passes(cloud, 6)
    filler = waits and alice.boot("c8")
    for server in (kept, doomed):
        bob.act(server, "unshelve")
        if waits:
            bob.wait_for_reason(server, "capacity", "SHELVED_OFFLOADED")
    if waits:
        alice.delete(filler)
    assert [at_end_of(cloud, each) for each in (kept, doomed)] == ["shelve", "delete"]


def test_a_server_shows_that_it_will_be_deleted_even_after_its_properties_are_replaced(cloud, bob):
    limit(cloud, "delete")
    server = bob.boot("c1")
    wait_for_stage(cloud, server, "running")
    ours = bob.show(server)["metadata"]
    assert ours == {ENDS_AT: mock.ANY, AT_END: "delete"}

    ledger.wait_for_passes(cloud, 6)
    bob.call("PUT", f"/servers/{server}/metadata", {"metadata": {"role": "web"}})
    until(lambda: bob.show(server)["metadata"] == ours | {"role": "web"}, "the properties")

    limit(cloud, "shelve")
    until(lambda: AT_END not in bob.show(server)["metadata"], "the milder end to show")
