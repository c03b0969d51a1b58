"""Time limits: how a server gets its term, and keeps it."""

import json
import re
import time

import pytest

from nova_fairshare import hints
from nova_fairshare.db import tables
from nova_fairshare.views import metrics
from tests.functional import terms as shared
from tests.functional.terms import move_end, shown, term_of, wait_for_stage
from tests.functional.test_victims import lock_of, set_task
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger

slow = pytest.mark.slow
HOUR, DAY = 3600, 86400


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    admin = Nova(started.url)
    admin.add_flavor("brief", 1, 64, {"fairshare:max_time_limit": "2h"})
    admin.add_flavor("brief-scratch", 1, 64, {"fairshare:max_time_limit": "2h"}, ephemeral=1)


@pytest.fixture(autouse=True)
def nothing_left(cloud):
    yield
    shared.forget_all(cloud)
    cloud.queue.db.write(lambda db: db.execute(tables.actions.delete()))


def limit(cloud, groups=None, **time_limit):
    pool = {"time_limit": time_limit, "groups": groups or {}}
    ledger.publish(cloud, groups={"lab": {"projects": ["a"]}}, pools={"default": pool})


def one_host(admin):
    for host in ("h2", "h3"):
        admin.set_service(host, status="disabled")


def length(cloud, server):
    term = wait_for_stage(cloud, server, "running")
    assert term.ends_at == pytest.approx(term.since + term.seconds, abs=1.1)
    return term.seconds, term.at_end


def test_a_hint_alone_ends_a_server_and_a_waiting_one_takes_its_room(
    cloud, admin, alice, bob, operator
):
    one_host(admin)
    began = time.time()
    server = bob.boot("c8", {"fairshare:time_limit": "3s"})
    waiting = alice.create("c8")
    end = shown(bob, server)
    assert end >= began + 3
    alice.wait_for(waiting, "ACTIVE")
    assert time.time() >= end
    bob.wait_for_notice(server, "shelved at")
    assert (alice.show(waiting)["metadata"], term_of(cloud, waiting)) == ({}, None)
    (row,) = operator("servers", "--format", "json")
    assert (row["server"], row["state"]) == (server, "shelved")


def test_each_server_gets_the_term_of_its_hint_flavor_or_pool_and_too_long_a_one_fails(cloud, bob):
    limit(cloud, default="1d", max="7d", at_end="delete")
    plain, brief = bob.create("c1"), bob.create("brief")
    many = bob.create_many("c1", 2, {"fairshare:time_limit": "3d"})
    greedy = bob.create("c1", {"fairshare:time_limit": "8d"})
    unreadable = bob.create("c1", {"fairshare:time_limit": "long"})
    assert [length(cloud, each) for each in (plain, brief, *many)] == [
        (seconds, "delete") for seconds in (DAY, 2 * HOUR, 3 * DAY, 3 * DAY)
    ]
    assert shown(bob, plain) == term_of(cloud, plain).ends_at
    assert "7d" in bob.wait_for_fault(greedy)
    assert re.search("fairshare:time_limit.*maximum is 7d", bob.wait_for_fault(unreadable))


@slow
def test_a_limit_that_comes_later_never_deletes_and_a_change_of_policy_only_eases_a_term(
    cloud, admin, bob
):
    old = bob.boot("c1")
    applied_at = time.time()
    limit(cloud, default="1d", max="7d", at_end="delete")
    new, asked = bob.boot("c1"), bob.boot("c1", {"fairshare:time_limit": "2d"})
    forced = admin.boot("c1", {"fairshare:time_limit": "9d"}, availability_zone="nova:h1")
    assert [length(cloud, each) for each in (old, new, asked, forced)] == [
        *((DAY, "shelve"), (DAY, "delete"), (2 * DAY, "delete"), (7 * DAY, "shelve"))
    ]
    assert shown(bob, old) >= applied_at + DAY
    ends = [term_of(cloud, each).ends_at for each in (old, new, asked)]

    limit(cloud, max="1h", at_end="shelve")
    until(lambda: term_of(cloud, new).at_end == "shelve", "the end to become milder")
    limit(cloud, max="1h", at_end="delete")
    assert [
        (t.ends_at, t.at_end) for t in (term_of(cloud, each) for each in (old, new, asked))
    ] == [(end, "shelve") for end in ends]

    ledger.publish(cloud)
    for server in (old, new):
        bob.wait_for_no_marks(server)
    assert shown(bob, asked) == ends[2]


@slow
def test_a_term_runs_from_the_launch_although_the_service_was_down_and_is_never_reset(
    cloud, admin, bob
):
    limit(cloud, default="1d", at_end="delete")
    cloud.stop_queue()
    servers = [bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("c1", 2)]
    launched_by = time.time()
    until(lambda: time.time() > launched_by + 2, "some time to pass")
    bob.act(servers[0], "rebuild", {"imageRef": bob.image})
    bob.wait_for(servers[0], "ACTIVE")
    cloud.start_queue()
    assert [length(cloud, each) for each in servers] == [(DAY, "delete")] * 2
    ends = [term_of(cloud, each).ends_at for each in servers]
    assert max(ends) <= launched_by + DAY + 2

    admin.act(servers[0], "resize", {"flavorRef": "brief"})
    admin.act(servers[1], "migrate")
    for server in servers:
        bob.wait_for(server, "VERIFY_RESIZE")
        bob.act(server, "confirmResize")
        bob.wait_for(server, "ACTIVE")
    until(lambda: not ledger.rows(cloud, "holds"), "the holds to end")
    assert [term_of(cloud, each).ends_at for each in servers] == ends

    bob.act(servers[1], "shelve")
    bob.wait_for(servers[1], "SHELVED_OFFLOADED")
    bob.act(servers[1], "unshelve")
    bob.wait_for(servers[1], "ACTIVE")
    until(lambda: shown(bob, servers[1]) > ends[1], "a new term")
    assert length(cloud, servers[1]) == (DAY, "delete")


@slow
def test_a_preempted_server_keeps_its_term_and_stays_shelved_once_that_is_over(
    cloud, admin, alice, bob, override
):
    override("preempt_notice", 0)
    one_host(admin)
    limit(cloud, {"lab": {"guarantee": {"VCPU": 8}, "lend": True}}, max="1d", at_end="delete")
    server = bob.boot("spot")
    end = shown(bob, server)
    alice.delete(alice.boot("c8"))
    until(lambda: bob.actions(server)[-1] == "unshelve", "its return")
    bob.wait_for(server, "ACTIVE")
    until(lambda: not term_of(cloud, server).is_away, "its term to know")
    assert term_of(cloud, server).ends_at == end

    alice.boot("c8")
    bob.wait_for_reason(server, "", "SHELVED_OFFLOADED")
    until(lambda: term_of(cloud, server).is_away, "its term to know")
    move_end(cloud, server, 0)
    bob.wait_for_notice(server, "shelved at")
    until(lambda: not ledger.rows(cloud, "requests"), "its return to be withdrawn")
    assert (bob.status(server), bob.reason(server)) == ("SHELVED_OFFLOADED", "")


@slow
def test_a_server_that_yields_runs_on_until_its_room_is_needed_and_a_pause_is_over(
    cloud, admin, alice, bob, override, operator
):
    override("preempt_notice", 0)
    one_host(admin)
    limit(cloud, {"lab": {"guarantee": {"VCPU": 8}, "lend": True}}, max="1d", at_end="yield")
    server = bob.boot("c8", {"fairshare:time_limit": "2s"})
    assert "its time limit" in bob.wait_for_notice(server, "became preemptible")
    operator("pause", "--reason", "an exam")
    owed = alice.create("c8")
    alice.wait_for_reason(owed, "capacity")
    ledger.wait_for_passes(cloud)
    assert (ledger.preemptions(cloud), bob.status(server)) == ([], "ACTIVE")
    with shared.notifications_sent() as sent:
        operator("resume")
        alice.wait_for(owed, "ACTIVE")
        bob.wait_for_notice(server, "preempted at")
        until(lambda: len(sent) == 2, "the notifications")
    assert [event for event, _ in sent] == ["preemption.notice", "preemption.end"]


@slow
def test_a_server_that_was_stopped_instead_has_no_end_and_raises_an_alert(cloud, bob, operator):
    server = bob.boot("brief-scratch", {"fairshare:time_limit": "1s"})
    wait_for_stage(cloud, server, "stopped")
    registry = metrics.registry(cloud.queue.db, cloud.queue.name)
    assert registry.get_sample_value("fairshare_overdue_servers", {"project": "b"}) == 1
    assert "past their end" in operator("status")
    assert [row["ends_at"] for row in ledger.rows(cloud, "claims")] == [None]


def test_not_before_must_be_within_reach(bob):
    far = hints.as_text(time.time() + 100 * DAY)
    assert "at the latest" in bob.wait_for_fault(bob.create("c1", {"fairshare:not_before": far}))


@slow
def test_a_request_without_time_limits_is_stored_as_earlier_releases_read_it(cloud, bob):
    ledger.limit_everyone(cloud, "0%")
    bob.wait_for_reason(bob.create("c1"), "limit")
    (row,) = ledger.rows(cloud, "requests")
    new = {"time_limit", "max_time_limit", "shelvable", "not_before", "keeps_term", "ends_at"}
    new |= {"ports", "last_at_end"}
    assert new.isdisjoint(json.loads(row["need"]))


@slow
def test_a_server_of_an_exempt_group_has_no_term_and_never_waits(cloud, admin, bob):
    one_host(admin)
    groups = {"services": {"projects": ["b"], "exempt": True}}
    ledger.publish(cloud, groups=groups, pools={"default": {"time_limit": {"max": "1d"}}})
    server = bob.boot("c8")
    assert "No valid host" in bob.wait_for_fault(bob.create("c1"))
    ledger.wait_for_passes(cloud)
    assert term_of(cloud, server) is None


@slow
def test_a_limit_that_is_removed_at_the_last_moment_deletes_nothing(cloud, bob):
    limit(cloud, max="1d", at_end="delete")
    server = bob.boot("c1")
    for stage in ("running", "notice"):
        wait_for_stage(cloud, server, stage)
        set_task(server, "image_uploading")
        move_end(cloud, server, 0)
    until(lambda: lock_of(cloud, server) == "admin", "the user to be locked out")
    ledger.publish(cloud)
    set_task(server, None)
    bob.wait_for_no_marks(server)
    assert (bob.status(server), lock_of(cloud, server)) == ("ACTIVE", None)


@slow
def test_a_term_that_came_with_a_pool_or_a_flavor_goes_with_it(cloud, admin, bob):
    ledger.publish(cloud, pools={"timed": {"aggregates": ["timed"], "time_limit": {"max": "1d"}}})
    server = bob.boot("c1")
    host = bob.host_of(server)
    number = admin.add_aggregate("timed", [host])
    assert length(cloud, server) == (DAY, "shelve")
    admin.call("POST", f"/os-aggregates/{number}/action", {"remove_host": {"host": host}})
    bob.wait_for_no_marks(server)

    bob.act(server, "resize", {"flavorRef": "brief"})
    bob.wait_for(server, "VERIFY_RESIZE")
    assert length(cloud, server) == (2 * HOUR, "shelve")
    bob.act(server, "revertResize")
    bob.wait_for_no_marks(server)
