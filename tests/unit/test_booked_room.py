"""Bookings, drains, limits for each user and exempt groups, as libcore decides them."""

import random
import zoneinfo
from collections import Counter
from datetime import datetime, timedelta

import pytest

from nova_fairshare import engine
from tests.unit import clouds, timed
from tests.unit.seeds import each_seed
from tests.unit.timed import EPOCH, claim, one_pool, reasons

HOUR, DAY = 3600, 86400
LAB = {"group": "c", "count": 2, "resources": {"VCPU": 4}, "from": EPOCH + HOUR, "for": "3h"}
NO_POLICY = engine.Policy(engine.EMPTY)


def with_lab(hosts, lab=None, **snapshot):
    return one_pool(hosts, {"bookings": {"lab": LAB | (lab or {})}}, {"c": {}}, **snapshot)


def book_some(service, draw):
    """Each at its own time, or else at the earliest that the refusal offers. Returns their ids."""
    kept = set()
    for number in range(3):
        booking = clouds.booking(draw) | {"id": f"b{number}", "pool": "p"}
        booking["from"] += 1500
        answer = service.policy.book(service.text(), **booking)
        if not answer["kept"] and answer.get("earliest"):
            booking["from"] = answer["earliest"]
            answer = service.policy.book(service.text(), **booking)
            assert answer["kept"]
        if answer["kept"]:
            service.snapshot["bookings"].append(booking)
            service.snapshot["booked"] = [*service.snapshot["booked"], answer["booked"]]
            kept.add(booking["id"])
    return kept


def guaranteed(plan):
    """The projects outside the policy that have a guarantee in the pool of those bookings."""
    groups = plan["pools"]["p"]["groups"]
    return {name for name in groups.keys() & clouds.PROJECTS if groups[name]["guarantee"]}


def unlent(service):
    """Each amount that is guaranteed in that pool and not lent, by group and class."""
    stated = service.document["pools"]["p"]["groups"]
    amounts = Counter()
    for name, group in service.plan["pools"]["p"]["groups"].items():
        settings = stated.get(name, stated.get("*", {}))
        if settings.get("guarantee") and not settings.get("lend"):
            amounts.update({(name, c): amount for c, amount in group["guarantee"].items()})
    return amounts


@each_seed(40, open=2)
def test_a_booking_that_was_accepted_has_its_room_in_every_window(seed, seen):
    """Until a project comes for its guarantee under "*", to which a booking must give way.
    It must also give way to an unlent guarantee that had shrunk, and grows when a project goes."""
    service, late = timed.generate(seed)
    service.settle()
    kept = book_some(service, clouds.Draw(seed))
    at_first = unlent(service)
    service.settle()
    while kept and service.next_change() and service.elapsed < DAY + 12_000:
        if late:
            before = guaranteed(service.plan)
            service.submit(late.pop())
            if guaranteed(service.settle()) - before:
                return
        own = [each for each in service.step()["bookings"] if each["id"] in kept]
        if unlent(service) - at_first:
            own = [each for each in own if not each["at_risk"]]
        kept = {each["id"] for each in own}
        assert not any(each["at_risk"] for each in own)
        held = Counter()
        for each in own:
            for host, (servers, *_) in (
                each["room"][0]["hosts"].items() if each["state"] == "open" else ()
            ):
                held[host] += servers * each["resources"]["VCPU"]
        others = [each for each in service.snapshot["servers"] if each.get("booking") not in kept]
        for host in service.snapshot["hosts"]:
            free = host["capacity"]["VCPU"] - clouds.used_on(host, others)["VCPU"]
            assert held[host["name"]] <= max(free, 0)
        seen["open"] += held.total() > 0


def test_only_a_server_that_needs_the_booking_ends_with_it():
    servers = [claim("a1", 8, host="h1", ends_in=HOUR), claim("a2", 4, host="h2", ends_in=HOUR)]
    early = claim("c0", 4, waited=2 * HOUR)
    waiting = [early, *(claim(f"c{n}", 4, not_before=EPOCH + HOUR) for n in (1, 2, 3))]
    service = with_lab([8, 4], servers=servers, waiting=waiting)
    service.snapshot["waiting"].append(claim("c4", 4, waited=HOUR))
    estimates = {each["id"]: each["expected_in"] for each in service.round()["wait"]}
    service.advance(HOUR)
    plan = service.round()
    assert {each["id"]: each["time_limit"] for each in plan["start"]} == {
        "c0": None,
        "c1": 3 * HOUR,
        "c2": 3 * HOUR,
    }
    assert [estimates[name] for name in ("c0", "c1", "c2", "c4")] == [HOUR, HOUR, HOUR, 4 * HOUR]


@pytest.mark.parametrize("is_new", [False, True])
def test_booked_servers_leave_their_holder_its_guarantee(is_new):
    pool = {"bookings": {"lab": LAB | {"from": EPOCH}}, "groups": {"c": {"guarantee": {"VCPU": 4}}}}
    servers = [claim("c0", 4, host="h1", booking="default/lab", ends_in=3 * HOUR)]
    service = one_pool([16], pool, {"c": {}}, servers=servers)
    service.round()
    for request in (claim("a1", 4), claim("a2", 1), claim("c1", 4)):
        if is_new:
            service.submit(request)
        else:
            service.snapshot["waiting"].append(request)
        service.round()
    assert service.starts.keys() == {"a1", "c1"}
    assert [each["id"] for each in service.snapshot["servers"] if "booking" in each] == ["c0"]
    service.remove({"c0"})
    assert not service.round()["bookings"][0]["at_risk"]


@pytest.mark.parametrize(("term", "starts"), [(HOUR, True), (HOUR + 1, False)])
def test_a_drain_during_a_window_binds_no_server_that_ends_before_it(term, starts):
    """While h1 is drained, the booking and the guarantee leave four cores."""
    drain = {"hosts": ["h1"], "from": EPOCH + HOUR, "for": "1h"}
    pool = {"bookings": {"lab": LAB | {"from": EPOCH}, "drain": drain}}
    pool["groups"] = {"b": {"guarantee": {"VCPU": 4}}}
    servers = [claim("a0", 12, host="h1", ends_in=600)]
    service = one_pool([16, 16], pool, {"b": {}, "c": {}}, servers=servers)
    service.snapshot["waiting"] = [claim("a1", 8, time_limit=term)]
    assert bool(service.round()["start"]) == starts
    assert not any(each["at_risk"] for each in service.round()["bookings"])


def test_booked_servers_fill_the_guarantee_that_a_departing_server_leaves():
    pool = {"bookings": {"lab": LAB | {"from": EPOCH}}, "groups": {"c": {"guarantee": {"VCPU": 4}}}}
    servers = [
        claim("c0", 4, host="h1", booking="default/lab", ends_in=3 * HOUR),
        claim("c1", 4, host="h1", ends_in=0),
    ]
    service = one_pool([12, 4], pool | {"headroom": {"VCPU": 2}}, {"c": {}}, servers=servers)
    service.snapshot["waiting"] = [claim("a1", 4)]
    assert not service.settle()["bookings"][0]["at_risk"]
    assert not service.starts


def test_a_server_that_is_being_shelved_in_a_window_does_not_put_it_at_risk():
    servers = [claim("c0", 4, host="h1", booking="default/lab", ends_in=0)]
    service = with_lab([8], {"from": EPOCH - HOUR}, servers=servers, shelve_takes=60)
    assert not service.round()["bookings"][0]["at_risk"]


@pytest.mark.parametrize("server", [{"ends_in": 60}, {"ends_in": 3 * HOUR, "preemptible": True}])
def test_no_booking_counts_on_room_that_goes_back_to_an_open_window(server):
    """The headroom leaves eight cores, which are all the open window's."""
    pool = {"bookings": {"lab": LAB | {"from": EPOCH}}, "headroom": {"VCPU": 8}}
    servers = [claim("c0", 4, host="h1", booking="default/lab") | server]
    service = one_pool([16], pool, {"c": {}}, servers=servers)
    booking = LAB | {"id": "new", "pool": "default", "count": 1}
    assert not service.policy.book(service.text(), **booking)["kept"]


def test_no_booking_counts_on_a_preemptible_server_in_an_open_window_on_its_host():
    server = claim("c0", 4, host="h1", booking="default/lab", ends_in=3 * HOUR, preemptible=True)
    service = with_lab([8], {"from": EPOCH}, servers=[server])
    booking = LAB | {"id": "new", "pool": "default", "count": 1}
    assert not service.policy.book(service.text(), **booking)["kept"]


@pytest.mark.parametrize("term", [60, 3 * HOUR])
def test_the_room_of_a_preemptible_server_in_an_open_window_is_not_spare_for_a_later_one(term):
    bookings = {"lab": LAB | {"from": EPOCH}, "later": LAB | {"count": 1}}
    server = claim("c0", 4, host="h1", booking="default/lab", ends_in=term, preemptible=True)
    service = one_pool([12], {"bookings": bookings}, {"c": {}}, servers=[server])
    service.snapshot["waiting"] = [claim("a1", 4)]
    assert not service.round()["start"]


def test_an_exempt_group_may_use_the_headroom_beside_a_booking():
    pool = {"bookings": {"lab": LAB | {"from": EPOCH}}, "headroom": {"VCPU": 4}}
    waiting = [claim("e1", 8), claim("a", 1)]
    service = one_pool([16], pool, {"c": {}, "e": {"exempt": True}}, waiting=waiting)
    assert not service.settle()["bookings"][0]["at_risk"]
    assert service.starts.keys() == {"e1"}


def test_no_booking_counts_on_preempting_a_server_on_a_drained_host():
    drain = {"hosts": ["h1"], "from": EPOCH + HOUR, "for": "1h"}
    pool = {"bookings": {"drain": drain}, "groups": {"b": {"guarantee": {"VCPU": 4}}}}
    servers = [claim("a0", 8, host="h1", preemptible=True)]
    service = one_pool([8, 8], pool, {"b": {}, "c": {}}, servers=servers)
    booking = LAB | {"id": "new", "pool": "default"}
    assert not service.policy.book(service.text(), **booking)["kept"]
    service.remove({"a0"})
    assert service.policy.book(service.text(), **booking | {"count": 1})["kept"]


def test_booked_servers_come_on_top_of_the_share():
    service = with_lab([8], now=EPOCH + 2 * HOUR, waiting=[claim("c1", 4)])
    assert service.settle()["pools"]["default"]["groups"]["c"]["standing"] == 0


def test_a_users_booking_is_not_a_colleagues_and_is_released_when_unused():
    booking = LAB | {"id": "x", "pool": "default", "user": "ann"}
    service = one_pool([8], bookings=[booking], now=EPOCH + HOUR)
    service.round()
    assert service.submit(claim("c1", 4, user="bob"))["reason"] == "booked"
    assert service.submit(claim("c2", 4, user="ann", time_limit=60))["prepaid"]
    service.round()
    while "c1" not in service.starts:
        service.step()
    assert (service.starts["c1"], service.plan["bookings"][0]["state"]) == (60 + 1800, "released")


@pytest.mark.parametrize(("waited", "state"), [(1900, "open"), (100, "released")])
def test_room_is_not_released_for_an_outage_through_which_its_holder_waited(waited, state):
    booking = LAB | {"id": "x", "pool": "default", "user": "ann"}
    waiting = [claim("c1", 4, user="ann", waited=waited)]
    service = one_pool([8], bookings=[booking], waiting=waiting, now=EPOCH + HOUR + 2000)
    plan = service.policy.plan(service.text())
    assert plan["bookings"][0]["state"] == state
    assert ("booking" in plan["start"][0]) == (state == "open")


def test_a_booking_moves_when_its_host_fails_or_else_is_at_risk():
    servers = [claim("a1", 4, host="h2", ends_in=HOUR), claim("a2", 4, host="h3")]
    service = with_lab([8] * 3, servers=servers)
    seen = []
    for _ in range(3):
        (booking,) = service.round()["bookings"]
        seen.append((booking["hosts"], booking["at_risk"], booking["in_the_way"]))
        for host in service.snapshot["hosts"]:
            host["up"] = host.get("up", True) and host["name"] not in booking["hosts"][:1]
    assert seen[0] == (["h2"], False, [])
    assert seen[1][1:] == (False, [])
    assert seen[2] == (["h3"], True, ["a2"])


def test_preemptible_servers_use_the_room_and_get_notice_in_time():
    waiting = [claim(f"a{n}", 4, preemptible=True) for n in range(3)]
    service = with_lab([12], waiting=waiting, preemption_notice=300, shelve_takes=60)
    plan = service.settle()
    assert (len(service.starts), plan["again_in"]) == (3, HOUR - 360)
    service.advance(plan["again_in"])
    assert [each["cause"] for each in service.round()["preempt"]] == ["booking"] * 2
    service.snapshot["waiting"] = [claim("b", 4, preemptible=True)]
    assert reasons(service.round()) == {"b": "booked"}


@pytest.mark.parametrize("host", ["h1", "h2"])
@pytest.mark.parametrize(("opens_in", "moves"), [(200, False), (HOUR, True)])
def test_no_move_keeps_a_preemptible_server_in_the_room_of_a_window(host, opens_in, moves):
    """The request fits once a1 has moved from h1 to h2."""
    lab = LAB | {"count": 1, "hosts": [host], "from": EPOCH + opens_in}
    pool = {"bookings": {"lab": lab}, "migrate": {}, "reserve_after": 0}
    servers = [claim("a1", 6, host="h1", preemptible=True), claim("a2", 2, host="h2")]
    waiting = [claim("a3", 4, waited=60, hosts=["h1"])]
    service = one_pool([8, 8], pool, {"c": {}}, servers=servers, waiting=waiting, may_move=True)
    assert bool(service.round()["move"]) == moves


def test_a_drain_lists_who_stays_stops_nobody_and_is_avoided():
    servers = [claim("a1", 1, host="h1", preemptible=True), claim("a2", 1, host="h1", ends_in=60)]
    drain = {"id": "d", "hosts": ["h1"], "from": EPOCH + 60, "for": "1h"}
    service = one_pool([8, 8], servers=servers, bookings=[drain])
    assert service.round()["bookings"][0]["in_the_way"] == ["a1"]
    assert service.submit(claim("b1", 1), partial=True)["needs_hosts"]
    assert "needs_hosts" not in service.submit(claim("b2", 1, time_limit=60), partial=True)
    moving = {
        "version": 1,
        "now": EPOCH,
        "booked": service.plan["bookings"],
        "waiting": [claim("m", 1)],
    }
    offer = {"pools": ["default"], "move": True, "partial": True}
    assert service.policy.admit(engine.encode(moving), engine.encode(offer))["avoid"] == ["h1"]
    assert not service.step()["preempt"]
    assert service.submit(claim("b3", 1, time_limit=1))["hosts"] == ["h2"]


MAY_BOOK = {"resources": {"VCPU": 8}, "hours": 7, "ahead": "9d"}


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ({}, None, ""),
        ({"count": 3}, "may_book", "8 VCPU at once"),
        ({"from": EPOCH + HOUR}, "may_book", "8 VCPU at once"),
        ({"for": "5h"}, "may_book", "7 hours"),
        ({"from": EPOCH + 10 * DAY}, "may_book", "9d ahead"),
        ({"group": "other"}, "may_book", "only operators"),
        ({"user": "poor"}, "credits", "user poor"),
        ({"from": EPOCH + 800 * DAY}, "too_far", "from"),
        ({"resources": {"VCPU": 33}}, "may_book", "8 VCPU at once"),
        ({"resources": {"VCPU": 33}, "user": None}, "capacity", "count and resources"),
    ],
)
def test_what_a_user_may_book(change, reason, words):
    policy = {
        "version": 1,
        "groups": {"c": {}},
        "pools": {"default": {"price": {"VCPU": 1}, "groups": {"c": {"may_book": MAY_BOOK}}}},
        "credits": {"users": {"poor": {"budget": {"amount": 23, "charge": "hour"}}}},
    }
    earlier = LAB | {"id": "x", "pool": "default", "user": "ann"}
    service = timed.Service(
        policy, {"hosts": [{"name": "h", "capacity": {"VCPU": 32}}], "bookings": [earlier]}
    )
    booking = LAB | {"user": "bob", "from": EPOCH + DAY} | change
    answer = service.policy.book(service.text(), **{k: v for k, v in booking.items() if v})
    assert answer.get("reason") == reason
    assert words in answer.get("detail", "")
    assert reason or answer["price"] == 8 * 3 * engine.MILLION


def test_a_refusal_offers_the_earliest_window():
    service = with_lab([8], servers=[claim("a", 4, host="h1", ends_in=HOUR)])
    answer = service.policy.book(service.text(), **LAB | {"from": EPOCH + 60})
    assert (answer["reason"], answer["earliest"]) == ("capacity", EPOCH + 4 * HOUR)


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"for": None, "until": EPOCH}, "until: must be after from"),
        ({"time_zone": "Europe/Zurch"}, 'time_zone: "Europe/Zurch" is not a known zone'),
        ({"time_zone": "../x"}, "time_zone"),
        ({"from": "2027-02-30T09:00"}, "from: must be a date"),
        ({"for": "2d", "repeat": "daily"}, "for: is longer"),
        ({"resources": {"VCPU": "10%"}}, "resources"),
        ({"group": None}, "group: is required"),
    ],
)
def test_a_bad_booking_names_its_key(change, place):
    booking = {key: value for key, value in (LAB | change).items() if value}
    policy = {"version": 1, "groups": {"c": {}}, "pools": {"p": {"bookings": {"lab": booking}}}}
    with pytest.raises(ValueError, match=f"^pools.p.bookings.lab.{place}"):
        engine.Policy(engine.encode(policy))


def test_a_booking_that_the_hosts_do_not_allow_is_warned_of():
    plan = with_lab([4], {"hosts": ["h1", "h9"]}).round()
    assert [each["code"] for each in plan["warning_details"]] == [
        "unknown_host",
        "booking_too_large",
        "booking_idles_room",
    ]


@pytest.mark.parametrize("zone", ["Europe/Zurich", "America/Santiago", "Australia/Lord_Howe"])
@pytest.mark.parametrize("hour", ["00:15", "02:15", "09:00", "23:30"])
def test_windows_keep_their_local_hour_through_daylight_saving(zone, hour):
    """A skipped hour is read as the next, and a repeated one counts the first time."""
    first = datetime.fromisoformat(f"2027-01-01T{hour}").replace(tzinfo=zoneinfo.ZoneInfo(zone))
    days = [first + timedelta(days=n) for n in range(365)]
    booking = {"from": f"2027-01-01T{hour}", "for": "2h", "time_zone": zone, "until": "2027-12-31"}
    for repeat, chosen in (
        ("daily", days),
        ("weekly", days[::7]),
        ("weekdays", [d for d in days if d.weekday() < 5]),
    ):
        found = NO_POLICY.windows(0, 2 * EPOCH, repeat=repeat, **booking)
        assert found == [[day.timestamp(), day.timestamp() + 7200] for day in chosen]


def test_a_users_limit_spans_the_groups_below_and_reaches_the_filter():
    groups = {"course": {}, "a": {"parent": "course"}, "b": {"parent": "course"}}
    pool = {"groups": {"course": {"user_limit": {"VCPU": 4}}}}
    service = one_pool([32], pool, groups, servers=[claim("a1", 3, host="h1", user="ann")])
    service.round()
    refusal = service.submit(claim("b1", 2, user="ann"))
    assert (
        refusal["detail"] == "user ann would pass course's limit of 4 VCPU for each user in default"
    )
    assert service.submit(claim("b2", 2, user="bob"))["planned"]


def test_an_exempt_group_goes_first_has_no_term_is_never_preempted_and_never_waits():
    pool = {
        "time_limit": {"max": "1h"},
        "price": {"VCPU": 1},
        "groups": {"*": {"limit": {"VCPU": 4}}},
    }
    waiting = [claim("a", 2, waited=500), claim("s1", 8, preemptible=True), claim("s2", 8)]
    service = one_pool([8], pool, {"s": {"exempt": True}}, waiting=waiting)
    plan = service.round()
    assert [(each["id"], each["time_limit"]) for each in plan["start"]] == [("s1", None)]
    assert [each["id"] for each in plan["refuse"]] == ["s2"]
    assert not service.round()["preempt"]


def test_the_simulator_keeps_each_window_and_says_what_a_limit_cuts_short():
    pool = {"time_limit": {"max": "5h"}, "bookings": {"lab": LAB | {"repeat": "daily"}}}
    service = one_pool([8, 8], pool, {"c": {}})
    rows = "".join(f"{n * 2 * HOUR},{(3 + n % 4) * HOUR},a,4\n" for n in range(48))
    trace = f"submit,lifetime,project,VCPU\n{rows}".encode()
    result = service.policy.simulate(service.text(), trace, abs, max_wait=DAY)
    assert result["bookings"] == {"default/lab": {"windows": 4, "kept": 4}}
    assert result["cut_short"] == {"requests": 12, "servers": 12, "core_hours": 48, "refused": 0}
    assert result["failed"] == 0


@each_seed(40, started=5)
def test_whatever_happens_between_rounds_no_host_is_overfilled(seed, seen):
    rng = random.Random(seed)
    service, late = timed.generate(seed)
    for _ in range(12):
        before = {each["id"] for each in service.snapshot["servers"]}
        service.round(notice=rng.random() < 0.5)
        if late and not any("kept" in each for each in service.snapshot["waiting"]):
            service.submit(late.pop())
        for request in service.snapshot["waiting"]:
            request["may_preempt"] = rng.random() < 0.5
        service.policy.fits(service.text(), [claim("b", rng.choice([1, 8]))])
        servers = service.snapshot["servers"]
        hosts = {host["name"]: host for host in service.snapshot["hosts"]}
        for server in (each for each in servers if each["id"] not in before):
            host = hosts[server["host"]]
            used = clouds.used_on(host, servers)
            assert host["up"]
            assert all(used[name] <= host["capacity"][name] for name in server["resources"])
            seen["started"] += 1
        service.advance(rng.choice([1, 100, 600]))


def test_a_booking_pays_and_keeps_room_only_for_the_classes_that_it_names():
    booking = LAB | {"id": "x", "pool": "default", "user": "ann"}
    policy = {"version": 1, "pools": {"default": {"price": {"VCPU": 1, "PGPU": 100}}}}
    policy["credits"] = {"users": {"*": {"in_use": 500}}}
    snapshot = {
        "now": EPOCH + HOUR,
        "hosts": [{"name": "h", "capacity": {"VCPU": 8, "PGPU": 4}}],
        "bookings": [booking],
        "waiting": [claim("c1", 4, user="ann"), claim("c2", 4, user="ann")],
    }
    snapshot["waiting"][1]["resources"]["PGPU"] = 4
    plan = timed.Service(policy, snapshot).round()
    assert {each["id"]: each["prepaid"] for each in plan["start"]} == {"c1": True, "c2": False}


@pytest.mark.parametrize("most", [0, 1])
def test_a_booking_takes_last_windows_yielded_server_within_the_rate_limit(most):
    servers = [claim("c0", 8, host="h1", ends_in=-DAY, at_end="yield", booking="default/lab")]
    plan = with_lab([8], servers=servers, now=EPOCH + HOUR, max_victims=most).round()
    assert len(plan["preempt"]) == most


@pytest.mark.parametrize(
    ("holder", "per_hour", "named", "victims"),
    [({"user": "u"}, 5, 1, 1), ({"user": "u"}, 5, 2, 0), ({"user": "u"}, 1, 0, 0), ({}, 1, 9, 1)],
)
def test_members_bookings_take_half_of_the_hourly_victims(holder, per_hour, named, victims):
    booking = LAB | {"id": "b", "pool": "default", "from": EPOCH} | holder
    servers = [claim("a", 8, host="h1", preemptible=True)]
    facts = {"victims_per_hour": per_hour, "members_victims": named}
    plan = one_pool([8], {}, {"c": {}}, servers=servers, bookings=[booking], **facts).round()
    assert len(plan["preempt"]) == victims


def test_a_server_that_yields_is_in_the_way_of_a_drain():
    servers = [claim("a", 1, host="h1", ends_in=5, at_end="yield")]
    drain = {"id": "d", "hosts": ["h1"], "from": EPOCH + 60, "for": "1h"}
    plan = one_pool([8], servers=servers, bookings=[drain]).round()
    assert plan["bookings"][0]["in_the_way"] == ["a"]


def members_booking(may_book, resources, count):
    """The answer on 100 hosts, each with 256 cores, 256 GiB and 2,000 GB, and 16 with a GPU."""
    host = {"VCPU": 256, "MEMORY_MB": 262_144, "DISK_GB": 2000}
    hosts = [{"name": f"h{n}", "capacity": host | {"PGPU": int(n < 16)}} for n in range(100)]
    pool = {"groups": {"*": {"may_book": {"resources": may_book}}}}
    service = timed.Service({"version": 1, "pools": {"default": pool}}, {"hosts": hosts})
    asked = LAB | {"user": "ann", "resources": resources, "count": count}
    return service.policy.book(service.text(), **asked).get("detail", "kept")


@pytest.mark.parametrize(
    ("may_book", "resources", "count", "words"),
    [
        ({"VCPU": 64}, {"VCPU": 8, "MEMORY_MB": "32GiB", "DISK_GB": 160}, 8, "kept"),
        ({"VCPU": 64}, {"VCPU": 8, "PGPU": 1}, 1, "kept"),
        ({"VCPU": 64}, {"VCPU": 1, "PGPU": 1}, 16, "1 PGPU at once"),
        ({"VCPU": 64}, {"MEMORY_MB": "256GiB"}, 100, "262144 MEMORY_MB at once"),
        ({"VCPU": 64, "PGPU": 8}, {"MEMORY_MB": "256GiB"}, 2, "262144 MEMORY_MB at once"),
        ({"VCPU": 64, "PGPU": 0}, {"VCPU": 8, "MEMORY_MB": "32GiB"}, 8, "kept"),
        ({"VCPU": 16}, {"VCPU": 8, "MEMORY_MB": "64GiB"}, 2, "kept"),
        ({"VCPU": "5%"}, {"DISK_GB": 2000}, 21, "40000 DISK_GB at once"),
        ({"VCPU": "25%"}, {"DISK_GB": 2000}, 51, "100000 DISK_GB at once"),
        ({"VCPU": "75%"}, {"DISK_GB": 2000}, 76, "150000 DISK_GB at once"),
        ({"VCPU": 0}, {"DISK_GB": 1}, 1, "0 DISK_GB at once"),
        ({}, {"DISK_GB": 2000}, 100, "kept"),
    ],
)
def test_may_book_bounds_the_classes_that_it_leaves_out(may_book, resources, count, words):
    assert words in members_booking(may_book, resources, count)


def under_a_cap(cap, **snapshot):
    pool = {"price": {"VCPU": 1}, "groups": {"*": {"may_book": {}}}}
    policy = {"version": 1, "pools": {"default": pool}, "credits": {"users": {"*": cap}}}
    hosts = [{"name": "h1", "capacity": {"VCPU": 12}}]
    bookings = [LAB | {"id": "x", "pool": "default", "user": "ann"}]
    return timed.Service(policy, {"hosts": hosts, "bookings": bookings} | snapshot)


@pytest.mark.parametrize(("begins", "reason"), [(2 * HOUR, "credits"), (DAY, None)])
def test_bookings_that_overlap_count_together_towards_a_cap(begins, reason):
    service = under_a_cap({"in_use": 8})
    another = LAB | {"user": "ann", "count": 1, "from": EPOCH + begins}
    assert service.policy.book(service.text(), **another).get("reason") == reason


def test_prepaid_servers_count_towards_a_cap_beside_ordinary_ones():
    servers = [claim("c0", 4, host="h1", user="ann")]
    waiting = [claim(name, 4, user="ann") for name in ("c1", "c2")]
    service = under_a_cap({"in_use": 8}, servers=servers, waiting=waiting, now=EPOCH + HOUR)
    plan = service.settle()
    assert (list(service.starts), list(reasons(plan))) == (["c1"], ["c2"])
    assert plan["credits"]["users"]["ann"]["in_use"] == 8


@pytest.mark.parametrize("charge", ["hour", "launch"])
def test_a_prepaid_server_needs_no_budget(charge):
    servers, waiting = [claim("a", 4, host="h1")], [claim("c1", 4, user="ann")]
    budget = {"budget": {"amount": 1, "charge": charge}}
    plan = under_a_cap(budget, servers=servers, waiting=waiting, now=EPOCH + HOUR).round()
    assert [each["prepaid"] for each in plan["start"]] == [True]
    assert plan["credits"]["users"]["ann"]["due"] == 0


@pytest.mark.parametrize(
    ("sizes", "cap", "state"),
    [([8], 99, "open"), ([12], 99, "released"), ([8, 12], 99, "open"), ([8], 11, "released")],
)
def test_only_a_request_that_could_use_the_room_keeps_it_from_being_released(sizes, cap, state):
    """A server that has outstayed its end is in their way."""
    servers = [claim("c0", 4, host="h1", user="ann"), claim("a", 8, host="h1", ends_in=-1)]
    waiting = [claim(f"c{n}", n, user="ann", waited=60 - n) for n in sizes]
    service = under_a_cap({"in_use": cap}, servers=servers, waiting=waiting, now=EPOCH + HOUR + 60)
    plan = service.policy.plan(service.text())
    for request in waiting:
        request["waited"] += HOUR
    plan_time = EPOCH + 2 * HOUR + 60
    later = service.text(now=plan_time, booked=plan["bookings"])
    plan = service.policy.plan(later)
    assert plan["bookings"][0]["state"] == state
    under_the_cap = service.text(now=plan_time, booked=plan["bookings"], servers=servers[1:])
    assert service.policy.plan(under_the_cap)["bookings"][0]["state"] == state


@pytest.mark.parametrize("now", [EPOCH, EPOCH + HOUR])
def test_a_booking_that_the_pool_cannot_keep_takes_nothing_from_its_holders_guarantee(now):
    guarantee = {"guarantee": {"VCPU": 8}}
    pool = {"groups": {"c": guarantee, "d": guarantee}, "bookings": {"lab": LAB}}
    servers = [claim("d1", 8, host="h2"), claim("z1", 4, host="h3")]
    service = one_pool([8] * 3, pool, {"c": {}, "d": {}}, servers=servers, now=now)
    plan = service.round()
    assert [(each["at_risk"], each["missing"]) for each in plan["bookings"]] == [(True, 1)]
    assert "guarantee" in plan["warnings"][0]
    assert "planned" not in service.submit(claim("z2", 4))
    service.snapshot["waiting"] += [claim(f"c{n}", 4) for n in (1, 2, 3)]
    terms = {each["id"]: each["time_limit"] for each in service.round()["start"]}
    assert terms == {"c1": None, "c2": None} | ({"c3": 3 * HOUR} if now > EPOCH else {})


def yielding(term, lab=None, **snapshot):
    pool = {"time_limit": {"default": term, "at_end": "yield"}}
    pool["bookings"] = {"lab": LAB | (lab or {})}
    return one_pool([8], pool, {"c": {}}, preemption_notice=900, shelve_takes=60, **snapshot)


def test_a_server_that_yields_has_time_for_its_notice_before_a_window():
    too_long = yielding(HOUR - 959)
    too_long.round()
    assert too_long.submit(claim("a", 8))["reason"] == "booked"
    service = yielding(HOUR - 1000, waiting=[claim("a", 8)])
    service.settle()
    assert service.policy.extend(service.text(), id="a.0")["ends_in"] == HOUR - 960
    while not service.round()["preempt"]:
        service.advance(service.plan["again_in"])
    assert service.elapsed == HOUR - 960


@pytest.mark.parametrize(("gap", "kept"), [(60, False), (960, True)])
def test_a_window_whose_servers_yield_keeps_its_room_through_their_notice(gap, kept):
    service = yielding(DAY, {"at_end": "yield"})
    after = LAB | {"from": EPOCH + 4 * HOUR + gap}
    assert service.policy.book(service.text(), **after)["kept"] == kept


@pytest.mark.parametrize(("most", "named"), [(9, ["a2"]), (0, [])])
def test_preemptible_servers_on_other_hosts_make_way_where_the_total_lacks_room(most, named):
    sizes = {"a1": 5, "a2": 3}
    servers = [claim(name, n, host="h2", preemptible=True) for name, n in sizes.items()]
    pool = {"headroom": {"VCPU": 3}, "bookings": {"lab": LAB}}
    service = one_pool([8, 8], pool, {"c": {}}, servers=servers, preemption_notice=300)
    service.snapshot["max_victims"] = most
    assert not service.round()["preempt"]
    service.advance(HOUR - 300)
    assert [each["id"] for each in service.round()["preempt"]] == named
    assert not service.round()["preempt"]


def test_no_preemption_counts_on_room_that_goes_back_to_a_guarantee_before_a_window():
    """Once b1 has ended, its guarantee and the booking take all the cores, with b2 or without."""
    groups = {"a": {"guarantee": {"VCPU": 2}, "lend": True}, "b": {"guarantee": {"VCPU": 4}}}
    pool = {"bookings": {"lab": LAB}, "groups": groups}
    servers = [claim("b1", 4, host="h1", ends_in=60), claim("b2", 2, host="h1", preemptible=True)]
    service = one_pool([12], pool, {name: {} for name in "abc"}, servers=servers)
    service.snapshot |= {"waiting": [claim("a1", 2)], "preemption_notice": HOUR}
    service.settle()
    assert not service.round()["bookings"][0]["at_risk"]
    assert [each["id"] for each in service.snapshot["servers"]] == ["b1", "b2"]


def test_a_class_of_which_a_booking_asks_nothing_counts_towards_no_limit():
    bookings = [
        LAB
        | {"id": f"b{n}", "pool": "default"}
        | {"resources": {"VCPU": 1} | {f"CUSTOM_{n}_{k}": 0 for k in range(30)}}
        for n in range(9)
    ]
    assert len(one_pool([32], bookings=bookings).round()["bookings"]) == 9


def test_a_second_booking_does_not_take_what_the_first_has_left_to_the_guarantee():
    pool = {"groups": {"c": {"guarantee": {"VCPU": 4}}}, "bookings": {"a": LAB, "b": LAB}}
    service = one_pool([8], pool, {"c": {}})
    for _ in range(3):
        assert [each["missing"] for each in service.round()["bookings"]] == [1, 2]
    assert service.submit(claim("c1", 4))["time_limit"] is None


@pytest.mark.parametrize(("length", "is_kept"), [("2h", True), ("4h", False)])
def test_a_later_end_needs_the_free_room_of_the_servers_that_follow_it(length, is_kept):
    booking = LAB | {"id": "b", "pool": "default", "from": EPOCH, "for": "1h"}
    drain = {"id": "d", "hosts": ["h2"], "from": EPOCH + 3 * HOUR, "for": "1h"}
    servers = [
        claim("c1", 8, host="h1", ends_in=HOUR, booking="b"),
        claim("c2", 8, host="h2", ends_in=HOUR, beside="b"),
    ]
    service = one_pool([8, 8], {}, {"c": {}}, servers=servers, bookings=[booking, drain])
    service.round()
    assert service.policy.book(service.text(), True, **booking | {"for": length})["kept"] == is_kept


def test_the_time_of_day_does_not_put_a_booking_soon_after_a_daily_drain_at_risk():
    drain = {"hosts": ["h1"], "from": EPOCH + HOUR, "for": "30m", "repeat": "daily"}
    lab = LAB | {"from": EPOCH + HOUR + 2950, "for": "1h", "repeat": "daily"}
    pool = {"bookings": {"drain": drain, "lab": lab}, "groups": {"b": {"guarantee": {"VCPU": 4}}}}
    servers = [claim("a1", 8, host="h1", preemptible=True)]
    service = one_pool([12], pool, {"b": {}, "c": {}}, servers=servers)
    for _ in range(12):
        bookings = {each["id"]: each for each in service.round()["bookings"]}
        assert not bookings["default/lab"]["at_risk"]
        service.advance(100)
