"""Making, seeing and deleting bookings and drains, and what they keep others from."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from osc_lib import exceptions

from nova_fairshare.api import throttle
from nova_fairshare.changes import booking_changes
from nova_fairshare.db import terms
from nova_fairshare.nova_compat import rpc
from nova_fairshare.queue.round import Rounds
from nova_fairshare.views import metrics
from tests.functional import bookings, replaying
from tests.functional import terms as shared
from tests.functional.bookings import (
    C4,
    HOUR,
    MAY_BOOK,
    SHORT,
    body,
    book,
    error_of,
    in_seconds,
    nothing_left,  # noqa: F401
)
from tests.functional.test_names import PHYSICS, is_for_people, named  # noqa: F401
from tests.testbed.client import until
from tests.testbed.in_process import ledger

slow = pytest.mark.slow


@pytest.fixture
def api(cloud):
    ledger.publish(cloud, pools={"default": {"groups": MAY_BOOK, "price": {"VCPU": 1}}})
    with bookings.serving(cloud) as call:
        yield call


def test_a_booking_binds_the_filter_at_once_and_is_private(cloud, api, bob):
    cloud.stop_queue()
    made = book(api, "a", 3, description="=thesis", repeat="weekly", until=in_seconds(20 * 86400))
    assert (made["own"], made["may_delete"], made["state"]) == (True, True, "waiting")
    assert (made["price"], made["duration"], len(made["windows"])) == (24, HOUR, 3)
    assert (made["hosts"], made["at_risk"], made["pool"]) == (None, False, "default")
    assert made["at_end"] == "shelve"

    endless = bob.create("c1")
    bob.wait_for_reason(endless, "queued")
    bob.boot("c1", SHORT)
    cloud.start_queue()
    bob.wait_for_reason(endless, "booked")

    (seen,) = api("b", "GET").json["bookings"]
    told = {key for key, value in seen.items() if value}
    assert told == {"pool", "count", "resources", "from", "until", "duration", "state", "windows"}
    assert seen.keys() == made.keys()
    (full,) = api("admin", "GET", "?all_projects=true").json["bookings"]
    assert (full["hosts"], full["user"], full["own"]) == (["h1", "h2", "h3"], "a-user", True)
    path = f"/{made['id']}"
    assert not api("a/colleague", "GET", path).json["booking"]["may_delete"]
    for who, method, place, status in (
        ("b", "GET", path, 404),
        ("b", "GET", "/=thesis", 404),
        ("b", "GET", "?all_projects=true", 403),
        ("b", "DELETE", path, 404),
        ("a/colleague", "DELETE", path, 403),
        ("a/reader", "POST", "", 403),
        ("a", "DELETE", path, 204),
        ("a", "DELETE", path, 404),
    ):
        assert api(who, method, place).status_code == status, (who, method, place)
    bob.wait_for(endless, "ACTIVE")


def test_filters_and_an_auditor_reach_no_further_than_they_may(cloud):
    ledger.publish(cloud, pools={"default": {"groups": MAY_BOOK}})
    rules = Path(cloud.conf_file).with_name("fairshare-api-policy.yaml")
    rules.write_text('"fairshare:all_projects": "role:admin or user_id:auditor"')
    ours, theirs = "a" * 32, "b" * 32
    try:
        with bookings.serving(cloud) as api:
            made = book(api, ours)["id"]

            def listed(who, query):
                answer = api(who, "GET", f"?{query}")
                return [it["id"] for it in answer.json.get("bookings", ())]

            for name in ("project", "group"):
                assert listed(ours, f"{name}={ours}") == listed("admin", f"{name}={ours}") == [made]
                assert listed(theirs, f"{name}={ours}") == listed(theirs, f"{name}={theirs}") == []
                assert listed("admin", f"{name}={theirs}") == []
            assert listed(theirs, "pool=default") == [None]

            for auditor in (f"{theirs}/auditor", f"{ours}/auditor"):
                assert not api(auditor, "GET", f"/{made}").json["booking"]["may_delete"]
                assert api(auditor, "DELETE", f"/{made}").status_code == 403
            assert api("admin", "DELETE", f"/{made}").status_code == 204
    finally:
        rules.unlink()


def test_bad_input_names_its_key_and_books_nothing(cloud, api, operator, monkeypatch):
    monkeypatch.setattr(throttle, "WORK_COST", 0)  # on a slow machine these calls would be too many
    for key, wrong in (
        ("for", {"for": "0"}),
        ("for: a capital M is ambiguous", {"for": "60M"}),
        ("for", {"for": "2d", "repeat": "daily"}),
        ("from", {"from": "next Tuesday"}),
        ("from", {"from": in_seconds(-2 * HOUR)}),
        ("until", {"repeat": "daily", "until": "2020-01-01"}),
        ("time_zone", {"time_zone": "Mars/Olympus"}),
        ("time_zone", {"time_zone": "../../etc/passwd"}),
        ("time_zone", {"time_zone": "__init__/x"}),
        ("time_zone", {"time_zone": "localtime"}),
        ("repeat", {"repeat": "often"}),
        ("pool", {"pool": "moon"}),
        ("count", {"count": 0}),
        ("resources", {"resources": {}}),
        ("resources", {"resources": {"VCPU": "many"}}),
        ("release_after", {"release_after": "1s"}),
        ("group", {"group": "b"}),
    ):
        status, code, error = error_of(api("a", "POST", body=body() | wrong))
        assert (status, code, key in error["detail"]) == (400, "invalid_body", True), error
    for too_much in (body(length="101h"), body(begins_in=31 * 86400)):
        assert error_of(api("a", "POST", body=too_much))[:2] == (409, "may_book")
    _, code, error = error_of(api("a", "POST", body=body(4)))  # also more than the hosts have
    assert (code, "24 VCPU" in error["detail"], error["earliest"]) == ("may_book", True, None)

    with mock.patch.object(booking_changes, "MAX_FOR_MEMBERS", 0):
        assert error_of(api("a", "POST", body=body()))[:2] == (409, "too_many")

    window = ("--from", "now", "--for", "1h")
    create = ("booking", "create", "--group", "a" * 32, "--resources", "VCPU=8", *window)
    assert "hosts: 'h9' is not a known host" in operator("drain", "h1", "h9", *window, status=2)
    assert "count" in operator(*create, "--count", "4", status=2)
    assert "too_far" in operator(*create, "--from", in_seconds(800 * 86400), status=2)
    assert "no booking has" in operator("booking", "delete", "nothing", status=2)
    assert not ledger.rows(cloud, "bookings")


def test_of_those_who_book_the_last_room_at_once_one_gets_it(api):
    book(api, "a", 2)
    wanted = body()
    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(lambda who: api(who, "POST", body=wanted), "bcde"))
    assert sorted(each.status_code for each in answers) == [201, 409, 409, 409]

    _, code, error = error_of(next(each for each in answers if each.status_code == 409))
    assert code == "capacity"
    assert api("f", "POST", body=wanted | {"from": error["earliest"]}).status_code == 201


@slow
@pytest.mark.parametrize("is_seen", [False, True])
def test_a_create_cannot_come_between_the_decision_and_the_booking(cloud, api, bob, is_seen):
    ask, started = booking_changes._ask, []
    if not is_seen:
        cloud.stop_queue()

    def overtaken(*arguments):
        answer = ask(*arguments)
        if not started:
            started.append(bob.boot("c1"))
            until(lambda: not is_seen or not ledger.rows(cloud, "holds"), "the hold to end")
        return answer

    with mock.patch.object(booking_changes, "_ask", overtaken):
        assert error_of(api("a", "POST", body=body(3)))[:2] == (409, "capacity")
    assert started


@slow
def test_a_booking_overtakes_a_plan_that_gives_its_room_away(cloud, api, bob, operator):
    first = book(api, "a", 3)
    server, decide, made = bob.create("c8"), Rounds.decide, []
    bob.wait_for_reason(server, "booked")

    def overtaken(rounds, *arguments):
        decision = decide(rounds, *arguments)
        if decision.plan["start"] and not made:
            made.append(book(api, "c", 3))
        return decision

    with mock.patch.object(Rounds, "decide", overtaken):
        api("a", "DELETE", f"/{first['id']}")
        until(lambda: made, "the second booking")
        ledger.wait_for_passes(cloud)
    assert bob.status(server) == "BUILD"
    assert not ledger.rows(cloud, "holds")
    assert [row["id"] for row in operator("booking", "list", "--format", "json")] == [made[0]["id"]]


def test_only_servers_that_need_the_booked_room_end_with_it(cloud, admin, alice, api):
    made = book(api, "a", 4, C4, begins_in=0)
    own_room = alice.boot("c8")
    colleagues = admin.acting_as("a", "colleague").create("c4")
    booked = alice.create_many("c4", 3)

    for server in booked:
        alice.wait_for(server, "ACTIVE")
        assert until(lambda it=server: alice.show(it)["metadata"], "the end") == {
            shared.ENDS_AT: made["until"]
        }
        assert not shared.term_of(cloud, server)
    alice.wait_for_reason(colleagues, "booked")
    assert not alice.show(own_room)["metadata"]
    assert not api("a", "GET", f"/{made['id']}").json["booking"]["at_risk"]

    api("a", "DELETE", f"/{made['id']}")
    alice.wait_for(colleagues, "ACTIVE")
    assert not alice.show(colleagues)["metadata"]
    for server in booked:
        assert shared.wait_for_stage(cloud, server, "running", terms.BOOKING)
        assert alice.show(server)["metadata"] == {shared.ENDS_AT: made["until"]}


def test_a_drain_lists_who_stays_and_keeps_others_off(cloud, admin, bob, operator):
    stays, leaves = bob.boot("c1"), bob.boot("c1", SHORT)
    host = bob.host_of(stays)
    assert bob.host_of(leaves) == host
    shared.shown(bob, leaves)
    ledger.wait_for_passes(cloud)

    window = ("--from", in_seconds(HOUR), "--for", "4h", "--format", "json")
    drain = operator("drain", host.upper(), *window)
    assert [(it["server"], it["host"]) for it in drain["in_the_way"]] == [(stays, host)]
    assert "1 server will not end in time" in drain["risk"]
    newcomer = bob.boot("c1")
    assert bob.host_of(newcomer) != host

    admin.act(newcomer, "os-migrateLive", {"host": None, "block_migration": "auto"})
    admin.wait_for(newcomer, "ACTIVE")
    assert bob.host_of(newcomer) != host  # although it is the fullest
    assert drain["id"][:8] in operator("status")
    registry = metrics.registry(cloud.queue.db, cloud.queue.name)
    labels = {"booking": drain["id"], "pool": "", "group": ""}
    assert registry.get_sample_value("fairshare_booking_at_risk", labels) == 1
    assert bob.actions(stays) == ["create"]

    bob.delete(stays)
    bookings.wait_for(operator, drain["id"], at_risk=False)


@slow
def test_an_evacuation_takes_a_drained_host_only_if_no_other_will_do(cloud, admin, bob, operator):
    fullest = bob.host_of(bob.boot("c4"))
    ledger.wait_for_passes(cloud)
    operator("drain", fullest, "--from", in_seconds(HOUR), "--for", "4h")
    server = bob.boot("c1")
    hosts = [bob.host_of(server)]
    for _ in range(2):
        admin.set_service(hosts[-1], forced_down=True)
        admin.act(server, "evacuate", {})
        until(lambda: bob.host_of(server) != hosts[-1], "the evacuation")
        admin.wait_for(server, "SHUTOFF")
        hosts.append(bob.host_of(server))
    assert hosts.index(fullest) == 2
    for host in hosts[:2]:
        cloud.clean_up_evacuations(host)


@slow
def test_a_replay_keeps_off_a_drained_host(cloud, admin, alice, full, operator):
    server = alice.create("c4")
    alice.wait_for_reason(server, "capacity")
    with mock.patch.object(rpc, "send") as send:
        admin.delete(full["h1"])
        until(lambda: send.called, "the replay to be sent")
    admin.delete(full["h2"])
    operator("drain", "h2", "--from", in_seconds(HOUR), "--for", "1h")
    admin.wait_until_gone(full["h2"])
    admin.set_service("h1", status="disabled")

    replaying.deliver(cloud, send.call_args.args)
    alice.wait_for_reason(server, "booked")
    admin.set_service("h1", status="enabled")
    admin.delete(full["h3"])
    assert alice.host_of(alice.wait_for(server, "ACTIVE")["id"]) != "h2"


@slow
def test_a_booking_moves_off_a_lost_host_or_is_at_risk(cloud, admin, bob, api, operator):
    endless, ending = bob.boot("c8"), bob.boot("c8", SHORT)
    shared.shown(bob, ending)
    ledger.wait_for_passes(cloud)
    made = book(api, "a")["id"]
    (first,) = bookings.wait_for(operator, made)["hosts"]
    (second,) = {"h1", "h2", "h3"} - {first, bob.host_of(endless)}

    with shared.notifications_sent() as sent:

        def announced():
            return [data for event, data in sent if event == "booking.at_risk"]

        admin.set_service(first, forced_down=True)
        bookings.wait_for(operator, made, hosts=[second], at_risk=False)
        admin.set_service(second, forced_down=True)
        row = bookings.wait_for(operator, made, at_risk=True)
        assert [each["server"] for each in row["in_the_way"]] == [endless]
        seen = api("a", "GET", f"/{made}").json["booking"]
        assert (seen["risk"], seen["in_the_way"]) == (row["risk"], [])
        until(announced, "the notification")
        cloud.stop_queue()
        cloud.start_queue()
        time.sleep(3)
        assert [(it["booking_id"], it["in_the_way"]) for it in announced()] == [(made, [])]


@slow
def test_a_users_limit_binds_the_filter_and_an_exempt_group_passes_all(cloud, admin, alice):
    groups = {"course": {"projects": ["a"]}, "services": {"projects": ["s"], "exempt": True}}
    limits = {"course": {"user_limit": {"VCPU": 4}}, "services": {"limit": {"VCPU": 1}}}
    pool = {"groups": limits, "time_limit": {"max": "1h"}}
    ledger.publish(cloud, groups=groups, pools={"default": pool})
    first = alice.boot("c4")
    until(lambda: not ledger.rows(cloud, "holds"), "the totals to count it")
    second = alice.create("c1")
    assert "user" in alice.wait_for_reason(second, "limit")
    admin.acting_as("a", "colleague").boot("c4")

    service = admin.acting_as("s")
    running = [service.boot("c8"), service.boot("c8")]
    assert "No valid host" in service.wait_for_fault(service.create("c8"))
    assert [shared.term_of(cloud, each) for each in running] == [None, None]
    alice.delete(first)
    alice.wait_for(second, "ACTIVE")


@slow
def test_the_client_and_the_command_show_names_and_local_times(cloud, named):  # noqa: F811
    lab = {"group": "course", "count": 1, "resources": C4, "from": in_seconds(HOUR), "for": "1h"}
    lab["at_end"] = "delete"
    pool = {"groups": MAY_BOOK | {"course": MAY_BOOK["*"]}, "bookings": {"lab": lab}}
    ledger.publish(cloud, groups={"course": {"projects": [PHYSICS]}}, pools={"default": pool})
    day = in_seconds(2 * 86400)[:10]
    create = f"booking create --from {day}T9:00 --for 3h --time-zone asia/tokyo --count 3"

    shown = named.openstack("biology", f"{create} --flavor c8 --description run")
    assert all(it in shown for it in ("biology", "bob", f"{day} 09:00 JST", "8 VCPU, 4 GiB")), shown
    after_the_shelves = f"12:01 JST: --from {day}T03:01:00Z"
    with pytest.raises(exceptions.CommandError, match=after_the_shelves):
        named.openstack("physics", f"{create} --resources vcpu=8,MEMORY_MB=1GiB")
    for listed in (
        named.openstack("admin", "booking list --all-projects"),
        named.operator("booking list"),
    ):
        assert is_for_people(listed), listed
        assert all(each in listed for each in ("default/lab", "biology", "run")), listed
    assert "biology" not in named.openstack("physics", "booking list --long")
    assert "biology" not in named.operator("booking list --project physics")
    shown = named.openstack("physics", "booking show default/lab")
    assert "course" in shown
    assert re.search(r"at_end +\| delete", shown), shown
    with pytest.raises(exceptions.CommandError, match="in the policy"):
        named.openstack("admin", "booking delete lab")
    named.openstack("biology", "booking delete run")
    assert "run" not in named.operator("booking list")
