"""A booking's window from its opening to its end, in real time."""

import contextlib
import threading
import time
from unittest import mock

import pytest

from nova_fairshare import hints
from nova_fairshare.db import database, terms
from nova_fairshare.queue.booking_watch import BookingWatch
from nova_fairshare.queue.service import QueueService
from tests.functional import bookings
from tests.functional import terms as shared
from tests.functional.bookings import C4, C8, HOUR, MAY_BOOK, book, in_seconds
from tests.functional.replaying import Killed
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def nothing_left(cloud):
    yield
    bookings.forget_all(cloud)


@pytest.fixture
def api(cloud):
    """A core costs a credit a second."""
    credits = {"groups": {"*": {"budget": {"amount": 10**6, "charge": "hour"}}}}
    pool = {"groups": MAY_BOOK, "price": {"VCPU": HOUR}}
    ledger.publish(cloud, pools={"default": pool}, credits=credits)
    with bookings.serving(cloud) as call:
        yield call


def test_a_preemptible_server_gets_its_whole_notice_before_the_window(
    cloud, bob, override, operator
):
    override("preempt_notice", 2)
    spots = [bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("spot", 3)]
    opens, groups = in_seconds(9), {"course": {"projects": ["a"]}}
    name = "a lab with a name that is longer than any request's id"
    lab = {"group": "course", "count": 1, "resources": C8, "from": opens, "for": "1h"}
    ledger.publish(cloud, groups=groups, pools={"default": {"bookings": {name: lab}}})

    (record,) = until(lambda: [it for it in ledger.preemptions(cloud) if it["due_at"]], "notice")
    assert record["named_at"] + 2 <= record["due_at"]
    assert record["named_at"] >= hints.moment(opens) - 2 - 3  # the notice and the shelve
    bob.wait_for(record["server"], "SHELVED_OFFLOADED")
    bob.wait_for_reason(record["server"], "booked", "SHELVED_OFFLOADED")
    (shown,) = operator("preemptions", "--format", "json")
    assert shown["cause"] == "course has a booking in default"
    assert sorted(map(bob.status, spots)) == ["ACTIVE", "ACTIVE", "SHELVED_OFFLOADED"]

    ledger.publish(cloud)
    bob.wait_for(record["server"], "ACTIVE")


@contextlib.contextmanager
def killed_at_each_commit(cloud):
    """Leaders that die in turn just before and just after each transaction of their passes.
    Gives a function that runs a pass, and the list of deaths."""
    exclusively, me, deaths = database.Database.exclusively, threading.current_thread(), []
    cloud.stop_queue()
    service, passed = QueueService(), []

    def deadly(db, work, *arguments):
        if threading.current_thread() is not me or db is not service.db:
            return exclusively(db, work, *arguments)
        passed.append(work)
        is_fatal, when = len(passed) > len(deaths) // 2 % 3, ("before", "after")[len(deaths) % 2]

        def work_or_die(connection):
            result = work(connection)
            if is_fatal and when == "before":
                raise Killed(when)
            return result

        result = exclusively(db, work_or_die, *arguments)
        if is_fatal:
            raise Killed(when)
        return result

    def run_pass():
        try:
            service.run_pass()
        except Killed as death:
            deaths.append(death.args[0])
            passed.clear()
            service._leader = None

    with mock.patch.object(database.Database, "exclusively", deadly):
        yield run_pass, deaths
    service.db.exclusively(service._resign)
    cloud.start_queue()


def test_a_members_room_is_charged_once_whenever_the_service_dies(cloud, admin, api):
    member, other = admin.acting_as("member"), admin.acting_as("other")
    for server in other.create_many("c8", 2):
        other.wait_for(server, "ACTIVE")
    made = bookings.book_briefly(cloud, api, "member", 2, C4, begins_in=6, length=12)
    opens, closes = map(hints.moment, (made["from"], made["until"]))
    queued = member.create("c4", {"fairshare:not_before": made["from"]})
    member.wait_for_reason(queued, "")

    with killed_at_each_commit(cloud) as (run_pass, deaths):
        until(lambda: run_pass() or member.status(queued) == "ACTIVE", "the queued server")
        assert opens <= time.time()
        direct = member.create("c4")
        until(lambda: run_pass() or not ledger.rows(cloud, "bookings"), "the booking to end")
        assert {*deaths} == {"before", "after"}
    for server in (queued, direct):
        member.wait_for(server, "SHELVED_OFFLOADED")
        assert shared.term_of(cloud, server, terms.BOOKING).booking["id"] == made["id"]
    ledger.wait_for_passes(cloud)

    room, servers = bookings.charges(cloud, "member")
    assert room == 8 * 12
    assert 0 < servers <= 8 * (time.time() - closes)  # they ran on while no service could end them


def test_an_outage_and_a_deletion_leave_nothing_free_and_nothing_charged_twice(cloud, admin, api):
    member = admin.acting_as("leaver")
    made = book(api, "leaver", 3, begins_in=0)
    cloud.stop_queue()
    gone, stays = (member.wait_for(each, "ACTIVE")["id"] for each in member.create_many("c8", 2))
    member.delete(gone)
    member.wait_until_gone(gone)
    api("leaver", "DELETE", f"/{made['id']}")
    (row,) = ledger.rows(cloud, "bookings")
    time.sleep(2)
    cloud.start_queue()
    shared.wait_for_stage(cloud, stays, "running", terms.BOOKING)
    member.delete(stays)
    member.wait_until_gone(stays)
    until(lambda: all(it["ended"] for it in ledger.rows(cloud, "meters")), "the meters to end")

    (end,) = ledger.query(
        cloud, f"SELECT deleted_at FROM instances WHERE uuid = '{stays}'", "cell1"
    )
    ran_on = hints.moment(end["deleted_at"][:19]) - row["deleted_at"]
    assert bookings.charges(cloud, "leaver") == (
        24 * (row["deleted_at"] - row["made_at"]),
        8 * ran_on,
    )


def test_a_risk_to_the_next_window_does_not_make_this_one_free(cloud, api, operator):
    last = in_seconds(2 * 86400)
    made = bookings.book_briefly(
        cloud, api, "daily", 3, begins_in=0, length=6, repeat="daily", until=last
    )
    operator("drain", "h1", "h2", "h3", "--from", in_seconds(HOUR), "--for", "2d")
    bookings.wait_for(operator, made["id"], state="waiting", at_risk=True)
    ledger.wait_for_passes(cloud)
    (row,) = (each for each in ledger.rows(cloud, "bookings") if each["id"] == made["id"])
    assert bookings.charges(cloud, "daily") == (
        24 * (hints.moment(made["until"]) - row["made_at"]),
        0,
    )


def test_a_window_opens_without_the_queue_service(cloud, alice, bob, api):
    cloud.stop_queue()
    made = book(api, "a", 3, begins_in=2)
    until(lambda: time.time() > hints.moment(made["from"]), "the window")
    bob.wait_for_reason(bob.create("c1", bookings.SHORT), "queued")
    server = alice.boot("c8")
    cloud.start_queue()
    assert shared.shown(alice, server) == hints.moment(made["until"])


def test_room_that_frees_up_between_rounds_stays_booked(cloud, admin, bob, operator):
    ending = [
        bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("c8", 3, bookings.SHORT)
    ]
    for server in ending:
        shared.shown(bob, server)
    ledger.wait_for_passes(cloud)
    room = ("--group", "c" * 32, "--resources", "VCPU=4", "--hosts", bob.host_of(ending[0]))
    operator("booking", "create", *room, "--from", in_seconds(HOUR), "--for", "1h")
    ledger.wait_for_passes(cloud)
    cloud.stop_queue()
    bob.delete(ending[0])
    until(lambda: ending[0] not in Placement(cloud.placement_url).consumers(), "its room")

    bob.boot("c4")
    bob.wait_for_reason(bob.create("c4"), "queued")


def test_unused_room_is_released_and_then_costs_nothing(cloud, bob, api, operator):
    holder = ("--project", "c" * 32, "--user", "d" * 32, "--release-after", "3s")
    window = ("--from", "now", "--for", "1h", "--resources", "VCPU=8", "--count", "3")
    made = operator("booking", "create", *holder, *window, "--format", "json")
    bob.wait_for(bob.create("c8"), "ACTIVE")
    bookings.wait_for(operator, made["id"], state="released")
    operator("booking", "delete", made["id"][:8])
    ledger.wait_for_passes(cloud)
    assert bookings.charges(cloud, "c" * 32) == (24 * 3, 0)


def test_last_weeks_servers_do_not_silently_block_this_weeks(cloud, admin, api, operator, override):
    project = "class"
    teacher = admin.acting_as(project)
    admin.call("PUT", f"/os-quota-sets/{project}", {"quota_set": {"instances": 3}})
    last_week = book(api, project, 3, begins_in=0)["id"]
    this_week = book(api, project, 3, begins_in=7 * 86400)["id"]
    server = teacher.boot("c8")
    shared.wait_for_stage(cloud, server, "running", terms.BOOKING)
    api(project, "DELETE", f"/{last_week}")
    shared.move_end(cloud, server, 0, terms.BOOKING)
    shared.wait_for_stage(cloud, server, "notice", terms.BOOKING)
    shared.move_end(cloud, server, 0, terms.BOOKING)

    bookings.wait_for(operator, this_week, at_risk=True)
    seen = api(project, "GET", f"/{this_week}").json["booking"]
    assert "quota" in seen["risk"]
    assert (seen["in_the_way"], seen["in_the_way_name"]) == ([server], ["vm"])
    override("count_usage_from_placement", True, "quota")
    BookingWatch(cloud.queue.db).run()
    assert api(project, "GET", f"/{this_week}").json["booking"]["risk"] == seen["risk"]

    today = book(api, project, 3, begins_in=0)
    teacher.act(server, "unshelve")
    teacher.wait_for(server, "ACTIVE")
    term = shared.wait_for_stage(cloud, server, "running", terms.BOOKING)
    assert term.booking == {
        "id": today["id"],
        "until": hints.moment(today["until"]),
        "prepaid": True,
        "is_members": True,
    }
    bookings.wait_for(operator, this_week, at_risk=False)
