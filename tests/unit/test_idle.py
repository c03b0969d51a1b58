"""Rule 16: which servers are idle, and who may take them."""

import pytest

from nova_fairshare import engine
from tests.unit import clouds, timed
from tests.unit.seeds import each_seed
from tests.unit.test_preemption_rounds import all_fit, keep_waiting, kept, refused
from tests.unit.timed import claim, one_pool

DAY = 86400
IDLE = {"idle": {"after": "3d"}}


def idle(name, cores, days=4, host="h1", **more):
    return claim(name, cores, host=host, idle_for=days * DAY, user=f"{name[0]}-user") | more


def taken(hosts, servers, waiting, pool=None, groups=None):
    plan = one_pool(hosts, IDLE | (pool or {}), groups, servers=servers, waiting=waiting).round()
    return {each["id"]: each["cause"] for each in plan["preempt"]}


def test_nobody_takes_their_own_idle_server_but_a_colleague_does():
    servers, own = [idle("a1", 8)], claim("a2", 8, user="a-user", waited=9)
    assert not taken([8], servers, [own])
    assert not taken([8], servers, [own | {"project": "b"}])
    assert taken([8], servers, [own, claim("a3", 8, user="other")]) == {"a1": "idle"}


def test_an_idle_server_gives_way_under_a_limit_where_a_preemptible_one_does_not():
    limit = {"groups": {"dept": {"limit": {"VCPU": 8}}}}
    groups = {"dept": {}, "a": {"parent": "dept"}, "b": {"parent": "dept"}}
    spot, outside = claim("a2", 4, host="h1", preemptible=True), idle("c1", 8, days=9)
    servers = [idle("a1", 4), spot, outside]
    assert taken([32], servers, [claim("b1", 4)], limit, groups) == {"a1": "idle"}
    assert not taken([32], servers, [claim("b1", 8)], limit, groups)


@pytest.mark.parametrize(
    ("settings", "project", "is_taken"),
    [
        ({"guarantee": {"VCPU": 8}}, "b", False),
        ({"guarantee": {"VCPU": 8}}, "a", True),
        ({"guarantee": {"VCPU": 8}, "lend": True}, "b", True),
        ({"guarantee": {"VCPU": 4}}, "b", True),
        ({"idle": None}, "b", False),
        ({"idle": {"after": "5d"}}, "b", False),
        ({"idle": {"after": "1d", "report_only": True}}, "b", False),
    ],
)
def test_a_groups_settings_and_its_unlent_guarantee_protect_it(settings, project, is_taken):
    """The rest of the pool is on hosts that are too small."""
    waiting, pool = [claim("r", 8, project=project, user="other")], {"groups": {"a": settings}}
    assert bool(taken([8, 6, 6], [idle("a1", 8)], waiting, pool, {"a": {}})) == is_taken


def test_an_exempt_groups_server_is_never_taken():
    assert not taken([8], [idle("a1", 8)], [claim("b1", 8)], groups={"a": {"exempt": True}})


@pytest.mark.parametrize(
    ("devices", "stopped", "is_taken"),
    [(False, False, False), (False, True, True), (True, False, True)],
)
def test_a_running_server_with_a_device_is_busy_unless_devices_is_set(devices, stopped, is_taken):
    size = {"resources": {"VCPU": 1, "VGPU": 1}}
    servers, waiting = [idle("a1", 1, stopped=stopped, **size)], [claim("b1", 1, **size)]
    pool = {"idle": {"after": "3d", "devices": devices}}
    service = one_pool([8], pool, servers=servers, waiting=waiting)
    service.snapshot["hosts"][0]["capacity"]["VGPU"] = 1
    assert bool(service.round()["preempt"]) == is_taken


@pytest.mark.parametrize("count", [1, 17])
def test_the_longest_idle_go_first_even_if_that_takes_more(count):
    servers = [
        each
        for n in range(count)
        for each in (
            idle(f"a{n}", 8, days=9, host=f"h{3 * n + 3}"),
            idle(f"c{n}", 5, host=f"h{3 * n + 2}"),
            claim(f"d{n}", 5, host=f"h{3 * n + 1}", preemptible=True),
        )
    ]
    found = taken([8] * 3 * count, servers, [claim("b1", 8, count=count)])
    assert found == {f"a{n}": "idle" for n in range(count)}


def test_a_preemptible_server_makes_up_only_what_the_idle_ones_lack():
    spots = [claim(f"a{n}", 4, host="h1", preemptible=True) for n in (1, 2)]
    servers = [*spots, claim("a3", 8, host="h1"), idle("c1", 4)]
    found = taken([20], servers, [claim("b1", 8)])
    assert sorted(found.values()) == ["idle", "share"]


def test_a_booking_takes_no_server_for_being_idle():
    lab = {"group": "c", "resources": {"VCPU": 8}, "from": timed.EPOCH, "for": "1h"}
    assert not taken([8], [idle("a1", 8)], [], {"bookings": {"lab": lab}}, {"c": {}})


@each_seed(200, taken=0.3)
def test_idle_victims_are_enough_are_of_other_users_and_stay_the_same(seed, seen):
    service, _ = timed.generate(seed, idle=1)
    servers = {it["id"]: it for it in service.snapshot["servers"]}
    users = {each["id"]: each["user"] for each in service.snapshot["waiting"]}
    keep_waiting(service, users.keys() - refused(service))
    plan = service.round(notice=True)
    assert all_fit(service, kept(plan), {it["id"] for it in plan["preempt"] if it["for"] in users})
    for victim in (each for each in plan["preempt"] if each["cause"] == "idle"):
        assert servers[victim["id"]]["idle_for"] >= clouds.IDLE_AFTER
        assert servers[victim["id"]]["user"] != users[victim["for"]]
        seen["taken"] += 1
    again = service.round(notice=True)
    assert kept(plan).keys() <= kept(again).keys() | {each["id"] for each in again["start"]}


def policy(**pool):
    groups = {"dept": {}, "a": {"parent": "dept"}, "services": {"exempt": True}}
    document = {"version": 1, "groups": groups, "pools": {"default": pool}}
    return engine.Policy(engine.encode(document))


@pytest.mark.parametrize(
    ("settings", "facts", "works"),
    [
        ({}, {"activity": {"seconds": 100, "cpu_seconds": 2, "disk_bytes": 3e6}}, False),
        ({}, {"activity": {"seconds": 100, "cpu_seconds": 2.1}}, True),
        ({"cpu": " 10 % "}, {"activity": {"seconds": 100, "cpu_seconds": 9}}, False),
        ({}, {"activity": {"seconds": 100, "disk_bytes": 4e6}}, True),
        ({}, {"activity": {"seconds": 100, "network_bytes": 3e5}}, True),
        (
            {"network_kib_per_second": 4},
            {"activity": {"seconds": 100, "network_bytes": 3e5}},
            False,
        ),
        ({}, {}, True),
        ({}, {"activity": {"seconds": 100}, "has_device": True}, True),
        ({}, {"activity": {"seconds": 100}, "resources": {"CUSTOM_A100": 1}}, True),
        ({}, {"activity": {"seconds": 100}, "resources": {"NET_BW_EGR_KILOBIT_PER_SEC": 1}}, False),
        ({"devices": True}, {"activity": {"seconds": 100}, "resources": {"VGPU": 1}}, False),
    ],
)
def test_what_counts_as_work(settings, facts, works):
    under = policy(idle={"after": "3d"} | settings)
    assert under.idleness("a", "default", **facts)["works"] == works


def test_a_group_inherits_keep_shelved_which_is_a_week_at_least():
    under = policy(keep_shelved="90d", groups={"dept": {"keep_shelved": "1d"}})
    kept_for = [under.idleness(it, "default")["keep_shelved"] for it in ("a", "b", "services")]
    assert kept_for == [7 * DAY, 90 * DAY, 0]


@pytest.mark.parametrize(
    ("pool", "place"),
    [
        ({"idle": "3d"}, "idle: must be null"),
        ({"idle": {}}, "idle.after"),
        ({"idle": {"after": "1h", "notice": "1d"}}, "idle.notice"),
        ({"idle": {"after": "1h", "cpu": 2}}, "idle.cpu"),
        ({"keep_shelved": 0}, "keep_shelved"),
    ],
)
def test_a_bad_setting_is_refused_with_its_place(pool, place):
    with pytest.raises(ValueError, match=place):
        policy(**pool)


@pytest.mark.parametrize("setting", ["yield", "shelve", "delete"])
def test_a_user_may_choose_delete_whatever_the_policy_says(setting):
    pool = {"time_limit": {"max": "1d", "at_end": setting}}
    over = claim("a1", 1, host="h1", ends_in=0, user_deletes=True)
    waiting = [claim("a2", 1, user_deletes=True, waited=1), claim("a3", 1)]
    plan = one_pool([8], pool, servers=[over], waiting=waiting).round()
    ends = [(each["at_end"], each.get("policy_at_end")) for each in plan["start"]]
    assert ends == [("delete", setting), (setting, None)]
    assert plan["expire"] == [{"id": "a1", "at_end": "delete"}]
