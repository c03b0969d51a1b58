"""A clock that is wrong for a few passes leaves no lasting harm."""

import time

import pytest

from nova_fairshare.views.columns import timestamp
from tests.functional import bookings
from tests.functional.terms import forget_all, shown
from tests.testbed import clocks
from tests.testbed.client import until
from tests.testbed.in_process import ledger

DAY = 86400
AHEAD = {"host": 8 * DAY}, {"database": 8 * DAY}, {"host": 8 * DAY, "database": 8 * DAY}


@pytest.fixture
def api(cloud):
    with bookings.serving(cloud) as call:
        yield call
    bookings.forget_all(cloud)


@pytest.mark.slow
def test_a_clock_that_is_ahead_drops_no_booking_grant_or_request(cloud, admin, api, operator):
    budget = {"amount": 100, "charge": "launch", "refill": "daily"}
    terms = bookings.MAY_BOOK["*"] | {"limit": {"VCPU": 1}}
    pools = {"default": {"price": {"VCPU": 1}, "groups": {"*": terms}}}
    ledger.publish(cloud, pools=pools, credits={"groups": {"*": {"budget": budget}}})
    user, ends = admin.acting_as("timely"), timestamp(time.time() + 3 * DAY)
    operator("credit", "grant", "--group", "timely", "--new", "8", "--until", ends)
    booking = bookings.book(api, "timely", 1, {"VCPU": 1}, begins_in=2 * DAY)["id"]
    user.boot("c1")
    waiting = user.create("c1")
    user.wait_for_reason(waiting, "limit")
    until(lambda: bookings.charges(cloud, "timely") == (0, 1), "the launch charge")

    def lasting():
        entries = [it for it in ledger.rows(cloud, "entries") if it["name"] == "timely"]
        # A true midnight may refill the budget meanwhile.
        told = [it for it in entries if it["type"] != "refill" or it["at"] > time.time()]
        return told, ledger.rows(cloud, "bookings"), user.show(waiting)["status"]

    before = lasting()
    for ahead in AHEAD:
        with clocks.wrong(**ahead):
            ledger.wait_for_passes(cloud, 3)
        ledger.wait_for_passes(cloud)
        assert lasting() == before, ahead
    bookings.wait_for(operator, booking, state="waiting", at_risk=False)


@pytest.mark.slow
def test_what_was_stamped_in_a_leap_is_set_back_with_the_clock(cloud, alice):
    ledger.limit_everyone(cloud, 1)
    with clocks.wrong(database=8 * DAY):
        ledger.wait_for_passes(cloud)
        running = alice.boot("c1", {"fairshare:time_limit": "2h"})
        assert shown(alice, running) > time.time() + 8 * DAY
        alice.wait_for_reason(alice.create("c1"), "limit")
    until(lambda: shown(alice, running) < time.time() + 7300, "the term to be set back")
    assert shown(alice, running) > time.time() + 7100
    (request,) = ledger.rows(cloud, "requests")
    assert request["deadline"] == pytest.approx(time.time() + DAY, abs=100)
    forget_all(cloud)
