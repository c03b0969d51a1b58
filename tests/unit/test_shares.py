"""Every group gets its share over time, whatever the size of its servers."""

import csv
import json
import random
from pathlib import Path

import pytest

from nova_fairshare import engine
from tests.unit.timed import claim, one_pool

HOUR, DAY = 3600, 86400
CORES = 288
TRACES = Path(__file__).parents[1] / "cases" / "traces"
HOSTS = [{"name": f"h{n:02}", "capacity": {"VCPU": 24}} for n in range(12)]


def stream(project, cores, hours, days, user="u", first_day=0, load=0.6):
    """Requests for `load` times the whole pool."""
    rng, now = random.Random(f"{project}{user}"), first_day * DAY
    while now < days * DAY:
        lifetime = int(hours * HOUR * rng.uniform(0.5, 1.5))
        yield int(now), lifetime, int(1.5 * hours * HOUR), project, user, cores
        now += rng.expovariate(load * CORES / cores / (hours * HOUR))


def trace(*streams):
    rows = sorted(row for each in streams for row in each)
    lines = [("submit", "lifetime", "time_limit", "project", "user", "VCPU"), *rows]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def simulate(text, policy=None, hosts=HOSTS, **settings):
    snapshot = engine.encode({"version": 1, "hosts": hosts})
    settings = {"max_wait": 2 * DAY, "runs": True} | settings
    policy = engine.Policy(engine.encode({"version": 1, **(policy or {})}))
    return policy.simulate(snapshot, text.encode(), abs, **settings)


def got(result, first_day, last_day, project=None, user=None):
    """The mean part of the pool over these days."""
    first, last = first_day * DAY, last_day * DAY
    return sum(
        max(min(last if end is None else end, last) - max(start, first), 0) * size["VCPU"] * count
        for its_project, its_user, _, start, end, count, size in result["runs"]
        if start is not None and project in (None, its_project) and user in (None, its_user)
    ) / (CORES * (last - first))


@pytest.mark.parametrize("time_limits", [True, False])
def test_groups_with_four_sizes_get_equal_shares(time_limits):
    sizes = {"a": 1, "b": 4, "c": 12, "d": 24}
    text = trace(*(stream(name, cores, 4, 8) for name, cores in sizes.items()))
    result = simulate(text, time_limits=time_limits)
    assert [got(result, 2, 8, name) for name in sizes] == pytest.approx([0.25] * 4, abs=0.015)
    assert result["share_error"] < 0.02
    assert simulate(text, order="fcfs")["share_error"] > result["share_error"]


@pytest.mark.parametrize("time_limits", [True, False])
def test_the_users_of_a_group_get_equal_parts(time_limits):
    sizes = {"a": 1, "b": 4, "c": 12, "d": 24}
    text = trace(*(stream("g", cores, 4, 8, user) for user, cores in sizes.items()))
    result = simulate(text, time_limits=time_limits)
    assert [got(result, 2, 8, user=it) for it in sizes] == pytest.approx([0.25] * 4, abs=0.015)


def test_a_child_with_large_servers_gets_its_part_of_its_parents_share():
    policy = {
        "groups": {"top": {}, "a": {"parent": "top"}, "b": {"parent": "top"}, "c": {}},
        "pools": {"default": {"groups": {"top": {"shares": 3}, "b": {"shares": 2}}}},
    }
    text = trace(*(stream(*each, 4, 10, load=0.8) for each in (("a", 2), ("b", 24), ("c", 12))))
    result = simulate(text, policy, time_limits=True)
    assert [got(result, 3, 10, it) for it in "abc"] == pytest.approx([0.25, 0.5, 0.25], abs=0.025)


def test_short_large_servers_win_hosts_from_long_small_ones():
    """Their soonest room is always their own."""
    text = trace(stream("a", 2, 72, 30, load=1), stream("d", 24, 3, 30, first_day=2))
    assert got(simulate(text, time_limits=True), 20, 30, "d") == pytest.approx(0.5, abs=0.09)


@pytest.mark.parametrize("more", [[], ["--time-limits"]])
def test_a_group_that_arrives_late_rises_to_its_share_and_stays(command, tmp_path, more):
    text = trace(stream("a", 4, 120, 50, load=1.5), stream("b", 4, 120, 50, first_day=20, load=1.5))
    (tmp_path / "trace.csv").write_text(text)
    files = ["--trace", tmp_path / "trace.csv", "--runs", tmp_path / "runs.csv"]
    assert not command("simulate", "--hosts", "12x24", "--max-wait", "7d", *files, *more).status
    with (tmp_path / "runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["project", "user", "submit", "start", "end", "count", "VCPU"]
    assert len(rows) == text.count("\n") - 1
    runs = [
        (it["project"], "", 0, int(it["start"]), int(it["end"]), 1, {"VCPU": int(it["VCPU"])})
        for it in rows
        if it["start"]
    ]
    for day in range(27, 50):
        for project in "ab":
            assert 0.45 <= got({"runs": runs}, day, day + 1, project) <= 0.55


def test_a_request_is_due_long_before_it_gives_up(command):
    arguments = ["--trace", TRACES / "due-after-max-wait.csv", "--hosts", "1x8:8GiB"]
    done = command("simulate", *arguments, "--time-limits", "--max-wait", "24h", "--format", "json")
    assert json.loads(done.out)["failed"] == 0


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("max_wait", [DAY, 7 * DAY])
def test_endless_servers_keep_at_most_a_quarter_of_the_pool_idle(count, max_wait):
    lines = ["submit,lifetime,project,VCPU,count", *["0,,old,13,1"] * 12]
    lines += [f"{at},{4 * HOUR},large,24,{count}" for at in range(60, 40 * DAY, 2 * HOUR)]
    lines += [f"{at},{40 * HOUR},small,1,1" for at in range(60, 40 * DAY, 900)]
    result = simulate("\n".join(lines), max_wait=max_wait)
    assert got(result, 0, 40, "large") == 0
    assert got(result, 1, 40) >= 0.75


def plan(policy=None, **snapshot):
    policy = engine.Policy(engine.encode({"version": 1, **(policy or {})}))
    return policy.plan(engine.encode({"version": 1, "hosts": HOSTS[:2], **snapshot}))


def server(name, project, host, cores, **more):
    return {"id": name, "project": project, "host": host, "resources": {"VCPU": cores}, **more}


def request(name, project, cores, **more):
    return {"id": name, "project": project, "resources": {"VCPU": cores}, **more}


def deficits_after(seconds, **snapshot):
    first = plan(**snapshot)
    later = plan(**snapshot, deficits=first["deficits"] | {"age": seconds})
    return {name: it["deficit"] for name, it in later["pools"]["default"]["groups"].items()}


FULL = [server("s0", "a", "h00", 24), server("s1", "a", "h01", 24)]


def test_a_deficit_grows_by_what_a_group_lacks_of_its_fair_share():
    found = deficits_after(HOUR, servers=FULL, waiting=[request("r", "b", 24, count=2)])
    assert found == pytest.approx({"a": -HOUR / 2, "b": HOUR / 2}, rel=0.01)


@pytest.mark.parametrize(
    "waiting",
    [
        [],
        [request("r", "b", 25)],
        [request("r", "b", 24, hosts=["down"])],
        [request("r", "b", 24, not_before=10 * DAY)],
    ],
)
def test_no_deficit_is_earned_without_a_request_that_lacks_only_room(waiting):
    hosts = [*HOSTS[:2], {"name": "down", "capacity": {"VCPU": 24}, "up": False}]
    found = deficits_after(HOUR, hosts=hosts, servers=FULL, waiting=waiting, now=1)
    assert set(found.values()) == {0}


def test_a_deficit_fades_by_half_in_a_week():
    stored = {"age": 7 * DAY, "pools": {"default": {"b": [1000, 0, 0, 0]}, "gone": {"b": [5]}}}
    assert plan(deficits=stored)["deficits"]["pools"] == {"default": {"b": [500, 0, 0, 0]}}


def test_one_outsize_request_does_not_let_a_deficit_repay_history():
    waiting = [request(f"{it}{n}", it, 1) for it in "ab" for n in range(48)]
    waiting.append(request("huge", "c", 24, count=2, may_reserve=False))
    stored = {"pools": {"default": {"a": [-DAY, 0, 0, 0], "b": [DAY, 0, 0, 0]}}}
    starts = plan(waiting=waiting, deficits=stored)["start"]
    assert sum(it["id"].startswith("b") for it in starts) == 24 + 2


@pytest.mark.parametrize(
    ("max_wait", "usual", "charged"), [(DAY, DAY, 1500), (HOUR, HOUR, 0), (HOUR, DAY, 1500)]
)
def test_room_that_stood_idle_for_a_cancelled_request_counts_as_used(max_wait, usual, charged):
    servers = [server("s0", "a", "h00", 24), server("s1", "a", "h01", 4)]
    waiting = [request("r", "b", 24, waited=900, max_wait=max_wait)]
    (held,) = plan(servers=servers, waiting=waiting, max_wait=usual)["reservations"]
    after = plan(servers=servers, reservations=[held | {"age": HOUR}])
    deficit, *_ = after["deficits"]["pools"]["default"].get("b", [0])
    assert deficit == pytest.approx(-charged)


def test_room_that_only_a_child_is_owed_binds_only_its_parents_requests():
    policy = {"groups": {"top": {}, "a": {"parent": "top"}, "b": {"parent": "top"}}}
    hosts = HOSTS[:4]
    servers = [server(f"s{n}", "a", f"h0{n}", 24, ends_in=9000) for n in range(3)]
    servers.append(server("s3", "c", "h03", 12, ends_in=100))
    waiting = [
        request("large", "b", 24, waited=DAY, time_limit=HOUR),
        request("sibling", "a", 4, time_limit=DAY),
        request("other", "c", 4, time_limit=DAY),
        request("more", "c", 24, time_limit=DAY, count=2),
    ]
    result = plan(policy, hosts=hosts, servers=servers, waiting=waiting)
    assert [(it["for"], it["binds"]) for it in result["reservations"]] == [("large", "top")]
    assert [it["id"] for it in result["start"]] == ["other"]


def test_a_due_request_that_is_not_owed_room_says_so():
    waiting = [request("greedy", "a", 24, waited=DAY), request("r", "b", 24)]
    details = {it["id"]: it["detail"] for it in plan(servers=FULL, waiting=waiting)["wait"]}
    assert "not owed room yet" in details["greedy"]
    assert "owed" not in details["r"]


def boosted(**boost):
    return {"groups": {"a": {}}, "pools": {"default": {"groups": {"a": {"boost": boost}}}}}


@pytest.mark.parametrize(
    ("now", "cores", "again_in"), [(DAY - 5, 24, 5), (DAY, 36, 600), (3 * DAY - 9, 36, 9)]
)
def test_a_boost_replaces_the_shares_for_its_days(now, cores, again_in):
    policy = boosted(shares=3, until="1970-01-03", **{"from": "1970-01-02"})
    waiting = [request(f"{it}{n}", it, 1) for it in "ab" for n in range(48)]
    result = plan(policy, waiting=waiting, now=now)
    assert result["pools"]["default"]["groups"]["a"]["used"] == {"VCPU": cores}
    assert result["again_in"] == again_in


def test_a_boost_ends_by_the_clock_of_its_zone():
    policy = boosted(shares=3, until="2027-03-16", time_zone="Asia/Tokyo")
    midnight = 1805209200
    for now, shares in ((midnight - 1, 3), (midnight, 1)):
        assert plan(policy, now=now)["pools"]["default"]["groups"]["a"]["shares"] == shares


@pytest.mark.parametrize(
    ("boost", "cause"),
    [
        ({"shares": 3}, "boost.until: is required"),
        ({"until": "2027-03-16"}, "boost.shares: is required"),
        ({"shares": 3, "from": "2027-03-17", "until": "2027-03-16"}, "must be after from"),
        ({"shares": 3, "until": "2027-03-16"}, "now: is required"),
    ],
)
def test_a_bad_boost_is_refused_with_its_place(boost, cause):
    with pytest.raises(ValueError, match=cause):
        plan(boosted(**boost))


def test_a_guarantee_of_gpus_brings_no_more_cores():
    policy = {
        "groups": {"a": {}},
        "pools": {"default": {"groups": {"a": {"guarantee": {"VGPU": 4}}}}},
    }
    hosts = [HOSTS[0], {"name": "gpu", "capacity": {"VCPU": 24, "VGPU": 4}}]
    servers = [server("s", "a", "gpu", 1) | {"resources": {"VCPU": 1, "VGPU": 4}}]
    waiting = [request(f"{it}{n}", it, 4) for it in "ab" for n in range(12)]
    result = plan(policy, hosts=hosts, servers=servers, waiting=waiting)
    assert result["pools"]["default"]["groups"]["b"]["fair_share"] == 0.5


def test_a_projects_guarantee_is_in_no_fair_share_although_it_only_uses_another_pool():
    pools = {"default": {"groups": {"*": {"guarantee": {"VCPU": 12}}}}, "x": {"aggregates": ["x"]}}
    hosts = [*HOSTS[:2], HOSTS[2] | {"aggregates": ["x"]}]
    servers = [server("s", "a", HOSTS[2]["name"], 24)]
    waiting = [request(f"b{n}", "b", 4) for n in range(12)]
    result = plan({"pools": pools}, hosts=hosts, servers=servers, waiting=waiting)
    assert result["pools"]["default"]["groups"]["b"]["fair_share"] == 0.75


def test_a_reservation_goes_to_the_pool_where_it_has_a_date():
    hosts = [HOSTS[0] | {"aggregates": ["x"]}, HOSTS[1]]
    servers = [server("s0", "a", "h00", 24), server("s1", "a", "h01", 20, ends_in=HOUR)]
    waiting = [request("large", "b", 24, waited=DAY), request("small", "a", 4)]
    policy = {"pools": {"cheap": {"aggregates": ["x"]}}}
    result = plan(policy, hosts=hosts, servers=servers, waiting=waiting)
    assert [(it["pool"], it["starts_in"]) for it in result["reservations"]] == [("default", HOUR)]
    assert not result["start"]


def test_a_request_that_is_sent_daily_and_can_never_start_idles_little():
    lines = ["submit,lifetime,project,VCPU,count", "0,,trick,1,1"]
    lines += [f"{at},{lifetime},a,4,1" for at, lifetime, *_ in stream("a", 4, 4, 12, load=1.3)]
    lines += [f"{at},600,trick,24,12" for at in range(HOUR, 12 * DAY, DAY)]
    assert got(simulate("\n".join(lines), max_wait=DAY), 2, 12, "a") >= 0.75


def test_requests_for_a_host_that_their_own_group_fills_earn_no_deficit():
    servers = [server("s0", "a", "h00", 24), server("s1", "b", "h01", 24)]
    waiting = [request(f"r{n}", "b", 24, hosts=["h01"]) for n in range(3)]
    hosts, more = HOSTS[:3], [server("s2", "a", "h02", 24)]
    found = deficits_after(HOUR, hosts=hosts, servers=servers + more, waiting=waiting)
    assert found == {"a": 0, "b": 0}


def test_a_project_that_joins_a_group_leaves_the_groups_deficit_alone():
    stored = {"pools": {"default": {"g": [900, 0, 0, 0], "p": [-5, 0, 0, 0], "old": [7, 0, 0, 0]}}}
    groups = plan({"groups": {"g": {"projects": ["p"]}}}, deficits=stored)["pools"]["default"]
    assert {name: it["deficit"] for name, it in groups["groups"].items()} == {"g": 900}


@pytest.mark.parametrize("older", ["b1", "c1"])
def test_a_rounding_error_in_the_deficits_breaks_no_tie(older):
    pool = {"groups": {"b": {"shares": 3}, "c": {"shares": 1}}, "reserve_for": 0}
    deficits = {"b": [100, 0, 0, 0], "c": [33.333333333, 0, 0, 0]}
    waiting = [claim("b1", 3), claim("c1", 1)]
    service = one_pool(
        [3],
        pool,
        {"b": {}, "c": {}},
        waiting=[each | {"waited": int(each["id"] == older)} for each in waiting],
        deficits={"age": 0, "pools": {"default": deficits}},
    )
    assert [each["id"] for each in service.round()["start"]] == [older]
