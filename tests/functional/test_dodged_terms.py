"""Nothing that a user can do keeps room for longer than its terms say, or passes a limit."""

import threading
import time
from unittest import mock

import pytest
from nova import policy
from nova.compute import api as compute_api

from nova_fairshare import hints
from nova_fairshare.db import terms
from nova_fairshare.nova_compat import schedule_and_build
from tests.functional import bookings
from tests.functional.bookings import C4, HOUR, MAY_BOOK, body, book
from tests.functional.terms import shown, term_of, wait_for_stage
from tests.functional.test_limits import is_resize_refused, resize, wait_for_failed_action
from tests.testbed import clocks
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow
YEARS = {hints.TIME_LIMIT: "3650d"}


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    admin = Nova(started.url)
    admin.add_flavor("half-day", 2, 512, {"fairshare:max_time_limit": "12h"})
    admin.add_flavor("two-seconds", 2, 512, {"fairshare:max_time_limit": "2s"})
    admin.add_flavor("scratch2", 2, 512, ephemeral=1)
    admin.add_flavor("scratch8", 8, 4096, ephemeral=1)


@pytest.fixture(autouse=True)
def nothing_left(cloud):
    yield
    bookings.forget_all(cloud)


@pytest.fixture
def manager(alice):
    """Before Nova 32, only admins migrate unless the operator allows it."""
    rules = policy._ENFORCER.rules
    anyone = rules["os_compute_api:servers:show"]
    names = (f"os_compute_api:os-migrate-server:{each}" for each in ("migrate", "migrate_live"))
    with mock.patch.dict(rules, dict.fromkeys(names, anyone)):
        yield alice


def only(admin, *hosts):
    for host in {"h1", "h2", "h3"} - {*hosts}:
        admin.set_service(host, status="disabled")


def two_pools(cloud, admin):
    """h1 has no maximum, and the other hosts have one of 12 hours."""
    admin.add_aggregate("long", ["h1"])
    long = {"aggregates": ["long"], "time_limit": {"at_end": "delete"}}
    ledger.publish(cloud, pools={"long": long, "default": {"time_limit": {"max": "12h"}}})


def wait_for_cut(cloud, user, server, since):
    until(lambda: shown(user, server) < time.time() + 13 * HOUR, "the term to be cut")
    term = term_of(cloud, server)
    assert since + 12 * HOUR <= term.ends_at <= time.time() + 12 * HOUR + 1
    assert (term.at_end, term.notice) == ("shelve", 3 * HOUR)


def test_a_resize_to_a_flavor_with_a_lower_maximum_cuts_the_term_once_confirmed(cloud, admin, bob):
    ledger.publish(cloud, pools={"default": {"time_limit": {"at_end": "delete"}}})
    server, admins = bob.boot("c1", YEARS), bob.boot("c1", YEARS)
    ends = [shown(bob, each) for each in (server, admins)]
    resize(admin, admins, "half-day")
    resize(bob, server, "half-day", "revertResize")
    bob.act(server, "resize", {"flavorRef": "half-day"})
    bob.wait_for(server, "VERIFY_RESIZE")
    ledger.wait_for_passes(cloud, 6)
    assert [term_of(cloud, each).ends_at for each in (server, admins)] == ends
    confirmed_at = time.time()
    bob.act(server, "confirmResize")
    wait_for_cut(cloud, bob, server, confirmed_at)


def test_a_resize_into_a_pool_with_a_lower_maximum_cuts_the_term_although_the_service_was_down(
    cloud, admin, bob
):
    two_pools(cloud, admin)
    only(admin, "h1")
    ledger.wait_for_passes(cloud)
    cloud.stop_queue()
    server, began = bob.boot("c1", YEARS), time.time()
    admin.set_service("h2", status="enabled")
    resize(bob, server, "c2")
    cloud.start_queue()
    wait_for_cut(cloud, bob, server, began)


def test_a_resize_that_is_never_confirmed_keeps_no_term(bob):
    server = bob.boot("c1", YEARS)
    bob.act(server, "resize", {"flavorRef": "two-seconds"})
    bob.wait_for(server, "SHELVED_OFFLOADED")


def test_a_users_resize_or_migration_is_confirmed_in_time_and_an_admins_is_left(
    cloud, admin, manager, override
):
    override("confirm_resize_after", "6h")
    resized, moved, admins = (manager.boot("c1") for _ in range(3))
    manager.act(resized, "resize", {"flavorRef": "c2"})
    manager.act(moved, "migrate")
    admin.act(admins, "migrate")
    for server in (resized, moved):
        assert shown(manager, server, "fairshare:confirm_at") > time.time() + 5.9 * HOUR
    admin.wait_for(admins, "VERIFY_RESIZE")
    with clocks.advanced(6 * HOUR + 60):
        for server in (resized, moved):
            manager.wait_for(server, "ACTIVE")
            manager.wait_for_no_marks(server)
            assert not manager.show(server)["locked"]
    assert admin.status(admins) == "VERIFY_RESIZE"


def test_a_resize_that_does_not_take_place_says_why(cloud, alice):
    def refusal(flavor):
        assert is_resize_refused(alice, server, flavor)
        marks = lambda: alice.show(server)["metadata"].get("fairshare:refused", "")  # noqa: E731
        return until(lambda: flavor in marks() and marks(), "the reason")

    ledger.limit_everyone(cloud, 2)
    server = alice.boot("c1")
    assert refusal("c4") == "not resized to c4: limit: a would pass its limit of 2 VCPU in default"
    assert refusal("c16") == "not resized to c16: capacity: no host has room for it"
    resize(alice, server, "c2")
    alice.wait_for_no_marks(server)


@pytest.mark.parametrize("step", ["select_hosts", "build"])
def test_the_rest_of_a_booked_multi_create_ends_although_its_first_server_is_deleted(
    cloud, admin, alice, step
):
    only(admin, "h1", "h2")
    ledger.publish(cloud, pools={"default": {"groups": MAY_BOOK}})
    with bookings.serving(cloud) as api:
        made = book(api, "a", 4, C4, begins_in=0)
    go_on, servers, done = getattr(schedule_and_build.Create, step), [], threading.Event()

    def after_a_delete(create, *arguments):
        servers.extend(create.servers)
        alice.delete(servers[0])
        done.set()
        return go_on(create, *arguments)

    with mock.patch.object(schedule_and_build.Create, step, after_a_delete):
        alice.create("c4", min_count=3, max_count=3)
        assert done.wait(60)
    for server in servers[1:]:
        alice.wait_for(server, "ACTIVE")
        assert shown(alice, server) == hints.moment(made["until"])
        assert term_of(cloud, server, terms.BOOKING)


@pytest.mark.parametrize(
    ("action", "arguments", "name"),
    [
        ("migrate", None, "migrate"),
        ("os-migrateLive", {"host": None, "block_migration": "auto"}, "live-migration"),
    ],
)
def test_only_an_admins_migration_passes_a_limit(cloud, manager, action, arguments, name):
    ledger.limit_everyone(cloud, 7)
    server = manager.boot("c4")
    home = manager.host_of(server)
    manager.act(server, action, arguments)
    until(lambda: manager.show(server)["status"] in ("ACTIVE", "VERIFY_RESIZE"), "an answer")
    assert manager.host_of(server) == home
    wait_for_failed_action(manager, server, name)

    ledger.limit_everyone(cloud, 8)
    manager.act(server, action, arguments)
    until(lambda: manager.host_of(server) != home, "the migration")
    manager.wait_for(server, "VERIFY_RESIZE" if action == "migrate" else "ACTIVE")


@pytest.mark.parametrize("obstacle", ["guarantee", "maximum"])
def test_a_managers_migration_takes_no_guaranteed_room_and_dodges_no_maximum(
    cloud, admin, manager, obstacle
):
    if obstacle == "guarantee":
        pool = {"groups": {"lab": {"guarantee": {"VCPU": 16}}}}
        ledger.publish(cloud, groups={"lab": {"projects": ["b"]}}, pools={"default": pool})
    else:
        two_pools(cloud, admin)
    server = manager.boot("c8", YEARS)
    manager.act(server, "migrate")
    until(lambda: manager.status(server) != "RESIZE", "an answer")
    assert manager.status(server) == "ACTIVE"
    admin.act(server, "migrate")
    admin.wait_for(server, "VERIFY_RESIZE")


def test_a_cold_migration_that_may_cross_cells_is_no_create(cloud, admin, alice):
    server = alice.boot("c4")
    ledger.limit_everyone(cloud, 1)
    host = min({"h1", "h2", "h3"} - {alice.host_of(server)})
    with mock.patch.object(compute_api.API, "_allow_cross_cell_resize", return_value=True):
        admin.act(server, "migrate", {"host": host})
    until(lambda: admin.status(server) != "RESIZE", "an answer")
    assert (admin.status(server), admin.host_of(server)) == ("VERIFY_RESIZE", host)


def test_a_server_that_cannot_be_shelved_is_kept_out_of_booked_room_and_is_told_why(
    cloud, admin, bob
):
    """Also if it was parked before there was any booking, and also by way of a resize."""
    only(admin, "h1", "h2")
    small = bob.boot("c1", bookings.SHORT)
    shown(bob, small)
    ledger.limit_everyone(cloud, "1%")
    scratch = bob.create("scratch2", bookings.SHORT)
    bob.wait_for_reason(scratch, "limit")
    lab = body(2) | {"group": "course"}
    groups = {"course": {"projects": ["a"]}}
    ledger.publish(cloud, groups=groups, pools={"default": {"bookings": {"lab": lab}}})
    assert "cannot be shelved" in bob.wait_for_reason(scratch, "booked")
    assert is_resize_refused(bob, small, "scratch2")
    assert not is_resize_refused(bob, small, "c2")


def test_a_server_that_outstays_its_booking_counts_against_may_book(cloud, admin, alice):
    only(admin, "h1")
    may_book = {"*": {"may_book": {"resources": {"VCPU": 8, "MEMORY_MB": 16384}}}}
    ledger.publish(cloud, pools={"default": {"groups": may_book}})
    with bookings.serving(cloud) as api:
        made = book(api, "a", begins_in=0)
        server = alice.boot("scratch8")
        wait_for_stage(cloud, server, "running", terms.BOOKING)
        admin.set_service("h2", status="enabled")
        api("a", "DELETE", f"/{made['id']}")
        ledger.wait_for_passes(cloud)
        later = body(begins_in=5 * HOUR)
        assert "may_book" in api("a", "POST", body=later).text
        alice.delete(server)
        until(lambda: api("a", "POST", body=later).status_code == 201, "a booking", interval=1)
