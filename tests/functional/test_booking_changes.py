"""Changing a booking: what is refused, what its servers then show, and what it costs."""

import json
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from osc_lib import exceptions

from nova_fairshare import hints
from nova_fairshare.changes import booking_changes
from nova_fairshare.db import terms
from tests.functional import bookings
from tests.functional import terms as shared
from tests.functional.bookings import (
    C4,
    HOUR,
    MAY_BOOK,
    body,
    book,
    change,
    error_of,
    in_seconds,
    nothing_left,  # noqa: F401
)
from tests.functional.test_names import named  # noqa: F401
from tests.testbed import clocks
from tests.testbed.client import until
from tests.testbed.in_process import ledger

slow = pytest.mark.slow
DAY = 86400


@pytest.fixture
def api(cloud):
    bookings.publish_prices(cloud)
    with bookings.serving(cloud) as call:
        yield call


def days(row):
    return [start[:10] for start, _ in row["windows"]]


def test_a_change_works_in_one_step_or_leaves_the_booking_as_it_was(cloud, api, bob):
    made = book(api, "a", 2, repeat="weekly", until=in_seconds(22 * DAY), description="lab")
    book(api, "c", 3, begins_in=5 * HOUR)
    cloud.stop_queue()
    path, first = f"/{made['id']}", days(made)
    for who, wrong, status, code in (
        ("a", {"count": 4}, 409, "may_book"),
        ("a", {"for": "5h"}, 409, "capacity"),
        ("a", {"for": "5m"}, 409, "may_book"),
        ("a", {"until": in_seconds(60 * DAY)}, 409, "may_book"),
        ("a", {"until": None}, 409, "may_book"),
        ("a", {"count": 0}, 400, "invalid_body"),
        ("a", {"from": ""}, 400, "invalid_body"),
        ("a", {"skip": [in_seconds(3 * DAY)[:10]]}, 400, "invalid_body"),
        ("a", {"skip": ["Easter"]}, 400, "invalid_body"),
        ("a", {"skip": ["9999-12-31"]}, 400, "invalid_body"),
        ("a", {"skip": first}, 400, "invalid_body"),
        ("a", {"resources": C4}, 400, "invalid_body"),
        ("a", {}, 400, "invalid_body"),
        ("a/colleague", {"count": 1}, 403, "forbidden"),
        ("a/reader", {"count": 1}, 403, "forbidden"),
        ("b", {"count": 1}, 404, "no_booking"),
    ):
        assert error_of(api(who, "PATCH", path, wrong))[:2] == (status, code), wrong
    assert api("a", "GET", path).json["booking"] == made

    changed = change(api, "a", made, count=3, for_="2h", skip=first[1:3])
    assert (changed["id"], changed["count"], changed["duration"]) == (made["id"], 3, 2 * HOUR)
    assert (days(changed), changed["skip"]) == ([first[0], first[3]], first[1:3])
    endless = bob.create("c1")
    bob.wait_for_reason(endless, "queued")  # the filter is bound at once

    changed = change(api, "admin", made, count=1, skip=first[:1], unskip=first[2:3])
    assert (days(changed), changed["user"]) == (first[2:], "a-user")
    cloud.start_queue()
    with clocks.advanced(DAY):  # its next window is now further off than any would be unskipped
        bob.wait_for(bob.create("c1"), "ACTIVE")
        ledger.wait_for_passes(cloud)
        assert days(api("a", "GET", path).json["booking"]) == first[2:]


@slow
def test_changes_at_the_same_time_all_take_effect(api):
    made = book(api, "a", repeat="daily", until=in_seconds(6 * DAY))
    with ThreadPoolExecutor() as threads:
        pairs = zip(("a", "admin"), days(made)[1:], strict=False)
        list(threads.map(lambda it: change(api, it[0], made, skip=[it[1]]), pairs))
    assert change(api, "a", made, count=2)["skip"] == days(made)[1:3]


def test_servers_follow_the_end_of_the_open_window_and_keep_their_notice(cloud, admin, api):
    member = admin.acting_as("follower")
    made = book(api, "follower", 3, begins_in=0, length="2h")
    opens, path = hints.moment(made["from"]), f"/{made['id']}"
    server, brief = member.boot("c8"), member.boot("c8", {"fairshare:time_limit": "150m"})
    term = shared.wait_for_stage(cloud, server, "running", terms.BOOKING)
    began = shared.wait_for_stage(cloud, brief, "running", terms.BOOKING).since
    book(api, "c", 3, begins_in=5 * HOUR)

    assert error_of(api("follower", "PATCH", path, {"count": 1}))[:2] == (409, "in_use")
    assert error_of(api("follower", "PATCH", path, {"for": "6h"}))[:2] == (409, "capacity")
    change(api, "follower", made, for_="4h")
    until(lambda: shared.shown(member, server) == opens + 4 * HOUR, "the later end")
    term, before = shared.term_of(cloud, server, terms.BOOKING), term
    assert before.notice <= HOUR / 2 < term.notice <= HOUR
    until(lambda: shared.shown(member, brief) == int(began + 150 * 60), "the end that it asked for")
    change(api, "follower", made, for_="2h")
    until(lambda: shared.shown(member, server) == opens + 2 * HOUR, "the earlier end")

    change(api, "follower", made, for_="15m")
    told = shared.wait_for_stage(cloud, server, "notice", terms.BOOKING)
    assert opens + term.notice <= told.ends_at < opens + 2 * HOUR
    change(api, "follower", made, for_="16m")
    assert shared.term_of(cloud, server, terms.BOOKING).ends_at == told.ends_at
    change(api, "follower", made, for_="3h")
    until(
        lambda: (
            member.show(server)["metadata"] == {shared.ENDS_AT: hints.as_text(opens + 3 * HOUR)}
        ),
        "the notice to go",
    )


@slow
def test_the_servers_of_a_multi_create_in_free_room_follow_the_window_too(cloud, admin, api):
    def wait_for_end(hours):
        ends = {opens + hours * HOUR}
        until(lambda: {shared.shown(member, it) for it in servers} == ends, "the new end")

    def term_in_free_room():
        found = (shared.term_of(cloud, it, terms.BOOKING) for it in servers)
        return next(it for it in found if not it.booked_room)

    pool = {"groups": MAY_BOOK, "time_limit": {"default": "1h", "max": "5h"}}
    ledger.publish(cloud, pools={"default": pool})
    member, made = admin.acting_as("mixer"), book(api, "mixer", 2, begins_in=0, length="2h")
    opens, servers = hints.moment(made["from"]), member.create_many("c8", 3)
    wait_for_end(2)
    change(api, "mixer", made, for_="4h")
    wait_for_end(4)
    change(api, "mixer", made, for_="3h")
    wait_for_end(3)

    ledger.wait_for_passes(cloud)
    other = book(api, "c", 1, begins_in=4 * HOUR)
    refusal = api("mixer", "PATCH", f"/{made['id']}", {"for": "6h"})
    assert error_of(refusal)[:2] == (409, "capacity")
    api("c", "DELETE", f"/{other['id']}")
    change(api, "mixer", made, for_="6h")
    term = term_in_free_room()
    assert term.ends_at == int(term.since + 5 * HOUR)

    change(api, "mixer", made, for_="15m")
    assert opens + term.notice <= term_in_free_room().ends_at < opens + 2 * HOUR


@slow
def test_a_server_on_its_way_follows_too_and_an_earlier_end_never_deletes(cloud, admin, operator):
    project = "e" * 32
    member, room = admin.acting_as(project), ("--resources", "VCPU=8", "--count", "3")
    window = ("--from", "now", "--for", "4h", "--at-end", "delete", "--format", "json")
    made = operator("booking", "create", "--group", project, *room, *window)
    cloud.stop_queue()
    server = member.boot("c8")
    later = operator("booking", "set", made["id"], "--for", "8h", "--format", "json")
    cloud.start_queue()
    assert shared.shown(member, server) == hints.moment(later["until"])
    assert member.show(server)["metadata"]["fairshare:at_end"] == "delete"

    sooner = operator("booking", "set", made["id"], "--for", "3h", "--format", "json")
    until(lambda: member.show(server)["metadata"] == {shared.ENDS_AT: sooner["until"]}, "the end")

    operator("booking", "set", made["id"], "--from", in_seconds(DAY))
    ledger.wait_for_passes(cloud)
    assert member.show(server)["metadata"] == {shared.ENDS_AT: sooner["until"]}


@slow
@pytest.mark.parametrize(("before", "after"), [(20, 30), (30, 20)])
def test_each_version_is_charged_for_its_time_and_servers_pay_from_the_new_end(
    cloud, admin, api, before, after
):
    project = f"payer{before}"
    member = admin.acting_as(project)
    made = book(api, project, 3, begins_in=0, length=f"{before}m")
    server = member.boot("c8")
    shared.wait_for_stage(cloud, server, "running", terms.BOOKING)
    (row,) = ledger.rows(cloud, "bookings")
    cloud.stop_queue()
    with clocks.advanced(400):
        change(api, project, made, count=2, for_=f"{after}m")
        changed_at = ledger.rows(cloud, "bookings")[0]["settled_until"]
    end = hints.moment(made["from"]) + after * 60

    def meter():
        return next(it for it in ledger.rows(cloud, "meters") if it["server"] == server)

    try:
        with clocks.advanced(after * 60 - 120):
            cloud.start_queue()
            until(lambda: bookings.charges(cloud, project)[0], "the first charges")
            ledger.wait_for_passes(cloud)
            assert (meter()["cost"], json.loads(meter()["prepaid"])["until"]) == (0, end)
            with clocks.advanced(150):
                until(lambda: not ledger.rows(cloud, "bookings"), "the booking to end")
                until(lambda: meter()["cost"], "the server to pay for itself")
                assert meter()["since"] == end
                cloud.stop_queue()
        room = 24 * (changed_at - row["made_at"]) + 16 * (end - changed_at)
        assert bookings.charges(cloud, project) == (room, 0)
    finally:
        ledger.publish(cloud) if cloud.is_queue_running else cloud.start_queue()


@slow
def test_a_released_window_stays_released_when_later_ones_change(cloud, bob, operator):
    room = ("--group", "e" * 32, "--resources", "VCPU=8", "--count", "3", "--release-after", "1s")
    window = ("--from", "now", "--for", "1h", "--repeat", "daily", "--format", "json")
    made = operator("booking", "create", *room, *window)
    bookings.wait_for(operator, made["id"], state="released")
    shared.shown(bob, bob.boot("c8", {"fairshare:time_limit": "2h"}))
    changed = operator("booking", "set", made["id"], "--skip", days(made)[2], "--format", "json")
    assert (changed["state"], changed["skip"]) == ("released", days(made)[2:3])


def test_deleted_bookings_count_until_they_are_dropped_which_is_at_once(cloud, api):
    cloud.stop_queue()
    with mock.patch.object(booking_changes, "MAX_UNSETTLED", 3):
        for _ in range(3):
            api("a", "DELETE", f"/{book(api, 'a', begins_in=0)['id']}")
        assert error_of(api("a", "POST", body=body()))[:2] == (409, "too_many")
        with mock.patch.object(booking_changes, "MAX_FOR_MEMBERS", 3):
            assert error_of(api("b", "POST", body=body()))[:2] == (409, "too_many")
        other = book(api, "b")
        cloud.start_queue()
        until(lambda: [it["id"] for it in ledger.rows(cloud, "bookings")] == [other["id"]], "them")
        book(api, "a")


@slow
def test_both_commands_change_a_booking_and_say_when_it_idles_room(cloud, named, caplog):  # noqa: F811
    drain = {"hosts": ["h1"], "from": in_seconds(40 * DAY), "for": "1h"}
    pool = {"groups": MAY_BOOK, "time_limit": {"default": "7d"}, "bookings": {"fw": drain}}
    ledger.publish(cloud, pools={"default": pool})
    day, last = in_seconds(2 * DAY)[:10], in_seconds(16 * DAY)[:10]
    window = f"--from {day}T23:00 --time-zone America/Lima --for 3h --repeat weekly --until {last}"
    named.openstack("biology", f"booking create --flavor c8 {window} --description lab")
    assert "no gap for the default term of 7d" in caplog.text
    assert "set time_limit.min" in caplog.text

    shown = named.openstack("biology", f"booking set lab --count 2 --skip {day}")
    assert f"{in_seconds(9 * DAY)[:10]} 23:00 -05" in shown
    shown = named.operator(f"booking set lab --unskip {day} --from {day}T08:00")
    assert all(it in shown for it in (f"{day} 08:00 -05", "c8", "warning: booking")), shown
    with pytest.raises(exceptions.CommandError, match="may book 24 VCPU"):
        named.openstack("biology", "booking set lab --count 4")
    with pytest.raises(exceptions.CommandError, match="something to change"):
        named.openstack("biology", "booking set lab")
    assert "in the policy" in named.operator("booking set fw --for 2h", status=2)

    named.operator(f"drain h2 --from {day}T01:00 --for 1h --description disks")
    assert f"{day} 03:00 UTC" in named.operator("booking set disks --for 2h")
    assert "only drains hosts" in named.operator("booking set disks --count 2", status=2)

    pool["time_limit"]["min"] = "1h"
    ledger.publish(cloud, pools={"default": pool})
    assert "warning" not in named.operator("booking set lab --count 1")
