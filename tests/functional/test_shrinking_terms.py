"""Terms that shrink to fit before a booking or a drain."""

import pytest

from nova_fairshare import hints
from tests.functional.bookings import (
    HOUR,
    in_seconds,
    nothing_left,  # noqa: F401
)
from tests.functional.terms import shown, wait_for_stage
from tests.testbed.client import until
from tests.testbed.in_process import ledger

MIN, MAX = "fairshare:min_time_limit", "fairshare:time_limit"


@pytest.fixture
def drain(cloud, operator):
    """Of all hosts, in five hours."""
    window = ("--from", in_seconds(5 * HOUR), "--for", "1h", "--format", "json")
    return operator("drain", "h1", "h2", "h3", *window)


def ends_just_before(drain, user, server):
    return -60 < shown(user, server) - hints.moment(drain["from"]) <= 0


def test_a_server_gets_the_longest_term_that_fits_and_shows_it(cloud, alice, drain, operator):
    server = alice.boot("c1", {MIN: "1h"})
    too_long = alice.create("c1", {MIN: "6h", MAX: "1d"})
    reason = alice.wait_for_reason(too_long, "booked")
    assert f"until {drain['until'][:16]}" in reason
    assert "a time limit of up to 4h would start now" in reason
    assert ends_just_before(drain, alice, server)
    term = wait_for_stage(cloud, server, "running")
    ledger.wait_for_passes(cloud)
    assert not operator("booking", "show", drain["id"], "--format", "json")["at_risk"]
    assert wait_for_stage(cloud, server, "running").ends_at == term.ends_at

    assert "to be drained" in operator("extend", server, "--for", "8h", status=2)
    operator("booking", "delete", drain["id"])
    alice.wait_for(too_long, "ACTIVE")
    assert wait_for_stage(cloud, too_long, "running").seconds == 24 * HOUR
    operator("extend", server, "--for", "8h")
    until(lambda: shown(alice, server) > term.ends_at + 2 * HOUR, "the extension")


@pytest.mark.slow
def test_the_policys_min_shrinks_only_terms_that_nobody_asked_for(
    cloud, alice, full, admin, operator
):
    limit = {"default": "7d", "min": "1h", "max": "30d", "at_end": "delete"}
    ledger.publish(cloud, pools={"default": {"time_limit": limit}})
    window = ("--from", in_seconds(5 * HOUR), "--for", "1h", "--format", "json")
    drain = operator("drain", "h1", "h2", "h3", *window)
    plain, asked = alice.create_many("c1", 2), alice.create("c1", {MAX: "2d"})
    own = alice.create("c1", {MIN: "2h"})
    alice.wait_for_reason(own, "")
    admin.delete(full["h1"])

    for server, at_end in ((plain[0], "shelve"), (plain[1], "shelve"), (own, "delete")):
        alice.wait_for(server, "ACTIVE")
        assert ends_just_before(drain, alice, server)
        assert wait_for_stage(cloud, server, "running").at_end == at_end
    alice.wait_for_reason(asked, "booked")


@pytest.mark.slow
def test_no_server_gets_less_than_its_user_would_take(cloud, alice, operator):
    ledger.publish(cloud, pools={"default": {"time_limit": {"default": "1d", "max": "3d"}}})
    assert wait_for_stage(cloud, alice.boot("c1", {MIN: "2d"}), "running").seconds == 48 * HOUR
    for given, cause in (
        ({MIN: "4d"}, "min_time_limit asks for 4d, and the maximum in default is 3d"),
        ({MIN: "2h", MAX: "1h"}, "is longer than fairshare:time_limit"),
        ({MIN: "6M"}, MIN),
        ({MIN: "0"}, MIN),
    ):
        assert cause in alice.wait_for_fault(alice.create("c1", given))
