"""A drain with `clear` empties its hosts."""

import time
import uuid
from unittest import mock

import pytest

from nova_fairshare.cmd import drains, with_nova
from tests.functional import bookings, moves
from tests.functional import terms as shared
from tests.functional.moves import boot_on, record, wait_for_stages
from tests.testbed.client import Nova, Placement, until
from tests.testbed.in_process import ledger

slow = pytest.mark.slow
NOW = ("--from", "now", "--for", "2h")
DRIVE = {"config_drive": True}
DUE_AT = "fairshare:preempt_at"
JSON = ("--format", "json")


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    admin = Nova(started.url)
    admin.add_flavor("settled2", 2, 512, {"fairshare:migrate": "false"})
    admin.add_flavor("scratch2", 2, 512, ephemeral=1)


@pytest.fixture(autouse=True)
def nothing_left(cloud):
    """Nova has been set up in this process already."""
    with mock.patch.object(drains, "POLL_SECONDS", 0.1), mock.patch.object(with_nova, "set_up"):
        yield
    bookings.forget_all(cloud)
    moves.forget_all(cloud)


@pytest.fixture
def others_full(admin):
    return {host: boot_on(admin, admin.acting_as("filler"), host, "c8") for host in ("h2", "h3")}


def steps(found):
    return {it["server"]: it["step"] for it in found["clearing"]}


def maintenance(user, server):
    return user.show(server)["metadata"].get("fairshare:maintenance")


def test_a_drain_says_what_it_will_do_and_waits_until_nothing_runs(cloud, admin, bob, operator):
    moving, stopped = boot_on(admin, bob, "h1", "settled2"), boot_on(admin, bob, "h1", "c1")
    staying = boot_on(admin, bob, "h1", "c1", config_drive=True)
    bob.act(stopped, "os-stop")
    bob.wait_for(stopped, "SHUTOFF")
    ledger.wait_for_passes(cloud)

    command = ("drain", "h1", *NOW, "--clear", "migrate")
    told = operator(*command, "--dry-run")
    assert "config drive" in told
    assert "1 to move, 0 to shelve, 1 left running. There is room for all" in told
    assert not ledger.rows(cloud, "bookings")

    made = operator(*command, *JSON)
    assert steps(made) == {moving: "migrate", stopped: "stopped", staying: "stay"}
    wait_for_stages(cloud, "done")
    assert until(lambda: maintenance(bob, staying), "the window").endswith(made["until"])
    assert "still running" in operator("booking", "show", made["id"], "--wait", "1s", status=1)
    shown = operator("booking", "show", made["id"], *JSON)
    assert shown["progress"] == {"moved": 1, "shelved": 0, "moving": 0, "running": 1}
    assert steps(shown) == {stopped: "stopped", staying: "stay"}

    bob.act(staying, "os-stop")
    operator("booking", "show", made["id"], "--wait")
    assert admin.host_of(moving) != "h1" == admin.host_of(stopped)
    until(lambda: not any(maintenance(bob, it) for it in (moving, stopped, staying)), "no marks")


@slow
def test_room_that_comes_free_goes_to_the_drain_before_the_queue(
    cloud, admin, alice, bob, operator, others_full
):
    leaving = boot_on(admin, bob, "h1", "c8")
    waiting = [alice.create("c1"), alice.create("c8")]
    alice.wait_for_reason(waiting[1], "capacity")
    made = operator("drain", "h1", *NOW, "--clear", "migrate", *JSON)
    assert made["clearing"][0]["unmovable"] == "no host that it may use has room"
    admin.delete(others_full["h2"])
    operator("booking", "show", made["id"], "--wait", "1m")
    assert admin.host_of(leaving) == "h2"
    assert {alice.status(each) for each in waiting} == {"BUILD"}


@slow
def test_what_cannot_move_is_shelved_and_returns_first_with_the_rest_of_its_term(
    cloud, admin, alice, bob, operator, others_full
):
    shelved = boot_on(admin, bob, "h1", "c4", {"fairshare:time_limit": "10h"})
    unsafe, locked = boot_on(admin, bob, "h1", "scratch2"), boot_on(admin, bob, "h1", "c1")
    admin.act(locked, "lock")
    ends_at, older = shared.shown(bob, shelved), alice.create("c4")
    alice.wait_for_reason(older, "capacity")

    made = operator("drain", "h1", *NOW, "--clear", "shelve", "--notice", "3s", *JSON)
    assert steps(made) == {shelved: "shelve", unsafe: "await_room", locked: "stay"}
    why = {it["server"]: it["unshelvable"] for it in made["clearing"]}
    assert ("ephemeral" in why[unsafe], "locked" in why[locked]) == (True, True)
    assert made["until"] in bob.wait_for_notice(shelved, "to be shelved")
    bob.wait_for_notice(shelved, "shelved at")
    left = ends_at - time.time()
    until(lambda: shared.ENDS_AT not in bob.show(shelved)["metadata"], "its term to stand still")
    assert {bob.status(unsafe), bob.status(locked)} == {"ACTIVE"}
    ledger.wait_for_passes(cloud, 40)

    operator("booking", "delete", made["id"])
    returned_at = time.time()
    bob.wait_for(shelved, "ACTIVE")
    assert alice.status(older) == "BUILD"
    assert returned_at + left - 1 < shared.shown(bob, shelved) < time.time() + left + 5
    until(lambda: bob.show(shelved)["metadata"].keys() == {shared.ENDS_AT}, "its marks to go")


@slow
def test_a_server_with_notice_moves_instead_once_there_is_room(
    cloud, admin, bob, operator, others_full
):
    server = boot_on(admin, bob, "h1", "c4")
    window = ("--from", bookings.in_seconds(3600), "--for", "2h")
    operator("drain", "h1", *window, "--clear", "shelve", "--notice", "1h")
    bob.wait_for_notice(server, "to be shelved")
    admin.delete(others_full["h3"])
    wait_for_stages(cloud, "done")
    bob.wait_for_no_marks(server)
    assert bob.actions(server) == ["create", "live-migration"]


@slow
def test_a_notice_is_taken_back_with_its_drain_or_when_its_user_stops_the_server(
    cloud, admin, bob, operator, others_full
):
    running, stopping = boot_on(admin, bob, "h1", "c4"), boot_on(admin, bob, "h1", "c2")
    made = operator("drain", "h1", *NOW, "--clear", "shelve", "--notice", "1h", *JSON)
    for server in (running, stopping):
        bob.wait_for_notice(server, "to be shelved")
    told = shared.shown(bob, stopping, DUE_AT)
    bob.act(stopping, "os-stop")
    bob.wait_for_no_marks(stopping)
    assert bob.status(stopping) == "SHUTOFF"
    ledger.wait_for_passes(cloud, 25)
    bob.act(stopping, "os-start")
    assert shared.shown(bob, stopping, DUE_AT) <= told + 2
    shown = operator("booking", "show", made["id"], *JSON)
    assert steps(shown) == {running: "shelve", stopping: "shelve"}
    operator("booking", "delete", made["id"])
    for server in (running, stopping):
        bob.wait_for_no_marks(server)
        assert bob.status(server) == "ACTIVE"


@slow
def test_a_term_ends_during_a_drains_notice(cloud, admin, bob, operator, others_full):
    ledger.publish(cloud, pools={"default": {"time_limit": {"max": "9d", "notice": "1s"}}})
    server = boot_on(admin, bob, "h1", "c4")
    shared.shown(bob, server)
    operator("drain", "h1", *NOW, "--clear", "shelve", "--notice", "1h")
    bob.wait_for_notice(server, "to be shelved")
    shared.move_end(cloud, server, 1)
    shared.wait_for_stage(cloud, server, "ended")
    assert DUE_AT not in bob.wait_for(server, "SHELVED_OFFLOADED")["metadata"]
    assert not ledger.rows(cloud, "requests")


@slow
def test_a_drains_notice_does_not_hide_that_of_a_delete(cloud, admin, bob, operator, others_full):
    limit = {"max": "9d", "notice": "2h", "at_end": "delete"}
    ledger.publish(cloud, pools={"default": {"time_limit": limit}})
    server = boot_on(admin, bob, "h1", "c4")
    shared.shown(bob, server)
    shared.move_end(cloud, server, 3600)
    bob.wait_for_notice(server, "to be deleted")
    operator("drain", "h1", *NOW, "--clear", "shelve", "--notice", "1h")
    shared.shown(bob, server, DUE_AT)
    ledger.wait_for_passes(cloud)
    bob.wait_for_notice(server, "to be deleted")


@slow
def test_a_disabled_host_is_cleared_and_one_that_is_down_is_at_risk(cloud, admin, bob, operator):
    boot_on(admin, admin.acting_as("filler"), "h3", "c8")
    moving, shelved = boot_on(admin, bob, "h1", "c4"), boot_on(admin, bob, "h1", "c2", **DRIVE)
    admin.set_service("h1", status="disabled", forced_down=True)
    ledger.wait_for_passes(cloud)
    made = operator("drain", "h1", *NOW, "--clear", "shelve", "--notice", "1s", *JSON)
    assert steps(made) == {moving: "stay", shelved: "stay"}
    until(lambda: operator("booking", "show", made["id"], *JSON)["at_risk"], "the risk")
    admin.set_service("h1", forced_down=False)
    operator("booking", "show", made["id"], "--wait", "1m")
    assert (admin.host_of(moving), "shelve" in bob.actions(shelved)) == ("h2", True)


@slow
def test_a_paused_guest_is_moved_even_if_it_is_idle(cloud, admin, bob, operator):
    ledger.publish(cloud, pools={"default": {"idle": {"after": "2s", "notice": "1s"}}})
    server = boot_on(admin, bob, "h1", "c2")
    bob.act(server, "pause")
    until(lambda: any(row["is_stopped"] for row in ledger.rows(cloud, "claims")), "its idleness")
    operator("drain", "h1", *NOW, "--clear", "migrate", "--wait", "1m")
    assert admin.host_of(server) != "h1"


@slow
def test_a_leaked_allocation_on_a_drained_host_stops_no_round(cloud, others_full):
    placement, path = Placement(cloud.placement_url), f"/allocations/{uuid.uuid4()}"
    (host,) = placement.get("/resource_providers?name=h1")["resource_providers"]
    owner = {"project_id": "b", "user_id": "b-user", "consumer_generation": None}
    body = owner | {"allocations": {host["uuid"]: {"resources": {"VCPU": 1}}}}
    placement.session.put(placement.url + path, json=body).raise_for_status()
    try:
        until(lambda: len(ledger.rows(cloud, "claims")) == 3, "the allocation to be counted")
        drain = {"hosts": ["h1"], "from": bookings.in_seconds(3600), "for": "2d", "clear": "shelve"}
        ledger.publish(cloud, pools={"default": {"bookings": {"firmware": drain}}})
        assert not ledger.rows(cloud, "actions")
    finally:
        placement.session.delete(placement.url + path)


@slow
def test_nobody_gets_a_notice_that_outlasts_the_window(cloud, admin, bob, operator, others_full):
    server = boot_on(admin, bob, "h1", "c4")
    ledger.wait_for_passes(cloud)
    made = operator("drain", "h1", *NOW, "--clear", "shelve", *JSON)
    assert made["clearing"][0]["unshelvable"] == "its notice would outlast the window"
    until(lambda: maintenance(bob, server), "the window")
    assert "fairshare:notice" not in bob.show(server)["metadata"]
    assert not ledger.rows(cloud, "actions")
    shown = operator("booking", "show", made["id"], *JSON)
    assert (steps(shown), shown["at_risk"]) == ({server: "stay"}, True)


@slow
def test_a_drain_in_the_policy_moves_from_a_day_before(cloud, admin, bob):
    server = boot_on(admin, bob, "h1", "c2")

    def publish(hours):
        drain = {"hosts": ["h1"], "from": bookings.in_seconds(hours * 3600), "for": "4h"}
        bookings_ = {"firmware": drain | {"clear": "migrate"}}
        ledger.publish(cloud, pools={"default": {"bookings": bookings_}})

    publish(25)
    ledger.wait_for_passes(cloud, 6)
    assert not record(cloud)
    publish(23)
    assert [row["server"] for row in wait_for_stages(cloud, "done")] == [server]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--clear", "evacuate"), "clear"),
        (("--clear", "shelve", "--notice", "soon"), "notice"),
        (("--notice", "1h"), "--notice needs --clear"),
        (("--dry-run",), "--dry-run needs --clear"),
    ],
)
def test_a_mistake_names_its_key(cloud, operator, arguments, cause):
    assert cause in operator("drain", "h1", *NOW, *arguments, status=2)
    assert not ledger.rows(cloud, "bookings")
