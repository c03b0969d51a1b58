"""What a member's booking, or a change to it, may and may not get."""

import pytest

from tests.unit.timed import EPOCH, Service, claim

HOUR = 3600
BOOKING = {"id": "b", "group": "a", "user": "u", "pool": "default", "resources": {"VCPU": 4}}


def service_with(booking, pool=None, budget=None):
    groups = {"*": {"may_book": {"resources": {"VCPU": 16}, "hours": 40}}}
    policy = {"version": 1, "pools": {"default": {"groups": groups} | (pool or {})}}
    policy |= {"credits": {"groups": {"*": {"budget": budget}}}} if budget else {}
    hosts = [{"name": f"h{n}", "capacity": {"VCPU": 8}} for n in range(4)]
    return Service(policy, {"hosts": hosts, "bookings": [booking] if booking else []})


def test_a_small_booking_gets_nobody_free_room_for_longer_than_the_maximum():
    booking = BOOKING | {"from": EPOCH, "for": "40h"}
    service = service_with(booking, {"time_limit": {"default": "2h", "max": "4h"}})
    service.snapshot["waiting"] = [claim("a1", 4, user="u", count=8)]
    (start,) = service.round()["start"]
    assert [bool(room) for room in start["rooms"]].count(True) == 1
    assert (start["time_limit"], start["ends_at"]) == (4 * HOUR, EPOCH + 4 * HOUR)


@pytest.mark.parametrize(
    ("budget", "spent", "changes", "is_kept"),
    [
        ({"amount": 100, "charge": "hour"}, 40, {"for": "9h"}, True),
        ({"amount": 100, "charge": "hour"}, 40, {"for": "12h"}, True),
        ({"amount": 100, "charge": "hour"}, 40, {"for": "13h"}, False),
        ({"amount": 13, "charge": "launch"}, 8, {"count": 1}, True),
        ({"amount": 13, "charge": "launch"}, 8, {"count": 3}, True),
        ({"amount": 13, "charge": "launch"}, 8, {"count": 4}, False),
        ({"amount": 13, "charge": "launch"}, 8, {"from": EPOCH}, False),
    ],
)
def test_a_change_needs_credits_only_for_what_is_not_yet_paid(budget, spent, changes, is_kept):
    booking = BOOKING | {"count": 2, "from": EPOCH - 5 * HOUR, "for": "10h", "release_after": None}
    service = service_with(booking, {"price": {"VCPU": 1}}, budget)
    text = service.text(spent={"groups": {"a": spent}})
    answer = service.policy.book(text, True, **booking | changes)
    assert answer.get("reason") == (None if is_kept else "credits")


@pytest.mark.parametrize(("ago", "is_kept"), [(30, True), (899, False)])
def test_a_members_new_window_lasts_15_minutes_from_now(ago, is_kept):
    service = service_with(None)
    answer = service.policy.book(service.text(), **BOOKING | {"from": EPOCH - ago, "for": "15m"})
    assert answer.get("reason") == (None if is_kept else "may_book")


@pytest.mark.parametrize(("changes", "is_kept"), [({"count": 2}, False), ({"for": "901s"}, True)])
def test_no_room_is_added_in_a_windows_last_minutes(changes, is_kept):
    booking = BOOKING | {"count": 1, "from": EPOCH - 899, "for": "15m", "release_after": None}
    service = service_with(booking)
    answer = service.policy.book(service.text(), True, **booking | changes)
    assert answer.get("reason") == (None if is_kept else "may_book")


def test_later_windows_stay_on_their_hosts_when_the_open_one_has_moved():
    """Or they would push the member's other bookings on to further hosts."""
    service = service_with(BOOKING | {"from": EPOCH, "for": "1h", "repeat": "daily"})
    service.round()
    present, later = service.snapshot["booked"][0]["room"]
    ((host, room),) = present["hosts"].items()
    assert list(later["hosts"]) == [host] != ["h3"]
    present["hosts"] = {"h3": room}
    (entry,) = service.round()["bookings"]
    assert [list(each["hosts"]) for each in entry["room"]] == [["h3"], [host]]
