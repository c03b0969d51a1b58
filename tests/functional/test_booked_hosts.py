"""Where booked room lies, and who gets it: flavors, bookings that make way, and mixed rooms."""

from unittest import mock

import oslo_messaging
import pytest

from nova_fairshare import hints
from nova_fairshare.db import terms
from nova_fairshare.nova_compat import flavor_client, rpc
from tests.functional import bookings
from tests.functional import terms as shared
from tests.functional.bookings import (
    C4,
    C8,
    HOUR,
    MAY_BOOK,
    SHORT,
    body,
    book,
    error_of,
    in_seconds,
    nothing_left,  # noqa: F401
)
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger

slow = pytest.mark.slow
AVX = "HW_CPU_X86_AVX512F"  # which the flavor "odd" needs
LATER = ("--from", in_seconds(10 * HOUR), "--for", "1h", "--format", "json")


@pytest.fixture
def api(cloud):
    ledger.publish(cloud, pools={"default": {"groups": MAY_BOOK}})
    with bookings.serving(cloud) as call:
        yield call


def of_flavor(flavor, count=1):
    return {key: it for key, it in body(count).items() if key != "resources"} | {"flavor": flavor}


def test_the_room_for_a_flavor_is_where_nova_would_start_it(cloud, admin, api, operator):
    assert error_of(api("a", "POST", body=of_flavor("c3000")))[:2] == (400, "invalid_body")
    assert error_of(api("a", "POST", body=of_flavor(None)))[:2] == (400, "invalid_body")
    for unsuited in ("odd", "numa"):  # by Placement, and by a filter
        assert "No host suits" in error_of(api("a", "POST", body=of_flavor(unsuited)))[2]["detail"]
    placement = Placement(cloud.placement_url)
    with placement.with_trait("h2", AVX):
        assert error_of(api("a", "POST", body=of_flavor("odd", 9)))[:2] == (409, "capacity")
        made = api("a", "POST", body=of_flavor("odd", 2)).json["booking"]
        assert (made["flavor"], made["resources"]["MEMORY_MB"]) == ("odd", 512)
        ledger.wait_for_passes(cloud)
        bookings.wait_for(operator, made["id"], hosts=["h2"], at_risk=False)
        admin.set_service("h2", forced_down=True)
        bookings.wait_for(operator, made["id"], at_risk=True)


@slow
def test_a_booking_in_the_policy_follows_its_flavor(cloud, admin, operator):
    def publish(flavor):
        lab = {"group": "course", "flavor": flavor, "from": in_seconds(HOUR), "for": "1h"}
        groups = {"course": {"projects": ["a", "b"]}}
        ledger.publish(cloud, groups=groups, pools={"default": {"bookings": {"lab": lab}}})
        return lambda: [it["hosts"] for it in operator("booking", "list", "--format", "json")]

    placement = Placement(cloud.placement_url)
    with placement.with_trait("h2", AVX):
        hosts = publish("odd")
        until(lambda: hosts() == [["h2"]], "the room")
    with placement.with_trait("h1", AVX):
        until(lambda: hosts() == [["h1"]], "the room to move")
        with mock.patch.object(
            rpc, "ask_scheduler", side_effect=oslo_messaging.MessagingTimeout("")
        ) as ask:
            until(lambda: ask.called, "a question that fails")
            ledger.wait_for_passes(cloud)
            assert hosts() == [["h1"]]

    publish("c3000")
    until(lambda: not hosts(), "the room to be given up")
    assert 'no flavor "c3000" is known' in " ".join(operator("status").split())


@slow
def test_an_operator_books_devices_by_flavor_and_private_flavors_stay_private(
    cloud, admin, api, operator
):
    made = operator(
        "booking", "create", "--group", "e" * 32, "--flavor", "a100", "--count", "2", *LATER
    )
    assert made["hosts"] == ["h3"]
    assert [name for name in made["resources"] if "PCI" in name]
    third = ("booking", "create", "--group", "e" * 32, "--flavor", "a100", *LATER)
    assert "capacity" in operator(*third, status=2)

    flavor = {"id": "ours", "name": "ours", "vcpus": 1, "ram": 64, "disk": 1}
    admin.call("POST", "/flavors", {"flavor": flavor | {"os-flavor-access:is_public": False}})
    admin.call("POST", "/flavors/ours/action", {"addTenantAccess": {"tenant": "a"}})
    assert error_of(api("b", "POST", body=of_flavor("ours")))[:2] == (400, "invalid_body")
    own = api("a", "POST", body=of_flavor("ours")).json["booking"]
    admin.call("DELETE", "/flavors/ours")
    assert bookings.change(api, "a", own, count=2)["resources"] == own["resources"]

    down = flavor_client.NoAnswer("timed out")
    with mock.patch.object(flavor_client.FlavorClient, "of_named", side_effect=down):
        assert error_of(api("a", "POST", body=of_flavor("c1")))[:2] == (
            503,
            "scheduler_unavailable",
        )
        assert "nova-scheduler cannot be asked" in operator(*third, status=2)
    assert len(ledger.rows(cloud, "bookings")) == 2


def test_a_booking_that_makes_way_binds_the_filter_on_its_new_host_at_once(cloud, bob, operator):
    create = ("booking", "create", "--group", "e" * 32, "--resources", "VCPU=8", *LATER)
    first = operator(*create)
    cloud.stop_queue()
    second = operator(*create, "--hosts", *first["hosts"])
    moved = operator("booking", "show", first["id"], "--format", "json")
    assert second["hosts"] == first["hosts"] != moved["hosts"]
    assert bob.host_of(bob.boot("c8")) not in {*second["hosts"], *moved["hosts"]}
    bob.wait_for_reason(bob.create("c1"), "queued")


def test_a_multi_create_adds_free_room_and_ends_with_the_first_window(cloud, admin, alice, api):
    first, second = (book(api, "a", begins_in=0, length=length) for length in ("1h", "2h"))
    servers = [alice.wait_for(each, "ACTIVE")["id"] for each in alice.create_many("c8", 3)]
    found = [shared.wait_for_stage(cloud, each, "running", terms.BOOKING) for each in servers]
    assert {it.booked_room and it.booked_room["id"] for it in found} == {
        first["id"],
        second["id"],
        None,
    }
    ledger.wait_for_passes(cloud)
    assert {shared.shown(alice, each) for each in servers} == {hints.moment(first["until"])}
    assert not any(it["at_risk"] for it in api("a", "GET").json["bookings"])


@slow
def test_a_student_who_asks_a_minute_early_gets_a_seat(cloud, alice, api):
    made = book(api, "a", 6, C4, begins_in=3)
    server = alice.create("c4")
    alice.wait_for(server, "ACTIVE")
    assert shared.shown(alice, server) == hints.moment(made["until"])


@slow
def test_members_bookings_leave_half_of_the_preemptions_to_others(cloud, admin, bob, api, override):
    override("max_preemptions_per_hour", 2)
    override("preempt_notice", 1)
    for each in bob.create_many("spot", 3):
        bob.wait_for(each, "ACTIVE")
    ledger.wait_for_passes(cloud)

    def taken():
        return [it for it in ledger.preemptions(cloud) if it["stage"] == "taken"]

    made = book(api, "a", 1, C8, begins_in=0)
    until(taken, "the first victim")
    holder = admin.acting_as("a").boot("c8", SHORT)
    shared.wait_for_stage(cloud, holder, "running", terms.BOOKING)
    api("a", "DELETE", f"/{made['id']}")
    book(api, "c", 1, C8, begins_in=0)
    ledger.wait_for_passes(cloud, 4)
    assert len(ledger.preemptions(cloud)) == 1

    lab = {"group": "course", "resources": C8, "from": in_seconds(0), "for": "1h"}
    pool = {"groups": MAY_BOOK, "bookings": {"lab": lab}}
    ledger.publish(cloud, groups={"course": {"projects": ["d"]}}, pools={"default": pool})
    until(lambda: len(taken()) == 2, "the operator's booking to get its room")
    assert {it["booking"] for it in taken()} == {made["id"], "default/lab"}
